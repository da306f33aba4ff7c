//! What stands for the kernel under loom. `kernel.rs` documents it.
//!
//! It touches no buffer and reports one byte for every transfer, so a longer one comes back short.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::{io, mem};

use io_uring::{squeue, types};

use super::request::BELL;
use crate::engine::sync::{Condvar, Mutex, lock};

thread_local! {
    // All of a model's threads share one real thread.
    static CALLS_LEFT: Cell<usize> = const { Cell::new(usize::MAX) };
}

/// Makes the modelled kernel refuse all but the next `calls` calls to set up or enter a ring.
#[doc(hidden)]
pub fn refuse_rings_after(calls: usize) {
    CALLS_LEFT.set(calls);
}

fn call() -> io::Result<()> {
    CALLS_LEFT.set(CALLS_LEFT.get().checked_sub(1).ok_or(io::ErrorKind::PermissionDenied)?);
    Ok(())
}

pub(super) fn check_allowed() -> io::Result<()> {
    Ok(())
}

pub(super) fn set_up(entries: u32) -> io::Result<(Queues, Bell)> {
    call()?;
    let bell = Bell(Arc::default());
    let queues = Queues {
        entries: entries as usize,
        bell: bell.clone(),
        bell_is_read: false,
        untaken: Vec::new(),
        working: VecDeque::new(),
        completed: Vec::new(),
    };
    Ok((queues, bell))
}

#[derive(Clone)]
pub(super) struct Bell(Arc<(Mutex<bool>, Condvar)>);

impl Bell {
    pub(super) fn ring(&self) {
        let mut rung = lock(&self.0.0);
        *rung = true;
        self.0.1.notify_one();
    }

    pub(super) fn descriptor(&self) -> types::Fd {
        types::Fd(-1)
    }
}

pub(super) struct Queues {
    entries: usize,
    bell: Bell,
    bell_is_read: bool,
    untaken: Vec<u64>,
    working: VecDeque<u64>,
    completed: Vec<u64>,
}

impl Queues {
    pub(super) unsafe fn push(&mut self, entry: &squeue::Entry) {
        self.untaken.push(entry.get_user_data());
        let held = self.untaken.len() + self.working.len() + usize::from(self.bell_is_read);
        assert!(held <= self.entries, "the ring overflows");
    }

    pub(super) fn untaken(&mut self) -> usize {
        self.untaken.len()
    }

    /// Completes as little as it may: the bell's read if it was rung, or else one transfer.
    pub(super) fn submit(&mut self, completions: usize) -> io::Result<()> {
        // A real ring goes on completing what it has taken, which this one does only when entered.
        if self.working.is_empty() {
            call()?;
        }
        for entry in self.untaken.drain(..) {
            match entry {
                BELL => self.bell_is_read = true,
                _ => self.working.push_back(entry),
            }
        }
        self.complete(completions);
        Ok(())
    }

    pub(super) fn idle(&mut self) -> io::Result<()> {
        self.complete(1);
        Ok(())
    }

    fn complete(&mut self, completions: usize) {
        let mut rung = lock(&self.bell.0.0);
        while self.completed.len() < completions {
            if self.bell_is_read && mem::take(&mut *rung) {
                self.bell_is_read = false;
                self.completed.push(BELL);
            } else if let Some(entry) = self.working.pop_front() {
                self.completed.push(entry);
            } else {
                rung = self.bell.0.1.wait(rung).unwrap();
            }
        }
    }

    pub(super) fn completions(&mut self) -> impl Iterator<Item = (u64, i32)> {
        self.completed.drain(..).map(|entry| (entry, 1))
    }
}
