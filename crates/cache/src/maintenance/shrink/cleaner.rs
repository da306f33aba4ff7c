//! Writing the dirty pages that a shrink evicts, and remembering the files that refuse.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use numapool_descriptor::Frame;
use numapool_ids::{FileId, FrameId, PageId};
use numapool_sync::Deadline;

use crate::error::Error;
use crate::flush::{Flusher, Origin, WriteBack, side_by_side};
use crate::worker::Worker;

/// How long a file is left alone after a failure.
const RETRY_AFTER: Duration = Duration::from_millis(100);

pub(super) struct Cleaner<'c> {
    flusher: &'c Arc<Flusher>,
    worker: &'c Worker,
    /// The files whose last write failed, and when to try each again.
    failures: HashMap<FileId, (Error, Deadline)>,
}

impl<'c> Cleaner<'c> {
    pub(super) fn new(flusher: &'c Arc<Flusher>, worker: &'c Worker) -> Self {
        Self { flusher, worker, failures: HashMap::new() }
    }

    /// Why the page in `frame` is still dirty, if its file is the reason.
    pub(super) fn failure(&self, frame: Frame<'_>) -> Option<&Error> {
        let page = frame.page().filter(|_| frame.status().is_dirty())?;
        self.failures.get(&page.file()).map(|(error, _)| error)
    }

    /// Writes those of `frames` that are dirty and not latched, as a checkpoint would.
    pub(super) fn write<'f>(&mut self, frames: impl Iterator<Item = Frame<'f>>) {
        let Self { flusher, worker, failures } = self;
        let is_due =
            |page: &PageId| failures.get(&page.file()).is_none_or(|(_, at)| at.has_passed());
        let dirty = frames.filter(|frame| frame.status().is_dirty());
        let mut pages: Vec<_> =
            dirty.filter_map(|frame| Some((frame.page().filter(is_due)?, frame.id()))).collect();
        pages.sort_unstable();

        let mut outcomes = Vec::new();
        let start = |pages: &[(PageId, FrameId)]| {
            let file_of =
                |&(page, id): &(_, _)| flusher.buffers.file_of(flusher.buffers.frame(id), page);
            let file = pages.iter().find_map(file_of)?;
            if file.transfers.is_hung() {
                outcomes.push((file.id, Err(file.stalled())));
                return None;
            }
            // On an I/O thread, so that this one can give up on a store that hangs.
            Some(WriteBack::start(flusher, worker, &file, pages, (Origin::Shrink, false)))
        };
        let by_file = pages.chunk_by(|a, b| a.0.file() == b.0.file());
        let started = side_by_side(by_file.filter_map(start), |writes| _ = writes.pause());
        outcomes.extend(started.iter().map(|writes| (writes.file.id, writes.finish().1)));
        for (file, outcome) in outcomes {
            match outcome {
                Ok(()) => failures.remove(&file),
                Err(error) => failures.insert(file, (error, Deadline::after(RETRY_AFTER))),
            };
        }
    }
}
