//! A store in memory.

use std::io::{self, IoSliceMut};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::fully::end_of;
use crate::sparse::SparseBytes;
use crate::{Identity, Metadata, Store};

/// A store in memory. Only what was written takes room, so any size is free. Clones share their contents.
#[derive(Clone, Debug)]
pub struct MemoryStore(Arc<RwLock<SparseBytes>>, Identity);

impl Default for MemoryStore {
    fn default() -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        // No real device has this number.
        let (device, inode) = (u64::MAX, MADE.fetch_add(1, Ordering::Relaxed));
        Self(Arc::default(), Identity { device, inode, created: None })
    }
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    /// A store of `bytes` zeros.
    pub fn with_size(bytes: u64) -> Self {
        let store = Self::new();
        store.bytes_mut().set_size(bytes);
        store
    }

    fn bytes(&self) -> RwLockReadGuard<'_, SparseBytes> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn bytes_mut(&self) -> RwLockWriteGuard<'_, SparseBytes> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Store for MemoryStore {
    fn size(&self) -> io::Result<u64> {
        Ok(self.bytes().size())
    }

    fn set_size(&self, bytes: u64) -> io::Result<()> {
        self.bytes_mut().set_size(bytes);
        Ok(())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        Ok(self.bytes().read(buffer, offset))
    }

    fn write_at(&self, buffer: &[u8], offset: u64) -> io::Result<usize> {
        end_of(offset, buffer.len())?;
        self.bytes_mut().write(buffer, offset);
        Ok(buffer.len())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn read_vectored_at(&self, buffers: &mut [IoSliceMut<'_>], offset: u64) -> io::Result<usize> {
        Ok(self.bytes().scatter(buffers, offset, usize::MAX))
    }

    fn try_read_vectored_at(
        &self,
        buffers: &mut [IoSliceMut<'_>],
        offset: u64,
    ) -> io::Result<usize> {
        self.read_vectored_at(buffers, offset)
    }

    fn is_buffered(&self) -> bool {
        true
    }

    fn metadata(&self) -> io::Result<Metadata> {
        Ok(Metadata { identity: Some(self.1), ..Metadata::new(self.bytes().size()) })
    }

    fn fills_buffers(&self) -> bool {
        true
    }

    /// Memory has no quota, so there is nothing to reserve.
    fn allocate(&self, _bytes: Range<u64>) -> io::Result<()> {
        Ok(())
    }

    fn deallocate(&self, bytes: Range<u64>) -> io::Result<()> {
        self.bytes_mut().clear(bytes);
        Ok(())
    }
}
