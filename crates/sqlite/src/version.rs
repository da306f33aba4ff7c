//! Signs that SQLite's own writers leave when they change a database file.

use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, Ordering, fence};
use std::{array, thread};

use crate::ffi::{self, Code};
use crate::stock::StockFile;

/// Another version means that the file has changed, whatever its file system reports. An equal one
/// proves nothing: a copy keeps the counters, and recovery starts the index's anew.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Version {
    /// With a rollback journal: the bytes by which SQLite validates its own cache.
    Rollback([u8; 16]),
    /// In WAL mode only checkpoints write the file: which log it is, and how many of its frames
    /// they have copied. It means something only while the process has the log's index mapped.
    Wal { salt: [u32; 2], backfilled: u32 },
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

/// The header of the `-shm` file, in words: see SQLite's "WAL-mode File Format".
#[derive(Clone, Copy)]
pub(crate) struct WalIndex(NonNull<AtomicU32>);

impl WalIndex {
    /// The lock of the one writer of the log.
    pub(crate) const WRITE_LOCK: i32 = 0;
    /// The lock of the one checkpointer. Recovery takes it too.
    pub(crate) const CHECKPOINT_LOCK: i32 = 1;

    const FORMAT: u32 = 3_007_000;
    /// The header is there twice, and the count of copied frames follows.
    const WORDS: usize = 12;
    const FRAMES: usize = 4;
    const SALT: usize = 8;
    const ATTEMPTS: usize = 20;

    /// # Safety
    /// `start` is the index's first region, which stays mapped while the result is used.
    pub(crate) unsafe fn new(start: NonNull<AtomicU32>) -> Self {
        Self(start)
    }

    fn word(self, index: usize) -> u32 {
        // SAFETY: a region is 32 KiB. A relaxed load is allowed on a read-only mapping.
        unsafe { self.0.add(index).as_ref() }.load(Ordering::Relaxed)
    }

    /// The version, and whether every frame is copied. `None` if the index awaits recovery.
    pub(crate) fn version(self) -> Option<(Version, bool)> {
        for _ in 0..Self::ATTEMPTS {
            // Writers change the second copy first, so equal copies enclose a quiet moment.
            let first: [u32; Self::WORDS] = array::from_fn(|index| self.word(index));
            fence(Ordering::Acquire);
            let backfilled = self.word(2 * Self::WORDS);
            fence(Ordering::Acquire);
            if first == array::from_fn(|index| self.word(Self::WORDS + index)) {
                let (frames, salt) =
                    (first[Self::FRAMES], [first[Self::SALT], first[Self::SALT + 1]]);
                // A restart publishes the empty log a moment before it clears the count.
                let version = Version::Wal { salt, backfilled: backfilled.min(frames) };
                return (first[0] == Self::FORMAT).then_some((version, backfilled >= frames));
            }
            thread::yield_now();
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version(change: impl Fn(&mut [u32; 25])) -> Option<(Version, bool)> {
        let mut words = [0; 25];
        for copy in [0, 12] {
            (words[copy], words[copy + 4], words[copy + 8]) = (WalIndex::FORMAT, 9, 77);
        }
        words[24] = 5;
        change(&mut words);
        // SAFETY: the words outlive the call, and are all that it reads.
        unsafe { WalIndex::new(NonNull::from(&mut words).cast()) }.version()
    }

    #[test]
    fn an_index_gives_no_version_that_a_later_checkpoint_could_repeat() {
        let logged = |backfilled| Version::Wal { salt: [77, 0], backfilled };
        assert_eq!(version(|_| {}), Some((logged(5), false)));
        assert_eq!(version(|words| (words[4], words[16]) = (0, 0)), Some((logged(0), true)));
        assert_eq!(version(|words| words[16] = 10), None);
        assert_eq!(version(|words| words.fill(0)), None);
    }
}
