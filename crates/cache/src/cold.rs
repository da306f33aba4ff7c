//! What the cache knows of frames that a hit does not need. It lives on the frames' node.

use numapool_arena::{Arena, OutOfRoom, Placed};
use numapool_ids::NodeRank;
use numapool_sync::atomic::AtomicBool;
use numapool_table::Link;

use crate::dirty::DirtySet;
use crate::log::PagePositions;
use crate::roster::{Membership, Roster};

/// The cold half of a descriptor.
#[derive(Default)]
pub(crate) struct Cold {
    pub(crate) link: Link,
    pub(crate) membership: Membership,
    pub(crate) positions: PagePositions,
    /// Whether the page, while it is poisoned, also has sound changes that the store lacks.
    pub(crate) poisoned_with_changes: AtomicBool,
}

pub(crate) struct Partition {
    pub(crate) node: NodeRank,
    pub(crate) cold: Placed<[Cold]>,
    pub(crate) dirty: DirtySet,
    pub(crate) roster: Roster,
}

impl Partition {
    /// The odd byte is for the dirty set.
    pub(crate) const BYTES_PER_FRAME: usize = size_of::<Cold>() + 1;
    /// With room for the dirty set's rounding, and for aligning each array.
    pub(crate) const FIXED_BYTES: usize = Arena::room_for::<Self>(1) + 128;

    pub(crate) fn place(
        node: NodeRank,
        frames: u32,
        arena: &Arena,
    ) -> Result<Placed<Self>, OutOfRoom> {
        arena.value(Self {
            node,
            cold: arena.slice(frames as usize, |_| Cold::default())?,
            dirty: DirtySet::new(frames as usize, arena)?,
            roster: Roster::default(),
        })
    }
}
