//! Noticing that something else has changed a store.
//!
//! Every change that the cache makes is preceded by a look at the store's metadata, and every
//! checkpoint ends with one. A new time of modification alone proves nothing, since `touch` and
//! some network file systems cause one too. It is forgiven if the cache's latest writes are still
//! there, which an older copy of the file lacks.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::time::SystemTime;

use numapool_store::{AlignedBytes, Metadata, Store, call_store};
use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Error, ErrorKind, Result};

/// So many of the latest writes are remembered.
const SAMPLES: usize = 8;

/// The store as the cache last left it.
#[derive(Default)]
pub(super) struct Monitor {
    /// While writes are in flight, the time and the samples are in flux.
    writes: usize,
    /// The length, or more where the store rounds up or a write may have grown it.
    greatest_size: u64,
    /// The least size to which it was found cut. Growing again does not bring the pages back.
    cut_to: Option<u64>,
    modified: Option<SystemTime>,
    samples: VecDeque<Sample>,
    /// The first page of those last cut off or cleared. An older copy can have every sample, and data there.
    cleared: Option<Sample>,
    /// Whether the cache has changed it since it was last verified.
    pub(super) is_unverified: bool,
}

struct Sample {
    bytes: Range<u64>,
    /// Not a CRC32C, which is the same for all versions of a page that ends in its own.
    checksum: u64,
}

impl Sample {
    fn of(offset: u64, bytes: &[u8]) -> Self {
        Self { bytes: offset..offset + bytes.len() as u64, checksum: xxh3_64(bytes) }
    }

    fn is_in(&self, store: &dyn Store) -> io::Result<bool> {
        let len = (self.bytes.end - self.bytes.start) as usize;
        // Direct I/O reads only whole blocks.
        let found = AlignedBytes::read(store, self.bytes.start, len.next_multiple_of(4096))?;
        Ok(found.get(..len).is_some_and(|found| xxh3_64(found) == self.checksum))
    }
}

impl Monitor {
    pub(super) fn new(found: Metadata) -> Self {
        Self { greatest_size: found.size, modified: found.modified, ..Self::default() }
    }

    /// Fails if the store of `len` bytes was deleted, replaced, grown or written over, or cut to
    /// less than `kept`.
    pub(super) fn check(&mut self, store: &dyn Store, len: u64, kept: u64) -> Result<()> {
        if call_store(|| store.is_unlinked()).map_err(unexamined)? {
            return Err(changed("deleted or replaced"));
        }
        match self.check_contents(store, len, kept)? {
            size if size > self.greatest_size => {
                Err(changed(format!("grown from {len} to {size} bytes")))
            }
            _ => Ok(()),
        }
    }

    /// The cache has left the store `len` bytes long, and destroyed what lay in `bytes`.
    pub(super) fn changed(&mut self, store: &dyn Store, len: u64, bytes: Range<u64>) {
        self.forget_samples(&bytes);
        let now = metadata(store).unwrap_or(Metadata::new(len));
        (self.greatest_size, self.cut_to, self.is_unverified) = (now.size.max(len), None, true);
        self.modified = now.modified.or(self.modified);
    }

    /// The page at `offset` will read as zeros until the cache writes it.
    pub(super) fn cleared(&mut self, offset: u64, page_size: usize) {
        self.cleared = Some(Sample::of(offset, &vec![0; page_size]));
    }

    /// Lets `mend` write pages again, unless the store is no longer as the cache left it.
    pub(super) fn mend(
        &mut self,
        store: &dyn Store,
        len: u64,
        mend: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        match self.check_contents(store, len, len) {
            Err(error) if error.kind() == ErrorKind::Io => Err(error),
            Err(_) => Ok(()),
            Ok(_) => {
                let outcome = mend();
                self.modified = metadata(store).ok().and_then(|now| now.modified).or(self.modified);
                outcome
            }
        }
    }

    /// Announces a write that ends at byte `end`. Unless this fails, [`end_write`](Self::end_write)
    /// must follow. Growth from outside does not stop it, as no page is the worse for that.
    pub(super) fn begin_write(&mut self, store: &dyn Store, len: u64, end: u64) -> Result<()> {
        self.check_contents(store, len, len)?;
        self.writes += 1;
        self.greatest_size = self.greatest_size.max(end);
        Ok(())
    }

    /// The write of `bytes` has ended. `last_page` is how they end, if it succeeded.
    pub(super) fn end_write(
        &mut self,
        store: &dyn Store,
        bytes: Range<u64>,
        last_page: Option<&[u8]>,
    ) {
        (self.writes, self.is_unverified) = (self.writes - 1, true);
        if self.modified.is_none() {
            return;
        }
        self.forget_samples(&bytes);
        self.samples.truncate(SAMPLES - 1);
        if let Some(page) = last_page {
            self.samples.push_front(Sample::of(bytes.end - page.len() as u64, page));
        }
        if self.writes == 0
            && let Ok(now) = metadata(store)
        {
            self.modified = now.modified.or(self.modified);
        }
    }

    fn forget_samples(&mut self, bytes: &Range<u64>) {
        let is_apart = |old: &Sample| old.bytes.end <= bytes.start || old.bytes.start >= bytes.end;
        self.samples.retain(is_apart);
        self.cleared.take_if(|old| !is_apart(old));
    }

    /// Checks the first `kept` bytes, and gives the store's size.
    fn check_contents(&mut self, store: &dyn Store, len: u64, kept: u64) -> Result<u64> {
        let Metadata { size, modified, .. } = metadata(store)?;
        // Writing or growing past a cut would turn the lost pages into zeros.
        let least = self.cut_to.map_or(size, |earlier| earlier.min(size));
        if least < len {
            self.cut_to = Some(least);
        }
        if least < kept {
            return Err(cut_short(least, len));
        }
        if self.writes == 0 && modified != self.modified {
            // A cut that the caller accepts explains the new time too.
            let mut is_intact = size < len;
            let is_kept = |sample: &&Sample| sample.bytes.end <= kept;
            // Zeros alone vouch for nothing.
            let cleared =
                self.cleared.iter().filter(|_| self.samples.iter().any(|it| is_kept(&it)));
            for sample in self.samples.iter().chain(cleared).filter(is_kept) {
                is_intact = sample.is_in(store).map_err(unexamined)?;
                if !is_intact {
                    break;
                }
            }
            if !is_intact {
                let is_longer = size > self.greatest_size;
                return Err(changed(if is_longer { "grown" } else { "written over or touched" }));
            }
            self.modified = modified;
        }
        Ok(size)
    }
}

pub(super) fn metadata(store: &dyn Store) -> Result<Metadata> {
    call_store(|| store.metadata()).map_err(unexamined)
}

pub(super) fn cut_short(found: u64, expected: u64) -> Error {
    let message =
        format!("the file was cut short from outside: it has at most {found} bytes of {expected}");
    Error::new(ErrorKind::CutShort, message)
}

fn changed(how: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Changed, format!("the file was {how} by something else"))
}

fn unexamined(cause: io::Error) -> Error {
    Error::new(ErrorKind::Io, "cannot learn the size and state of the file").caused_by(cause)
}
