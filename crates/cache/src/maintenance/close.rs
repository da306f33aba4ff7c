//! Closing files, with or without their changes.

use std::sync::Arc;
use std::time::Duration;
use std::{io, slice};

use numapool_descriptor::LatchError;
use numapool_store::catch_panic;
use numapool_sync::Deadline;

use super::checkpoint::Checkpoint;
use super::invalidate::DirtyLatches;
use super::maintainer::Maintainer;
use crate::error::{Error, ErrorKind, Result};
use crate::file::FileState;
use crate::flush::{Batch, Jobs, Origin};
use crate::worker::{Tally, Worker};

/// A file without handles can have no guard in use, but a hit can latch the wrong frame for an
/// instant. A latch that outlasts this was forgotten. Models have no time, so they do not wait.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(if cfg!(loom) { 0 } else { 1 });

/// What becomes of changes that are not yet durable.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Changes {
    Save,
    Drop,
    /// They go with the store itself.
    Delete,
}

impl Maintainer {
    /// Closes every file and refuses new ones. If one must stay open, all do.
    pub(crate) fn close_all(self: &Arc<Self>, worker: &Worker) -> Result<()> {
        let _closing = self.files.lock_for_close()?;
        self.files.set_sealed(true);
        let stored = || self.files.open_files_where(|file| file.storage.exists);
        let outcome = self.close(worker, &stored());
        let is_closed = stored().is_empty();
        if is_closed {
            self.files.open_files().iter().for_each(|file| self.retire(worker, file));
        }
        self.files.set_sealed(is_closed);
        outcome.and_then(|()| self.files.check_losses())
    }

    pub(crate) fn close(self: &Arc<Self>, worker: &Worker, files: &[Arc<FileState>]) -> Result<()> {
        let open: Vec<_> = files.iter().filter(|file| !file.extent.is_closed()).cloned().collect();
        // Most of the work is done while others can still use the files, and is durable even if
        // somebody's guard then keeps one open.
        for (file, outcome) in Checkpoint::begin(self, open.clone()).finish_each(worker) {
            match outcome {
                // The log has its changes, and must keep them until they are in the right file.
                Err(cause) if cause.kind() == ErrorKind::Changed && file.wal.has_lsns() => {
                    lose_changes(&file, cause);
                }
                outcome => outcome.or_else(unless_final)?,
            }
        }
        self.close_together(worker, &open, Changes::Save, || Ok(()))?;
        files.iter().try_for_each(|file| file.check_lossless())
    }

    /// If the store hangs, this takes no lock and leaves behind what the hung calls hold.
    pub(crate) fn abandon(&self, worker: &Worker, file: &Arc<FileState>) -> Result<()> {
        // A thread that hangs in the store may hold guards on other pages.
        let may_hang = || {
            let pages = self.buffers.pages_of(file.id);
            file.storage.is_in_use()
                || pages.iter().any(|(_, frame)| frame.status().is_in_transfer())
        };
        if !file.transfers.is_hung() {
            match self.close_together(worker, slice::from_ref(file), Changes::Drop, || Ok(())) {
                Err(error)
                    if error.is_stalled() || error.kind() == ErrorKind::Timeout && may_hang() => {}
                outcome => return outcome,
            }
        }
        self.retire(worker, file);
        Ok(())
    }

    /// Closes `file` without its changes and without any wait. Pages that are held stay until they
    /// are evicted.
    pub(crate) fn retire(&self, worker: &Worker, file: &Arc<FileState>) {
        self.forget(worker, file, Changes::Drop, Deadline::NOW);
        self.buffers.forget_pages(worker.reader(), file.id);
    }

    /// Closing a descriptor can hang too, so an abandoned file's is left to an I/O thread.
    fn forget(&self, worker: &Worker, file: &Arc<FileState>, changes: Changes, deadline: Deadline) {
        self.files.forget(file, changes == Changes::Delete, deadline, |drop| {
            let node = worker.node_in(&self.buffers.frames);
            // A job that gets no thread is dropped here, and the stores with it.
            if changes != Changes::Drop {
                drop()
            } else {
                Jobs::default().spawn(&self.flusher, file, node, |_| drop());
            }
        });
    }

    pub(crate) fn remove(
        &self,
        worker: &Worker,
        file: &Arc<FileState>,
        delete: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        self.close_together(worker, slice::from_ref(file), Changes::Delete, || {
            if file.extent.is_closed() {
                return file.check_open();
            }
            self.flush_whole_log(worker, file)?;
            catch_panic(|| io::Result::Ok(delete()))
                .map_err(|cause| file.error(ErrorKind::Io, "cannot delete").caused_by(cause))?
        })
    }

