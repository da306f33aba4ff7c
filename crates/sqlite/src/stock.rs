//! A file that SQLite's own `unix` VFS has open.

use std::ffi::{c_int, c_void};
use std::ptr::NonNull;

use crate::ffi::{self, Code, check};

/// Every read and write of a database is made by this, so SQLite's care for POSIX locks covers them.
#[derive(Clone, Copy)]
pub(crate) struct StockFile(NonNull<ffi::File>);

/// Calls a method whose arguments are plain values, or pointers that the caller vouches for.
macro_rules! call {
    ($file:ident.$method:ident($($argument:expr),*)) => {
        // SAFETY: the file is open by the rule of `new`, and the arguments are as `sqlite3.h` asks.
        unsafe { ($file.methods().$method)($file.0.as_ptr(), $($argument),*) }
    };
    ($file:ident.$method:ident?($($argument:expr),*)) => {
        // SAFETY: as above.
        $file.methods().$method.map(|method| unsafe { method($file.0.as_ptr(), $($argument),*) })
    };
}

impl StockFile {
    /// # Safety
    /// `file` is open, with methods of version 3, for as long as any copy of the result is used,
    /// and one thread at a time uses them.
    pub(crate) unsafe fn new(file: NonNull<ffi::File>) -> Self {
        Self(file)
    }

    fn methods(&self) -> &ffi::IoMethods {
        // SAFETY: an open file has its methods.
        unsafe { &*self.0.as_ref().methods }
    }

    /// # Safety
    /// No copy is used afterwards.
    pub(crate) unsafe fn close(self) -> Code {
        call!(self.close())
    }

    /// What is past the end reads as zeros, with `IOERR_SHORT_READ`.
    pub(crate) fn read(self, buffer: &mut [u8], offset: u64) -> Code {
        call!(self.read(buffer.as_mut_ptr().cast(), buffer.len() as c_int, offset as i64))
    }

    pub(crate) fn write(self, bytes: &[u8], offset: u64) -> Code {
        call!(self.write(bytes.as_ptr().cast(), bytes.len() as c_int, offset as i64))
    }

    pub(crate) fn truncate(self, size: u64) -> Code {
        call!(self.truncate(size as i64))
    }

    pub(crate) fn sync(self, flags: c_int) -> Code {
        call!(self.sync(flags))
    }

    pub(crate) fn size(self) -> Result<u64, Code> {
        let mut size = 0;
        check(call!(self.file_size(&mut size))).map(|()| size as u64)
    }

    pub(crate) fn lock(self, level: c_int) -> Code {
        call!(self.lock(level))
    }

    pub(crate) fn unlock(self, level: c_int) -> Code {
        call!(self.unlock(level))
    }

    pub(crate) fn check_reserved_lock(self, reserved: &mut c_int) -> Code {
        call!(self.check_reserved_lock(reserved))
    }

    /// # Safety
    /// `argument` is what `operation` takes.
    pub(crate) unsafe fn control(self, operation: c_int, argument: *mut c_void) -> Code {
        call!(self.file_control(operation, argument))
    }

    /// Whether its path may now lead to another file.
    pub(crate) fn has_moved(self) -> bool {
        let mut moved: c_int = 1;
        call!(self.file_control(ffi::FCNTL_HAS_MOVED, (&raw mut moved).cast()));
        moved != 0
    }

    /// Keeps it from mapping the file, which a SQLite may be configured to do unasked. Gives the
    /// limit that it had.
    pub(crate) fn forbid_mapping(self) -> i64 {
        self.replace_mmap_size(0)
    }

    /// What it would make of `PRAGMA mmap_size = size`. It maps nothing until it is used.
    pub(crate) fn allowed_mmap_size(self, size: i64) -> i64 {
        self.replace_mmap_size(size);
        self.forbid_mapping()
    }

    fn replace_mmap_size(self, mut size: i64) -> i64 {
        call!(self.file_control(ffi::FCNTL_MMAP_SIZE, (&raw mut size).cast()));
        size
    }

    pub(crate) fn sector_size(self) -> c_int {
        call!(self.sector_size())
    }

    pub(crate) fn device_characteristics(self) -> c_int {
        call!(self.device_characteristics())
    }

    pub(crate) fn shm_map(
        self,
        region: c_int,
        size: c_int,
        grow: c_int,
        at: &mut *mut c_void,
    ) -> Code {
        call!(self.shm_map?(region, size, grow, at)).unwrap_or(ffi::IOERR)
    }

    pub(crate) fn shm_lock(self, first: c_int, count: c_int, flags: c_int) -> Code {
        call!(self.shm_lock?(first, count, flags)).unwrap_or(ffi::IOERR)
    }

    pub(crate) fn shm_barrier(self) {
        call!(self.shm_barrier?());
    }

    pub(crate) fn shm_unmap(self, delete: c_int) -> Code {
        call!(self.shm_unmap?(delete)).unwrap_or(ffi::OK)
    }
}
