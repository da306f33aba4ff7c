//! Giving a frame to a page, and taking it away again.

use std::cell::LazyCell;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use crossbeam_utils::CachePadded;
use numapool_allocator::Allocator;
use numapool_arena::Placed;
use numapool_descriptor::{
    Detached, Frame, Frames, Loading, PinPolicy, Reader, SweepOutcome, Touch, Vacant, WriteLatch,
    Writing,
};
use numapool_estimator::Estimator;
use numapool_ids::{FileId, FrameId, NodeRank, PageId, PartitionId};
use numapool_sync::Deadline;
use numapool_table::{Entries, Link, Table};

use super::dirty::Blocks;
use super::file_frames::FileRef;
use super::memory::Memory;
use super::meta::FrameMeta;
use super::partition::Partition;
use crate::error::{Error, ErrorKind, Result};
use crate::file::FileState;
use crate::summary::Summary;

/// A step along a file's list of frames costs as much as a look at so many adjacent descriptors.
const LIST_STEP_COST: usize = if cfg!(loom) { 1 } else { 16 };

/// The frames, their descriptors, the page table and the allocator.
// The order keeps what every hit reads away from what anybody writes.
#[repr(C)]
pub(crate) struct Buffers {
    pub(super) table: Table,
    pub(crate) frames: Arc<Frames>,
    pub(crate) estimator: Estimator,
    partitions: Box<[Placed<Partition>]>,
    blocks: Blocks,
    pub(super) frame_count: AtomicUsize,
    nodes: usize,
    pub(crate) allocator: Allocator,
    /// How many [`OwnedPin`](super::OwnedPin)s there are.
    pub(super) pinned_for_tasks: CachePadded<AtomicUsize>,
}

/// An unmapped frame that the caller owns, and the usage at which its next page starts.
pub(crate) struct Victim<'b> {
    pub(crate) vacant: Vacant<'b>,
    pub(crate) usage: u8,
}

