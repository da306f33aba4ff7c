//! All the frames of a pool, and finding one by its id.

use std::fmt;
use std::sync::Arc;

use numapool_arena::{Arena, OutOfRoom};
use numapool_ids::{FrameId, PartitionId, Slot};
use numapool_sync::Parking;
use numapool_sync::atomic::AtomicU64;

use crate::chunks::{CHUNK, Chunks};
use crate::common::{Common, Partition};
use crate::directory::Directory;
use crate::frame::Frame;
use crate::hot::Hot;
use crate::readers::Readers;
use crate::slots::{Identity, Record, fits_a_slot};
use crate::state::HeatScale;

/// A page table keeps a frame id and one more bit in 32.
const FRAME_IDS: u64 = (1 << 31) - 1;

/// What direct I/O may ask of a buffer.
const MAX_ALIGNMENT: usize = 4096;

/// How frames behave.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    page_size: usize,
    bias_after: Option<u8>,
}

impl Settings {
    /// Frames of `page_size` bytes, with reader bias.
    pub fn new(page_size: usize) -> Self {
        Self { page_size, bias_after: Some(240) }
    }

    /// Sets the most reads or pins in a row that a page needs to become reader-biased, once its usage count
    /// has reached its cap. It needs fewer while few readers are awake. The default and the greatest
    /// is 240, and `None` turns bias off.
    #[must_use]
    pub fn bias_after(self, reads: Option<u8>) -> Self {
        Self { bias_after: reads.map(|reads| reads.min(240)), ..self }
    }
}

/// Why frames could not be made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FramesError {
    /// The page size is not a power of two.
    #[error("the page size {0} is not a power of two")]
    PageSize(usize),
    /// The frames cannot all be given an id.
    #[error("too many frames or partitions for 31-bit frame ids")]
    TooMany,
    /// An arena was too small.
    #[error(transparent)]
    Memory(#[from] OutOfRoom),
}

/// The frames of a pool, in partitions that may each live in different memory.
pub struct Frames(pub(crate) Common);

impl Frames {
    /// What a frame takes from its arena beyond its page.
    pub const BYTES_PER_FRAME: usize = size_of::<Hot>();

    /// What the [directory](Self::with_directory) of so many frames takes from its arena.
    pub const fn directory_bytes(frames: usize) -> usize {
        let most = FRAME_IDS as usize;
        Arena::room_for::<AtomicU64>(Directory::entries_for(if frames < most {
            frames
        } else {
            most
        }))
    }

    /// Makes empty frames. Each item of `partitions` gives an arena, and the number of frames to
    /// put in it.
    ///
    /// All pages are taken before any descriptor, so that they pack without gaps. They are
    /// aligned to their size, up to 4 KiB.
    pub fn new(settings: Settings, partitions: &[(Arena, u32)]) -> Result<Self, FramesError> {
        Self::with_descriptors_in(settings, partitions, |id| partitions[id.index()].0.clone())
    }

    /// As [`new`](Self::new), with each partition's descriptors in an arena of your choice. That
    /// keeps them in fast memory while the pages lie in slow memory.
    pub fn with_descriptors_in(
        settings: Settings,
        partitions: &[(Arena, u32)],
        arena_of: impl Fn(PartitionId) -> Arena,
    ) -> Result<Self, FramesError> {
        let Settings { page_size, bias_after } = settings;
        if !page_size.is_power_of_two() {
            return Err(FramesError::PageSize(page_size));
        }
        let ids = |(_, frames): &(Arena, u32)| u64::from(*frames).next_multiple_of(CHUNK as u64);
        if partitions.iter().map(ids).sum::<u64>() > FRAME_IDS {
            return Err(FramesError::TooMany);
        }

        let take_pages = |(arena, frames): &(Arena, u32)| {
            // Only an aligned page is listed, and a model must not depend on where its pages fall.
            let alignment = if cfg!(loom) { MAX_ALIGNMENT } else { page_size.min(MAX_ALIGNMENT) };
            arena.bytes(page_size.saturating_mul(*frames as usize), alignment)
        };
        let pages = partitions.iter().map(take_pages).collect::<Result<Vec<_>, _>>()?;
        // A tagged pointer, as on Android, has no room for a slot's flags.
        let bias_after =
            bias_after.filter(|_| pages.iter().all(|pages| fits_a_slot(pages.start())));
        let (mut chunks, mut described) = (Chunks::new(page_size), Vec::new());
        for ((_, frames), memory) in partitions.iter().zip(pages) {
            let id = PartitionId::from_index(described.len());
            let hot = arena_of(id).slice(*frames as usize, |_| Hot::empty())?.share();
            let first = chunks.add(id, &hot, &memory);
            described.push(Partition { hot, memory: Arc::new(memory), first });
        }
        Ok(Self(Common {
            chunks,
            partitions: described.into(),
            directory: Directory::new(0, &Arena::heap())?,
            identity: Identity::new(),
            scale: HeatScale::new(5, bias_after),
            readers: Readers::default(),
            parking: Parking::new(),
            anchors: Default::default(),
        }))
    }

