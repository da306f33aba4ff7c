//! One file's pages in the pool.
//!
//! The rule: a frame holds only what the file has, and does not change while it is pinned.

use std::ops::Range;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use numapool::{ErrorKind, PageFile, PagePin, Pool};
use parking_lot::Mutex;

use crate::ffi::{self, Code};
use crate::prefetch::{FrameGuesses, prefetch_cells};
use crate::read_ahead::{ReadAhead, follows};
use crate::stock::StockFile;
use crate::store::{CallerStore, Supply};

/// The bytes that a scan reads ahead. Some versions of SQLite cannot read twice as many at once.
const READ_AHEAD: u64 = 64 << 10;

/// The size of file from which pages are seldom in the CPU's caches, so that prefetching pays.
const PREFETCH_FROM: u64 = 64 << 20;

/// Why the pool did not serve a read.
pub(crate) enum NotServed {
    /// The file does not have the whole frame.
    PastEnd,
    /// The file could not be read.
    Io(Code),
    /// The pool is full or closed.
    Refused,
}

impl NotServed {
    #[cold]
    fn new(error: &numapool::Error, loaded: Option<Code>) -> Self {
        match loaded {
            Some(ffi::IOERR_SHORT_READ) => Self::PastEnd,
            Some(code) if code != ffi::OK => Self::Io(code),
            _ if error.kind() == ErrorKind::PastEnd => Self::PastEnd,
            _ => Self::Refused,
        }
    }
}

/// A connection, as one that loads pages.
pub(crate) struct Reader {
    pub(crate) stock: StockFile,
    ahead: ReadAhead,
    last_pinned: u64,
}

impl Reader {
    pub(crate) fn new(stock: StockFile) -> Self {
        Self { stock, ahead: ReadAhead::default(), last_pinned: 0 }
    }
}

/// To invalidate them, this is replaced as a whole: readers in mid-transaction keep the old one.
///
/// The pool's file has as many pages as the real one is known to have whole.
pub(crate) struct Pages {
    file: PageFile,
    shift: u32,
    growing: Mutex<()>,
    /// Whether the real file is known to have had no more pages than that.
    knows_size: AtomicBool,
    pool: Pool,
    guesses: OnceLock<FrameGuesses>,
}

impl Pages {
    pub(crate) fn attach(pool: &Pool, name: &Path) -> Option<Self> {
        let file = pool.attach(name, CallerStore::default()).ok()?;
        Some(Self {
            shift: file.page_len().ilog2(),
            file,
            growing: Mutex::new(()),
            knows_size: AtomicBool::new(false),
            pool: pool.clone(),
            guesses: OnceLock::new(),
        })
    }

    /// Fills `buffer`, loading what the pool lacks.
    #[inline]
    pub(crate) fn read(
        &self,
        reader: &mut Reader,
        mut buffer: &mut [u8],
        mut offset: u64,
    ) -> Result<(), NotServed> {
        while !buffer.is_empty() {
            let page = self.get(reader, offset >> self.shift, PageFile::read)?;
            let rest = &page[offset as usize & (page.len() - 1)..];
            let part;
            (part, buffer) = buffer.split_at_mut(rest.len().min(buffer.len()));
            part.copy_from_slice(&rest[..part.len()]);
            offset += part.len() as u64;
        }
        Ok(())
    }

