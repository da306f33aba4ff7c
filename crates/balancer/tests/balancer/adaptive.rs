//! Who borrows from whom under `adaptive`.

use numapool_balancer::{Balancer, Load, Policy};
use numapool_ids::NodeRank;

use crate::{machine, percent, settled};

const IDLE: Load = Load::new(0);
const SCANNING: Load = Load::new(50_000);
/// Short of memory for far more data than the pool holds.
const NEEDY: Load = Load::new(2000).with_returns(300).with_regrets(300, 25);
/// Few misses, and each for a page that has only just left.
const HOT: Load = Load::new(30).with_returns(30).with_regrets(30, 30);

fn adaptive(loads: [Load; 3]) -> Balancer {
    settled(machine(3, |_, _| 21), Policy::Adaptive, &loads)
}

#[test]
fn a_scan_stays_at_home() {
    assert_eq!(percent(&adaptive([SCANNING, IDLE, IDLE]), 0), [100, 0, 0]);
}

#[test]
fn returns_go_to_idle_and_to_scanned_memory_and_new_pages_stay() {
    let balancer = adaptive([NEEDY, IDLE, SCANNING]);
    assert_eq!(percent(&balancer, 0), [0, 50, 50]);
    assert_eq!(*balancer.for_new_pages(NodeRank::new(0)), [10_000, 0, 0]);
}

#[test]
fn a_node_that_needs_its_memory_lends_none_however_few_its_requests() {
    assert_eq!(percent(&adaptive([NEEDY, HOT, IDLE]), 0), [0, 0, 100]);
    assert_eq!(percent(&adaptive([NEEDY; 3]), 0), [100, 0, 0]);
}

#[test]
fn the_far_node_gets_only_what_the_near_one_has_no_room_for() {
    let line = || machine(3, |from, to| if from + to == 2 { 31 } else { 16 });
    assert_eq!(percent(&settled(line(), Policy::Adaptive, &[NEEDY, IDLE, IDLE]), 0), [0, 100, 0]);
    let flood = Load::new(8000).with_returns(800).with_regrets(800, 25);
    assert_eq!(percent(&settled(line(), Policy::Adaptive, &[flood, IDLE, IDLE]), 0), [0, 63, 38]);
}

#[test]
fn low_traffic_slows_the_decision_and_does_not_prevent_it() {
    let trickle = [Load::new(2).with_returns(1).with_regrets(1, 0), IDLE, IDLE];
    let mut balancer = Balancer::new(machine(3, |_, _| 21), Policy::Adaptive);
    balancer.round(&trickle);
    assert_eq!(percent(&balancer, 0), [100, 0, 0]);
    assert_eq!(percent(&adaptive(trickle), 0), [0, 50, 50]);
}

#[test]
fn an_idle_node_starts_again_from_home() {
    let mut balancer = adaptive([NEEDY, IDLE, IDLE]);
    balancer.round(&[IDLE, SCANNING, IDLE]);
    assert_eq!(percent(&balancer, 0), [100, 0, 0]);
}
