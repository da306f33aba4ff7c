//! A file's store: its length, and whether anybody else has changed it.
//!
//! Every change that the cache makes to a store is preceded by a look at its metadata, and every
//! checkpoint ends with one. A new time of modification alone proves nothing, since `touch` and
//! some network file systems cause one too. So a few pages are then read back and compared.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::time::SystemTime;

use numapool_store::{AlignedBytes, Identity, Metadata, Store, call_store};
use numapool_sync::Mutex;
use numapool_sync::atomic::{AtomicU64, Ordering};

use crate::{Error, ErrorKind, Result};

/// So many of the latest writes are remembered. An older copy of the file lacks them.
const SAMPLES: usize = 8;

pub(crate) struct Storage {
    pub(crate) store: Box<dyn Store>,
    pub(crate) identity: Option<Identity>,
    // Asked once, so that no call on the store can unwind past frames that are being loaded.
    pub(crate) buffered: bool,
    pub(crate) fills_buffers: bool,
    len: AtomicU64,
    seen: Mutex<Seen>,
}

/// The store as the cache last left it.
struct Seen {
    /// While writes are in flight, the time and the samples are in flux.
    writes: usize,
    /// The length, or more where the store rounds up or a write may have grown it.
    greatest_size: u64,
    modified: Option<SystemTime>,
    samples: VecDeque<Sample>,
    /// Whether the cache changed it since it was last verified.
    changed: bool,
}

struct Sample {
    bytes: Range<u64>,
    checksum: u32,
}

impl Sample {
    fn of(offset: u64, bytes: &[u8]) -> Self {
        Self { bytes: offset..offset + bytes.len() as u64, checksum: crc32c::crc32c(bytes) }
    }

    fn read(store: &dyn Store, offset: u64, page_size: usize) -> io::Result<Self> {
        AlignedBytes::read(store, offset, page_size).map(|bytes| Self::of(offset, &bytes))
    }
}

impl Storage {
    pub(crate) fn open(store: Box<dyn Store>, page_size: usize, read_only: bool) -> Result<Self> {
        let Metadata { size, modified, identity, .. } = metadata(&*store)?;
        // Until the cache has written something, the first page stands for the file.
        let is_sampled = modified.is_some() && !read_only && size >= page_size as u64;
        let first = is_sampled.then(|| Sample::read(&*store, 0, page_size).ok()).flatten();
        let samples = first.into_iter().collect();
        let seen = Seen { writes: 0, greatest_size: size, modified, samples, changed: false };
        Ok(Self {
            identity,
            buffered: store.is_buffered(),
            fills_buffers: store.fills_buffers(),
            len: AtomicU64::new(size),
            seen: Mutex::new(seen),
            store,
        })
    }

    /// How many bytes the store should have.
    #[inline]
    pub(crate) fn len(&self) -> u64 {
        self.len.load(Ordering::Acquire)
    }

    /// Fails if the store was deleted, replaced, cut, grown or written over from outside.
    pub(crate) fn verify(&self) -> Result<()> {
        let mut seen = self.seen.lock();
        self.check_whole(&mut seen, self.len())?;
        seen.changed = false;
        Ok(())
    }

    pub(crate) fn has_unverified_changes(&self) -> bool {
        self.seen.lock().changed
    }

    /// Cuts or grows the store. A cut from outside does not matter if this cuts at least as much.
    pub(crate) fn resize(&self, len: u64) -> Result<()> {
        let mut seen = self.seen.lock();
        self.check_whole(&mut seen, self.len().min(len))?;
        call_store(|| self.store.set_size(len)).map_err(|cause| {
            Error::new(ErrorKind::Io, format!("cannot change the size to {len} bytes"))
                .caused_by(cause)
        })?;
        self.len.store(len, Ordering::Release);
        seen.samples.retain(|sample| sample.bytes.end <= len);
        let now = metadata(&*self.store).unwrap_or(Metadata::new(len));
        (seen.greatest_size, seen.changed) = (now.size.max(len), true);
        seen.modified = now.modified.or(seen.modified);
        Ok(())
    }

    /// Announces a write that ends at byte `end`. Unless this fails, [`end_write`](Self::end_write)
    /// must follow. Growth from outside does not stop it, as no page is the worse for that.
    pub(crate) fn begin_write(&self, end: u64) -> Result<()> {
        let mut seen = self.seen.lock();
        // Any other write in flight has just looked.
        if seen.writes == 0 {
            self.check_contents(&mut seen, self.len())?;
        }
        seen.writes += 1;
        seen.greatest_size = seen.greatest_size.max(end);
        Ok(())
    }

    /// The write of `bytes` has ended. `last_page` is how they end, if it succeeded.
    pub(crate) fn end_write(&self, bytes: Range<u64>, last_page: Option<&[u8]>) {
        let mut seen = self.seen.lock();
        (seen.writes, seen.changed) = (seen.writes - 1, true);
        if last_page.is_some() && bytes.end > self.len() {
            self.len.store(bytes.end, Ordering::Release);
        }
        if seen.modified.is_none() {
            return;
        }
        seen.samples.retain(|old| old.bytes.end <= bytes.start || old.bytes.start >= bytes.end);
        seen.samples.truncate(SAMPLES - 1);
        if let Some(page) = last_page {
            seen.samples.push_front(Sample::of(bytes.end - page.len() as u64, page));
        }
        if seen.writes == 0
            && let Ok(now) = metadata(&*self.store)
        {
            seen.modified = now.modified.or(seen.modified);
        }
    }

    pub(crate) fn cut_short(&self, found: u64) -> Error {
        let expected = self.len();
        let message = format!(
            "the file was cut short from outside: it has at most {found} bytes of {expected}"
        );
        Error::new(ErrorKind::CutShort, message)
    }

    fn check_whole(&self, seen: &mut Seen, kept: u64) -> Result<()> {
        if call_store(|| self.store.is_unlinked()).map_err(unexamined)? {
            return Err(Error::new(
                ErrorKind::Changed,
                "the file was deleted or replaced from outside",
            ));
        }
        match self.check_contents(seen, kept)? {
            size if size > seen.greatest_size => {
                let expected = self.len();
                let message =
                    format!("the file was grown from outside, from {expected} to {size} bytes");
                Err(Error::new(ErrorKind::Changed, message))
            }
            _ => Ok(()),
        }
    }

    /// Checks the first `kept` bytes, and gives the store's size.
    fn check_contents(&self, seen: &mut Seen, kept: u64) -> Result<u64> {
        let Metadata { size, modified, .. } = metadata(&*self.store)?;
        // Writing or growing past a cut would turn the lost pages into zeros.
        if size < kept {
            return Err(self.cut_short(size));
        }
        if seen.writes == 0 && modified != seen.modified {
            for sample in seen.samples.iter().filter(|sample| sample.bytes.end <= kept) {
                let Range { start, end } = sample.bytes;
                let now = Sample::read(&*self.store, start, (end - start) as usize);
                if now.map_err(unexamined)?.checksum != sample.checksum {
                    let message = "the file was written over from outside";
                    return Err(Error::new(ErrorKind::Changed, message));
                }
            }
            seen.modified = modified;
        }
        Ok(size)
    }
}

fn metadata(store: &dyn Store) -> Result<Metadata> {
    call_store(|| store.metadata()).map_err(unexamined)
}

fn unexamined(cause: io::Error) -> Error {
    Error::new(ErrorKind::Io, "cannot learn the size and state of the file").caused_by(cause)
}
