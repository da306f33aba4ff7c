//! Signs that SQLite's own writers leave when they change a database file.

use std::array;

use crate::ffi::{self, Code};
use crate::stock::StockFile;

/// Another version means that the file has changed, whatever its file system reports. An equal one
/// proves nothing: a copy keeps the counters, and recovery starts the index's anew.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Version {
    /// With a rollback journal: the bytes by which SQLite validates its own cache.
    Rollback([u8; 16]),
    /// In WAL mode only checkpoints write the file. This means something only while the process has
    /// the WAL's index mapped.
    Wal(WalState),
}

/// Whether the database file is the same under both. A commit to the WAL does not change it.
impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Rollback(a), Self::Rollback(b)) => a == b,
            (Self::Wal(a), Self::Wal(b)) => (a.salt, a.backfilled) == (b.salt, b.backfilled),
            _ => false,
        }
    }
}

/// What the WAL's index said at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct WalState {
    /// It changes when the WAL restarts.
    pub(crate) salt: [u32; 2],
    /// The committed frames, and the checksum over all of them.
    pub(crate) frames: u32,
    pub(crate) checksum: [u32; 2],
    /// The frames that checkpoints have copied to the database file.
    pub(crate) backfilled: u32,
    /// Whether a checkpoint may have begun to copy more.
    pub(crate) is_backfilling: bool,
    /// It counts on through restarts.
    pub(crate) commits: u32,
    pub(crate) database_pages: u32,
    pub(crate) page_size: u32,
}

impl WalState {
    pub(crate) fn is_backfilled(&self) -> bool {
        self.backfilled == self.frames
    }
}

/// The start of a database file: see "The Database Header" in SQLite's file format.
#[derive(Clone, Copy)]
pub(crate) struct Header([u8; Self::LEN]);

impl Header {
    pub(crate) const LEN: usize = 40;

    pub(crate) fn read(file: StockFile) -> Result<Self, Code> {
        let mut bytes = [0; Self::LEN];
        match file.read(&mut bytes, 0) {
            ffi::OK | ffi::IOERR_SHORT_READ => Ok(Self(bytes)),
            code => Err(code),
        }
    }

    /// The header after a write to the file.
    pub(crate) fn with(mut self, bytes: &[u8], offset: u64) -> Self {
        let written = self.0.get_mut(offset as usize..).unwrap_or_default();
        written.iter_mut().zip(bytes).for_each(|(old, new)| *old = *new);
        self
    }

    /// Whether this first page has the next value of the change counter.
    pub(crate) fn is_advanced_by(self, page: &[u8]) -> bool {
        let counter = |header: Self| u32::from_be_bytes(array::from_fn(|at| header.0[24 + at]));
        counter(self.with(page, 0)) == counter(self).wrapping_add(1)
    }

    pub(crate) fn page_size(&self) -> Option<usize> {
        // 65,536 is stored as 1.
        let size = usize::from(self.0[16]) << 8 | usize::from(self.0[17]) << 16;
        (self.0.starts_with(b"SQLite format 3\0") && size.is_power_of_two()).then_some(size)
    }

    pub(crate) fn is_in_wal_mode(&self) -> bool {
        self.0[19] == 2
    }

    pub(crate) fn counters(&self) -> [u8; 16] {
        array::from_fn(|index| self.0[24 + index])
    }
}
