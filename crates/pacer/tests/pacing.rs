//! The pacer through its public API, alone and against a modelled clock.

use std::time::Duration;

use numapool_pacer::{Allowance, Findings, Observation, Pacer, Settings, checkpoint_pause};

const DELAY: Duration = Duration::from_millis(200);

fn pacer(frames: u64) -> Pacer {
    Pacer::new(frames, Settings::default())
}

fn allowance(writes_per_second: u64) -> Allowance {
    Allowance::new(Settings::new(DELAY, 2.0, writes_per_second).unwrap())
}

/// Shares one round among partitions that each seek twice `demand` and hold so many dirty frames.
fn writes(allowance: &mut Allowance, elapsed: Duration, partitions: &[(u64, u64)]) -> Vec<u64> {
    let mut pacers = vec![pacer(16_384); partitions.len()];
    for (pacer, &(demand, _)) in pacers.iter_mut().zip(partitions) {
        pacer.plan(Observation::new(demand, demand, DELAY));
    }
    let mut written = vec![0; partitions.len()];
    let total = allowance.share(elapsed, &mut pacers, |index, plan, limit| {
        let dirty = (partitions[index].1 - written[index]).min(plan.sought);
        let found = if dirty >= limit { limit } else { plan.sought };
        written[index] += dirty.min(limit);
        Findings::new(found, found, dirty.min(limit))
    });
    assert_eq!(total, written.iter().sum());
    written
}

#[test]
fn what_one_partition_leaves_goes_to_the_others() {
    let share = |partitions| writes(&mut allowance(5_000), DELAY, partitions);
    assert_eq!(share(&[(900, 9_999), (900, 9_999)]), [500, 500]);
    assert_eq!(share(&[(900, 9_999), (50, 9_999), (50, 0)]), [900, 100, 0]);
    // The busiest needs no writes, which shows only after the other has had its share.
    assert_eq!(share(&[(900, 0), (600, 9_999)]), [0, 1_000]);
}

#[test]
fn the_allowance_follows_time_and_not_rounds() {
    let mut allowance = allowance(4);
    let busy = [(900, 9_999), (900, 9_999)];
    let mut round = |elapsed| writes(&mut allowance, elapsed, &busy).iter().sum::<u64>();
    assert_eq!((0..640).map(|_| round(Duration::from_secs(1) / 64)).sum::<u64>(), 40);
    assert_eq!(round(Duration::MAX), 1, "no burst after a long sleep");
}

#[test]
fn a_scan_that_gets_nowhere_ends_the_round() {
    let mut pacers = [pacer(1_000)];
    pacers[0].plan(Observation::new(100, 100, DELAY));
    assert_eq!(allowance(u64::MAX).share(DELAY, &mut pacers, |_, _, _| Findings::default()), 0);
}

#[test]
fn demand_is_a_rate_whatever_the_length_of_a_round() {
    let (mut whole, mut quarters) = (pacer(16_384), pacer(16_384));
    whole.plan(Observation::new(1_600, 1_600, DELAY));
    quarters.plan(Observation::new(400, 400, DELAY / 4));
    assert_eq!((whole.demand(), quarters.demand()), (1_600.0, 1_600.0));

    whole.plan(Observation::new(1_600, 1_600, DELAY));
    for _ in 0..4 {
        quarters.plan(Observation::new(400, 400, DELAY / 4));
    }
    assert_eq!(whole.demand(), 1_500.0);
    assert!((quarters.demand() - 1_500.0).abs() < 1e-6);
}

#[test]
fn a_quiet_partition_of_any_size_goes_idle_until_the_next_allocation() {
    for frames in [1, 4, 599, 16_384] {
        let mut pacer = pacer(frames);
        for _ in 0..600 {
            let plan = pacer.plan(Observation::new(0, 0, DELAY));
            pacer.record(plan.sought, plan.sought);
        }
        assert!(pacer.is_idle(), "{frames} frames");
        assert_eq!(pacer.wake_after(), 1);
        assert_eq!(pacer.plan(Observation::new(1, 1, DELAY)).room, 1);
        assert!(!pacer.is_idle());
    }
}

