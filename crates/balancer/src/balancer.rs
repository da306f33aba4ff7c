//! From round to round.

use numapool_ids::NodeRank;

use crate::by_requests::Routes;
use crate::market::Market;
use crate::shares::Shares;
use crate::{Geometry, Load, Policy, Weights};

/// Turns each round's [`Load`]s into weights. It balances between nodes; the partitions of one
/// node always share its part by their sizes.
#[derive(Clone, Debug)]
pub struct Balancer {
    geometry: Geometry,
    policy: Policy,
    routes: Routes,
    market: Market,
    shares: Shares,
}

impl Balancer {
    /// A balancer whose first weights keep every node's misses on that node.
    pub fn new(geometry: Geometry, policy: Policy) -> Self {
        let (routes, market) = (Routes::new(&geometry), Market::new(&geometry));
        Self { shares: Shares::local(&geometry), geometry, policy, routes, market }
    }

    /// Changes the policy. A new policy starts by keeping every node's misses on that node.
    pub fn set_policy(&mut self, policy: Policy) {
        if policy != self.policy {
            self.policy = policy;
            self.market = Market::new(&self.geometry);
            self.shares = Shares::local(&self.geometry);
        }
    }

    /// Takes the same partitions with [other sizes](Geometry::resized), and keeps what it has learnt.
    pub fn resize(&mut self, geometry: Geometry) {
        self.market.resize(&geometry);
        self.geometry = geometry;
    }

    /// Moves the weights towards what `loads`, one for each node, call for.
    ///
    /// # Panics
    /// If there is not one load for each node.
    pub fn round(&mut self, loads: &[Load]) {
        assert_eq!(loads.len(), self.geometry.nodes().len(), "one load for each node");
        match self.policy {
            Policy::Local => {}
            Policy::Adaptive => {
                if let Some(shares) = self.market.decide(&self.geometry, loads) {
                    self.shares = shares;
                }
            }
            Policy::Proportional | Policy::Threshold => {
                if let Some(target) = self.routes.target(&self.geometry, self.policy, loads) {
                    self.shares.approach(&target);
                }
            }
        }
    }

    /// The weights for a page that `node`'s threads load for the first time.
    pub fn for_new_pages(&self, node: NodeRank) -> Weights {
        match self.policy {
            Policy::Adaptive => self.geometry.local(node),
            _ => self.for_returns(node),
        }
    }

    /// The weights for a page that `node`'s threads load again soon after its eviction.
    pub fn for_returns(&self, node: NodeRank) -> Weights {
        let row = self.shares.row(node);
        self.geometry.weights(|to| row[to.index()].into())
    }
}
