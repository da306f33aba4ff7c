//! A handle to one store of a simulated disk.

use std::io::{self, IoSliceMut};
use std::sync::Arc;

use super::{Call, FaultDisk};
use crate::Store;
use crate::fully::end_of;

/// A store on a [`FaultDisk`]. It does not claim to be buffered, so a pool sends its transfers through its engine.
#[derive(Clone, Debug)]
pub struct FaultStore {
    pub(super) disk: FaultDisk,
    pub(super) name: Arc<str>,
    /// The disk's count when this was opened. The handle is dead once they differ.
    pub(super) power_cuts: u64,
}

impl Store for FaultStore {
    fn size(&self) -> io::Result<u64> {
        let mut disk = self.disk.lock();
        disk.admit(self, Call::Size)?;
        Ok(disk.file(self).0.visible().size())
    }

    fn set_size(&self, bytes: u64) -> io::Result<()> {
        let mut disk = self.disk.lock();
        disk.admit(self, Call::SetSize)?;
        disk.file(self).0.set_size(bytes);
        Ok(())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.read_vectored_at(&mut [IoSliceMut::new(buffer)], offset)
    }

    fn write_at(&self, buffer: &[u8], offset: u64) -> io::Result<usize> {
        end_of(offset, buffer.len())?;
        let mut disk = self.disk.lock();
        let count = disk.admit_transfer(self, Call::Write, offset, buffer.len())?;
        disk.file(self).0.write(&buffer[..count], offset);
        Ok(count)
    }

    fn sync(&self) -> io::Result<()> {
        let mut disk = self.disk.lock();
        disk.admit(self, Call::Sync)?;
        let (file, rng) = disk.file(self);
        file.sync(rng);
        Ok(())
    }

    fn read_vectored_at(&self, buffers: &mut [IoSliceMut<'_>], offset: u64) -> io::Result<usize> {
        let length = buffers.iter().map(|buffer| buffer.len()).sum();
        let mut disk = self.disk.lock();
        let limit = disk.admit_transfer(self, Call::Read, offset, length)?;
        Ok(disk.file(self).0.visible().scatter(buffers, offset, limit))
    }
}
