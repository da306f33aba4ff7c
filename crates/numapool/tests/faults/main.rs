//! A mixed workload on a disk that fails and loses power. A failure prints its schedule.

mod oracle;
mod workload;

use numapool::IoEngine;

use workload::{Sabotage, Schedule, Trouble};

fn check(schedule: Schedule) -> u64 {
    schedule.run().unwrap_or_else(|violation| panic!("{violation}, in {schedule:?}"))
}

/// A power cut at a seeded moment, in half the schedules after a seeded fault.
fn seeded(seed: u64, engine: IoEngine) -> Schedule {
    let mut random = fastrand::Rng::with_seed(seed);
    let fault = random.bool().then(|| random.u64(..150));
    let trouble = Trouble {
        fault,
        for_good: random.bool(),
        power_cut: Some(random.u64(..250)),
        partial_transfers: random.u8(..4) == 0,
        resizes: false,
    };
    Schedule { seed, engine, double_write: false, trouble, sabotage: Sabotage::None }
}

/// The same with double-write, which takes some three times as many operations.
fn doubled(seed: u64, engine: IoEngine) -> Schedule {
    let Schedule { trouble, .. } = seeded(seed, engine);
    let stretch = |operation: Option<u64>| operation.map(|operation| 3 * operation + seed % 3);
    let trouble =
        Trouble { fault: stretch(trouble.fault), power_cut: stretch(trouble.power_cut), ..trouble };
    Schedule { seed, engine, double_write: true, trouble, sabotage: Sabotage::None }
}

/// Strikes each operation of a few workloads in turn.
fn at_every_operation(trouble_at: impl Fn(u64) -> Trouble) {
    for (seed, engine) in
        (1..).zip([IoEngine::Inline, IoEngine::Inline, IoEngine::Threads, IoEngine::Inline])
    {
        let schedule = |trouble| Schedule {
            seed,
            engine,
            double_write: seed == 4,
            trouble,
            sabotage: Sabotage::None,
        };
        let operations = check(schedule(Trouble::default()));
        assert!(operations > 100);
        (0..operations).for_each(|operation| _ = check(schedule(trouble_at(operation))));
    }
}

#[test]
fn every_operation_may_fail_once() {
    at_every_operation(|n| Trouble { fault: Some(n), ..Trouble::default() });
}

#[test]
fn every_operation_may_fail_for_good() {
    at_every_operation(|n| Trouble { fault: Some(n), for_good: true, ..Trouble::default() });
}

#[test]
fn the_power_may_go_at_every_operation() {
    at_every_operation(|n| Trouble { power_cut: Some(n), ..Trouble::default() });
}

#[test]
fn ten_thousand_seeded_schedules_keep_every_promise() {
    std::thread::scope(|scope| {
        for seeds in [0..5000, 5000..10_000] {
            scope.spawn(|| seeds.for_each(|seed| _ = check(seeded(seed, IoEngine::Inline))));
        }
    });
}

#[test]
fn in_half_of_them_a_page_changes_frames_at_most_steps() {
    let moves = [0, 1, 2, 3].map(|seed| seeded(seed, IoEngine::Inline).moves());
    assert!(moves[..2] == [0, 0] && moves[2].min(moves[3]) > 60, "{moves:?}");
}

#[test]
fn ten_thousand_power_cuts_tear_no_page_under_double_write() {
    std::thread::scope(|scope| {
        for seeds in [0..5000, 5000..10_000] {
            scope.spawn(|| seeds.for_each(|seed| _ = check(doubled(seed, IoEngine::Inline))));
        }
    });
}

#[test]
fn a_pool_that_is_resized_meanwhile_keeps_every_promise() {
    for seed in 0..600 {
        let mut schedule = [seeded, doubled][seed as usize / 2 % 2](seed, IoEngine::Inline);
        schedule.trouble.resizes = true;
        check(schedule);
    }
}

#[test]
fn the_oracle_notices_pages_that_were_not_mended() {
    let run =
        |seed| Schedule { sabotage: Sabotage::NoMending, ..doubled(seed, IoEngine::Inline) }.run();
    let torn =
        (0..100).filter(|&seed| run(seed).is_err_and(|violation| violation.contains("Corrupt")));
    assert!(torn.count() >= 20);
}

#[test]
fn schedules_with_transfers_in_flight_keep_every_promise() {
    for engine in [IoEngine::Threads, IoEngine::Auto] {
        (10_000..10_300).for_each(|seed| _ = check(seeded(seed, engine)));
        (10_000..10_100).for_each(|seed| _ = check(doubled(seed, engine)));
    }
}

#[test]
fn the_oracle_notices_a_missing_sync_and_a_missing_log() {
    for (sabotage, sign) in [(Sabotage::NoSync, "promised"), (Sabotage::NoLog, "ahead of the log")]
    {
        let run = |seed| Schedule { sabotage, ..seeded(seed, IoEngine::Inline) }.run();
        let caught = (0..100)
            .filter(|&seed| run(seed).is_err_and(|violation| violation.contains(sign)))
            .count();
        assert!(caught >= 20, "{sabotage:?} was caught in only {caught} of 100 schedules");
    }
}

#[test]
fn the_oracle_notices_a_truncation_and_a_removal_ahead_of_the_log() {
    let run = |seed| Schedule { sabotage: Sabotage::NoLog, ..seeded(seed, IoEngine::Inline) }.run();
    let violations: Vec<_> = (0..100).filter_map(|seed| run(seed).err()).collect();
    for sign in ["a truncation at", "a removal at"] {
        assert!(violations.iter().any(|violation| violation.contains(sign)), "{sign}");
    }
}
