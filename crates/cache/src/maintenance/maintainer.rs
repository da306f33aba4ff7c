//! What maintenance works with, and the questions about the log that span all files.

use std::sync::Arc;
use std::time::Duration;

use numapool_descriptor::{LatchError, Touch};
use numapool_sync::Deadline;

use crate::buffers::Buffers;
use crate::error::Result;
use crate::file::FileTable;
use crate::flush::Flusher;
use crate::wal::Lsn;
use crate::worker::Worker;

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

    /// Makes every LSN so far durable. That comes before stored pages are destroyed, since their
    /// rows may have moved to any file.
    pub(super) fn flush_every_wal(&self, worker: &Worker) -> Result<()> {
        let files = self.files.open_files();
        files.iter().try_for_each(|file| file.flush_wal(worker, file.wal.newest_unflushed()))
    }

    /// The least redo point of any file, once every write guard has named an LSN or ended.
    pub(crate) fn redo_lsn(&self, worker: &Worker) -> Result<Option<Lsn>> {
        let (files, deadline) = (self.files.open_files(), self.deadline());
        let mut stand_ins = Vec::new();
        for (page, frame) in self.buffers.dirty_pages(|_| true) {
            let frame = self.buffers.frames.get(frame).expect("the id came from a frame");
            let status = frame.status();
            if !status.is_pinned() && !status.is_poisoned() {
                continue;
            }
            // An earlier LSN stands in for the one that a guard has yet to name.
            if let Some(lsn) = self.buffers.meta(frame.id()).lsn.newest() {
                stand_ins.push(lsn);
            } else if let Err(error @ (LatchError::Busy | LatchError::Poisoned)) =
                frame.read(worker.reader(), page, Touch::None, deadline)
                && let Some(file) = files.iter().find(|file| file.id == page.file())
            {
                return Err(file.latch_error(error, page.number()));
            }
        }
        Ok(stand_ins.into_iter().chain(self.files.redo_lsn()).min())
    }
}
