//! A pool's place in each thread's table of recent workers.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A thread finds its worker with one load in so many pools. Further ones share their places.
pub(crate) const PLACES: usize = 16;

/// How many pools have each place.
static POOLS_AT: [AtomicUsize; PLACES] = [const { AtomicUsize::new(0) }; PLACES];

/// Where each thread keeps its worker of one pool for hits.
#[derive(Clone, Copy)]
pub(crate) struct Place(u8);

impl Place {
    /// The least crowded. The pool must [`leave`](Self::leave) it.
    pub(crate) fn take() -> Self {
        let index = (0..PLACES).min_by_key(|&index| POOLS_AT[index].load(Relaxed)).unwrap_or(0);
        POOLS_AT[index].fetch_add(1, Relaxed);
        Self(index as u8)
    }

    pub(crate) fn leave(self) {
        POOLS_AT[self.index()].fetch_sub(1, Relaxed);
    }

    #[inline(always)]
    pub(crate) fn index(self) -> usize {
        usize::from(self.0) % PLACES
    }
}
