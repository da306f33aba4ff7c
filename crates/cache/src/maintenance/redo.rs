//! The redo point: from where a log is still needed.

use std::sync::Arc;

use numapool_descriptor::{LatchError, Touch};
use numapool_ids::PageId;

use super::checkpoint::Checkpoint;
use super::maintainer::Maintainer;
use crate::error::Result;
use crate::file::FileState;
use crate::wal::{Log, Lsn};
use crate::worker::{Tally, Worker};

impl Maintainer {
    /// The least redo point of any file of `log`, once every write guard has named an LSN or ended.
    pub(crate) fn redo_lsn(
        self: &Arc<Self>,
        worker: &Worker,
        log: Option<&Log>,
    ) -> Result<Option<Lsn>> {
        let files = self.files.open_files_where(|file| file.wal.log.as_ref() == log);
        self.save_unpositioned(worker, &files)?;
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

    /// Makes replayed changes, truncations and deallocations durable, since no LSN stands for them.
    fn save_unpositioned(
        self: &Arc<Self>,
        worker: &Worker,
        files: &[Arc<FileState>],
    ) -> Result<()> {
        // Their redo point is 0, which would send the engine back to log that it has deleted.
        let replayed: Vec<_> =
            files.iter().filter(|file| file.wal.has_unsaved_replay()).cloned().collect();
        if !replayed.is_empty() {
            let saved = Checkpoint::begin(self, replayed).finish_each(worker);
            saved.into_iter().try_for_each(|(_, outcome)| outcome)?;
        }
        let mut cut = files.iter().filter(|file| file.wal.has_unsaved_destruction());
        cut.try_for_each(|file| file.sync(Tally::Own(worker)))
    }
}
