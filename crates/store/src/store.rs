//! The contract of a store.

use std::io::{self, IoSliceMut};
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::SystemTime;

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

    /// Whether a read sets every byte that it reports, and looks at none of them first.
    ///
    /// Unless it does, as by default, a pool zeroes each buffer, which may hold another file's page.
    fn fills_buffers(&self) -> bool {
        false
    }

    /// What a pool compares to notice a change from outside. By default, only the size.
    fn metadata(&self) -> io::Result<Metadata> {
        self.size().map(Metadata::new)
    }

    /// Whether the store was deleted or replaced, so that nobody will find what is written to it.
    fn is_unlinked(&self) -> io::Result<bool> {
        Ok(false)
    }

    /// Reserves space for `bytes`, which may lie past the end, so that writing them cannot fail for
    /// lack of it. The size and the contents stay. By default it is not supported.
    fn allocate(&self, _bytes: Range<u64>) -> io::Result<()> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "the store cannot reserve space"))
    }

    /// Gives back the space of `bytes`, which then read as zeros. The size stays. By default it is
    /// not supported.
    fn deallocate(&self, _bytes: Range<u64>) -> io::Result<()> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "the store cannot give back space"))
    }
}

/// What a [`Store`] can tell about itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metadata {
    /// The size in bytes.
    pub size: u64,
    /// When the contents last changed.
    pub modified: Option<SystemTime>,
    /// Which store this is.
    pub identity: Option<Identity>,
}

impl Metadata {
    /// A size, and nothing else.
    pub fn new(size: u64) -> Self {
        Self { size, modified: None, identity: None }
    }
}

/// Tells a store from all others, under any name and after it was closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    /// The device that holds it.
    pub device: u64,
    /// Its number on that device.
    pub inode: u64,
    /// When it was made, since a deleted file's number is used again.
    pub created: Option<SystemTime>,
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
            fn fills_buffers(&self) -> bool {
                (**self).fills_buffers()
            }
            fn metadata(&self) -> io::Result<Metadata> {
                (**self).metadata()
            }
            fn is_unlinked(&self) -> io::Result<bool> {
                (**self).is_unlinked()
            }
            fn allocate(&self, bytes: Range<u64>) -> io::Result<()> {
                (**self).allocate(bytes)
            }
            fn deallocate(&self, bytes: Range<u64>) -> io::Result<()> {
                (**self).deallocate(bytes)
            }
        }
    };
}

forward!(Arc);
forward!(Box);

#[inline]
pub(crate) fn plausible(count: usize, room: usize) -> io::Result<usize> {
    if count > room {
        let message = format!("the store claims to have transferred {count} bytes of {room}");
        return Err(io::Error::new(io::ErrorKind::InvalidData, message));
    }
    Ok(count)
}
