//! The one error type.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{fmt, io};

use numapool_arena::OutOfRoom;
use numapool_store::BoxError;

/// The result of a call on a pool.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for a program to match on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting or an argument is not acceptable.
    Config,
    /// Memory could not be had, or not where it was asked for.
    Memory,
    /// A stated limit would be passed.
    Limit,
    /// The page is past the end of its file.
    PastEnd,
    /// The file is shorter than the pool left it: something else cut it.
    CutShort,
    /// The file was deleted, replaced, grown or written over by something else.
    Changed,
    /// Every frame is in use.
    PoolFull,
    /// A store or the operating system reported a failure.
    Io,
    /// A sync failed. This is final until the file is opened again and recovered, or abandoned.
    SyncFailed,
    /// A file was closed with changes that could never be saved. This too is final
    /// until the file is opened again and recovered.
    Unsaved,
    /// A page failed its checksum, or its codec refused it.
    Corrupt,
    /// The log could not be made durable, so a page was not written.
    Log,
    /// A change to the page was left half made: by a panic, or without a log position.
    Poisoned,
    /// Others held a page, or a store kept another thread, for longer than the pool waits.
    Timeout,
    /// The calling thread holds a latch on the page, and would wait for itself.
    Deadlock,
    /// The file or the pool is closed.
    Closed,
    /// Another pool or process has the file open.
    Locked,
    /// The file was opened for reading only.
    ReadOnly,
}

/// A failure, with the file and the page that it concerns.
///
/// Its text is complete: it ends with that of its [`cause`](Self::cause). So the cause is not also
/// its `source`, which a report of the whole chain would print again.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    file: Option<PathBuf>,
    page: Option<u64>,
    message: String,
    cause: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// An error that says `message`.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            file: None,
            page: None,
            message: message.into(),
            cause: None,
        }))
    }

    pub(crate) fn out_of_room(cause: OutOfRoom) -> Self {
        Self::new(ErrorKind::Memory, "cannot place the cache's bookkeeping").caused_by(cause)
    }

    /// The caller waited in vain for a call of the store or the log that another thread made.
    pub(crate) fn stalled() -> Self {
        Self::new(ErrorKind::Timeout, "gave up waiting").caused_by(Stalled)
    }

    pub(crate) fn is_stalled(&self) -> bool {
        self.cause().is_some_and(|cause| cause.is::<Stalled>())
    }

    /// Adds the underlying error.
    #[must_use]
    pub fn caused_by(mut self, cause: impl Into<BoxError>) -> Self {
        self.0.cause = Some(cause.into().into());
        self
    }

    /// Adds the file that it concerns.
    #[must_use]
    pub fn in_file(mut self, file: impl Into<PathBuf>) -> Self {
        self.0.file = Some(file.into());
        self
    }

    /// Adds the page that it concerns.
    #[must_use]
    pub(crate) fn at_page(mut self, page: u64) -> Self {
        self.0.page = Some(page);
        self
    }

    /// This, unless `other` is of its kind and names an earlier page. Pages are written side by side,
    /// and the one that an error names should not depend on a race.
    pub(crate) fn or_earlier(self, other: Self) -> Self {
        let is_earlier = other.page().zip(self.page()).is_some_and(|(theirs, ours)| theirs < ours);
        if is_earlier && other.kind() == self.kind() { other } else { self }
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The file that it concerns, by the name under which it was opened.
    pub fn file(&self) -> Option<&Path> {
        self.0.file.as_deref()
    }

    /// The page that it concerns.
    pub fn page(&self) -> Option<u64> {
        self.0.page
    }

    /// The underlying error, such as a codec's.
    pub fn cause(&self) -> Option<&(dyn std::error::Error + Send + Sync + 'static)> {
        self.0.cause.as_deref()
    }

    /// The store's or the operating system's error, if that is the cause.
    pub fn io_error(&self) -> Option<&io::Error> {
        self.0.cause.as_deref()?.downcast_ref()
    }

    /// What held the frames, if the pool was full.
    pub fn shortage(&self) -> Option<&FrameShortage> {
        self.0.cause.as_deref()?.downcast_ref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { file, page, message, cause, .. } = &*self.0;
        // Quoting keeps a name's control characters out of terminals and logs.
        match (file, page) {
            (Some(file), Some(page)) => write!(f, "{file:?}, page {page}: ")?,
            (Some(file), None) => write!(f, "{file:?}: ")?,
            (None, Some(page)) => write!(f, "page {page}: ")?,
            (None, None) => {}
        }
        f.write_str(message)?;
        cause.iter().try_for_each(|cause| write!(f, ": {cause}"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.0.kind)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.cause.as_deref()?.source()
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match error.kind() {
            ErrorKind::Config | ErrorKind::Limit => io::ErrorKind::InvalidInput,
            ErrorKind::Memory | ErrorKind::PoolFull => io::ErrorKind::OutOfMemory,
            ErrorKind::PastEnd | ErrorKind::CutShort => io::ErrorKind::UnexpectedEof,
            ErrorKind::Corrupt | ErrorKind::Poisoned | ErrorKind::Changed => {
                io::ErrorKind::InvalidData
            }
            ErrorKind::Timeout => io::ErrorKind::TimedOut,
            ErrorKind::Deadlock => io::ErrorKind::Deadlock,
            ErrorKind::Locked => io::ErrorKind::ResourceBusy,
            ErrorKind::ReadOnly => io::ErrorKind::PermissionDenied,
            _ => error.io_error().map_or(io::ErrorKind::Other, io::Error::kind),
        };
        Self::new(kind, error)
    }
}

#[derive(Debug)]
struct Stalled;

impl fmt::Display for Stalled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("another thread's call to the file's store or log has not returned")
    }
}

impl std::error::Error for Stalled {}

/// What held the frames when a miss found none to take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FrameShortage {
    /// All the pool's frames.
    pub frames: u64,
    /// Those under a guard or a pin.
    pub pinned: u64,
    /// Those whose page is poisoned.
    pub poisoned: u64,
    /// Those being read or written.
    pub in_transfer: u64,
    /// Dirty ones of a file that refuses writes.
    pub unwritable: u64,
}

impl FrameShortage {
    pub(crate) fn available(&self) -> u64 {
        self.frames - self.pinned - self.poisoned - self.in_transfer - self.unwritable
    }
}

impl fmt::Display for FrameShortage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = if self.pinned == 1 { "is" } else { "are" };
        write!(f, "{} of {} frames {verb} pinned", self.pinned, self.frames)?;
        let others = [
            (self.poisoned, "poisoned"),
            (self.in_transfer, "being read or written"),
            (self.unwritable, "dirty and not writable"),
            (self.available(), "out of this thread's reach"),
        ];
        others
            .iter()
            .filter(|(count, _)| *count > 0)
            .try_for_each(|(count, what)| write!(f, ", {count} {what}"))
    }
}

impl std::error::Error for FrameShortage {}

/// Counts the failures of all stores, codecs and logs of a cache.
#[derive(Clone, Default)]
pub(crate) struct ErrorCount(Arc<AtomicU64>);

impl ErrorCount {
    pub(crate) fn add(&self, error: Error) -> Error {
        self.0.fetch_add(1, Relaxed);
        error
    }

    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

static_assertions::assert_impl_all!(Error: Send, Sync);
static_assertions::assert_eq_size!(Error, usize);
