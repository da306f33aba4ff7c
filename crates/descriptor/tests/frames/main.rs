//! Frames through their public API, with real threads.
#![cfg(not(loom))]

mod latches;
mod lifecycle;
mod limits;
mod listed;
mod moving;
mod threads;

use std::sync::Arc;

use numapool_arena::Arena;
use numapool_descriptor::{
    Frame, Frames, LatchError, ListedPages, PinPolicy, ReadLatch, Reader, Settings, SweepOutcome,
    Touch, WriteLatch,
};
use numapool_ids::{FileId, PageId, PartitionId, Slot};
use numapool_sync::Deadline;

const PAGE: PageId = PageId::new(FileId::new(0), 0).unwrap();
const OTHER_PAGE: PageId = PageId::new(FileId::new(0), 1).unwrap();

/// Never biased, and biased by the first read.
const BIASES: [Option<u8>; 2] = [None, Some(0)];

/// One frame that holds [`PAGE`], all zeros, at full usage.
struct Rig(Arc<Frames>, ListedPages);

impl Rig {
    fn new(bias_after: Option<u8>) -> Self {
        let settings = Settings::new(512).bias_after(bias_after);
        let frames = Arc::new(Frames::new(settings, &[(Arena::heap(), 1)]).unwrap());
        let rig = Self(frames.clone(), ListedPages::new(frames, PAGE.file(), usize::MAX));
        rig.frame().take_empty().unwrap().assign(PAGE, u8::MAX).finish();
        drop(rig.try_read(&rig.reader()));
        rig
    }

    fn frame(&self) -> Frame<'_> {
        self.0.at(PartitionId::new(0), Slot::new(0))
    }

    fn reader(&self) -> Reader {
        self.0.reader(&Arena::heap()).unwrap()
    }

    fn try_read(&self, reader: &Reader) -> Option<ReadLatch<'_>> {
        let unlisted = || self.frame().read_at_once(reader.into(), PAGE);
        self.read_listed(reader)
            .or_else(unlisted)
            .or_else(|| self.frame().try_read(reader, PAGE, Touch::Use))
    }

    fn read_listed(&self, reader: &Reader) -> Option<ReadLatch<'_>> {
        self.1.read_at_once(reader.into(), PAGE.number(), |_| None)
    }

    fn read(&self, reader: &Reader, by: Deadline) -> Result<ReadLatch<'_>, LatchError> {
        self.try_read(reader).map_or_else(|| self.frame().read(reader, PAGE, Touch::Use, by), Ok)
    }

    fn write(&self, reader: &Reader, by: Deadline) -> Result<WriteLatch<'_>, LatchError> {
        self.frame().write(reader, PAGE, Touch::Use, PinPolicy::Any, by)
    }

    fn evict(&self) -> SweepOutcome<'_> {
        self.frame().sweep(|_| None)
    }
}
