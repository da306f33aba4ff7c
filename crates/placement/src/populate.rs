//! Getting one segment's pages onto its nodes, by whatever means the process has.

use std::ops::Range;
use std::{panic, thread};

use numapool_ids::NodeId;
use numapool_layout::NodeShare;
use numapool_segment::{Error, Pages, Policy, Segment};
use numapool_sync::without_signals;
use numapool_topology::{Node, Topology};

use crate::draft::Draft;
use crate::{Binding, Placement};

/// Less than this is not worth a thread, nor reading how much room there is.
pub(crate) const SMALL: u64 = 4 << 20;

/// A segment that is ready for use.
pub(crate) struct Populated {
    pub(crate) segment: Segment,
    pub(crate) binding: Binding,
    /// Why the kernel would not apply its policy, if that matters.
    pub(crate) refusal: Option<Error>,
}

impl Draft<'_> {
    /// Maps and populates the shares of the `ranks`, each in its own kind of pages, side by side.
    pub(crate) fn populate_shares(
        &self,
        ranks: &[(usize, Pages)],
    ) -> Vec<Result<Populated, Error>> {
        let share = |&(rank, _): &(usize, Pages)| (rank, self.layout.nodes()[rank].bytes());
        self.side_by_side(&Vec::from_iter(ranks.iter().map(share)), |index| {
            let (rank, pages) = ranks[index];
            let segment = self.map_share(&self.layout.nodes()[rank], pages)?;
            self.populate(segment, self.nodes_of(rank), self.placement)
        })
    }

    /// Calls `populate` with the index of each of `shares`: a rank, and the bytes that it needs.
    pub(crate) fn side_by_side<T: Send>(
        &self,
        shares: &[(usize, u64)],
        populate: impl Fn(usize) -> T + Sync,
    ) -> Vec<T> {
        let total: u64 = shares.iter().map(|&(_, bytes)| bytes).sum();
        if shares.len() == 1 || total < SMALL || self.placement == Placement::FirstTouch {
            return (0..shares.len()).map(populate).collect();
        }
        // Zeroing is fastest from the node itself.
        let nodes = shares.iter().map(|&(rank, _)| Some(self.nodes[rank]));
        on_nodes(self.machine, nodes, |index, _| populate(index))
    }

    pub(crate) fn populate_shared(&self, pages: Pages) -> Result<Populated, Error> {
        let segment = self.map(self.shared_bytes().max(1), pages, Placement::Interleave)?;
        self.populate(segment, &self.near_nodes(), Placement::Interleave)
    }

    fn populate(
        &self,
        segment: Segment,
        nodes: &[NodeId],
        placement: Placement,
    ) -> Result<Populated, Error> {
        if !self.request.core_dump {
            segment.omit_from_core_dumps()?;
        }
        let segment = if self.request.zeroed { segment } else { segment.marked() };
        let (binding, refusal) = self.fill(&segment, nodes, placement)?;
        Ok(Populated { segment, binding, refusal })
    }

    /// Tells what keeps the pages on `nodes`, and why the kernel would not, if that matters.
    pub(crate) fn fill(
        &self,
        segment: &Segment,
        nodes: &[NodeId],
        placement: Placement,
    ) -> Result<(Binding, Option<Error>), Error> {
        let has_choice = self.machine.allowed_nodes().len() > 1;
        let without_policy = || {
            segment.populate()?;
            Ok(if has_choice { Binding::Unbound } else { Binding::OnlyNode })
        };
        let placed = match placement {
            Placement::FirstTouch => Ok(Binding::Unbound),
            _ if !self.calls_mbind() => without_policy(),
            Placement::Auto | Placement::Strict => segment.place(nodes[0]).map(|()| Binding::Bound),
            Placement::Interleave => self.interleave(segment, nodes),
        };
        Ok(match placed {
            Ok(binding) => (binding, None),
            Err(Error::NodeFull { .. }) => (Binding::Spilled, None),
            Err(Error::Forbidden { .. }) if !has_choice => (without_policy()?, None),
            Err(error) if error.is_refusal() && self.placement != Placement::Strict => {
                (self.touch_from(nodes, segment)?, Some(error))
            }
            Err(error) => return Err(error),
        })
    }

    fn map_share(&self, share: &NodeShare, pages: Pages) -> Result<Segment, Error> {
        if share.frames() == share.capacity() {
            return self.map(share.bytes(), pages, self.placement);
        }
        // SAFETY: the holes are the frames that the caller of `Request::max_size` leaves alone.
        let segment = unsafe { Segment::map_parts(share.span() as usize, pages, &extents(share)) }?;
        self.claim_unreserved(&segment).map(|()| segment)
    }

    /// Explicit pages without a reservation cannot wait for their first touch.
    pub(crate) fn claim_unreserved(&self, segment: &Segment) -> Result<(), Error> {
        match (self.placement, segment.pages()) {
            (Placement::FirstTouch, Pages::Explicit(_)) => segment.populate(),
            _ => Ok(()),
        }
    }

    fn map(&self, bytes: u64, pages: Pages, placement: Placement) -> Result<Segment, Error> {
        let len = bytes.try_into().unwrap_or(usize::MAX);
        let has_surplus = |size| self.machine.surplus_huge_pages_left(size as u64) > Some(0);
        match pages {
            // Frames that wait for their first touch need the reservation.
            Pages::Explicit(size) if has_surplus(size) && placement != Placement::FirstTouch => {
                Segment::map_unreserved(len, size)
            }
            _ => Segment::map(len, pages),
        }
    }

    fn interleave(&self, segment: &Segment, nodes: &[NodeId]) -> Result<Binding, Error> {
        segment.set_policy(Policy::Interleave(nodes))?;
        // Where the ranks do not already share the work, the nodes do.
        if nodes.len() > self.layout.nodes().len() && segment.size() as u64 >= SMALL {
            let part = |index, _| segment.populate_part(index, nodes.len());
            let parts = on_nodes(self.machine, nodes.iter().map(|_| None), part);
            parts.into_iter().collect::<Result<(), _>>()?;
        } else {
            segment.populate()?;
        }
        // Pages may have gone round a node that is full of page cache, to one outside the pool.
        if nodes.len() < self.machine.allowed_nodes().len() {
            segment.interleave(nodes)?;
        }
        Ok(Binding::Interleaved)
    }

    /// Without a policy, a page lands on the node of the thread that first touches it.
    fn touch_from(&self, nodes: &[NodeId], segment: &Segment) -> Result<Binding, Error> {
        let part = |index, pinned| segment.populate_part(index, nodes.len()).map(|()| pinned);
        let parts = on_nodes(self.machine, nodes.iter().copied().map(Some), part);
        let pinned = parts.into_iter().collect::<Result<Vec<_>, _>>()?;
        Ok(if pinned.contains(&false) { Binding::Unbound } else { Binding::Touched })
    }
}

