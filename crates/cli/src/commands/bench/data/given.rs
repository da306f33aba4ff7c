//! Checking pages of a file whose content the benchmark did not choose.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Context, Result, ensure};

use super::table::words;
use crate::output::progress;

/// Pages beyond so many share the digests, and are read again more often.
const MOST_DIGESTS: u64 = 1 << 22;
/// So much of the file is digested before the run.
const READ_FIRST: u64 = 1 << 30;

/// A user's file. A page is right if it has the digest that the file's had. Where that is not
/// known, the page is read again, past the pool, and compared.
#[derive(Debug)]
pub(crate) struct GivenFile {
    pub(super) path: PathBuf,
    pub(super) bytes: u64,
    file: File,
    page_size: usize,
    digests: Box<[AtomicU64]>,
    rereads: AtomicU64,
}

impl GivenFile {
    pub(crate) fn open(path: &Path, page_size: usize) -> Result<Self> {
        let unreadable = || format!("cannot read {path:?}");
        // Opening a named pipe would wait for a writer.
        let metadata = path.metadata().with_context(unreadable)?;
        ensure!(metadata.is_file(), "{path:?} is not a regular file, which --file needs");
        let bytes = metadata.len();
        ensure!(bytes > 0, "{path:?} is empty; give --file a file with something to read");
        let pages = bytes.div_ceil(page_size as u64);
        let given = Self {
            path: path.to_owned(),
            bytes,
            file: File::open(path).with_context(unreadable)?,
            page_size,
            digests: (0..pages.min(MOST_DIGESTS)).map(|_| AtomicU64::new(0)).collect(),
            rereads: AtomicU64::new(0),
        };
        let first = pages.min(READ_FIRST / page_size as u64);
        for page in progress("reading the file", first).wrap_iter(0..first) {
            let bytes = given.read(page).with_context(unreadable)?;
            given.known(page).store(digest(page, &bytes), Relaxed);
        }
        Ok(given)
    }

    /// Reads every byte.
    pub(crate) fn has(&self, page: u64, bytes: &[u8]) -> Result<bool> {
        let digest = digest(page, bytes);
        if self.known(page).load(Relaxed) == digest {
            return Ok(true);
        }
        self.rereads.fetch_add(1, Relaxed);
        let stored = self.read(page).with_context(|| format!("cannot read {:?}", self.path))?;
        if stored == bytes {
            self.known(page).store(digest, Relaxed);
        }
        Ok(stored == bytes)
    }

    /// How many checks needed a read of their own.
    pub(crate) fn rereads(&self) -> u64 {
        self.rereads.load(Relaxed)
    }

    fn known(&self, page: u64) -> &AtomicU64 {
        &self.digests[(page % MOST_DIGESTS) as usize]
    }

    /// A partial last page is filled with zeros, as it is in the pool.
    fn read(&self, page: u64) -> io::Result<Vec<u8>> {
        let (mut bytes, offset) = (vec![0; self.page_size], page * self.page_size as u64);
        let stored = (self.bytes - offset).min(self.page_size as u64) as usize;
        self.file.read_exact_at(&mut bytes[..stored], offset)?;
        Ok(bytes)
    }
}

/// Fletcher's two sums, which depend on the order of the words. Never 0, which stands for unknown.
fn digest(page: u64, bytes: &[u8]) -> u64 {
    let (sum, sums) = words(bytes).fold((page, 0u64), |(sum, sums), word| {
        let sum = sum.wrapping_add(word);
        (sum, sums.wrapping_add(sum))
    });
    (sum ^ sums.rotate_left(29)).max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_files_own_bytes_pass() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut bytes: Vec<u8> = (0..700).map(|index| (index % 251) as u8).collect();
        std::fs::write(&file, &bytes).unwrap();
        bytes.resize(1024, 0);
        let (given, (first, last)) =
            (GivenFile::open(file.path(), 512).unwrap(), bytes.split_at(512));
        assert!(given.has(0, first).unwrap() && given.has(1, last).unwrap());
        assert_eq!(given.rereads(), 0);
        assert!(!given.has(1, first).unwrap() && !given.has(0, &[0; 512]).unwrap());
        given.known(1).store(0, Relaxed);
        assert!(given.has(1, last).unwrap() && given.has(1, last).unwrap());
        assert_eq!(given.rereads(), 3);
    }
}
