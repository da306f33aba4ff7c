//! The pool's store for a file. It has no descriptor: the calling connection supplies the bytes.

use std::cell::Cell;
use std::io::{self, IoSliceMut};
use std::ptr::NonNull;

use numapool::Store;
use parking_lot::Mutex;

use crate::ffi::{self, Code};
use crate::stock::StockFile;
use crate::wal_frames::read_frame;

/// Where a load that this thread makes gets its bytes.
#[derive(Clone, Copy)]
pub(crate) enum Supply {
    File(StockFile),
    /// The pool's page n is the page in frame n of the WAL with this salt.
    Wal(StockFile, [u32; 2]),
    /// One frame's bytes. The rule: they are borrowed for the whole of [`during`](Self::during).
    Bytes(NonNull<[u8]>),
}

/// What a call on the pool tells the store, and learns from it.
struct Call {
    supply: Cell<Option<Supply>>,
    /// How its last load ended.
    loaded: Cell<Option<Code>>,
}

thread_local! {
    static CALL: Call = const { Call { supply: Cell::new(None), loaded: Cell::new(None) } };
}

impl Supply {
    /// Makes a call on the pool. If that loaded anything, this also gives SQLite's code for it.
    #[inline]
    pub(crate) fn during<T>(self, body: impl FnOnce() -> T) -> (T, Option<Code>) {
        struct Scope<'a>(&'a Call);
        impl Drop for Scope<'_> {
            #[inline]
            fn drop(&mut self) {
                self.0.supply.set(None);
                self.0.loaded.set(None);
            }
        }
        CALL.with(|call| {
            let _scope = Scope(call);
            call.supply.set(Some(self));
            (body(), call.loaded.get())
        })
    }
}

/// Its size is only a number. Whatever the pool writes to it is in the real file already.
#[derive(Default)]
pub(crate) struct CallerStore(Mutex<u64>);

impl Store for CallerStore {
    fn size(&self) -> io::Result<u64> {
        Ok(*self.0.lock())
    }

    fn set_size(&self, bytes: u64) -> io::Result<()> {
        *self.0.lock() = bytes;
        Ok(())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let (supply, loaded) = CALL.with(|call| (call.supply.get(), call.loaded.get()));
        // The first failure is the one to report.
        if loaded.is_some_and(|code| code != ffi::OK) {
            return Err(io::ErrorKind::Other.into());
        }
        let code = match supply.ok_or(io::ErrorKind::NotConnected)? {
            Supply::File(stock) => stock.read(buffer, offset),
            Supply::Wal(stock, salt) => {
                ffi::code(read_frame(stock, salt, offset / buffer.len() as u64, buffer))
            }
            Supply::Bytes(bytes) => {
                // SAFETY: by the rule of `Supply::Bytes` they outlast the call.
                buffer.copy_from_slice(unsafe { bytes.as_ref() });
                ffi::OK
            }
        };
        CALL.with(|call| call.loaded.set(Some(code)));
        ffi::check(code).map(|()| buffer.len()).map_err(|_| io::ErrorKind::Other.into())
    }

    /// SQLite has no vectored read, but one long read and a copy beat many short reads.
    fn read_vectored_at(&self, buffers: &mut [IoSliceMut<'_>], offset: u64) -> io::Result<usize> {
        if let [buffer] = buffers {
            return self.read_at(buffer, offset);
        }
        let mut run = vec![0; buffers.iter().map(|buffer| buffer.len()).sum()];
        self.read_at(&mut run, offset)?;
        io::Read::read_vectored(&mut &run[..], buffers)
    }

    /// With `is_buffered`, this keeps a pool that has I/O threads from reading ahead on those.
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

    fn fills_buffers(&self) -> bool {
        true
    }

    fn write_at(&self, bytes: &[u8], _: u64) -> io::Result<usize> {
        Ok(bytes.len())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}
