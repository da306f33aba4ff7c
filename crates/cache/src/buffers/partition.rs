//! What the cache keeps for one partition, on that partition's node.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crossbeam_utils::CachePadded;
use numapool_arena::{Arena, OutOfRoom, Placed};
use numapool_ids::{NodeRank, Slot};
use numapool_sync::atomic;

use super::dirty::DirtySet;
use super::file_frames::FileFrames;
use super::meta::FrameMeta;

pub(crate) struct Partition {
    pub(crate) node: NodeRank,
    /// How many of its frames, from the first, are in use. No other has a page.
    pub(super) frames: atomic::AtomicU32,
    pub(super) meta: Placed<[FrameMeta]>,
    pub(super) dirty: DirtySet,
    pub(super) files: FileFrames,
    /// The hand that looks for pages to give way to those that move here. Any value will do.
    displacing: CachePadded<AtomicU32>,
}

impl Partition {
    /// The odd byte is for the dirty set.
    pub(super) const BYTES_PER_FRAME: usize = size_of::<FrameMeta>() + 1;
    /// With room for the dirty set's rounding, and for aligning each array.
    pub(super) const FIXED_BYTES: usize = Arena::room_for::<Self>(1) + 128;

    pub(super) fn place(
        node: NodeRank,
        frames: u32,
        arena: &Arena,
    ) -> Result<Placed<Self>, OutOfRoom> {
        arena.value(Self {
            node,
            frames: frames.into(),
            meta: arena.slice(frames as usize, |_| FrameMeta::default())?,
            dirty: DirtySet::new(frames as usize, arena)?,
            files: FileFrames::default(),
            displacing: CachePadded::default(),
        })
    }

    pub(crate) fn frames(&self) -> u64 {
        self.frames.load(atomic::Ordering::Acquire).into()
    }

    /// The frames that it has room for.
    pub(crate) fn capacity(&self) -> u32 {
        self.meta.len() as u32
    }

    pub(crate) fn next_to_displace(&self) -> Slot {
        Slot::new(self.displacing.fetch_add(1, Relaxed) % self.frames() as u32)
    }

    /// A quick guess, which may be wrong either way.
    pub(crate) fn seems_clean(&self) -> bool {
        self.dirty.seems_empty()
    }
}