#[test]
fn a_round_that_is_too_short_to_see_an_allocation_does_not_bring_the_next_one_forward() {
    let mut pacer = pacer(4_096);
    for elapsed in [DELAY, Duration::from_micros(20)] {
        let plan = pacer.plan(Observation::new(20_000, 20_000, elapsed));
        pacer.record(plan.sought, plan.sought);
    }
    assert!(pacer.is_idle());
    assert!(pacer.wake_after() > 200, "it is woken after {}", pacer.wake_after());
}

#[test]
fn extreme_observations_give_plans_within_one_lap() {
    let counts = [0, 1, u64::MAX - 5, 1 << 40, u64::MAX, 7];
    let mut pacer = pacer(100);
    for elapsed in [Duration::ZERO, Duration::MAX, DELAY] {
        for (hand, served) in counts.iter().flat_map(|&hand| counts.map(|served| (hand, served))) {
            let plan = pacer.plan(Observation::new(hand, served, elapsed));
            assert_eq!(plan.start.wrapping_sub(hand) + plan.room, 100);
            pacer.record(u64::MAX, u64::MAX);
            assert!(pacer.demand().is_finite() && pacer.wake_after() >= 1);
        }
    }
}

/// The share of writes left to allocating threads when every allocated frame is dirtied, over 20 modelled seconds.
fn foreground_share(per_millisecond: [u64; 4], wake_early: bool) -> f64 {
    const FRAMES: u64 = 4_096;
    let mut dirty = vec![[true; FRAMES as usize]; 4];
    let mut pacers = vec![pacer(FRAMES); 4];
    let mut allowance = Allowance::new(Settings::default());
    let (mut hands, mut wake_at) = ([0; 4], [1; 4]);
    let (mut foreground, mut elapsed) = (0, Duration::ZERO);
    for _ in 0..20_000 {
        elapsed += Duration::from_millis(1);
        for (index, hand) in hands.iter_mut().enumerate() {
            for _ in 0..per_millisecond[index] {
                let frame = &mut dirty[index][(*hand % FRAMES) as usize];
                foreground += u64::from(std::mem::replace(frame, true));
                *hand += 1;
            }
        }
        if elapsed < DELAY
            && !(wake_early && hands.iter().zip(&wake_at).any(|(hand, at)| hand >= at))
        {
            continue;
        }
        for (pacer, &hand) in pacers.iter_mut().zip(&hands) {
            pacer.plan(Observation::new(hand, hand, elapsed));
        }
        allowance.share(std::mem::take(&mut elapsed), &mut pacers, |index, plan, limit| {
            let (mut scanned, mut written) = (0, 0);
            while scanned < plan.room.min(plan.sought) && written < limit {
                let frame = &mut dirty[index][((plan.start + scanned) % FRAMES) as usize];
                written += u64::from(std::mem::take(frame));
                scanned += 1;
            }
            Findings::new(scanned, scanned, written)
        });
        wake_at = std::array::from_fn(|index| hands[index] + pacers[index].wake_after());
    }
    foreground as f64 / hands.iter().sum::<u64>() as f64
}

#[test]
fn the_writer_stays_ahead_of_even_and_skewed_load() {
    assert!(foreground_share([10; 4], true) < 0.01);
    assert!(foreground_share([36, 2, 1, 1], true) < 0.01);
    // The busy hand laps its partition within one delay, so only early waking can keep up.
    assert!(foreground_share([36, 2, 1, 1], false) > 0.3);
}

#[test]
fn a_spread_checkpoint_writes_its_last_page_just_before_the_target() {
    let mut elapsed = Duration::ZERO;
    for done in 1..=1_000 {
        elapsed += Duration::from_millis(1);
        elapsed += checkpoint_pause(done, 1_000, elapsed, Duration::from_secs(10));
    }
    assert_eq!(elapsed, Duration::from_millis(9_991));
    assert_eq!(checkpoint_pause(0, 0, Duration::ZERO, Duration::MAX), Duration::ZERO);
    assert!(
        checkpoint_pause(u64::MAX - 1, u64::MAX, Duration::ZERO, Duration::MAX) > Duration::MAX / 2
    );
}