pub(crate) enum Mapping<'b> {
    /// The page is mapped to the caller's frame, and others who want it wait for the caller.
    New(PendingLoad<'b>),
    /// Somebody else mapped it first.
    Existing(Frame<'b>),
}

impl Buffers {
    pub(crate) fn new(
        memory: Memory,
        frames: numapool_descriptor::Settings,
        allocator: &numapool_allocator::Settings,
        usage_cap: Option<u8>,
    ) -> Result<Self> {
        let Memory { partitions, sizes, distances, nodes, metadata, shared } = memory;
        let invalid = || Error::new(ErrorKind::Config, "cannot lay out the cache");
        if partitions.iter().any(|(node, _)| node.index() >= nodes.len()) {
            return Err(invalid().caused_by("a partition's node has no row of distances"));
        }
        let fits = |(&(_, room), size): (&(_, u32), &u32)| (1..=room).contains(size);
        if sizes
            .as_ref()
            .is_some_and(|it| it.len() != partitions.len() || !partitions.iter().zip(it).all(fits))
        {
            return Err(invalid().caused_by("each partition needs a size that it has room for"));
        }
        let arena_of = |node: NodeRank| metadata[node.index()].clone();
        let capacity = partitions.iter().map(|&(_, frames)| frames as usize).sum();
        let largest = partitions.iter().map(|&(_, frames)| frames as usize).max();

        // Pages come first in an arena, as they are what needs alignment.
        let shares: Vec<_> = partitions
            .iter()
            .map(|&(node, frames)| (nodes[node.index()].clone(), frames))
            .collect();
        let frames =
            Frames::with_descriptors_in(frames, &shares, |id| arena_of(partitions[id.index()].0))
                .map_err(|error| invalid().caused_by(error))?;
        let frames = frames.with_directory(&shared).map_err(Error::out_of_room)?;
        let allocator = Allocator::new(allocator, &partitions, &distances, &arena_of, &shared)
            .map_err(|error| invalid().caused_by(error))?;
        let place = |&(node, frames): &(_, _)| Partition::place(node, frames, &arena_of(node));
        let buffers = Self {
            table: Table::new(capacity, &shared).map_err(Error::out_of_room)?,
            frames: frames.with_usage_cap(usage_cap.unwrap_or(allocator.usage_cap())).into(),
            partitions: partitions
                .iter()
                .map(place)
                .collect::<Result<_, _>>()
                .map_err(Error::out_of_room)?,
            blocks: Blocks::new(partitions.len(), largest.unwrap_or(0)),
            frame_count: capacity.into(),
            estimator: Estimator::new(),
            nodes: nodes.len(),
            allocator,
            pinned_for_tasks: CachePadded::default(),
        };
        if let Some(sizes) = sizes.filter(|sizes| *sizes != buffers.sizes()) {
            buffers.allocator.resize(&sizes);
            buffers.set_sizes(&sizes);
        }
        Ok(buffers)
    }

    pub(crate) fn nodes(&self) -> usize {
        self.nodes
    }

    pub(crate) fn partitions(&self) -> impl Iterator<Item = (PartitionId, &Partition)> {
        self.partitions.iter().enumerate().map(|(id, part)| (PartitionId::from_index(id), &**part))
    }

    #[inline]
    pub(crate) fn partition(&self, id: PartitionId) -> &Partition {
        &self.partitions[id.index()]
    }

    #[inline]
    pub(crate) fn node_of(&self, frame: Frame<'_>) -> NodeRank {
        self.partition(frame.place().0).node
    }

    /// The frame of an id that came from one.
    pub(crate) fn frame(&self, id: FrameId) -> Frame<'_> {
        self.frames.get(id).expect("the id came from a frame")
    }

    #[inline]
    pub(crate) fn meta(&self, frame: FrameId) -> &FrameMeta {
        let (partition, slot) = self.frames.locate(frame);
        &self.partition(partition).meta[slot.index()]
    }

    /// The file of `page`, which `frame` holds or held a moment ago.
    pub(crate) fn file_of(&self, frame: Frame<'_>, page: PageId) -> Option<FileRef> {
        self.partition(frame.place().0).files.file(page.file())
    }

    /// The frame that is likeliest to hold `page`, or an id that no frame has.
    #[inline]
    pub(crate) fn guess(&self, page: PageId) -> FrameId {
        self.table.guess(page)
    }

    /// The frame that held `page` a moment ago. It can overlook one.
    #[inline]
    pub(crate) fn find(&self, page: PageId) -> Option<Frame<'_>> {
        self.frames.get(self.table.find(page, self)?)
    }

    /// The frame that `page` is mapped to. `None` is proof that there was none.
    pub(crate) fn find_exact(&self, page: PageId) -> Option<Frame<'_>> {
        self.find(page).or_else(|| self.frames.get(self.table.lock(page, self).find()?))
    }

    /// Confirms that `page` is absent, and maps it to the victim's frame.
    #[inline]
    pub(crate) fn map<'b>(
        &'b self,
        victim: Victim<'b>,
        file: &Arc<FileState>,
        page: PageId,
    ) -> Mapping<'b> {
        let frame = victim.vacant.frame();
        self.assign_file(frame, Some(file));
        let mut bucket = self.table.lock(page, self);
        if let Some(existing) = bucket.find().and_then(|id| self.frames.get(id)) {
            drop(bucket);
            self.free(victim.vacant);
            return Mapping::Existing(existing);
        }
        let loading = victim.vacant.assign(page, victim.usage);
        bucket.insert(frame.id());
        Mapping::New(PendingLoad { buffers: self, loading: Some(loading) })
    }

    /// Ages the frame's page by `rule`, or evicts it, and then also gives the page.
    #[inline]
    pub(crate) fn sweep<'b>(
        &self,
        frame: Frame<'b>,
        rule: impl Fn(u8) -> Option<u8>,
    ) -> (SweepOutcome<'b>, Option<PageId>) {
        let outcome = frame.sweep(rule);
        let evicted = matches!(outcome, SweepOutcome::Taken(_)).then(|| self.unmap(frame));
        (outcome, evicted.flatten())
    }

    /// Asks the CPU to fetch what evicting this frame will touch, and gives its page.
    #[inline]
    pub(crate) fn prefetch_eviction(&self, frame: Frame<'_>) -> Option<PageId> {
        // It may lie across two lines.
        let meta = self.meta(frame.id());
        numapool_sync::prefetch(&meta.chain);
        numapool_sync::prefetch(&meta.lsn);
        frame.page().inspect(|&page| self.table.prefetch(page))
    }

    /// Forgets the latched page, with its changes.
    pub(crate) fn invalidate(&self, latch: WriteLatch<'_>) {
        let frame = latch.frame();
        if !latch.found_clean() {
            self.unmark_dirty(frame);
        }
        self.unmap(frame);
        self.assign_file(frame, None);
        latch.discard().into_iter().for_each(|vacant| self.free(vacant));
    }

    /// An empty [`FileState::dirty_blocks`].
    pub(crate) fn no_dirty_blocks(&self) -> Summary {
        Summary::of_parts(self.blocks.count)
    }

    #[inline(never)]
    pub(crate) fn mark_dirty(&self, file: &FileState, frame: FrameId) {
        let (partition, slot) = self.frames.locate(frame);
        self.partition(partition).dirty.insert(slot);
        file.dirty_blocks.note(self.blocks.of(partition, slot));
    }

    #[inline]
    pub(crate) fn unmark_dirty(&self, frame: Frame<'_>) {
        let (partition, slot) = frame.place();
        self.partition(partition).dirty.remove(slot);
    }

    /// The store has the copy. The page turns clean unless it has changed since.
    pub(crate) fn finish_write(&self, writing: Writing<'_>) {
        let frame = writing.frame();
        writing.succeed(|| {
            self.meta(frame.id()).lsn.written();
            self.unmark_dirty(frame);
        });
    }

    /// At least every page that was dirty throughout the call and that `wanted` accepts.
    pub(crate) fn dirty_pages(&self, wanted: impl Fn(PageId) -> bool) -> Vec<(PageId, FrameId)> {
        let mut found = Vec::new();
        for (id, partition) in self.partitions() {
            partition.dirty.for_each(|slot| {
                let frame = self.frames.at(id, slot);
                found.extend(
                    frame.page().filter(|&page| wanted(page)).map(|page| (page, frame.id())),
                );
            });
        }
        found
    }

    /// At least every page of `file` that was dirty throughout the call.
    pub(crate) fn dirty_pages_of(&self, file: &FileState) -> Vec<(PageId, FrameId)> {
        if self.is_lost_among_dirty_pages(file) {
            let pages = self.pages_of(file.id).into_iter().filter(|(_, frame)| {
                let (partition, slot) = frame.place();
                self.partition(partition).dirty.contains(slot)
            });
            return pages.map(|(page, frame)| (page, frame.id())).collect();
        }
        let mut found = Vec::new();
        file.dirty_blocks.scan(|block| {
            let (before, (id, words)) = (found.len(), self.blocks.words(block));
            let frames =
                self.partition(id).dirty.in_words(words).map(|slot| self.frames.at(id, slot));
            let pages = frames.filter_map(|frame| Some((frame.page()?, frame.id())));
            found.extend(pages.filter(|(page, _)| page.file() == file.id));
            found.len() > before
        });
        found
    }

    /// Whether other files have so many dirty pages in the blocks of `file` that its own list of
    /// frames is quicker to search.
    fn is_lost_among_dirty_pages(&self, file: &FileState) -> bool {
        let (mut dirty, resident) = (0, LazyCell::new(|| self.resident(file.id)));
        file.dirty_blocks.likely_parts().any(|block| {
            let (id, words) = self.blocks.words(block);
            dirty += self.partition(id).dirty.count_in(words);
            dirty > LIST_STEP_COST && dirty > *resident * LIST_STEP_COST
        })
    }

    /// Forgets the pages of a closed file, as far as that takes no waiting. Those that are being
    /// written are poisoned instead, which keeps stale handles off them until the next call.
    pub(crate) fn forget_pages(&self, reader: &Reader, file: FileId) {
        for (page, frame) in self.pages_of(file) {
            let latch = |policy| frame.write(reader, page, Touch::None, policy, Deadline::NOW);
            let alone = latch(PinPolicy::Nobody).or_else(|_| {
                let mut hidden = latch(PinPolicy::NoPins)?;
                if hidden.found_clean() {
                    hidden.leave_unchanged()
                } else {
                    hidden.poison()
                }
                drop(hidden);
                // The write may have ended meanwhile, and its own try failed for our latch.
                latch(PinPolicy::Nobody)
            });
            alone.into_iter().for_each(|latch| self.invalidate(latch));
        }
    }

    /// How many frames `file` has in each partition, with that partition's node.
    pub(crate) fn frame_counts(&self, file: FileId) -> impl Iterator<Item = (NodeRank, usize)> {
        self.partitions.iter().map(move |partition| (partition.node, partition.files.count(file)))
    }

    pub(crate) fn resident(&self, file: FileId) -> usize {
        self.frame_counts(file).map(|(_, frames)| frames).sum()
    }

    /// At least every page of `file` that had a frame throughout the call.
    pub(crate) fn pages_of(&self, file: FileId) -> Vec<(PageId, Frame<'_>)> {
        let mut found = Vec::new();
        let mut consider = |frame| {
            let page = Frame::page(frame).filter(|page| page.file() == file);
            found.extend(page.map(|page| (page, frame)));
        };
        for (id, partition) in self.partitions() {
            match partition.files.slots_of(&partition.meta, partition.frames(), file) {
                Some(slots) => {
                    slots.into_iter().for_each(|slot| consider(self.frames.at(id, slot)))
                }
                None => self.frames_of(id).for_each(&mut consider),
            }
        }
        found
    }

    /// Takes a frame that the caller owns out of the table. Gives the page that it had.
    #[inline]
    fn unmap(&self, frame: Frame<'_>) -> Option<PageId> {
        let page = frame.page()?;
        self.table.lock(page, self).remove(frame.id());
        self.meta(frame.id()).lsn.reset();
        Some(page)
    }

    #[inline]
    pub(crate) fn assign_file(&self, frame: Frame<'_>, file: Option<&Arc<FileState>>) {
        let (partition, slot) = frame.place();
        let partition = self.partition(partition);
        partition.files.assign(&partition.meta, slot, file);
    }

    /// Puts an unmapped frame on its free list.
    pub(crate) fn free(&self, vacant: Vacant<'_>) {
        self.assign_file(vacant.frame(), None);
        let (partition, slot) = vacant.frame().place();
        drop(vacant);
        self.allocator.release(partition, slot);
    }
}

