//! `adaptive`: a page that comes back goes where memory is cheapest.

use crate::shares::Shares;
use crate::{Geometry, Load};

/// Remote memory is borrowed only while it is this many times cheaper.
const MARGIN: f64 = 2.0;

/// What a frame is worth on each node: the misses a round that one more would save.
#[derive(Clone, Debug)]
pub(crate) struct Prices(Vec<f64>);

impl Prices {
    pub(crate) fn new(geometry: &Geometry) -> Self {
        Self(vec![0.0; geometry.nodes().len()])
    }

    pub(crate) fn target(&mut self, geometry: &Geometry, loads: &[Load]) -> Shares {
        for ((node, load), price) in geometry.nodes().zip(loads).zip(&mut self.0) {
            let soon = 4.0 * load.regretted as f64 / geometry.frames_on(node).max(1) as f64;
            let late = load.returned as f64 / geometry.frames() as f64;
            *price = (*price + soon.max(late)) / 2.0;
        }
        let mut target = Shares::local(geometry);
        for from in geometry.nodes().filter(|from| loads[from.index()].returned > 0) {
            let others = &geometry.nearest(from)[1..];
            let room = |to: numapool_ids::NodeRank| {
                let discount = 1.0 - MARGIN * self.0[to.index()] / self.0[from.index()];
                discount.max(0.0) * geometry.frames_on(to) as f64
            };
            let all = others.iter().map(|&to| room(to)).sum::<f64>();
            let all = all + geometry.frames_on(from) as f64;
            others.iter().for_each(|&to| target.send(from, to, room(to) / all));
        }
        target
    }
}
