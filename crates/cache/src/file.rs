//! An open file: its state, and the handle through which it is used.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use numapool_descriptor::Refusal;
use numapool_ids::{FileId, NodeRank, PageId};
use numapool_store::{Codec, Store};
use numapool_sync::Mutex;
use numapool_sync::atomic::{AtomicBool, AtomicU64, Ordering};

use crate::affinity::Users;
use crate::durability::Durability;
use crate::log::FileLog;
use crate::recovery::Recovery;
use crate::registry::Lease;
use crate::storage::Storage;
use crate::{Affinity, Cache, Error, ErrorKind, FileSettings, Result};

pub(crate) struct FileState {
    pub(crate) id: FileId,
    pub(crate) name: PathBuf,
    pub(crate) storage: Storage,
    pub(crate) codec: Option<Arc<dyn Codec>>,
    pub(crate) affinity: Affinity,
    pub(crate) read_only: bool,
    pub(crate) pages: AtomicU64,
    /// Pages from here on are not loaded. It is below `pages` during a truncation or a close.
    pub(crate) limit: AtomicU64,
    /// Set from the start of a close, and cleared if that fails.
    pub(crate) closing: AtomicBool,
    /// Set once it is closed for good. Any page that it still has is never written.
    pub(crate) closed: AtomicBool,
    /// Held while the size changes, and to set `closing`. A close must not keep it, since it waits
    /// for guards whose holders may want it.
    pub(crate) resizing: Mutex<()>,
    /// Held while the file closes.
    pub(crate) shutting: Mutex<()>,
    pub(crate) durability: Durability,
    pub(crate) log: FileLog,
    pub(crate) recovery: Recovery,
    pub(crate) users: Users,
    /// A stale handle finds no page, because its id is not reused while the handle lives.
    _lease: Lease,
}

impl FileState {
    /// The id of a page that may be loaded.
    #[inline]
    pub(crate) fn admit(&self, number: u64) -> Result<PageId> {
        let limit = self.limit.load(Ordering::SeqCst);
        match PageId::new(self.id, number) {
            Some(page) if number < limit => Ok(page),
            _ => self.refuse_unless_moved(number, limit),
        }
    }

    #[cold]
    fn refuse_unless_moved(&self, number: u64, limit: u64) -> Result<PageId> {
        self.check_open().map_err(|error| error.at_page(number))?;
        // The limit may have been that of a close which has since turned back.
        if self.limit.load(Ordering::SeqCst) != limit {
            return self.admit(number);
        }
        let message = format!("past the end of {limit} pages");
        Err(self.error(ErrorKind::PastEnd, message).at_page(number))
    }

    pub(crate) fn check_open(&self) -> Result<()> {
        match self.closing.load(Ordering::SeqCst) {
            true => Err(self.error(ErrorKind::Closed, "the file is closed")),
            false => Ok(()),
        }
    }

    pub(crate) fn check_writable(&self) -> Result<()> {
        match self.read_only {
            true => Err(self.error(ErrorKind::ReadOnly, "the file is open for reading only")),
            false => Ok(()),
        }
    }

    pub(crate) fn error(&self, kind: ErrorKind, message: impl Into<String>) -> Error {
        Error::new(kind, message).in_file(&self.name)
    }

    pub(crate) fn refused(&self, refusal: Refusal, number: u64) -> Error {
        let (kind, message) = match refusal {
            Refusal::HeldByCaller => (
                ErrorKind::Deadlock,
                "this thread holds a guard on the page, and would wait for itself",
            ),
            Refusal::Poisoned => (
                ErrorKind::Poisoned,
                "a thread panicked while changing the page, or changed it without a log position; \
                 overwrite it",
            ),
            Refusal::Crowded => {
                (ErrorKind::Limit, "the page has as many guards or pins as can be counted")
            }
            _ => (ErrorKind::Timeout, "gave up waiting for others to release the page"),
        };
        self.error(kind, message).at_page(number)
    }
}

/// A file that is open in a cache. Clones are the same file.
///
/// Calls take the calling thread's [`Worker`](crate::Worker) of the same cache.
#[derive(Clone)]
pub struct File {
    pub(crate) cache: Arc<Cache>,
    pub(crate) state: Arc<FileState>,
    // Copies of what a hit needs.
    pub(crate) id: FileId,
    pub(crate) page_len: usize,
}

