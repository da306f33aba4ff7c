//! Worked examples and properties of the balancer.
#![cfg(not(loom))]

mod adaptive;
mod postgres;
mod properties;

use numapool_balancer::{Balancer, Geometry, Load, Policy};
use numapool_ids::NodeRank;

/// One partition of 1,000 frames on each node.
fn machine(nodes: usize, distance: impl Fn(usize, usize) -> u32) -> Geometry {
    let partitions: Vec<_> = (0..nodes).map(|node| (NodeRank::from_index(node), 1000)).collect();
    let row =
        |from| (0..nodes).map(|to| if from == to { 10 } else { distance(from, to) }).collect();
    Geometry::new(&partitions, &(0..nodes).map(row).collect::<Vec<_>>()).unwrap()
}

fn settled(geometry: Geometry, policy: Policy, loads: &[Load]) -> Balancer {
    let mut balancer = Balancer::new(geometry, policy);
    (0..60).for_each(|_| balancer.round(loads));
    balancer
}

/// A node's weights for returns, in percent.
fn percent(balancer: &Balancer, node: u32) -> Vec<u32> {
    balancer.for_returns(NodeRank::new(node)).iter().map(|weight| (weight + 50) / 100).collect()
}
