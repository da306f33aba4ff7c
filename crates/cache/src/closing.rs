//! Closing files and the cache.

use std::sync::Arc;
use std::time::Duration;
use std::{io, slice};

use numapool_descriptor::Refusal;
use numapool_sync::atomic::Ordering;

use crate::error::foreign;
use crate::file::FileState;
use crate::seize::Seized;
use crate::write_back::{Batch, Origin};
use crate::{Cache, Checkpoint, Error, ErrorKind, File, Result, Worker};

/// What becomes of changes that are not yet durable.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Changes {
    Save,
    Drop,
    /// They go with the store itself.
    Delete,
}

impl File {
    /// Makes the file durable and takes it out of the cache.
    ///
    /// If that fails the file stays open and nothing is lost, with one exception: when writes were
    /// lost already there is nothing to try again, so it reports that and is closed. The cache's
    /// checkpoints then fail too, until the file is [recovered](Self::mark_recovered) or abandoned.
    pub fn close(&self, worker: &Worker) -> Result<()> {
        self.cache.close_files(worker, slice::from_ref(&self.state))
    }

    /// Takes the file out of the cache and drops what was not yet written.
    pub fn abandon(&self, worker: &Worker) -> Result<()> {
        self.cache.shut(worker, slice::from_ref(&self.state), Changes::Drop, || Ok(()))
    }

    /// As [`close`](Self::close), for a file that nobody can use any more. So a guard that is still
    /// held was forgotten, and is not waited for.
    ///
    /// If the store or the log fails, the file stays open for another try. Changes that can never
    /// be saved are dropped, and fail the cache's checkpoints.
    pub fn close_unused(&self, worker: &Worker) -> Result<()> {
        let (cache, file) = (&self.cache, &self.state);
        let _alone = file.shutting.lock();
        if self.is_closed() {
            return Ok(());
        }
        let checkpoint = Checkpoint::begin(cache, vec![file.clone()]).wait_timeout(Duration::ZERO);
        let had_dirty_pages = checkpoint.progress().total > 0;
        let outcome = checkpoint.finish_each(worker).remove(0).1;
        let outcome = match outcome.as_ref().map_err(Error::kind) {
            Err(ErrorKind::Io | ErrorKind::Log | ErrorKind::Corrupt) => return outcome,
            // Nothing of ours is at stake.
            Err(ErrorKind::Changed | ErrorKind::CutShort)
                if !had_dirty_pages && !file.storage.has_unverified_changes() =>
            {
                Ok(())
            }
            _ => outcome,
        };
        let mut is_told_once = false;
        if let Err(cause) = outcome.clone().or_else(unless_final) {
            // Whoever deleted or replaced a file that has no log can recover nothing.
            is_told_once = cause.kind() == ErrorKind::Changed && !file.log.has_positions();
            file.lose_changes(cause);
        }
        let untold = outcome.clone().err().filter(|_| is_told_once);
        untold
            .or(file.durability.take_untold())
            .into_iter()
            .for_each(|error| cache.files.defer(error));
        file.closing.store(true, Ordering::SeqCst);
        cache.discard_unheld(worker, file);
        if is_told_once {
            cache.files.forget(file, false)
        } else {
            cache.files.close(file)
        }
        outcome
    }

    /// As [`abandon`](Self::abandon), once `delete` has succeeded. It runs when the log is durable
    /// and nobody can use the file any more, and if it fails the file stays open with all its changes.
    pub fn abandon_after(
        &self,
        worker: &Worker,
        delete: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let delete = || {
            if self.is_closed() {
                return self.state.check_open();
            }
            self.cache.flush_all_logs(worker).map_err(|error| error.in_file(self.name()))?;
            foreign(|| io::Result::Ok(delete())).map_err(|cause| {
                self.state.error(ErrorKind::Io, "cannot delete").caused_by(cause)
            })?
        };
        self.cache.shut(worker, slice::from_ref(&self.state), Changes::Delete, delete)
    }
}

impl Cache {
    /// Closes every file, as [`File::close`] does, and refuses new ones. If one must stay open,
    /// all do.
    pub fn close(self: &Arc<Self>, worker: &Worker) -> Result<()> {
        let _alone = self.files.closing.lock();
        self.files.set_sealed(true);
        let outcome = self.close_files(worker, &self.files.open_files());
        self.files.set_sealed(self.files.open_files().is_empty());
        outcome.and_then(|()| self.files.check_losses())
    }