impl Cache {
    /// Puts the cache in front of `store`. `name` is for errors and statistics, and tells that a
    /// store without an identity [is reopened](File::mark_recovered). The file stays open until it
    /// or the cache is closed.
    pub fn open(
        self: &Arc<Self>,
        name: impl Into<PathBuf>,
        store: impl Store,
        settings: FileSettings,
    ) -> Result<File> {
        let (name, FileSettings { codec, affinity, read_only }) = (name.into(), settings);
        let refuse = |kind, message: &str| Error::new(kind, message).in_file(&name);
        if codec.as_ref().is_some_and(|codec| codec.reserved() >= self.page_size()) {
            return Err(refuse(ErrorKind::Config, "the codec reserves the whole page"));
        }
        let storage = Storage::open(Box::new(store))
            .map_err(|error| self.count_error(error.in_file(&name)))?;
        let pages = storage.len().div_ceil(self.page_size() as u64);
        if pages > PageId::PAGES_PER_FILE {
            return Err(refuse(ErrorKind::Limit, "a file has at most 2^40 pages"));
        }
        let lease = self.files.lease().map_err(|error| error.in_file(&name))?;
        let state = Arc::new(FileState {
            id: lease.id(),
            name,
            storage,
            codec,
            affinity,
            read_only,
            pages: AtomicU64::new(pages),
            limit: AtomicU64::new(pages),
            closing: AtomicBool::new(false),
            closed: AtomicBool::new(false),
            resizing: Mutex::default(),
            shutting: Mutex::default(),
            durability: Durability::new(read_only),
            log: FileLog::new(self.workers.nodes()),
            recovery: Recovery::default(),
            users: Users::default(),
            _lease: lease,
        });
        self.files.insert(&state)?;
        Ok(self.handle(state))
    }

    /// The files that are open.
    pub fn files(self: &Arc<Self>) -> Vec<File> {
        self.files.open_files().into_iter().map(|state| self.handle(state)).collect()
    }

    fn handle(self: &Arc<Self>, state: Arc<FileState>) -> File {
        let reserved = state.codec.as_ref().map_or(0, |codec| codec.reserved());
        File {
            cache: self.clone(),
            id: state.id,
            page_len: self.page_size().saturating_sub(reserved),
            state,
        }
    }
}

impl File {
    /// The name under which it was opened.
    pub fn name(&self) -> &Path {
        &self.state.name
    }

    /// The number of pages.
    pub fn pages(&self) -> u64 {
        self.state.pages.load(Ordering::Acquire)
    }

    /// The size of its store in bytes.
    pub fn size(&self) -> u64 {
        self.state.storage.len()
    }

    /// The length of a guard: the page size, less what the codec reserves.
    #[inline]
    pub fn page_len(&self) -> usize {
        self.page_len
    }

    /// Whether it is closed for good, and not merely by a close that may yet turn back.
    pub fn is_closed(&self) -> bool {
        self.state.closed.load(Ordering::Acquire)
    }

    /// Says that the changes which this file had lost were made again, so that checkpoints which
    /// begin from now on can succeed.
    pub fn mark_recovered(&self) -> Result<()> {
        let file = &*self.state;
        file.check_open().and(file.check_writable()).and(file.durability.check())?;
        self.cache.files.mark_recovered(file);
        Ok(())
    }

    /// How many of its pages each node has a frame for, by rank.
    pub fn resident_by_node(&self) -> Vec<u64> {
        let mut counts = vec![0; self.cache.workers.nodes()];
        for (partition, frames) in
            self.cache.partitions.iter().zip(self.cache.frame_counts(self.id))
        {
            counts[partition.node.index()] += frames as u64;
        }
        counts
    }

    /// The numbers of its pages that are in the cache, in order.
    pub fn resident_pages(&self) -> Vec<u64> {
        let mut numbers: Vec<_> =
            self.cache.pages_of(self.id).iter().map(|(page, _)| page.number()).collect();
        numbers.sort_unstable();
        numbers.dedup();
        numbers
    }

    /// The node whose memory held the page a moment ago, if any did. This is not a use of it.
    pub fn node_of(&self, number: u64) -> Option<NodeRank> {
        let frame = self.cache.find_surely(PageId::new(self.id, number)?)?;
        Some(self.cache.partition_of(frame).node)
    }
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "File({:?}, {} pages)", self.name(), self.pages())
    }
}
