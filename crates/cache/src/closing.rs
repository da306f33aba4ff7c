//! Closing files and the cache.

use std::sync::Arc;
use std::{io, slice};

use numapool_descriptor::Refusal;
use numapool_sync::atomic::Ordering;

use crate::error::foreign;
use crate::file::FileState;
use crate::seize::Seized;
use crate::write_back::{Batch, Origin};
use crate::{Cache, Checkpoint, ErrorKind, File, Result, Worker};

/// What becomes of changes that are not yet durable.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Changes {
    Save,
    Drop,
}

impl File {
    /// Makes the file durable and takes it out of the cache.
    ///
    /// If that fails the file stays open and nothing is lost, with one exception: after a failed
    /// sync there is nothing to try again, so it reports that and is closed. The cache's
    /// checkpoints then fail too, until a file of this name is opened for writing or this one is
    /// abandoned.
    pub fn close(&self, worker: &Worker) -> Result<()> {
        self.cache.close_files(worker, slice::from_ref(&self.state))
    }

    /// Takes the file out of the cache and drops what was not yet written.
    pub fn abandon(&self, worker: &Worker) -> Result<()> {
        self.cache.shut(worker, slice::from_ref(&self.state), Changes::Drop, || Ok(()))
    }

    /// As [`abandon`](Self::abandon), once `delete` has succeeded. It runs when nobody can use the
    /// file any more, and if it fails the file stays open with all its changes.
    pub fn abandon_after(
        &self,
        worker: &Worker,
        delete: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let delete = || {
            if self.is_closed() {
                return self.state.check_open();
            }
            foreign(|| io::Result::Ok(delete())).map_err(|cause| {
                self.state.error(ErrorKind::Io, "cannot delete").caused_by(cause)
            })?
        };
        self.cache.shut(worker, slice::from_ref(&self.state), Changes::Drop, delete)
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
        let open: Vec<_> = files.iter().filter(|file| self.files.has(file)).cloned().collect();
        // Most of the work is done while others can still use the files, and is durable even if
        // somebody's guard then keeps one open.
        for (_, outcome) in Checkpoint::begin(self, open.clone()).finish_each(worker) {
            unless_final(outcome)?;
        }
        self.shut(worker, &open, Changes::Save, || Ok(()))?;
        files.iter().try_for_each(|file| file.durability.check())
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
                Changes::Drop => doomed.extend(seized),
            }
            Ok(())
        };
        let outcome = open.iter().try_for_each(empty).and_then(|()| last_step());
        if outcome.is_ok() {
            doomed.into_iter().for_each(|(_, latch)| self.discard(latch));
            match changes {
                Changes::Save => open.iter().for_each(|file| self.files.close(file)),
                Changes::Drop => files.iter().for_each(|file| self.files.forget(file)),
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
        if file.durability.check().is_ok() {
            seized.sort_unstable_by_key(|(page, _)| *page);
            if let Some((page, _)) =
                seized.iter().find(|(_, latch)| latch.frame().status().is_poisoned())
            {
                return Err(file.refused(Refusal::Poisoned, page.number()));
            }
            let mut batch = Batch::new(self, worker, Origin::Checkpoint);
            seized.iter().for_each(|(page, latch)| batch.add_held(latch, *page));
            batch.finish().pop().map_or(Ok(()), |(_, error)| Err(error))?;
            unless_final(self.sync(worker, file))?;
        }
        if file.durability.check().is_err() {
            // These changes are never written, and must still hold back the oldest dirty position.
            for (_, latch) in &seized {
                file.durability.owe_sync(self.cold(latch.frame().id()).positions.oldest());
            }
        }
        seized.into_iter().for_each(|(_, latch)| self.discard(latch));
        Ok(())
    }
}

/// A failed sync does not keep a file open: reopening it is the only way on.
fn unless_final(outcome: Result<()>) -> Result<()> {
    outcome.or_else(|error| if error.kind() == ErrorKind::SyncFailed { Ok(()) } else { Err(error) })
}
