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
    };
    Schedule { seed, engine, trouble, sabotage: Sabotage::None }
}

/// Strikes each operation of a few workloads in turn.
fn at_every_operation(trouble_at: impl Fn(u64) -> Trouble) {
    for (seed, engine) in [(1, IoEngine::Inline), (2, IoEngine::Inline), (3, IoEngine::Threads)] {
        let schedule = |trouble| Schedule { seed, engine, trouble, sabotage: Sabotage::None };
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
fn so_do_schedules_with_transfers_in_flight() {
    for engine in [IoEngine::Threads, IoEngine::Auto] {
        (10_000..10_300).for_each(|seed| _ = check(seeded(seed, engine)));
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
