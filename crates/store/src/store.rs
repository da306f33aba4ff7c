//! The contract of a store.

use std::io::{self, IoSliceMut};
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use crate::fully::plausible;

/// A resizable array of bytes that can be made durable: a file, or something that acts like one.
///
/// Many threads call it at once. A read sees every write that returned before it began.
/// Any transfer may be partial or fail with [`Interrupted`](io::ErrorKind::Interrupted);
/// [`read_fully`](crate::read_fully) and [`write_fully`](crate::write_fully) resume both.
pub trait Store: Send + Sync + 'static {
    /// The size in bytes.
    fn size(&self) -> io::Result<u64>;

    /// Cuts or grows the store. Growth reads as zeros.
    fn set_size(&self, bytes: u64) -> io::Result<()>;

    /// Reads into the start of `buffer` and returns how many bytes: 0 at the end of the store.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;

    /// Writes the start of `buffer` and returns how many bytes. Writing past the end grows the store.
    fn write_at(&self, buffer: &[u8], offset: u64) -> io::Result<usize>;

    /// Makes the size and every write that has returned durable.
    ///
    /// After a failure those writes may be gone for good, even if a later call succeeds.
    fn sync(&self) -> io::Result<()>;

    /// Reads consecutive bytes into `buffers` in turn. By default, only into the first that has room.
    fn read_vectored_at(&self, buffers: &mut [IoSliceMut<'_>], offset: u64) -> io::Result<usize> {
        match buffers.iter_mut().find(|buffer| !buffer.is_empty()) {
            Some(buffer) => plausible(self.read_at(buffer, offset)?, buffer.len()),
            None => Ok(0),
        }
    }

    /// Like [`read_vectored_at`](Self::read_vectored_at), but reads only what needs no waiting.
    ///
    /// It fails with [`WouldBlock`](io::ErrorKind::WouldBlock) if that is nothing, as it does by default.
    fn try_read_vectored_at(
        &self,
        _buffers: &mut [IoSliceMut<'_>],
        _offset: u64,
    ) -> io::Result<usize> {
        Err(io::ErrorKind::WouldBlock.into())
    }

    /// Whether transfers normally complete from memory, so that handing them to an engine is a loss.
    fn is_buffered(&self) -> bool {
        false
    }

    /// A descriptor on which an engine may do a transfer instead of calling this store.
    ///
    /// A wrapper that must see every transfer returns `None`, the default.
    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }
}

macro_rules! forward {
    ($pointer:ident) => {
        impl<S: Store + ?Sized> Store for $pointer<S> {
            fn size(&self) -> io::Result<u64> {
                (**self).size()
            }

            fn set_size(&self, bytes: u64) -> io::Result<()> {
                (**self).set_size(bytes)
            }

            fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
                (**self).read_at(buffer, offset)
            }

            fn write_at(&self, buffer: &[u8], offset: u64) -> io::Result<usize> {
                (**self).write_at(buffer, offset)
            }

            fn sync(&self) -> io::Result<()> {
                (**self).sync()
            }

            fn read_vectored_at(
                &self,
                buffers: &mut [IoSliceMut<'_>],
                offset: u64,
            ) -> io::Result<usize> {
                (**self).read_vectored_at(buffers, offset)
            }

            fn try_read_vectored_at(
                &self,
                buffers: &mut [IoSliceMut<'_>],
                offset: u64,
            ) -> io::Result<usize> {
                (**self).try_read_vectored_at(buffers, offset)
            }

            fn is_buffered(&self) -> bool {
                (**self).is_buffered()
            }

            fn descriptor(&self) -> Option<BorrowedFd<'_>> {
                (**self).descriptor()
            }
        }
    };
}

forward!(Arc);
forward!(Box);
