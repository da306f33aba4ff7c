//! The wakers of the tasks that wait on words, in the order of their arrival.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::Waker;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket {
    /// The word's address.
    pub(crate) word: usize,
    number: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Wakers {
    waiting: BTreeMap<Ticket, Waker>,
    issued: u64,
}

pub(crate) fn key<T>(word: &T) -> usize {
    std::ptr::from_ref(word).addr()
}

impl Wakers {
    #[cfg(not(loom))]
    pub(crate) const fn new() -> Self {
        Self { waiting: BTreeMap::new(), issued: 0 }
    }

    pub(crate) fn add(&mut self, word: usize, waker: Waker) -> Ticket {
        self.issued += 1;
        let ticket = Ticket { word, number: self.issued };
        self.waiting.insert(ticket, waker);
        ticket
    }

    pub(crate) fn has(&self, ticket: Ticket) -> bool {
        self.waiting.contains_key(&ticket)
    }

    pub(crate) fn remove(&mut self, ticket: Ticket) -> Option<Waker> {
        self.waiting.remove(&ticket)
    }

    pub(crate) fn take(&mut self, word: usize, count: usize) -> Vec<Waker> {
        let tickets = Ticket { word, number: 0 }..Ticket { word, number: u64::MAX };
        self.waiting.extract_if(tickets, |_, _| true).take(count).map(|(_, waker)| waker).collect()
    }
}

/// The caller may be in the middle of changing a word, so a waker's panic stops here.
pub(crate) fn wake(wakers: Vec<Waker>) {
    for waker in wakers {
        let _ = catch_unwind(AssertUnwindSafe(|| waker.wake()));
    }
}
