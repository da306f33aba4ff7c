//! How a request treats the pool.

use numapool_descriptor::Touch;

use super::ring::RingFrames;
use crate::file::Affinity;

/// How much a request counts as a use of its page, and where a miss gets its frame.
pub(crate) struct AccessStrategy<'r> {
    pub(crate) touch: Touch,
    pub(crate) ring: Option<&'r mut RingFrames>,
    /// In place of the file's.
    pub(crate) affinity: Option<Affinity>,
}

impl<'r> AccessStrategy<'r> {
    pub(crate) fn normal() -> Self {
        Self { touch: Touch::Use, ring: None, affinity: None }
    }

    pub(crate) fn through(ring: &'r mut RingFrames) -> Self {
        Self { touch: Touch::Bulk, ring: Some(ring), affinity: None }
    }
}
