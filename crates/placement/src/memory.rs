//! A pool's memory, ready for use.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use numapool_arena::Arena;
use numapool_ids::{CpuId, NodeId, NodeRank};
use numapool_layout::Layout;
use numapool_segment::{Pages, Region};
use numapool_topology::{Topology, current_cpu, seccomp_filters};

use crate::draft::Draft;
use crate::local::LocalMemory;
use crate::populate::{Populated, extents};
use crate::{
    Audit, Binding, Error, Estimate, HugePages, Placement, Ranks, RegionReport, Report, Request,
};

/// A pool's memory; see [`Request::acquire`](crate::Request::acquire).
///
/// A segment stays mapped until this and everything taken from its arena are gone. A forked child
/// has none of it. Methods that take a [`NodeRank`] panic if the pool has no such rank.
#[derive(Debug)]
pub struct Memory {
    layout: Layout,
    current: Mutex<Arc<Layout>>,
    /// Held while memory is mapped or given back.
    resizing: Mutex<()>,
    request: Request,
    /// The nodes whose memory is used.
    nodes: Vec<NodeId>,
    /// Those of them that are not far.
    near: Vec<NodeId>,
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
        let near = draft.near_nodes();
        let describe = |(index, Populated { segment, binding, .. }): (usize, &Populated)| {
            let share = draft.layout.nodes().get(index);
            RegionReport {
                rank: share.map(|share| share.rank()),
                nodes: share.map_or(&*near, |_| draft.nodes_of(index)).to_vec(),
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
            let node = draft.machine.nearest(node, &near).unwrap_or(node);
            LocalMemory::new(node, has_policy.then_some(draft.filters))
        });
        let memory = Self {
            local: local.collect(),
            regions: all().map(|populated| populated.segment.region()).collect(),
            arenas: shares.into_iter().map(|share| share.segment.into_arena()).collect(),
            shared: shared.segment.into_arena(),
            ranks: Ranks::new(&draft.layout, draft.machine),
            current: Arc::new(draft.layout.clone()).into(),
            layout: draft.layout,
            resizing: Mutex::default(),
            request: draft.request.clone(),
            nodes: draft.nodes,
            near,
            report,
            machine: draft.machine.clone(),
            filters_for_pinning: if is_spread { draft.filters } else { 0 },
            last_audit: Mutex::default(),
        };
        memory.audit_for_estimates();
        memory
    }

    /// An audit now stands in for what later estimates cannot ask.
    fn audit_for_estimates(&self) {
        let mut estimates = self.layout.nodes().iter().map(|share| self.estimate(share.rank()));
        if self.report.placement != Placement::FirstTouch
            && estimates.any(|found| found.placed_bytes.and(found.huge_bytes).is_none())
        {
            let _ = self.audit();
        }
    }

    /// The frames, partitions and logical nodes at the start, after any fallback.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The same after any growing and shrinking so far.
    pub fn current_layout(&self) -> Arc<Layout> {
        lock(&self.current).clone()
    }

    /// The unit in which the memory of `rank` is mapped and given back, for [`Layout::resized`].
    pub fn granule(&self, rank: NodeRank) -> u64 {
        self.regions[rank.index()].granule() as u64
    }

    /// The bytes that are mapped for the frames and the metadata of `rank` now.
    pub fn bytes(&self, rank: NodeRank) -> u64 {
        self.regions[rank.index()].size() as u64
    }

    /// Gives each partition at least the frames that it has in `wanted`, which was made from this
    /// memory's layout. They are in the same kind of pages as its others, bound likewise, and
    /// populated. Nothing falls back: after an error the memory is as it was.
    pub fn grow(&self, wanted: &Layout) -> Result<(), Error> {
        let _alone = lock(&self.resizing);
        let draft = Draft {
            request: &self.request,
            machine: &self.machine,
            nodes: self.nodes.clone(),
            layout: self.blend(wanted, usize::max),
            placement: self.report.placement,
            notices: Vec::new(),
            filters: seccomp_filters(),
        };
        let before = self.mapped();
        draft.extend(&self.regions, &self.report.regions)?;
        if self.publish(draft.layout, before) {
            self.audit_for_estimates();
        }
        Ok(())
    }

    /// Leaves each partition at most the frames that it has in `wanted`, and gives the system every
    /// [granule](Self::granule) that has none of them. After an error the frames are gone too, and
    /// another call tries again for their memory.
    ///
    /// # Safety
    /// Nothing reads, writes or borrows the other frames, until [`grow`](Self::grow) supplies them.
    pub unsafe fn shrink(&self, wanted: &Layout) -> Result<(), Error> {
        let _alone = lock(&self.resizing);
        let (layout, before) = (self.blend(wanted, usize::min), self.mapped());
        let released = layout.nodes().iter().zip(&self.regions).try_for_each(|(share, region)| {
            // What follows the share is the rounding of its last page.
            let rest = share.span() as usize..region.addresses().len();
            // SAFETY: the caller's promise, and the lock keeps extensions out.
            unsafe { region.release_all_but(&[extents(share), vec![rest]].concat()) }
        });
        self.publish(layout, before);
        Ok(released?)
    }

    fn blend(&self, other: &Layout, choose: fn(usize, usize) -> usize) -> Layout {
        let others = other.partitions();
        self.current_layout()
            .with_frames(|own| choose(own.frames(), others[own.id().index()].frames()))
    }

    fn mapped(&self) -> usize {
        self.regions.iter().map(Region::size).sum()
    }

    /// Tells whether other bytes are mapped than `before`, which outdates the last audit.
    fn publish(&self, layout: Layout, before: usize) -> bool {
        *lock(&self.current) = Arc::new(layout);
        let has_changed = self.mapped() != before;
        lock(&self.last_audit).take_if(|_| has_changed);
        has_changed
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

    /// Whether `rank` is *far*: its node has no CPUs, and is not the nearest memory of any.
    pub fn is_far(&self, rank: NodeRank) -> bool {
        !self.near.contains(&self.ranks.nodes()[rank.index()])
    }

    /// Where the metadata of `rank` is best kept: in its own [arena](Self::arena), unless it is
    /// [far](Self::is_far). The shared arena then has room for it.
    pub fn metadata_arena(&self, rank: NodeRank) -> &Arena {
        if self.is_far(rank) { &self.shared } else { self.arena(rank) }
    }

    /// The segment that is interleaved over the pool's nodes but for far ones, zeroed likewise.
    pub fn shared_arena(&self) -> &Arena {
        &self.shared
    }

    /// A new arena of `bytes`, aligned to 128, on the node of `rank`, for a thread's own records.
    /// For a far rank it is on the nearest other node. It is on the heap under `Interleave` and `FirstTouch` placement, or if nothing can be
    /// mapped.
    pub fn local_arena(&self, rank: NodeRank, bytes: usize) -> Arena {
        let local = self.local.get(rank.index());
        local.and_then(|local| local.arena(bytes)).unwrap_or_else(Arena::heap)
    }

    /// What was asked for, and what was got at the start.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// Asks the kernel where each segment is now. That walks the whole process's page tables.
    pub fn audit(&self) -> Result<Audit, Error> {
        let audit = Audit::take(&self.regions, &self.report.regions)?;
        let kept = Arc::new(audit.clone());
        *lock(&self.last_audit) = Some(kept);
        Ok(audit)
    }

    /// Asks the kernel about one rank's segment alone, and samples the nodes of a large one.
    ///
    /// Some figures need a full audit, and come from the last one, or from the pool's start or growth. These
    /// are transparent huge pages before Linux 6.7, the nodes under a seccomp filter, and
    /// everything after the process has changed its user. Shrinking makes them unknown until the next.
    pub fn estimate(&self, rank: NodeRank) -> Estimate {
        let last = lock(&self.last_audit).clone();
        let (index, report) = (rank.index(), &self.report.regions[rank.index()]);
        let last = last.as_ref().map(|audit| &audit.regions[index]);
        Estimate::take(&self.regions[index], report, &self.machine, last)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