/// The offsets in its segment at which `share` needs memory.
pub(crate) fn extents(share: &NodeShare) -> Vec<Range<usize>> {
    share.extents().iter().map(|extent| extent.start as usize..extent.end as usize).collect()
}

/// Runs `work` for each item of `nodes` in a thread of its own, pinned to the node if the host can
/// spare a CPU there. `work` is told the item's index, and whether it is pinned.
fn on_nodes<T: Send>(
    machine: &Topology,
    nodes: impl Iterator<Item = Option<NodeId>>,
    work: impl Fn(usize, bool) -> T + Sync,
) -> Vec<T> {
    let work = &work;
    thread::scope(|scope| {
        let start = |(index, node): (usize, Option<NodeId>)| {
            let cpus = node.and_then(|node| machine.node(node)).map_or(&[][..], Node::cpus);
            let run = move || work(index, machine.confine_thread(cpus).unwrap_or(false));
            let builder = thread::Builder::new().name("numapool-place".to_owned());
            without_signals(|| builder.spawn_scoped(scope, run))
        };
        let threads: Vec<_> = nodes.enumerate().map(start).collect();
        let results = threads.into_iter().enumerate().map(|(index, thread)| match thread {
            Ok(thread) => thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause)),
            // The process is at its limit on threads.
            Err(_) => work(index, false),
        });
        results.collect()
    })
}
