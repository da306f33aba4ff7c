//! A clock hand that many threads advance.

// Plain std atomics for the size: a stale one names a slot that exists, which is all that matters.
use std::sync::atomic::AtomicU32;

use crossbeam_utils::CachePadded;
use numapool_ids::Slot;
use numapool_sync::atomic::{AtomicU64, Ordering};

/// A clock hand that threads share. Each step of the hand is a numbered *ticket*, and ticket `t`
/// looks at slot `t % frames`. The counter of tickets has a CPU cache line to itself.
///
/// The counter has 64 bits and is never folded back, so passes need no second word and no lock.
/// At a ticket a nanosecond it overflows after five centuries, and then starts again at slot 0.
#[derive(Debug)]
pub struct Hand {
    tickets: CachePadded<AtomicU64>,
    frames: AtomicU32,
    batch: AtomicU32,
}

/// The tickets of one hand that a thread has claimed and not yet spent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ticks {
    slot: u32,
    left: u32,
}

impl Hand {
    /// A hand over `frames` slots whose tickets are claimed `batch` at a time, from `first` on.
    ///
    /// # Panics
    /// If `frames` or `batch` is zero.
    pub fn new(frames: u32, batch: u32, first: u64) -> Self {
        assert!(frames > 0 && batch > 0, "a hand needs a frame and a ticket");
        let tickets = CachePadded::new(AtomicU64::new(first));
        Self { tickets, frames: frames.into(), batch: batch.into() }
    }

    /// Changes what [`new`](Self::new) was given, with the same panics. The tickets are renumbered
    /// so that the hand keeps its passes and, if that is left, its slot. Those that were claimed
    /// before may still look at a slot beyond the end.
    pub fn resize(&self, frames: u32, batch: u32) {
        assert!(frames > 0 && batch > 0, "a hand needs a frame and a ticket");
        if frames != self.frames() {
            let tickets = self.tickets();
            let (passes, slot) = (self.passes_at(tickets), self.slot_of(tickets).get().min(frames));
            self.frames.store(frames, Ordering::Relaxed);
            let renumbered = passes.wrapping_mul(frames.into()).wrapping_add(slot.into());
            self.tickets.store(renumbered, Ordering::Relaxed);
        }
        self.batch.store(batch, Ordering::Relaxed);
    }

    /// The slots that it goes round.
    #[inline]
    pub fn frames(&self) -> u32 {
        self.frames.load(Ordering::Relaxed)
    }

    /// Spends one ticket, and claims a batch first if `ticks` has none.
    #[inline]
    pub fn next(&self, ticks: &mut Ticks) -> Slot {
        if ticks.left == 0 {
            let batch = self.batch.load(Ordering::Relaxed);
            let first = self.tickets.fetch_add(batch.into(), Ordering::Relaxed);
            *ticks = Ticks { slot: self.slot_of(first).get(), left: batch };
        }
        let slot = ticks.slot;
        ticks.left -= 1;
        ticks.slot = if slot + 1 < self.frames() { slot + 1 } else { 0 };
        Slot::new(slot)
    }

    /// The first ticket that nobody has claimed.
    pub fn tickets(&self) -> u64 {
        self.tickets.load(Ordering::Relaxed)
    }

    /// The complete laps that `tickets` tickets make.
    pub fn passes_at(&self, tickets: u64) -> u64 {
        tickets / u64::from(self.frames())
    }

    /// The slot that `ticket` looks at.
    #[inline]
    fn slot_of(&self, ticket: u64) -> Slot {
        Slot::new((ticket % u64::from(self.frames())) as u32)
    }
}
