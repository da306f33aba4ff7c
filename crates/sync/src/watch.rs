//! Tasks that wait on a word, as threads do in [`Parking::wait`].
//!
//! Cloning, waking and dropping a waker run the executor's code, so none is done under a lock.

use std::task::Waker;

use crate::primitives::Parking;
use crate::primitives::atomic::{AtomicU64, Ordering};
use crate::wakers::{Ticket, key, wake};

/// A task's place among those that wait on a word. Dropped, it is given up.
#[derive(Debug)]
#[must_use]
pub struct Watch {
    parking: Parking,
    ticket: Ticket,
}

impl Parking {
    /// Has the next [`wake_all`](Self::wake_all) of `word` wake a task, provided that the word
    /// still holds `expected`. A change followed by that call is never missed.
    pub fn watch(&self, word: &AtomicU64, expected: u64, waker: &Waker) -> Option<Watch> {
        let mut waker = Some(waker.clone());
        let ticket = self.with_wakers(key(word), |wakers| {
            let unchanged = waker.take_if(|_| word.load(Ordering::Relaxed) == expected);
            unchanged.map(|waker| wakers.add(key(word), waker))
        });
        ticket.map(|ticket| Watch { parking: self.clone(), ticket })
    }

    /// Wakes up to `count` of the tasks that watch `word`, oldest first, and no thread.
    pub fn wake_tasks(&self, word: &AtomicU64, count: usize) {
        wake(self.with_wakers(key(word), |wakers| wakers.take(key(word), count)));
    }
}

impl Watch {
    /// Whether the task was woken, as opposed to polled for another reason.
    pub fn was_woken(&self) -> bool {
        self.parking.with_wakers(self.ticket.word, |wakers| !wakers.has(self.ticket))
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        drop(self.parking.with_wakers(self.ticket.word, |wakers| wakers.remove(self.ticket)));
    }
}
