//! What all the frames of a pool have in common. Every handle borrows it (rule 6).

use std::sync::Arc;

use numapool_arena::{RawBytes, Shared};
use numapool_ids::{FrameId, PartitionId, Slot};
use numapool_sync::Parking;

use crate::chunks::Chunks;
use crate::hot::Hot;
use crate::slots::{Identity, Readers};
use crate::state::HeatScale;

/// One partition's frames.
pub(crate) struct Partition {
    pub(crate) hot: Shared<[Hot]>,
    pub(crate) memory: Arc<RawBytes>,
    /// The id of its first frame. The others follow.
    pub(crate) first: FrameId,
}

pub(crate) struct Common {
    /// They point into `partitions`.
    pub(crate) chunks: Chunks,
    pub(crate) partitions: Box<[Partition]>,
    pub(crate) identity: Identity,
    pub(crate) scale: HeatScale,
    pub(crate) readers: Readers,
    pub(crate) parking: Parking,
}

impl Common {
    #[inline]
    pub(crate) fn locate(&self, id: FrameId) -> (PartitionId, Slot) {
        self.chunks.place(id).expect("a frame has this id")
    }
}
