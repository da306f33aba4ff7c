//! A frame's descriptor, as it lies in memory.

use numapool_sync::atomic::{AtomicU64, Ordering};
use numapool_sync::{AccessCheck, Parking};

use crate::state::{PARKED, READERS, State, VACANT};

pub(crate) const NO_PAGE: u64 = u64::MAX;

/// All that a hit on an unlisted page reads. At 64 bytes in place of 16, it would be a quarter slower.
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

    /// Gives up a counted read latch. The last one wakes the sleepers.
    #[inline]
    pub(crate) fn release_reader(&self, parking: &Parking) {
        let old = State(self.state.fetch_sub(READERS.one(), Ordering::Release));
        if old.any(PARKED) {
            self.wake_if_last(parking.clone(), old);
        }
    }

    // Out of line: a latch's destructor is then small enough to be inlined on unwinding paths
    // too, without which every latch would live in memory.
    #[cold]
    #[inline(never)]
    fn wake_if_last(&self, parking: Parking, old: State) {
        if old.count(READERS) == 1 {
            self.wake_all(&parking);
        }
    }

    pub(crate) fn wake_all(&self, parking: &Parking) {
        if State(self.state.fetch_and(!PARKED, Ordering::Relaxed)).any(PARKED) {
            parking.wake_all(&self.state);
        }
    }
}
