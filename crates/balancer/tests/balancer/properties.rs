//! What holds on every machine, up to 1,024 partitions of unequal size.

use fastrand::Rng;
use numapool_arena::Arena;
use numapool_balancer::{Balancer, Budget, Geometry, Load, Policy, Row, Weights};
use numapool_ids::{NodeRank, PartitionId};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[derive(Debug)]
struct Case {
    geometry: Geometry,
    distances: Vec<Vec<u32>>,
    policy: Policy,
    loads: Vec<Load>,
}

impl Case {
    fn new(nodes: usize, partitions: usize, policy: Policy, seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let partition = |index: usize| {
            let (node, bits) =
                (if index < nodes { index } else { rng.usize(..nodes) }, rng.u32(0..22));
            (NodeRank::from_index(node), rng.u32(1..=1 << bits))
        };
        let partitions: Vec<_> = (0..partitions.max(nodes)).map(partition).collect();
        let mut distance = |from, to| if from == to { 10 } else { [12, 21, 32][rng.usize(..3)] };
        let distances: Vec<Vec<_>> =
            (0..nodes).map(|from| (0..nodes).map(|to| distance(from, to)).collect()).collect();
        let load = |_| {
            let requested = [0, 50, 5000, 1 << 40][rng.usize(..4)];
            let returned = rng.u64(..=requested) * rng.u64(..2);
            let regretted = rng.u64(..=returned);
            let load = Load::new(requested).with_returns(returned);
            load.with_regrets(regretted, rng.u64(..=regretted))
        };
        let geometry = Geometry::new(&partitions, &distances).unwrap();
        Self { geometry, distances, policy, loads: (0..nodes).map(load).collect() }
    }

    fn after(&self, rounds: u32) -> Balancer {
        let mut balancer = Balancer::new(self.geometry.clone(), self.policy);
        (0..rounds).for_each(|_| balancer.round(&self.loads));
        balancer
    }

    fn rows(&self, balancer: &Balancer) -> Vec<Weights> {
        let both = |node| [balancer.for_new_pages(node), balancer.for_returns(node)];
        self.geometry.nodes().flat_map(both).collect()
    }

    fn check_sums(&self, rounds: u32) {
        for row in self.rows(&self.after(rounds)) {
            assert_eq!(row.iter().sum::<u32>(), Weights::WHOLE);
        }
    }

    fn frames_on(&self, node: NodeRank) -> u64 {
        let own = self.geometry.partitions().iter().filter(|partition| partition.0 == node);
        own.map(|partition| u64::from(partition.1)).sum()
    }

    /// The weight that `from` gives to `to`'s partitions.
    fn weight(&self, row: &Weights, to: NodeRank) -> u32 {
        self.geometry.partitions_on(to).iter().map(|id| row[id.index()]).sum()
    }
}

fn cases() -> impl Strategy<Value = Case> {
    let partitions = prop_oneof![1..20usize, 1..=1024usize, Just(1024)];
    (1..12usize, partitions, prop::sample::select(Policy::ALL), any::<u64>())
        .prop_map(|(nodes, partitions, policy, seed)| Case::new(nodes, partitions, policy, seed))
}

fn differ_by(a: &[Weights], b: &[Weights]) -> u32 {
    let pairs = a.iter().zip(b).flat_map(|(a, b)| a.iter().zip(b.iter()));
    pairs.map(|(a, b)| a.abs_diff(*b)).max().unwrap()
}

#[test]
fn rows_are_whole_on_1024_nodes() {
    for policy in [Policy::Adaptive, Policy::Proportional] {
        Case::new(1024, 1024, policy, 7).check_sums(1);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 40,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_row_sums_to_the_whole(case in cases(), rounds in 0..20u32) {
        case.check_sums(rounds);
    }

    #[test]
    fn weights_settle_under_steady_load(case in cases()) {
        let mut balancer = case.after(400);
        let before = case.rows(&balancer);
        for _ in 0..3 {
            (0..7).for_each(|_| balancer.round(&case.loads));
            prop_assert!(differ_by(&before, &case.rows(&balancer)) <= 1);
        }
    }

    #[test]
    fn weights_drift_home_when_load_evens_out(case in cases()) {
        let mut balancer = case.after(20);
        let even = |node| Load::new(case.frames_on(node) * 1000);
        let even: Vec<_> = case.geometry.nodes().map(even).collect();
        (0..80).for_each(|_| balancer.round(&even));
        prop_assert_eq!(case.rows(&balancer), case.rows(&case.after(0)));
    }

    #[test]
    fn a_nodes_partitions_share_its_weight_by_size(case in cases()) {
        let balancer = case.after(5);
        let row = balancer.for_returns(NodeRank::new(0));
        for node in case.geometry.nodes() {
            let ids = case.geometry.partitions_on(node);
            let per_frame = f64::from(case.weight(&row, node)) / case.frames_on(node) as f64;
            for id in ids {
                let part = f64::from(case.geometry.partitions()[id.index()].1);
                // Each weight is rounded by less than 1, and so is each of those in the node's sum.
                let slack = 1.0 + ids.len() as f64 * part / case.frames_on(node) as f64;
                prop_assert!((f64::from(row[id.index()]) - per_frame * part).abs() <= slack);
            }
        }
    }

    #[test]
    fn returns_that_the_nearest_node_has_room_for_go_no_farther(mut case in cases()) {
        let borrower = NodeRank::new(0);
        let Some(&near) = case.geometry.nearest(borrower).get(1) else { return Ok(()) };
        let returns = case.frames_on(near) / 2;
        case.policy = Policy::Adaptive;
        case.loads.fill(Load::new(0));
        case.loads[0] = Load::new(1 << 30).with_returns(returns).with_regrets(returns, 0);
        let row = case.after(40).for_returns(borrower);
        let distance = |node: NodeRank| case.distances[0][node.index()];
        let as_near = case.geometry.nodes().filter(|&node| distance(node) == distance(near));
        let lent: u32 = as_near.map(|node| case.weight(&row, node)).sum();
        prop_assert_eq!(lent, Weights::WHOLE * u32::from(returns > 0));
    }

    #[test]
    fn spending_follows_any_row_and_never_spins(
        parts in prop::collection::vec(prop_oneof![Just(0u32), 0..4u32, any::<u32>()], 1..=1024),
        cycle in 50..=100u32,
        seed in any::<u32>(),
    ) {
        let Some(weights) = Weights::from_parts(&parts) else { return Ok(()) };
        let row = Row::new(&weights, &Arena::heap()).unwrap();
        prop_assert_eq!(&row.weights()[..], &weights[..]);
        let mut budget = Budget::new(PartitionId::new(0), cycle, seed);
        let mut spent = vec![0u32; parts.len()];
        (0..Weights::WHOLE).for_each(|_| spent[budget.spend(&row).index()] += 1);
        for (&spent, &weight) in spent.iter().zip(weights.iter()) {
            let slack = if weight == 0 { 0 } else { 5 + weight / 50 };
            prop_assert!(spent.abs_diff(weight) <= slack, "{spent} for {weight}");
        }
    }
}
