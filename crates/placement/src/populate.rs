//! Getting one segment's pages onto its nodes, by whatever means the process has.

use std::{panic, thread};

use numapool_ids::NodeId;
use numapool_segment::{Error, Pages, Policy, Segment};
use numapool_sync::without_signals;
use numapool_topology::Topology;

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
        let bytes = |rank: usize| self.layout.nodes()[rank].bytes();
        let populate = |index: usize| {
            let (rank, pages) = ranks[index];
            self.populate(bytes(rank), pages, self.nodes_of(rank), self.placement)
        };
        if ranks.len() == 1 || ranks.iter().map(|&(rank, _)| bytes(rank)).sum::<u64>() < SMALL {
            return (0..ranks.len()).map(populate).collect();
        }
        // Zeroing is fastest from the node itself, but that is no reason to leave the affinity.
        let allowed = |node: NodeId| {
            self.machine.allowed_cpus().iter().any(|&cpu| self.machine.node_of(cpu) == Some(node))
        };
        let nodes = ranks.iter().map(|&(rank, _)| Some(self.nodes[rank]).filter(|&n| allowed(n)));
        on_nodes(self.machine, nodes, |index, _| populate(index))
    }

    pub(crate) fn populate_shared(&self, pages: Pages) -> Result<Populated, Error> {
        self.populate(self.shared_bytes().max(1), pages, &self.nodes, Placement::Interleave)
    }

    fn populate(
        &self,
        bytes: u64,
        pages: Pages,
        nodes: &[NodeId],
        placement: Placement,
    ) -> Result<Populated, Error> {
        let segment = Segment::map(bytes.try_into().unwrap_or(usize::MAX), pages)?;
        if !self.request.core_dump {
            segment.omit_from_core_dumps()?;
        }
        let placed = match placement {
            Placement::Auto | Placement::Strict => segment.place(nodes[0]).map(|()| Binding::Bound),
            Placement::Interleave => self.interleave(&segment, nodes),
            Placement::FirstTouch => Ok(Binding::Unbound),
        };
        let (binding, refusal) = match placed {
            Ok(binding) => (binding, None),
            Err(Error::NodeFull { .. }) => (Binding::Spilled, None),
            Err(Error::Forbidden { .. }) if self.machine.allowed_nodes().len() == 1 => {
                segment.populate()?;
                (Binding::OnlyNode, None)
            }
            Err(error) if error.is_refusal() && self.placement != Placement::Strict => {
                (self.touch_from(nodes, &segment)?, Some(error))
            }
            Err(error) => return Err(error),
        };
        Ok(Populated { segment, binding, refusal })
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

/// Runs `work` for each item of `nodes` in a thread of its own, pinned to the node if there is one.
/// `work` is told the item's index, and whether it is pinned.
fn on_nodes<T: Send>(
    machine: &Topology,
    nodes: impl Iterator<Item = Option<NodeId>>,
    work: impl Fn(usize, bool) -> T + Sync,
) -> Vec<T> {
    let work = &work;
    thread::scope(|scope| {
        let start = |(index, node): (usize, Option<NodeId>)| {
            let run = move || work(index, node.is_some_and(|n| machine.pin_to_node(n).is_ok()));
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
