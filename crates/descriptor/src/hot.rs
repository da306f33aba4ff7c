//! A frame's descriptor, as it lies in memory.

use numapool_sync::AccessCheck;
use numapool_sync::atomic::AtomicU64;

use crate::state::VACANT;

pub(crate) const NO_PAGE: u64 = u64::MAX;

/// All that a hit reads. At 64 bytes in place of 16, hits would be a quarter slower.
#[repr(C, align(16))]
pub(crate) struct Hot {
    pub(crate) state: AtomicU64,
    pub(crate) tag: AtomicU64,
    pub(crate) access: AccessCheck,
}

#[cfg(not(loom))]
static_assertions::assert_eq_size!(Hot, [u64; 2]);

impl Hot {
    pub(crate) fn empty() -> Self {
        let (state, tag) = (AtomicU64::new(VACANT), AtomicU64::new(NO_PAGE));
        Self { state, tag, access: AccessCheck::default() }
    }
}