    pub(crate) fn close_unused(
        self: &Arc<Self>,
        worker: &Worker,
        file: &Arc<FileState>,
    ) -> Result<()> {
        let _closing = file.lock_for_close()?;
        if file.extent.is_closed() {
            return Ok(());
        }
        let checkpoint = Checkpoint::begin(self, vec![file.clone()]).with_timeout(FORGOTTEN_AFTER);
        let had_dirty_pages = checkpoint.progress().total > 0;
        let failure = checkpoint.finish_each(worker).remove(0).1.err().filter(|error| {
            let is_outside = matches!(error.kind(), ErrorKind::Changed | ErrorKind::CutShort);
            !is_outside || had_dirty_pages || file.storage.has_unverified_changes()
        });
        // Whoever deleted or replaced a file that has no log can recover nothing.
        let is_futile = |error: &Error| error.kind() == ErrorKind::Changed && !file.wal.has_lsns();
        match failure.clone() {
            Some(error)
                if matches!(error.kind(), ErrorKind::Io | ErrorKind::Log | ErrorKind::Corrupt)
                    || error.is_stalled() =>
            {
                return Err(error);
            }
            Some(error) => unless_final(error).unwrap_or_else(|cause| lose_changes(file, cause)),
            None => {}
        }
        let futile = failure.clone().filter(is_futile);
        if let Some(error) = futile.clone().or(file.sync.take_unreported()) {
            self.files.report_later(error);
        }
        file.begin_close()?;
        self.invalidate_unheld(worker, file);
        file.storage.shrink_copies();
        if futile.is_some() {
            self.forget(worker, file, Changes::Drop, file.transfers.deadline())
        } else {
            self.files.close(file)
        }
        failure.map_or(Ok(()), Err)
    }

    /// Closes all of `files` or none. They are in the order of their ids, and so are their locks.
    fn close_together(
        &self,
        worker: &Worker,
        files: &[Arc<FileState>],
        changes: Changes,
        last_step: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let _closing: Vec<_> =
            files.iter().map(|file| file.lock_for_close()).collect::<Result<_>>()?;
        let open: Vec<_> = files.iter().filter(|file| !file.extent.is_closing()).collect();
        let mut unwanted = DirtyLatches::new();
        let empty = |file: &&Arc<FileState>| {
            file.extent.stop_all_loads();
            let dirty = self.invalidate_clean_in(worker, file, 0..file.extent.pages())?;
            match changes {
                Changes::Save => self.save_and_invalidate(worker, file, dirty)?,
                Changes::Drop | Changes::Delete => unwanted.extend(dirty),
            }
            Ok(())
        };
        let begun = open.iter().try_for_each(|file| file.begin_close());
        let outcome =
            begun.and_then(|()| open.iter().try_for_each(empty)).and_then(|()| last_step());
        if outcome.is_err() {
            drop(unwanted);
            for file in open {
                file.cancel_close();
                if file.extent.is_abandoned() {
                    self.buffers.forget_pages(worker.reader(), file.id);
                }
            }
            return outcome;
        }
        unwanted.into_iter().for_each(|(_, latch)| self.buffers.invalidate(latch));
        match changes {
            Changes::Save => open.iter().for_each(|file| self.files.close(file)),
            _ => files.iter().for_each(|file| {
                self.forget(worker, file, changes, file.transfers.deadline());
            }),
        }
        Ok(())
    }

    /// Writes what was changed since the checkpoint, under latches that allow no more changes.
    fn save_and_invalidate(
        &self,
        worker: &Worker,
        file: &FileState,
        mut dirty: DirtyLatches<'_>,
    ) -> Result<()> {
        if file.sync.check().is_ok() && !file.recovery.has_lost_all() {
            dirty.sort_unstable_by_key(|(page, _)| *page);
            if let Some((page, _)) =
                dirty.iter().find(|(_, latch)| latch.frame().status().is_poisoned())
            {
                return Err(file.latch_error(LatchError::Poisoned, page.number()));
            }
            let mut batch = Batch::new(&self.flusher, file, Tally::Own(worker), Origin::Checkpoint);
            dirty.iter().for_each(|(page, latch)| batch.add_held(latch, *page));
            batch.finish()?;
            file.sync(Tally::Own(worker)).or_else(unless_final)?;
            file.storage.shrink_copies();
        }
        dirty.into_iter().for_each(|(_, latch)| self.buffers.invalidate(latch));
        Ok(())
    }
}

fn lose_changes(file: &FileState, cause: Error) {
    let message = "it was closed with changes that could not be saved; open it again, recover it \
        and call `mark_recovered`";
    file.recovery.lose_all(file.error(ErrorKind::Unsaved, message).caused_by(cause));
}

/// Writes that are lost already do not keep a file open: reopening it is the only way on.
fn unless_final(error: Error) -> Result<()> {
    match error.kind() {
        ErrorKind::SyncFailed | ErrorKind::Unsaved => Ok(()),
        _ => Err(error),
    }
}