    /// Pins the frame that is exactly these bytes. A frame that had SQLite's neighbouring pages
    /// too could not be replaced when a checkpoint wrote one of those.
    #[inline]
    pub(crate) fn pin(
        &self,
        reader: &mut Reader,
        offset: u64,
        len: usize,
    ) -> Option<Result<PagePin<'_>, NotServed>> {
        self.is_a_frame(offset, len).then(|| {
            let page = offset >> self.shift;
            let is_scan = follows(page, std::mem::replace(&mut reader.last_pinned, page) + 1);
            let guesses = self.guesses.get().inspect(|guesses| guesses.prefetch_header(page));
            let pin = self.get(reader, page, PageFile::pin)?;
            if let Some(guesses) = guesses {
                // SAFETY: by the module's rule, the frame does not change while it is pinned.
                let bytes = unsafe { pin.as_ptr().as_ref() };
                if is_scan {
                    guesses.prefetch_for_scan(page + 1, len)
                } else {
                    prefetch_cells(bytes)
                }
                guesses.note(page, bytes.as_ptr());
            }
            Ok(pin)
        })
    }

    #[inline]
    fn is_a_frame(&self, offset: u64, len: usize) -> bool {
        len == 1 << self.shift && offset.trailing_zeros() >= self.shift
    }

    #[inline]
    fn get<'a, T>(
        &'a self,
        reader: &mut Reader,
        page: u64,
        take: impl FnOnce(&'a PageFile, u64) -> numapool::Result<T>,
    ) -> Result<T, NotServed> {
        if page >= self.file.pages() {
            self.grow_to_file(reader.stock, page)?;
        }
        match Supply::File(reader.stock).during(|| take(&self.file, page)) {
            (Ok(held), None) => Ok(held),
            (Ok(held), Some(_)) => self.read_ahead(reader, page).map(|()| held),
            (Err(error), loaded) => Err(NotServed::new(&error, loaded)),
        }
    }

    /// For the pages of a WAL: fills `buffer` with the page in this frame of it.
    pub(crate) fn read_frame(
        &self,
        wal: StockFile,
        salt: [u32; 2],
        frame: u64,
        buffer: &mut [u8],
    ) -> Result<(), NotServed> {
        if frame >= self.file.pages() {
            self.grow((frame + 1).next_power_of_two()).map_err(|_| NotServed::Refused)?;
        }
        let (page, loaded) = Supply::Wal(wal, salt).during(|| self.file.read(frame));
        buffer.copy_from_slice(&page.map_err(|error| NotServed::new(&error, loaded))?);
        Ok(())
    }

    fn read_ahead(&self, reader: &mut Reader, missed: u64) -> Result<(), NotServed> {
        let pages = reader.ahead.after_miss(missed, READ_AHEAD >> self.shift);
        match Supply::File(reader.stock).during(|| self.file.prefetch(pages)).1 {
            None | Some(ffi::OK | ffi::IOERR_SHORT_READ) => Ok(()),
            Some(code) => {
                reader.ahead.disabled = true;
                Err(NotServed::Io(code))
            }
        }
    }

    #[cold]
    fn grow_to_file(&self, stock: StockFile, page: u64) -> Result<(), NotServed> {
        let whole = stock.size().map_err(NotServed::Io)? >> self.shift;
        if page >= whole {
            return Err(NotServed::PastEnd);
        }
        self.grow_to_size(whole).map_err(|_| NotServed::Refused)
    }

    fn grow_to_size(&self, pages: u64) -> numapool::Result<()> {
        self.grow(pages).map(|()| self.knows_size.store(true, Ordering::Release))
    }

    /// The real file has at least `bytes`.
    fn note_end(&self, bytes: u64) {
        if bytes >> self.shift > self.file.pages() {
            self.knows_size.store(false, Ordering::Release);
        }
    }

    fn grow(&self, pages: u64) -> numapool::Result<()> {
        let _alone = self.growing.lock();
        if pages << self.shift >= PREFETCH_FROM {
            self.guesses.get_or_init(|| {
                FrameGuesses::new(pages.min(self.pool.max_size() >> self.shift) as usize)
            });
        }
        // Unlike `extend`, this makes no system call.
        if pages > self.file.pages() { self.file.set_size(pages << self.shift) } else { Ok(()) }
    }

    /// Takes bytes that were just written to the file. A frame that they fill only in part is removed.
    pub(crate) fn write(&self, bytes: &[u8], offset: u64) -> numapool::Result<()> {
        for (part, at) in bytes.chunks(1 << self.shift).zip((offset..).step_by(1 << self.shift)) {
            if !self.is_a_frame(at, part.len()) || !self.try_fill(at >> self.shift, part) {
                self.discard(at..at + part.len() as u64)?;
            }
        }
        self.note_end(offset + bytes.len() as u64);
        Ok(())
    }

    /// False if somebody holds the frame or is loading it, or none is to be had.
    fn try_fill(&self, page: u64, bytes: &[u8]) -> bool {
        if page >= self.file.pages() && self.grow(page + 1).is_err() {
            return false;
        }
        // In a file that outgrows the pool, a page that nobody has read lately is not worth a frame.
        if self.file.pages() > self.pool.frames() as u64
            && matches!(self.file.read_cached(page), Ok(None))
        {
            return true;
        }
        match Supply::Bytes(bytes.into()).during(|| self.file.try_write_alone(page)) {
            (Ok(Some(mut frame)), None) => frame.copy_from_slice(bytes),
            (Ok(Some(_)), Some(_)) => {}
            _ => return false,
        }
        true
    }

    /// Whether the pool proves that these bytes of the file have changed: it has others, or the file
    /// was shorter.
    pub(crate) fn is_outdated(
        &self,
        stock: StockFile,
        offset: u64,
        len: usize,
    ) -> Result<bool, Code> {
        let mut stored = vec![0; len];
        match stock.read(&mut stored, offset) {
            ffi::IOERR_SHORT_READ => return Ok(false),
            code => ffi::check(code)?,
        }
        let knows_size = self.knows_size.load(Ordering::Acquire);
        let differs = |(part, at): (&[u8], u64)| match self.file.read_cached(at >> self.shift) {
            Ok(Some(frame)) => !frame[at as usize & (frame.len() - 1)..].starts_with(part),
            Ok(None) => false,
            Err(error) => error.kind() == ErrorKind::PastEnd && knows_size,
        };
        Ok(stored.chunks(1 << self.shift).zip((offset..).step_by(1 << self.shift)).any(differs))
    }

    /// Follows a checkpoint from outside, which wrote `pages`, counted from 1, and left `size` bytes.
    pub(crate) fn discard_pages(
        &self,
        pages: &[u32],
        page_size: u64,
        size: u64,
    ) -> numapool::Result<()> {
        for page in pages.iter().copied().map(u64::from) {
            self.discard((page - 1) * page_size..page * page_size)?;
        }
        self.truncate(size)?;
        self.grow_to_size(size >> self.shift)
    }

    /// Removes the frames that have any of these bytes, once loads of them have ended.
    pub(crate) fn discard(&self, bytes: Range<u64>) -> numapool::Result<()> {
        let end = bytes.end.div_ceil(1 << self.shift).min(self.file.pages());
        (bytes.start >> self.shift..end).try_for_each(|page| self.file.discard(page))
    }

    /// Removes the frames that are not wholly within `size` bytes.
    pub(crate) fn truncate(&self, size: u64) -> numapool::Result<()> {
        let _alone = self.growing.lock();
        self.note_end(size);
        self.file.truncate(self.file.pages().min(size >> self.shift))
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // Nobody holds a page, and the file has them all.
        let _ = self.file.abandon();
    }
}