impl Entries for Buffers {
    #[inline]
    fn has(&self, frame: FrameId, page: PageId) -> bool {
        self.frames.get(frame).is_some_and(|frame| frame.has(page))
    }

    #[inline]
    fn link(&self, frame: FrameId) -> &Link {
        &self.meta(frame).chain
    }
}

/// A page that is mapped and not yet read. Dropped, it is unmapped again, and those who waited for
/// it wake and try for themselves.
pub(crate) struct PendingLoad<'b> {
    buffers: &'b Buffers,
    /// `None` only once it has finished.
    loading: Option<Loading<'b>>,
}

impl<'b> PendingLoad<'b> {
    #[inline]
    pub(crate) fn frame(&self) -> Frame<'b> {
        self.loading.as_ref().expect("it has not finished").frame()
    }

    #[inline]
    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        self.loading.as_mut().expect("it has not finished").bytes_mut()
    }

    /// The bytes are in place, and `publish` says who has the page first.
    #[inline]
    pub(crate) fn finish<T>(mut self, publish: impl FnOnce(Loading<'b>) -> T) -> T {
        publish(self.loading.take().expect("it has not finished"))
    }

    #[cold]
    fn undo(&mut self) {
        let loading = self.loading.take().expect("it has not finished");
        self.buffers.unmap(loading.frame());
        self.buffers.assign_file(loading.frame(), None);
        loading.abandon().into_iter().for_each(|vacant| self.buffers.free(vacant));
    }
}

