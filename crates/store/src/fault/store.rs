//! A handle to one store of a simulated disk.

use std::io::{self, IoSliceMut};
use std::ops::Range;

use super::disk::{Descriptor, FaultDisk};
use super::plan::Call;
use crate::Store;
use crate::fully::end_of;

/// A store on a [`FaultDisk`]. It does not claim to be buffered, so a pool sends its transfers through its engine.
#[derive(Clone, Debug)]
pub struct FaultStore {
    disk: FaultDisk,
    descriptor: Descriptor,
}

impl FaultDisk {
    /// A handle, good until the next power cut, to the store of this name. A new name gives an empty store.
    pub fn open(&self, name: &str) -> FaultStore {
        let descriptor = Descriptor { name: name.into(), power_cuts: self.power_cuts() };
        FaultStore { disk: self.clone(), descriptor }
    }
}

impl Store for FaultStore {
    fn size(&self) -> io::Result<u64> {
        let mut disk = self.disk.lock();
        disk.admit(&self.descriptor, Call::Size)?;
        Ok(disk.file(&self.descriptor).0.visible().size())
    }

    fn set_size(&self, bytes: u64) -> io::Result<()> {
        let mut disk = self.disk.lock();
        disk.admit(&self.descriptor, Call::SetSize)?;
        disk.file(&self.descriptor).0.set_size(bytes);
        Ok(())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.read_vectored_at(&mut [IoSliceMut::new(buffer)], offset)
    }

    fn write_at(&self, buffer: &[u8], offset: u64) -> io::Result<usize> {
        end_of(offset, buffer.len())?;
        let mut disk = self.disk.lock();
        let count = disk.admit_transfer(&self.descriptor, Call::Write, offset, buffer.len())?;
        disk.file(&self.descriptor).0.write(&buffer[..count], offset);
        Ok(count)
    }

    fn sync(&self) -> io::Result<()> {
        let mut disk = self.disk.lock();
        disk.admit(&self.descriptor, Call::Sync)?;
        let (file, rng) = disk.file(&self.descriptor);
        file.sync(rng);
        Ok(())
    }

    fn read_vectored_at(&self, buffers: &mut [IoSliceMut<'_>], offset: u64) -> io::Result<usize> {
        let length = buffers.iter().map(|buffer| buffer.len()).sum();
        let mut disk = self.disk.lock();
        let limit = disk.admit_transfer(&self.descriptor, Call::Read, offset, length)?;
        Ok(disk.file(&self.descriptor).0.visible().scatter(buffers, offset, limit))
    }

    /// It fails as [`Call::SetSize`] does.
    fn allocate(&self, _bytes: Range<u64>) -> io::Result<()> {
        self.disk.lock().admit(&self.descriptor, Call::SetSize)
    }

    /// It fails as [`Call::SetSize`] does, and a power cut undoes all of it or nothing.
    fn deallocate(&self, bytes: Range<u64>) -> io::Result<()> {
        let mut disk = self.disk.lock();
        disk.admit(&self.descriptor, Call::SetSize)?;
        disk.file(&self.descriptor).0.clear(bytes);
        Ok(())
    }
}
