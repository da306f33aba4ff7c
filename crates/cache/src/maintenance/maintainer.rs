//! What maintenance works with, and the questions about the log that span all files.

use std::sync::Arc;
use std::time::Duration;

use numapool_descriptor::{LatchError, Touch};
use numapool_ids::PageId;
use numapool_sync::Deadline;

use super::checkpoint::Checkpoint;
use crate::buffers::Buffers;
use crate::error::Result;
use crate::file::{FileState, FileTable};
use crate::flush::Flusher;
use crate::wal::{Log, Lsn};
use crate::worker::{Tally, Worker};

/// The open files, and the means to write and drop their pages.
pub(crate) struct Maintainer {
    pub(crate) files: FileTable,
    pub(crate) buffers: Arc<Buffers>,
    pub(crate) flusher: Arc<Flusher>,
    pub(crate) wait_timeout: Duration,
}

impl Maintainer {
    /// When a wait for others' guards that begins now gives up.
    pub(crate) fn deadline(&self) -> Deadline {
        Deadline::after(self.wait_timeout)
    }

    /// Makes every LSN so far durable in the log of `file`. That comes before stored pages are
    /// destroyed, since their rows may have moved to any file that shares the log.
    pub(super) fn flush_whole_log(&self, worker: &Worker, file: &FileState) -> Result<()> {
        let Some(log) = &file.wal.log else { return Ok(()) };
        let is_due = |file: &FileState| {
            file.wal.log.as_ref() == Some(log) && file.wal.newest_unflushed().is_some()
        };
        let flush =
            |file: &Arc<FileState>| file.flush_wal(Tally::Own(worker), file.wal.newest_unflushed());
        self.files.open_files_where(is_due).iter().try_for_each(flush)
    }

    /// The least redo point of any file of `log`, once every write guard has named an LSN or ended.
    pub(crate) fn redo_lsn(
        self: &Arc<Self>,
        worker: &Worker,
        log: Option<&Log>,
    ) -> Result<Option<Lsn>> {
        let files = self.files.open_files_where(|file| file.wal.log.as_ref() == log);
        // Their redo point is 0, which would send the engine back to log that it has deleted.
        let replayed: Vec<_> =
            files.iter().filter(|file| file.wal.has_unsaved_replay()).cloned().collect();
        if !replayed.is_empty() {
            let saved = Checkpoint::begin(self, replayed).finish_each(worker);
            saved.into_iter().try_for_each(|(_, outcome)| outcome)?;
        }
        let mut cut = files.iter().filter(|file| file.wal.has_unsaved_destruction());
        cut.try_for_each(|file| file.sync(Tally::Own(worker)))?;
        let deadline = self.deadline();
        let file_of = |page: PageId| files.binary_search_by_key(&page.file(), |file| file.id).ok();
        let _pauses: Vec<_> = files.iter().map(|file| file.extent.pause_moves()).collect();
        let mut stand_ins = Vec::new();
        for (page, frame) in self.buffers.dirty_pages(|page| file_of(page).is_some()) {
            let frame = self.buffers.frame(frame);
            let status = frame.status();
            if !status.is_pinned() && !status.is_poisoned() {
                continue;
            }
            // An earlier LSN stands in for the one that a guard has yet to name.
            if let Some(lsn) = self.buffers.meta(frame.id()).lsn.newest() {
                stand_ins.push(lsn);
            } else if let Err(error @ (LatchError::Busy | LatchError::Poisoned)) =
                frame.read(worker.reader(), page, Touch::None, deadline)
                && let Some(file) = file_of(page).map(|index| &files[index])
            {
                return Err(file.latch_error(error, page.number()));
            }
        }
        Ok(stand_ins.into_iter().chain(self.files.redo_lsn(log)).min())
    }
}
