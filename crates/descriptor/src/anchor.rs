//! Shared ownership of the frames' memory, without a count that every thread writes (rule 7).

use std::fmt;
use std::sync::{Arc, OnceLock};

use numapool_sync::Parking;

/// Readers beyond so many share an anchor.
const ANCHORS: usize = if cfg!(loom) { 1 } else { 256 };

/// Whatever must outlive an owned latch.
pub(crate) type Kept = Arc<dyn Send + Sync>;

/// Aligned so that no two anchors have their counts on one cache line.
#[repr(align(64))]
pub(crate) struct Anchor {
    pub(crate) parking: Parking,
    _memory: Kept,
}

/// They are made when the frames first get an owned latch or a waiting task.
#[derive(Default)]
pub(crate) struct Anchors(OnceLock<Box<[Arc<Anchor>; ANCHORS]>>);

impl Anchors {
    /// The anchor of the reader with this index.
    #[inline(always)]
    pub(crate) fn of(
        &self,
        reader: usize,
        parking: &Parking,
        memory: impl FnOnce() -> Kept,
    ) -> &Arc<Anchor> {
        let anchors = self.0.get_or_init(|| {
            let memory = memory();
            let anchor = |_| Arc::new(Anchor { parking: parking.clone(), _memory: memory.clone() });
            Box::new(std::array::from_fn(anchor))
        });
        &anchors[reader % ANCHORS]
    }

    pub(crate) fn are_in_use(&self) -> bool {
        self.0.get().is_some()
    }
}

impl fmt::Debug for Anchor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Anchor")
    }
}