    /// Fails if the cache is closed, or closing.
    pub fn check_open(&self) -> Result<()> {
        self.files.check_open()
    }

    fn close_files(self: &Arc<Self>, worker: &Worker, files: &[Arc<FileState>]) -> Result<()> {
        let open: Vec<_> =
            files.iter().filter(|file| !file.closed.load(Ordering::Acquire)).cloned().collect();
        // Most of the work is done while others can still use the files, and is durable even if
        // somebody's guard then keeps one open.
        for (file, outcome) in Checkpoint::begin(self, open.clone()).finish_each(worker) {
            match outcome {
                // The log has its changes, and must keep them until they are in the right file.
                Err(cause) if cause.kind() == ErrorKind::Changed && file.log.has_positions() => {
                    file.lose_changes(cause);
                }
                outcome => outcome.or_else(unless_final)?,
            }
        }
        self.shut(worker, &open, Changes::Save, || Ok(()))?;
        let lost =
            |file: &FileState| file.recovery.pending().map(|error| error.in_file(&file.name));
        files
            .iter()
            .try_for_each(|file| file.durability.check().and(lost(file).map_or(Ok(()), Err)))
    }

    /// Shuts all of `files` or none. They are in the order of their ids, and so are their locks.
    fn shut(
        &self,
        worker: &Worker,
        files: &[Arc<FileState>],
        changes: Changes,
        last_step: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let _alone: Vec<_> = files.iter().map(|file| file.shutting.lock()).collect();
        let open: Vec<_> = files.iter().filter(|file| file.check_open().is_ok()).collect();
        for file in &open {
            let _between_resizes = file.resizing.lock();
            file.closing.store(true, Ordering::SeqCst);
        }
        let mut doomed = Seized::new();
        let empty = |file: &&Arc<FileState>| {
            let seized = self.seize_from(worker, file, 0)?;
            match changes {
                Changes::Save => self.save_and_discard(worker, file, seized)?,
                Changes::Drop | Changes::Delete => doomed.extend(seized),
            }
            Ok(())
        };
        let outcome = open.iter().try_for_each(empty).and_then(|()| last_step());
        if outcome.is_ok() {
            doomed.into_iter().for_each(|(_, latch)| self.discard(latch));
            match changes {
                Changes::Save => open.iter().for_each(|file| self.files.close(file)),
                _ => files
                    .iter()
                    .for_each(|file| self.files.forget(file, changes == Changes::Delete)),
            }
        } else {
            for file in open {
                file.limit.store(file.pages.load(Ordering::Acquire), Ordering::SeqCst);
                file.closing.store(false, Ordering::SeqCst);
            }
        }
        outcome
    }

    /// Writes what was changed since the checkpoint, under latches that allow no more changes.
    fn save_and_discard(
        &self,
        worker: &Worker,
        file: &FileState,
        mut seized: Seized<'_>,
    ) -> Result<()> {
        if file.durability.check().is_ok() && !file.recovery.has_lost_all() {
            seized.sort_unstable_by_key(|(page, _)| *page);
            if let Some((page, _)) =
                seized.iter().find(|(_, latch)| latch.frame().status().is_poisoned())
            {
                return Err(file.refused(Refusal::Poisoned, page.number()));
            }
            let mut batch = Batch::new(self, worker, Origin::Checkpoint);
            seized.iter().for_each(|(page, latch)| batch.add_held(latch, *page));
            batch.finish().pop().map_or(Ok(()), |(_, error)| Err(error))?;
            self.sync(worker, file).or_else(unless_final)?;
        }
        seized.into_iter().for_each(|(_, latch)| self.discard(latch));
        Ok(())
    }
}

impl FileState {
    fn lose_changes(&self, cause: Error) {
        let message = "it was closed with changes that could not be saved; open it again, \
            recover it and call `mark_recovered`";
        self.recovery.lose_all(self.error(ErrorKind::Unsaved, message).caused_by(cause));
    }
}

/// Writes that are lost already do not keep a file open: reopening it is the only way on.
fn unless_final(error: Error) -> Result<()> {
    match error.kind() {
        ErrorKind::SyncFailed | ErrorKind::Unsaved => Ok(()),
        _ => Err(error),
    }
}