    /// Sets the highest usage, from 1 to 7, in place of 5.
    #[must_use]
    pub fn with_usage_cap(mut self, cap: u8) -> Self {
        self.0.scale = self.0.scale.with_usage_cap(cap.clamp(1, 7));
        self
    }

    /// Puts a directory with room for every frame in `arena`, so that biased pages can be
    /// [read without their descriptors](crate::ListedPages). Without this it lists one page at a time.
    pub fn with_directory(mut self, arena: &Arena) -> Result<Self, OutOfRoom> {
        let frames = self.0.partitions.iter().map(|partition| partition.hot.len()).sum();
        self.0.directory = Directory::new(frames, arena)?;
        Ok(self)
    }

    /// The frames that readers hold in their slots, which their [status](Frame::status) does not show.
    pub fn held_by_bias(&self) -> Vec<FrameId> {
        let addresses = self.0.readers.awake().flat_map(Record::uncounted);
        let mut frames: Vec<_> =
            addresses.filter_map(|address| self.0.chunks.id_at(address)).collect();
        frames.sort_unstable();
        frames.dedup();
        frames
    }

    /// Puts idle readers to sleep now, which otherwise happens as biases are revoked.
    #[cfg(loom)]
    pub fn rest_readers(&self) {
        self.0.readers.rest();
    }

    /// The frame with this id, if there is one. Any id is safe to ask for.
    #[inline]
    pub fn get(&self, id: FrameId) -> Option<Frame<'_>> {
        self.0.frame(id)
    }

    /// The frame at `slot` of `partition`.
    ///
    /// # Panics
    /// If there is none.
    #[inline]
    pub fn at(&self, partition: PartitionId, slot: Slot) -> Frame<'_> {
        let partition = &self.0.partitions[partition.index()];
        assert!(slot.index() < partition.hot.len(), "the slot is within the partition");
        self.get(FrameId::new(partition.first.get() + slot.get()))
            .expect("a partition's chunks are adjacent")
    }

    /// The partition and the slot of the frame with this id.
    ///
    /// # Panics
    /// If there is none.
    #[inline]
    pub fn locate(&self, id: FrameId) -> (PartitionId, Slot) {
        self.0.locate(id)
    }

    /// The frames of `partition`, in order.
    pub fn of(&self, partition: PartitionId) -> impl ExactSizeIterator<Item = Frame<'_>> {
        let slots = 0..self.0.partitions[partition.index()].hot.len();
        slots.map(move |slot| self.at(partition, Slot::from_index(slot)))
    }

    /// The size of a page in bytes.
    #[inline]
    pub fn page_size(&self) -> usize {
        self.0.chunks.page_size()
    }
}

impl fmt::Debug for Frames {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sizes: Vec<_> = self.0.partitions.iter().map(|partition| partition.hot.len()).collect();
        f.debug_struct("Frames")
            .field("page_size", &self.page_size())
            .field("sizes", &sizes)
            .finish()
    }
}
