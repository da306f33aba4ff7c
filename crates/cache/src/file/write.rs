//! What a file does to its stores, and in which order: the log, the copies, the pages, the sync.

use std::cell::RefCell;
use std::ops::Range;

use numapool_store::AlignedBytes;

use super::double_write::Occasion;
use super::state::FileState;
use super::storage::Stores;
use crate::error::{ErrorKind, Result};
use crate::wal::Lsn;
use crate::worker::Tally;

/// Copies of adjacent pages, on their way to the store.
pub(crate) struct Run {
    pub(crate) first: u64,
    pub(crate) bytes: AlignedBytes,
    pub(crate) newest: Option<Lsn>,
    pub(crate) outcome: Result<()>,
}

impl FileState {
    /// Writes `runs`, and sets the outcome of each. Those of a closed file are dropped.
    pub(crate) fn write_runs(&self, tally: Tally<'_>, runs: &mut [Run]) {
        let Ok(stores) = self.storage.stores() else { return };
        let _in_flight = self.transfers.begin_write();
        let logged = self.flush_wal(tally, runs.iter().filter_map(|run| run.newest).max());
        for run in &mut *runs {
            run.outcome = match &logged {
                Err(error) if self.wal.needs_flush(run.newest) => Err(error.clone()),
                _ => self.storage.encode(run.first, &mut run.bytes).map_err(|e| self.failed(e)),
            };
        }
        let ready: Vec<_> = runs.iter().filter(|run| run.outcome.is_ok()).collect();
        let outcomes = self.write_encoded(tally, &stores, &ready);
        let ready = runs.iter_mut().filter(|run| run.outcome.is_ok());
        ready.zip(outcomes).for_each(|(run, outcome)| run.outcome = outcome);
    }

    fn write_encoded(&self, tally: Tally<'_>, stores: &Stores, runs: &[&Run]) -> Vec<Result<()>> {
        let write = |run: &&Run| {
            let outcome = self.storage.write_pages(stores, run.first, &run.bytes);
            // Before the page turns clean, or a checkpoint could skip the sync.
            self.sync.request();
            outcome.map_err(|error| self.failed(error))
        };
        let Some(copies) = stores.copies.as_ref().filter(|_| !runs.is_empty()) else {
            return runs.iter().map(write).collect();
        };
        let page_size = self.storage.offset_of(1) as usize;
        let pages = runs.iter().flat_map(|run| (run.first..).zip(run.bytes.chunks(page_size)));
        let (pages, outcomes) = (Vec::from_iter(pages), RefCell::new(Vec::new()));
        let in_place = || {
            outcomes.replace(runs.iter().map(write).collect());
            !outcomes
                .borrow()
                .iter()
                .any(|done| done.as_ref().is_err_and(|e| e.kind() == ErrorKind::Io))
        };
        let attempt = || -> Result<()> {
            let deadline = || self.transfers.deadline();
            while let Some(occasion) = copies
                .write_through(&*stores.data, &pages, deadline(), in_place)
                .map_err(|e| self.failed(e))?
            {
                self.storage.stores().map_err(|error| error.in_file(&self.name))?;
                self.sync_and_reset(tally, occasion)?;
            }
            Ok(())
        };
        attempt().map_or_else(|error| vec![Err(error); runs.len()], |()| outcomes.take())
    }

    /// As [`flush_wal`](Self::flush_wal), counted as a write so that waiters notice if it hangs.
    pub(crate) fn flush_wal_for_writes(&self, tally: Tally<'_>, newest: Option<Lsn>) -> Result<()> {
        let _in_flight = (self.storage.stores(), self.transfers.begin_write());
        self.flush_wal(tally, newest)
    }

    pub(crate) fn flush_wal(&self, tally: Tally<'_>, newest: Option<Lsn>) -> Result<()> {
        self.wal.flush_to(tally, newest).map_err(|error| self.failed(error))
    }

    /// Makes all that was written before this call durable, and voids its double-write copies.
    pub(crate) fn sync(&self, tally: Tally<'_>) -> Result<()> {
        self.sync_and_reset(tally, Occasion::Sync)
    }

    fn sync_and_reset(&self, tally: Tally<'_>, occasion: Occasion) -> Result<()> {
        // Most of the syncing is done before the other writers are shut out.
        self.sync_data(tally)?;
        let Ok(stores) = self.storage.stores() else { return Ok(()) };
        let Some(copies) = &stores.copies else { return Ok(()) };
        let mend = |mend: &dyn Fn() -> Result<()>| {
            let outcome = self.storage.mend(&stores, mend);
            self.sync.request();
            outcome
        };
        let (deadline, sync) = (self.transfers.deadline(), || self.sync_data(tally));
        let outcome = copies.reset(&*stores.data, occasion, deadline, mend, sync);
        outcome.map_err(|error| if error.file().is_some() { error } else { self.failed(error) })
    }

    /// Runs `destroy`, which cuts off or clears `pages`, so that no copy can bring them back.
    pub(crate) fn without_copies(
        &self,
        tally: Tally<'_>,
        pages: Range<u64>,
        destroy: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        if self.storage.has_copies {
            self.sync_and_reset(tally, Occasion::Destroying(pages))?;
        }
        let outcome = destroy().map_err(|error| self.failed(error));
        self.sync.request();
        self.wal.note_destruction();
        if self.storage.has_copies {
            // A later copy records that it replaces zeros, which must then be true on the disk.
            // A failure is kept for the next checkpoint, since the pages are gone either way.
            let _ = self.sync_data(tally);
        }
        outcome
    }

    fn sync_data(&self, tally: Tally<'_>) -> Result<()> {
        let sync = || self.storage.sync().map_err(|error| self.failed(error));
        let deadline = self.transfers.deadline();
        let outcome = self.wal.save_destructions(|| self.sync.sync(tally, deadline, sync));
        outcome.map_err(|error| error.in_file(&self.name))
    }
}
