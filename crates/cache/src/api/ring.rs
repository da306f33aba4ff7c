//! Bulk work through a ring.

use numapool_descriptor::PinPolicy;
use numapool_sync::Deadline;

use super::file::File;
use super::guard::{ReadGuard, WriteGuard};
use crate::error::Result;
use crate::miss::{AccessStrategy, Exclusive, Mode, Overwrite, Request, RingFrames, Shared};
use crate::worker::Worker;

/// A few frames that one piece of bulk work uses over and over, so that it does not flush the pool.
#[derive(Debug)]
pub struct Ring(pub(super) RingFrames);

impl Ring {
    /// As [`File::read`], loading into the ring.
    pub fn read<'f>(
        &mut self,
        worker: &Worker,
        file: &'f File,
        number: u64,
    ) -> Result<ReadGuard<'f>> {
        Ok(ReadGuard::new(&file.0, self.fix(worker, file, number, Shared)?))
    }

    /// As [`File::write`], loading into the ring.
    pub fn write<'f>(
        &mut self,
        worker: &Worker,
        file: &'f File,
        number: u64,
    ) -> Result<WriteGuard<'f>> {
        Ok(WriteGuard::new(&file.0, self.fix(worker, file, number, Exclusive(PinPolicy::Any))?))
    }

    /// As [`File::overwrite`], in a frame of the ring.
    pub fn overwrite<'f>(
        &mut self,
        worker: &Worker,
        file: &'f File,
        number: u64,
    ) -> Result<WriteGuard<'f>> {
        Ok(WriteGuard::zeroed(&file.0, self.fix(worker, file, number, Overwrite)?))
    }

    fn fix<'f, M: Mode<'f>>(
        &mut self,
        worker: &Worker,
        file: &'f File,
        number: u64,
        mode: M,
    ) -> Result<M::Hold> {
        let request =
            Request { worker, file: &file.0.state, strategy: AccessStrategy::through(&mut self.0) };
        file.0.loader().fix(request, number, mode, Deadline::NEVER)
    }
}
