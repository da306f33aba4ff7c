//! `proportional` and `threshold`: PostgreSQL's two balancers, which count only requests.

use numapool_ids::NodeRank;

use crate::shares::Shares;
use crate::{Geometry, Load, Policy};

/// With fewer requests for each node than this, a round decides nothing.
const QUIET: f64 = 100.0;

/// Every ordered pair of different nodes that have frames, nearest first.
#[derive(Clone, Debug)]
pub(crate) struct Routes(Vec<Route>);

#[derive(Clone, Copy, Debug)]
struct Route {
    distance: u32,
    from: NodeRank,
    to: NodeRank,
}

impl Routes {
    pub(crate) fn new(geometry: &Geometry) -> Self {
        let mut routes = Vec::new();
        for from in geometry.nodes().filter(|&node| geometry.frames_on(node) > 0) {
            let route = |&to: &NodeRank| Route { distance: geometry.distance(from, to), from, to };
            routes.extend(geometry.nearest(from)[1..].iter().map(route));
        }
        routes.sort_by_key(|route| route.distance);
        Self(routes)
    }

    /// The shares that this round's requests call for; `None` if there were too few to tell.
    pub(crate) fn target(
        &self,
        geometry: &Geometry,
        policy: Policy,
        loads: &[Load],
    ) -> Option<Shares> {
        let requests: Vec<f64> = loads.iter().map(|load| load.requested as f64).collect();
        let total: f64 = requests.iter().sum();
        let average = total / geometry.nearest(NodeRank::new(0)).len() as f64;
        if average < QUIET {
            return None;
        }
        let per_frame = total / geometry.frames() as f64;
        let fair: Vec<f64> =
            geometry.nodes().map(|node| per_frame * geometry.frames_on(node) as f64).collect();
        let excess = || requests.iter().zip(&fair).map(|(requests, fair)| requests - fair);
        let surplus: Vec<f64> = excess().map(|excess| excess.max(0.0)).collect();
        let room = excess().map(|excess| (-excess).max(0.0)).collect();

        let mut target = Shares::local(geometry);
        if surplus.iter().sum::<f64>() >= average / 10.0 {
            self.carry(surplus, room, |from, to, amount| {
                let (donor, receiver) = (from.index(), to.index());
                let past_thresholds = requests[donor] > 1.25 * fair[donor]
                    && requests[receiver] >= fair[receiver] / 2.0;
                if policy != Policy::Threshold || past_thresholds {
                    target.send(from, to, amount / requests[donor]);
                }
            });
        }
        Some(target)
    }

    /// Carries surplus to room over the shortest routes first. Among routes of one length, both
    /// are divided in proportion.
    fn carry(
        &self,
        mut surplus: Vec<f64>,
        mut room: Vec<f64>,
        mut send: impl FnMut(NodeRank, NodeRank, f64),
    ) {
        let nodes = surplus.len();
        for routes in self.0.chunk_by(|a, b| a.distance == b.distance) {
            let (had, free) = (surplus.clone(), room.clone());
            let open = routes.iter().map(|route| (route.from.index(), route.to.index()));
            let open = open.filter(|&(from, to)| had[from] > 0.0 && free[to] > 0.0);
            let (mut reachable, mut offered) = (vec![0.0; nodes], vec![0.0; nodes]);
            open.clone().for_each(|(from, to)| reachable[from] += free[to]);
            let offer = |from: usize, to: usize| had[from] * free[to] / reachable[from];
            open.clone().for_each(|(from, to)| offered[to] += offer(from, to));
            for (from, to) in open {
                let amount = offer(from, to) * (free[to] / offered[to]).min(1.0);
                surplus[from] -= amount;
                room[to] -= amount;
                send(NodeRank::from_index(from), NodeRank::from_index(to), amount);
            }
        }
    }
}
