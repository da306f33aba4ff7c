//! What all the frames of a pool have in common. Every handle borrows it (rule 7).

use std::sync::Arc;

use numapool_arena::{RawBytes, Shared};
use numapool_ids::{FrameId, PartitionId, Slot};
use numapool_sync::Parking;

use crate::anchor::{Anchor, Anchors};
use crate::chunks::Chunks;
use crate::directory::Directory;
use crate::hot::Hot;
use crate::readers::Readers;
use crate::slots::{Identity, Record};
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
    pub(crate) directory: Directory,
    pub(crate) identity: Identity,
    pub(crate) scale: HeatScale,
    pub(crate) readers: Readers,
    pub(crate) parking: Parking,
    pub(crate) anchors: Anchors,
}

impl Common {
    /// What keeps the pages, descriptors and slots alive for a hold that borrows nothing. Any
    /// `reader` gives the same memory, and the caller's own gives a count that no other thread writes.
    #[inline(always)]
    pub(crate) fn anchor(&self, reader: Option<&Record>) -> &Arc<Anchor> {
        self.anchors.of(reader.map_or(0, |record| record.index), &self.parking, || {
            let share = |partition: &Partition| (partition.hot.clone(), partition.memory.clone());
            Arc::new((
                Vec::from_iter(self.partitions.iter().map(share)),
                self.readers.records.clone(),
            ))
        })
    }

    #[inline]
    pub(crate) fn locate(&self, id: FrameId) -> (PartitionId, Slot) {
        self.chunks.place(id).expect("a frame has this id")
    }
}
