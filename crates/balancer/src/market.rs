//! `adaptive`: a page that comes back goes where memory is cheapest.

use numapool_ids::NodeRank;

use crate::outlook::Outlook;
use crate::shares::Shares;
use crate::{Geometry, Load};

/// A decision waits for this many requests in the whole pool, or for `PATIENCE` rounds.
const QUORUM: u64 = 256;
const PATIENCE: u32 = 16;
/// Remote memory must be cheaper by its distance over the local one, and at least by this much,
/// so that noise between equal nodes moves nothing.
const LEAST_MARKUP: f64 = 1.5;
/// The part of a lender's room that one borrower fills before it hears what that did.
const ROOM_PER_ROUND: f64 = 0.5;

#[derive(Clone, Debug)]
pub(crate) struct Market {
    /// By node.
    outlooks: Vec<Outlook>,
    /// By node: the load since the last decision.
    pending: Vec<Load>,
    waited: u32,
}

impl Market {
    pub(crate) fn new(geometry: &Geometry) -> Self {
        let outlook = |node| Outlook::new(geometry.frames_on(node), geometry.frames());
        Self {
            outlooks: geometry.nodes().map(outlook).collect(),
            pending: geometry.nodes().map(|_| Load::default()).collect(),
            waited: 0,
        }
    }

    pub(crate) fn resize(&mut self, geometry: &Geometry) {
        for (node, outlook) in geometry.nodes().zip(&mut self.outlooks) {
            outlook.resize(geometry.frames_on(node), geometry.frames());
        }
    }

    /// Where returns should go from now on; `None` if there is too little evidence yet.
    pub(crate) fn decide(&mut self, geometry: &Geometry, loads: &[Load]) -> Option<Shares> {
        let mut total = Load::default();
        for (pending, &load) in self.pending.iter_mut().zip(loads) {
            *pending += load;
            total += *pending;
        }
        self.waited += 1;
        if total.requested < QUORUM && self.waited < PATIENCE {
            return None;
        }
        self.waited = 0;
        for (outlook, pending) in self.outlooks.iter_mut().zip(&mut self.pending) {
            outlook.learn(std::mem::take(pending));
        }
        let mut shares = Shares::local(geometry);
        for borrower in geometry.nodes().filter(|&node| geometry.frames_on(node) > 0) {
            self.borrow(geometry, borrower, &mut shares);
        }
        Some(shares)
    }

    /// Offers `from`'s returns to the other nodes, the nearest first. Equally near ones take more
    /// of them the cheaper they are, and pass on the rest.
    fn borrow(&self, geometry: &Geometry, from: NodeRank, shares: &mut Shares) {
        let borrower = &self.outlooks[from.index()];
        let (bid, mut unsent) = (borrower.bid(), 1.0);
        if bid == 0.0 || borrower.returns() == 0.0 {
            return;
        }
        let distance = |to| geometry.distance(from, to).max(1);
        for lenders in geometry.nearest(from)[1..].chunk_by(|&a, &b| distance(a) == distance(b)) {
            let markup = f64::from(distance(lenders[0])) / f64::from(distance(from));
            let discount = |to: NodeRank| {
                (1.0 - markup.max(LEAST_MARKUP) * self.outlooks[to.index()].ask() / bid).max(0.0)
            };
            let room = |to: NodeRank| discount(to) * geometry.frames_on(to) as f64;
            let all_room: f64 = lenders.iter().map(|&to| room(to)).sum();
            let best = lenders.iter().map(|&to| discount(to)).fold(0.0, f64::max);
            let sent = (unsent * best).min(ROOM_PER_ROUND * all_room / borrower.returns());
            for &to in lenders.iter().filter(|&&to| room(to) > 0.0) {
                shares.send(from, to, sent * room(to) / all_room);
            }
            unsent -= sent;
        }
    }
}