impl Drop for PendingLoad<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.loading.is_some() {
            self.undo();
        }
    }
}

/// Pending loads that keep the buffers alive, so that another thread or the kernel can fill them.
/// Dropped, they too are undone.
pub(crate) struct DetachedLoads {
    buffers: Arc<Buffers>,
    loads: Vec<Detached>,
}

impl DetachedLoads {
    pub(crate) fn new<'b>(
        buffers: &Arc<Buffers>,
        loads: impl Iterator<Item = PendingLoad<'b>>,
    ) -> Self {
        let loads = loads.map(|load| load.finish(Loading::detach)).collect();
        Self { buffers: buffers.clone(), loads }
    }

    pub(crate) fn first(&self) -> &[u8] {
        self.loads[0].bytes()
    }

    pub(crate) fn buffers(&mut self) -> impl Iterator<Item = &mut [u8]> {
        self.loads.iter_mut().map(Detached::bytes_mut)
    }

    pub(crate) fn attach(&mut self) -> Vec<PendingLoad<'_>> {
        let buffers = &*self.buffers;
        let attach =
            |load: Detached| PendingLoad { buffers, loading: Some(load.attach(&buffers.frames)) };
        self.loads.drain(..).map(attach).collect()
    }
}

impl Drop for DetachedLoads {
    fn drop(&mut self) {
        self.attach();
    }
}
