//! Node-to-node shares, before they become weights.

use numapool_ids::NodeRank;

use crate::Geometry;

/// For each node, the fraction of its allocations that each node serves. Rows sum to 1.
#[derive(Clone, Debug)]
pub(crate) struct Shares {
    nodes: usize,
    cells: Vec<f32>,
}

impl Shares {
    /// Every node serves itself, or is served by its nearest if it has no frames.
    pub(crate) fn local(geometry: &Geometry) -> Self {
        let nodes = geometry.nodes().len();
        let mut shares = Self { nodes, cells: vec![0.0; nodes * nodes] };
        for node in geometry.nodes() {
            shares.row_mut(node)[geometry.nearest(node)[0].index()] = 1.0;
        }
        shares
    }

    pub(crate) fn row(&self, from: NodeRank) -> &[f32] {
        &self.cells[from.index() * self.nodes..][..self.nodes]
    }

    fn row_mut(&mut self, from: NodeRank) -> &mut [f32] {
        &mut self.cells[from.index() * self.nodes..][..self.nodes]
    }

    /// Moves a fraction of `from`'s allocations from its own memory to `to`'s.
    pub(crate) fn send(&mut self, from: NodeRank, to: NodeRank, fraction: f64) {
        let row = self.row_mut(from);
        let fraction = (fraction as f32).min(row[from.index()]);
        row[from.index()] -= fraction;
        row[to.index()] += fraction;
    }

    /// Moves half of the way to `target`, and the rest once that is too little to be a weight.
    pub(crate) fn approach(&mut self, target: &Self) {
        for (share, &target) in self.cells.iter_mut().zip(&target.cells) {
            *share = if (*share - target).abs() < 1e-6 { target } else { (*share + target) / 2.0 };
        }
    }
}
