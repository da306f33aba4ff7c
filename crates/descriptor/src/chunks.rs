//! From a frame's id to its descriptor and its page and back, wherever the partitions lie.
//!
//! A hit's speed follows its count of instructions, so this takes as few as it can.

use std::ops::Range;
use std::ptr::{self, NonNull};

use numapool_arena::{RawBytes, Shared};
use numapool_ids::{FrameId, PartitionId, Slot};

use crate::hot::Hot;

/// Each partition starts a new chunk of ids. 2³⁰ frames in 4,096 partitions still fit in 31 bits.
pub(crate) const CHUNK: usize = 1 << 18;

/// So many chunks are found without following a pointer. Loom's threads have small stacks.
const NEAR: usize = if cfg!(loom) { 1 } else { 256 };

/// The partition that one chunk of ids belongs to.
#[derive(Clone, Copy)]
struct Chunk {
    /// Where the descriptor and the page of id 0 would be, if the partition reached back so far.
    hot: *const Hot,
    bytes: *mut u8,
    /// The partition's ids.
    first: u32,
    end: u32,
    partition: PartitionId,
}

// SAFETY: `Hot` is `Sync`, and `bytes` is dereferenced only under rules 1 and 2.
unsafe impl Send for Chunk {}
// SAFETY: as for `Send`.
unsafe impl Sync for Chunk {}

const UNUSED: Chunk = Chunk {
    hot: ptr::null(),
    bytes: ptr::null_mut(),
    first: 0,
    end: 0,
    partition: PartitionId::new(0),
};

/// Addresses in memory that others keep alive.
pub(crate) struct Chunks {
    near: [Chunk; NEAR],
    far: Vec<Chunk>,
    used: usize,
    /// The addresses of each partition's pages, in order, with the id of the first.
    pages: Vec<(Range<usize>, FrameId)>,
    page_size: usize,
}

impl Chunks {
    pub(crate) fn new(page_size: usize) -> Self {
        Self { near: [UNUSED; NEAR], far: Vec::new(), used: 0, pages: Vec::new(), page_size }
    }

    /// Gives ids to a partition that has a page in `pages` for each of `hot`, and tells the first.
    pub(crate) fn add(
        &mut self,
        partition: PartitionId,
        hot: &Shared<[Hot]>,
        pages: &RawBytes,
    ) -> FrameId {
        let first = self.used * CHUNK;
        let chunk = Chunk {
            hot: hot.as_ptr().wrapping_sub(first),
            bytes: pages.start().as_ptr().wrapping_sub(first.wrapping_mul(self.page_size)),
            first: first as u32,
            end: (first + hot.len()) as u32,
            partition,
        };
        for _ in 0..hot.len().div_ceil(CHUNK) {
            match self.near.get_mut(self.used) {
                Some(unused) => *unused = chunk,
                None => self.far.push(chunk),
            }
            self.used += 1;
        }
        let start = pages.start().addr().get();
        let addresses = start..start + hot.len() * self.page_size;
        if !addresses.is_empty() {
            let place = self.pages.partition_point(|(other, _)| other.start < start);
            self.pages.insert(place, (addresses, FrameId::from_index(first)));
        }
        FrameId::from_index(first)
    }

    /// The id of the frame whose page lies at `address`, if there is one.
    pub(crate) fn id_at(&self, address: usize) -> Option<FrameId> {
        let (pages, first) =
            self.pages.get(self.pages.partition_point(|(pages, _)| pages.end <= address))?;
        let nth = address.checked_sub(pages.start)? >> self.page_size.trailing_zeros();
        Some(FrameId::from_index(first.index() + nth))
    }

    /// The descriptor and the page of the frame with this id, if there is one.
    #[inline]
    pub(crate) fn addresses(&self, id: FrameId) -> Option<(NonNull<Hot>, NonNull<[u8]>)> {
        let chunk = self.of(id)?;
        let hot = chunk.hot.wrapping_add(id.index()).cast_mut();
        let bytes = chunk.bytes.wrapping_add(id.index().wrapping_mul(self.page_size));
        // SAFETY: the id is one of the partition's, so both are back within its memory.
        let (hot, bytes) = unsafe { (NonNull::new_unchecked(hot), NonNull::new_unchecked(bytes)) };
        Some((hot, NonNull::slice_from_raw_parts(bytes, self.page_size)))
    }

    #[inline]
    pub(crate) fn place(&self, id: FrameId) -> Option<(PartitionId, Slot)> {
        self.of(id).map(|chunk| (chunk.partition, Slot::new(id.get() - chunk.first)))
    }

    #[inline]
    pub(crate) fn page_size(&self) -> usize {
        self.page_size
    }

    #[inline]
    fn of(&self, id: FrameId) -> Option<&Chunk> {
        let number = id.index() / CHUNK;
        let chunk = if number < NEAR {
            &self.near[number]
        } else {
            std::hint::cold_path();
            self.far.get(number - NEAR)?
        };
        (id.get() < chunk.end).then_some(chunk)
    }
}
