//! What PostgreSQL's two balancers settle at, and their faults that ours must not have.

use numapool_arena::Arena;
use numapool_balancer::{Budget, Geometry, Load, Policy, Row, Weights};
use numapool_ids::{NodeRank, PartitionId};

use crate::{machine, percent, settled};

/// Checks the first rows against `rows`, give or take 1, and that the others stay at home.
#[track_caller]
fn check(policy: Policy, requests: [u64; 4], rows: &[[u32; 4]]) {
    let balancer = settled(machine(4, |_, _| 21), policy, &requests.map(Load::new));
    for node in 0..4 {
        let home = std::array::from_fn(|to| if to == node { 100 } else { 0 });
        let (got, expected) = (percent(&balancer, node as u32), rows.get(node).unwrap_or(&home));
        assert!(got.iter().zip(expected).all(|(a, b)| a.abs_diff(*b) <= 1), "row {node}: {got:?}");
    }
}

#[test]
fn proportional_settles_as_in_postgres() {
    let check = |requests, rows: &[_]| check(Policy::Proportional, requests, rows);
    check([4000, 0, 0, 0], &[[25, 25, 25, 25]]);
    check([2000, 1000, 600, 400], &[[50, 0, 20, 30]]);
    check([1200, 1100, 900, 800], &[[83, 0, 6, 11], [0, 91, 3, 6]]);
    check([3000, 3000, 1500, 500], &[[67, 0, 8, 25], [0, 67, 8, 25]]);
    check([1300, 1250, 750, 700], &[[77, 0, 10, 13], [0, 80, 9, 11]]);
    check([300, 0, 0, 0], &[]);
    check([1040, 1030, 970, 960], &[]);
}

#[test]
fn threshold_settles_as_in_postgres() {
    let check = |requests, rows: &[_]| check(Policy::Threshold, requests, rows);
    check([4000, 0, 0, 0], &[]);
    check([2000, 1000, 600, 400], &[[80, 0, 20, 0]]);
    check([1200, 1100, 900, 800], &[]);
    check([3000, 3000, 1500, 500], &[[92, 0, 8, 0], [0, 92, 8, 0]]);
    check([1300, 1250, 750, 700], &[[77, 0, 10, 13]]);
    check([300, 0, 0, 0], &[]);
    check([1040, 1030, 970, 960], &[]);
}

#[test]
fn shares_follow_sizes() {
    let [a, b] = [0, 1].map(NodeRank::new);
    let geometry = Geometry::new(&[(a, 100), (a, 300), (b, 600)], &[vec![10, 21], vec![21, 10]]);
    let balancer =
        settled(geometry.unwrap(), Policy::Proportional, &[Load::new(5000), Load::new(0)]);
    assert_eq!([percent(&balancer, 0), percent(&balancer, 1)], [[10, 30, 60], [0, 0, 100]]);
}

#[test]
fn each_donor_fills_its_near_neighbour_first() {
    let pairs = machine(4, |from, to| if from / 2 == to / 2 { 12 } else { 32 });
    let balancer = settled(pairs, Policy::Proportional, &[2000, 0, 2000, 0].map(Load::new));
    assert_eq!([percent(&balancer, 0), percent(&balancer, 2)], [[50, 50, 0, 0], [0, 0, 50, 50]]);
}

#[test]
fn a_row_is_spent_in_runs() {
    let row = Row::new(&Weights::from_parts(&[50, 0, 20, 30]).unwrap(), &Arena::heap()).unwrap();
    let mut budget = Budget::new(PartitionId::new(0), 100, 0);
    let spent: Vec<u32> = (0..300).map(|_| budget.spend(&row).get()).collect();
    assert_eq!(spent, [vec![0; 50], vec![2; 20], vec![3; 30]].concat().repeat(3));
}
