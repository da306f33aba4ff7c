//! What the cache keeps for one partition, on that partition's node.

use numapool_arena::{Arena, OutOfRoom, Placed};
use numapool_ids::NodeRank;

use super::dirty::DirtySet;
use super::file_frames::FileFrames;
use super::meta::FrameMeta;

pub(crate) struct Partition {
    pub(crate) node: NodeRank,
    pub(super) meta: Placed<[FrameMeta]>,
    pub(super) dirty: DirtySet,
    pub(super) files: FileFrames,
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
            meta: arena.slice(frames as usize, |_| FrameMeta::default())?,
            dirty: DirtySet::new(frames as usize, arena)?,
            files: FileFrames::default(),
        })
    }

    pub(crate) fn frames(&self) -> u64 {
        self.meta.len() as u64
    }

    /// A quick guess, which may be wrong either way.
    pub(crate) fn seems_clean(&self) -> bool {
        self.dirty.seems_empty()
    }
}
