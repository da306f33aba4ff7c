//! What maintenance works with.

use std::sync::Arc;
use std::time::Duration;

use numapool_sync::Deadline;

use crate::buffers::Buffers;
use crate::error::Result;
use crate::file::{FileState, FileTable};
use crate::flush::Flusher;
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
}
