//! A pool's memory, ready for use.

use std::sync::{Arc, Mutex, PoisonError};

use numapool_arena::Arena;
use numapool_ids::{CpuId, NodeRank};
use numapool_layout::Layout;
use numapool_segment::{Pages, Region};
use numapool_topology::{Topology, current_cpu, seccomp_filters};

use crate::draft::Draft;
use crate::local::LocalMemory;
use crate::populate::Populated;
use crate::{Audit, Binding, Error, Estimate, HugePages, Placement, Ranks, RegionReport, Report};

/// A pool's memory; see [`Request::acquire`](crate::Request::acquire).
///
/// A segment stays mapped until this and everything taken from its arena are gone. A forked child
/// has none of it. Methods that take a [`NodeRank`] panic if the pool has no such rank.
#[derive(Debug)]
pub struct Memory {
    layout: Layout,
    ranks: Ranks,
    report: Report,
    regions: Vec<Region>,
    arenas: Vec<Arena>,
    shared: Arena,
    local: Vec<LocalMemory>,
    machine: Topology,
    /// The seccomp filters under which threads are still pinned.
    filters_for_pinning: u64,
    last_audit: Mutex<Option<Arc<Audit>>>,
}

impl Memory {
    pub(crate) fn new(draft: Draft<'_>, shares: Vec<Populated>, shared: Populated) -> Self {
        let all = || shares.iter().chain([&shared]);
        let describe = |(index, Populated { segment, binding, .. }): (usize, &Populated)| {
            let share = draft.layout.nodes().get(index);
            RegionReport {
                rank: share.map(|share| share.rank()),
                nodes: share.map_or(&*draft.nodes, |_| draft.nodes_of(index)).to_vec(),
                frames: share.map_or(0, |share| share.frames()),
                bytes: segment.size() as u64,
                huge_pages: match segment.pages() {
                    Pages::Explicit(size) => HugePages::Explicit(size as u64),
                    Pages::Transparent => HugePages::Transparent,
                    _ => HugePages::Off,
                },
                binding: *binding,
            }
        };
        // A filter may kill for pinning, which is worth that risk only between several nodes.
        let is_spread = draft.needs_placing() && draft.layout.nodes().len() > 1;
        let report = Report {
            asked_placement: draft.request.placement,
            asked_huge_pages: draft.request.huge_pages,
            placement: draft.placement,
            frames: draft.layout.frames(),
            page_size: draft.layout.page_size(),
            partitions: draft.layout.partitions().len(),
            regions: all().enumerate().map(describe).collect(),
            notices: draft.notices,
        };
        // The baselines pay no heed to a thread's node.
        let bound = if draft.placement.binds() { &draft.nodes[..] } else { &[] };
        let local = bound.iter().zip(&shares).map(|(&node, share)| {
            let has_policy = matches!(share.binding, Binding::Bound | Binding::Spilled);
            LocalMemory::new(node, has_policy.then_some(draft.filters))
        });
        let memory = Self {
            local: local.collect(),
            regions: all().map(|populated| populated.segment.region()).collect(),
            arenas: shares.into_iter().map(|share| share.segment.into_arena()).collect(),
            shared: shared.segment.into_arena(),
            ranks: Ranks::new(&draft.layout, draft.machine),
            layout: draft.layout,
            report,
            machine: draft.machine.clone(),
            filters_for_pinning: if is_spread { draft.filters } else { 0 },
            last_audit: Mutex::default(),
        };
        // An audit now stands in for what later estimates cannot ask.
        let mut estimates = memory.layout.nodes().iter().map(|share| memory.estimate(share.rank()));
        if draft.placement != Placement::FirstTouch
            && estimates.any(|found| found.placed_bytes.and(found.huge_bytes).is_none())
        {
            let _ = memory.audit();
        }
        memory
    }

    /// The frames, partitions and logical nodes, after any fallback.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The CPUs of the logical nodes, and the distances between them.
    pub fn ranks(&self) -> &Ranks {
        &self.ranks
    }

    /// Short for [`Ranks::home_of`].
    #[inline]
    pub fn home_of(&self, cpu: CpuId) -> NodeRank {
        self.ranks.home_of(cpu)
    }

    /// The rank of the calling thread's node, or else of the nearest one that the pool has. This
    /// works even on a CPU that came online later.
    pub fn current_home(&self) -> NodeRank {
        let nodes = self.ranks.nodes();
        let cpu = (nodes.len() > 1).then(current_cpu).flatten();
        let home = cpu.and_then(|cpu| match self.machine.node_of(cpu) {
            Some(_) => Some(self.home_of(cpu)),
            None => self.ranks.rank_of(self.machine.nearest(self.machine.current_node()?, nodes)?),
        });
        home.unwrap_or(NodeRank::new(0))
    }

    /// Keeps the calling background thread on the CPUs that the program can spare, and near `rank`
    /// if possible: see [`Topology::confine_thread`]. If that is not allowed, the thread stays
    /// where it is, which is slower but still correct.
    pub fn confine_thread(&self, rank: Option<NodeRank>) {
        if seccomp_filters() <= self.filters_for_pinning {
            let _ = self.machine.confine_thread(rank.map_or(&[], |rank| self.ranks.cpus(rank)));
        }
    }

    /// The memory on the node of `rank`, [zeroed](crate::Request::zeroed) by default. Take the
    /// frames of the node's partitions first, aligned to at most 4 KiB. The rest is room for the
    /// metadata that you asked for.
    pub fn arena(&self, rank: NodeRank) -> &Arena {
        &self.arenas[rank.index()]
    }

    /// The segment that is interleaved over the pool's nodes, zeroed likewise.
    pub fn shared_arena(&self) -> &Arena {
        &self.shared
    }

    /// A new arena of `bytes`, aligned to 128, on the node of `rank`, for a thread's own records.
    /// It is on the heap under `Interleave` and `FirstTouch` placement, or if nothing can be
    /// mapped.
    pub fn local_arena(&self, rank: NodeRank, bytes: usize) -> Arena {
        let local = self.local.get(rank.index());
        local.and_then(|local| local.arena(bytes)).unwrap_or_else(Arena::heap)
    }

    /// What was asked for and what was got.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// Asks the kernel where each segment is now. That walks the whole process's page tables.
    pub fn audit(&self) -> Result<Audit, Error> {
        let audit = Audit::take(&self.regions, &self.report.regions)?;
        let kept = Arc::new(audit.clone());
        *self.last_audit.lock().unwrap_or_else(PoisonError::into_inner) = Some(kept);
        Ok(audit)
    }

    /// Asks the kernel about one rank's segment alone, and samples the nodes of a large one.
    ///
    /// Some figures need a full audit, and come from the last one or from the pool's start. These
    /// are transparent huge pages before Linux 6.7, the nodes under a seccomp filter, and
    /// everything after the process has changed its user.
    pub fn estimate(&self, rank: NodeRank) -> Estimate {
        let last = self.last_audit.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let (index, report) = (rank.index(), &self.report.regions[rank.index()]);
        let last = last.as_ref().map(|audit| &audit.regions[index]);
        Estimate::take(&self.regions[index], report, &self.machine, last)
    }
}
