//! Changes that were made and are in neither the pool nor the store.
//!
//! Only the engine can bring them back, from its log. Until it has, checkpoints fail, since one that
//! succeeded would let the log forget them.

use std::collections::BTreeSet;

use numapool_store::Identity;
use numapool_sync::Mutex;
use numapool_sync::atomic::{AtomicBool, Ordering};

use crate::error::{Error, ErrorKind, Result};
use crate::wal::{Epoch, Log, Lsn};

/// What a file had lost when it was closed.
#[derive(Clone)]
pub(crate) struct Loss {
    /// It names the file.
    pub(crate) error: Error,
    pub(crate) identity: Option<Identity>,
    pub(crate) log: Option<Log>,
    pub(crate) redo_lsn: Option<Lsn>,
}

/// What an open file needs its engine to recover.
#[derive(Default)]
pub(crate) struct Recovery {
    has_lost_pages: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// From the last time that the store was open.
    inherited: Option<Loss>,
    /// Why it is closed without its changes.
    unsaved: Option<Error>,
    /// Poisoned pages that were discarded along with sound changes.
    lost_pages: BTreeSet<u64>,
    /// When something was last recovered. A checkpoint that had begun by then does not cover it.
    ended: Option<(Epoch, Error)>,
}

impl Recovery {
    pub(crate) fn inherit(&self, loss: Loss) {
        self.state.lock().inherited = Some(loss);
    }

    pub(crate) fn inherited(&self) -> Option<Loss> {
        self.state.lock().inherited.clone()
    }

    pub(crate) fn lose_all(&self, cause: Error) {
        self.state.lock().unsaved = Some(cause);
    }

    pub(crate) fn has_lost_all(&self) -> bool {
        self.state.lock().unsaved.is_some()
    }

    pub(crate) fn lose_page(&self, number: u64) {
        self.state.lock().lost_pages.insert(number);
        self.has_lost_pages.store(true, Ordering::Release);
    }

    /// These pages were replaced or cut off, so that what they held no longer matters.
    #[inline]
    pub(crate) fn restore(&self, pages: impl Fn(u64) -> bool, now: impl FnOnce() -> Epoch) {
        if !self.has_lost_pages.load(Ordering::Acquire) {
            return;
        }
        let mut state = self.state.lock();
        if let Some(number) = state.lost_pages.extract_if(.., |&number| pages(number)).last() {
            state.ended = Some((now(), lost_page(number)));
        }
    }

    /// The engine has recovered everything, by changes that came before `now` was read.
    pub(crate) fn end(&self, now: impl FnOnce() -> Epoch) {
        let mut state = self.state.lock();
        if let Some(error) = state.pending() {
            *state = State { ended: Some((now(), error)), ..State::default() };
        }
    }

    pub(crate) fn pending(&self) -> Option<Error> {
        self.state.lock().pending()
    }

    /// For the checkpoint that began `epoch`, at its end.
    pub(crate) fn check(&self, epoch: Epoch) -> Result<()> {
        let state = self.state.lock();
        let missed = state.ended.iter().find(|(ended, _)| *ended >= epoch);
        state.pending().or_else(|| missed.map(|(_, error)| error.clone())).map_or(Ok(()), Err)
    }
}

impl State {
    fn pending(&self) -> Option<Error> {
        let inherited = self.inherited.as_ref().map(|loss| loss.error.clone());
        inherited
            .or_else(|| self.unsaved.clone())
            .or_else(|| self.lost_pages.first().copied().map(lost_page))
    }
}

fn lost_page(number: u64) -> Error {
    let message = "the page was poisoned, and discarded with earlier changes; overwrite it";
    Error::new(ErrorKind::Poisoned, message).at_page(number)
}
