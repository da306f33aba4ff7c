//! A file's store: its length, and whether anybody else has changed it.
//!
//! Every change that the cache makes to a store is preceded by a look at its metadata, and every
//! checkpoint ends with one. A new time of modification alone proves nothing, since `touch` and
//! some network file systems cause one too. It is forgiven if the cache's latest writes are still
//! there, which an older copy of the file lacks.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::time::SystemTime;

use numapool_store::{AlignedBytes, Identity, Metadata, Store, call_store};
use numapool_sync::Mutex;
use numapool_sync::atomic::{AtomicU64, Ordering};

use crate::{Error, ErrorKind, Result};

/// So many of the latest writes are remembered.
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
#[derive(Default)]
struct Seen {
    /// While writes are in flight, the time and the samples are in flux.
    writes: usize,
    /// The length, or more where the store rounds up or a write may have grown it.
    greatest_size: u64,
    /// The least size to which it was found cut. Growing again does not bring the pages back.
    cut_to: Option<u64>,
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

    fn is_in(&self, store: &dyn Store) -> io::Result<bool> {
        let len = (self.bytes.end - self.bytes.start) as usize;
        // Direct I/O reads only whole blocks.
        let found = AlignedBytes::read(store, self.bytes.start, len.next_multiple_of(4096))?;
        Ok(found.get(..len).is_some_and(|found| crc32c::crc32c(found) == self.checksum))
    }
}

impl Storage {
    pub(crate) fn open(store: Box<dyn Store>) -> Result<Self> {
        let Metadata { size, modified, identity, .. } = metadata(&*store)?;
        let seen = Seen { greatest_size: size, modified, ..Seen::default() };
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
        (seen.greatest_size, seen.cut_to, seen.changed) = (now.size.max(len), None, true);
        seen.modified = now.modified.or(seen.modified);
        Ok(())
    }

    /// Announces a write that ends at byte `end`. Unless this fails, [`end_write`](Self::end_write)
    /// must follow. Growth from outside does not stop it, as no page is the worse for that.
    pub(crate) fn begin_write(&self, end: u64) -> Result<()> {
        let mut seen = self.seen.lock();
        self.check_contents(&mut seen, self.len())?;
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
        let least = seen.cut_to.map_or(size, |earlier| earlier.min(size));
        if least < self.len() {
            seen.cut_to = Some(least);
        }
        if least < kept {
            return Err(self.cut_short(least));
        }
        if seen.writes == 0 && modified != seen.modified {
            // A cut that the caller accepts explains the new time too.
            let mut is_intact = size < self.len();
            for sample in seen.samples.iter().filter(|sample| sample.bytes.end <= kept) {
                is_intact = sample.is_in(&*self.store).map_err(unexamined)?;
                if !is_intact {
                    break;
                }
            }
            if !is_intact {
                let what = if size > seen.greatest_size { "grown" } else { "written over" };
                let message = format!("the file was {what} or touched from outside");
                return Err(Error::new(ErrorKind::Changed, message));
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
