//! Which operations fail, and how.

use std::io;

// The same on every architecture of Linux.
const EIO: i32 = 5;
const ENOSPC: i32 = 28;

/// A kind of operation on a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Call {
    /// Asking for the size.
    Size,
    /// Cutting or growing.
    SetSize,
    /// A read, vectored or not.
    Read,
    /// A write.
    Write,
    /// A sync.
    Sync,
}

/// A failure to [inject](crate::FaultDisk::inject). By default it strikes once, any call on any store, with `EIO`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Fault {
    from: u64,
    call: Option<Call>,
    store: Option<String>,
    errno: i32,
    pub(super) lasting: bool,
}

impl Fault {
    /// Strikes the operation with this [number](crate::FaultDisk::operations), or the first later one that matches.
    pub fn at(operation: u64) -> Self {
        Self { from: operation, call: None, store: None, errno: EIO, lasting: false }
    }

    /// Strikes the next call of this kind.
    pub fn next(call: Call) -> Self {
        Self::at(0).only(call)
    }

    /// Spares other kinds of call.
    pub fn only(self, call: Call) -> Self {
        Self { call: Some(call), ..self }
    }

    /// Spares stores of other names.
    pub fn on(self, store: &str) -> Self {
        Self { store: Some(store.to_owned()), ..self }
    }

    /// Keeps striking until the disk is [healed](crate::FaultDisk::heal).
    pub fn for_good(self) -> Self {
        Self { lasting: true, ..self }
    }

    /// Fails with this error number of the operating system.
    pub fn errno(self, errno: i32) -> Self {
        Self { errno, ..self }
    }

    /// Fails with `ENOSPC`.
    pub fn disk_full(self) -> Self {
        self.errno(ENOSPC)
    }

    pub(super) fn strikes(&self, operation: u64, call: Call, store: &str) -> bool {
        operation >= self.from
            && self.call.is_none_or(|only| only == call)
            && self.store.as_ref().is_none_or(|only| only == store)
    }

    pub(super) fn error(&self) -> io::Error {
        io::Error::from_raw_os_error(self.errno)
    }
}
