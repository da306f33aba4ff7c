//! A pool's memory, ready for use.

use numapool_arena::Arena;
use numapool_ids::{CpuId, NodeRank};
use numapool_layout::Layout;
use numapool_segment::{Pages, Region};

use crate::draft::Draft;
use crate::local::LocalMemory;
use crate::populate::Populated;
use crate::{Audit, Error, HugePages, Ranks, RegionReport, Report};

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
        Self {
            regions: all().map(|populated| populated.segment.region()).collect(),
            arenas: shares.into_iter().map(|share| share.segment.into_arena()).collect(),
            shared: shared.segment.into_arena(),
            local: bound.iter().copied().map(LocalMemory::new).collect(),
            ranks: Ranks::new(&draft.layout, draft.machine),
            layout: draft.layout,
            report,
        }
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

    /// The zeroed segment of one rank. It has room for the frames of the rank's partitions, aligned
    /// to at most 4 KiB and taken first, and then for the metadata that was asked for.
    pub fn arena(&self, rank: NodeRank) -> &Arena {
        &self.arenas[rank.index()]
    }

    /// The zeroed segment that is interleaved over the pool's nodes.
    pub fn shared_arena(&self) -> &Arena {
        &self.shared
    }

    /// A new arena of `bytes`, aligned to 128, on the node of `rank`: for a thread's own records.
    /// Under the baseline placements, and if nothing can be mapped, it is the heap.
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
        Audit::take(&self.regions, &self.report.regions)
    }
}
