//! The pool's handle.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use crate::file::{Mode, OpenFiles};
use crate::inner::PoolInner;
use crate::{
    Builder, Checkpoint, CpuId, Error, ErrorKind, FileOptions, IoEngine, Log, NodeId, PageFile,
    Result, Ring, RingKind, Store, thread,
};

/// A buffer pool. Clones are the same pool, and its memory lives until the last handle on it or
/// on one of its files is gone.
///
/// [`close`](Self::close) it to learn whether everything reached the disk.
#[derive(Clone)]
pub struct Pool {
    pub(super) inner: Arc<PoolInner>,
    pub(super) files: Arc<OpenFiles>,
}

impl Pool {
    /// The default settings.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Creates a file without pages. It is an error if one exists.
    pub fn create(&self, path: impl AsRef<Path>) -> Result<PageFile> {
        self.create_with(path, &FileOptions::new())
    }

    /// As [`create`](Self::create), with options.
    pub fn create_with(&self, path: impl AsRef<Path>, options: &FileOptions) -> Result<PageFile> {
        self.files.open_on_disk(path.as_ref(), Mode::Create, options).map(PageFile::new)
    }

    /// Opens a file that exists, and locks it against other pools and processes.
    ///
    /// If this pool has it open already, under any name, this is another handle on the same pages,
    /// which a close that is under way closes too.
    ///
    /// A file that was made with another page size, with checksums or with a codec is
    /// [refused](crate::FormatCheck). A partial page at its end reads as padded with zeros.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<PageFile> {
        self.open_with(path, &FileOptions::new())
    }

    /// Opens a file, and creates it first if there is none.
    pub fn open_or_create(&self, path: impl AsRef<Path>) -> Result<PageFile> {
        self.open_or_create_with(path, &FileOptions::new())
    }

    /// As [`open_or_create`](Self::open_or_create), with options.
    pub fn open_or_create_with(
        &self,
        path: impl AsRef<Path>,
        options: &FileOptions,
    ) -> Result<PageFile> {
        let path = path.as_ref();
        let is = |error: &Error, kind| error.io_error().is_some_and(|cause| cause.kind() == kind);
        match self.open_with(path, options) {
            Err(error) if is(&error, io::ErrorKind::NotFound) && !options.read_only => {}
            outcome => return outcome,
        }
        match self.create_with(path, options) {
            // Somebody else was first.
            Err(error) if is(&error, io::ErrorKind::AlreadyExists) => self.open_with(path, options),
            outcome => outcome,
        }
    }

    /// As [`open`](Self::open), with options in place of the defaults. If the file is open already,
    /// they must agree on all but the affinity and the format check. A custom codec or store agrees
    /// only with itself, so keep the options or a clone of them.
    pub fn open_with(&self, path: impl AsRef<Path>, options: &FileOptions) -> Result<PageFile> {
        self.files.open_on_disk(path.as_ref(), Mode::Open, options).map(PageFile::new)
    }

    /// Puts the pool in front of your own store, until the file is closed or its last handle dropped.
    /// `name` is for errors and statistics, and tells that a store [is reopened](PageFile::mark_recovered).
    ///
    /// A call for one page reads it on the calling thread. Reads ahead and writes may come from any.
    pub fn attach(&self, name: impl Into<PathBuf>, store: impl Store) -> Result<PageFile> {
        self.attach_with(name, store, &FileOptions::new())
    }

    /// As [`attach`](Self::attach), with options. Direct I/O is the store's own business.
    pub fn attach_with(
        &self,
        name: impl Into<PathBuf>,
        store: impl Store,
        options: &FileOptions,
    ) -> Result<PageFile> {
        self.files.attach(name.into(), store, options).map(PageFile::new)
    }

    /// Makes everything that was changed before this call durable. Readers and writers go on.
    pub fn checkpoint(&self) -> Result<()> {
        self.begin_checkpoint()?.finish()?;
        self.files.close_orphans(|_| true)
    }

    /// Begins a checkpoint that is to be spread over time, watched, or driven by single steps.
    pub fn begin_checkpoint(&self) -> Result<Checkpoint> {
        self.inner.check_process()?;
        Ok(Checkpoint::new(&self.inner, self.inner.cache.begin_checkpoint()?))
    }

    /// The least position of the pool's log that any of its files still needs: that of its first change since its last
    /// finished checkpoint began. This covers the full image of every page that may yet be written.
    ///
    /// Recovery can start at the lesser of this and where the log ended before the call.
    ///
    /// It first makes durable what has no position, unless a checkpoint has. So it checkpoints a file
    /// after [`mark_recovered`](PageFile::mark_recovered), and syncs one after a truncation or a deallocation.
    pub fn oldest_dirty_position(&self) -> Result<Option<u64>> {
        self.inner.cache.check_open()?;
        self.inner.cache.oldest_dirty_position(&*thread::worker(&self.inner)?)
    }

    /// As [`oldest_dirty_position`](Self::oldest_dirty_position), for the files that have `log` as
    /// [their own](FileOptions::log).
    pub fn oldest_dirty_position_in(&self, log: &Log) -> Result<Option<u64>> {
        self.inner.cache.check_open()?;
        self.inner.cache.oldest_dirty_position_in(&*thread::worker(&self.inner)?, log)
    }

    /// Says how far the log behind [`flush_log`](Builder::flush_log) is durable, as
    /// [`Log::set_durable_position`] does. Misses then evict such pages without calling the log.
    pub fn set_durable_position(&self, position: u64) {
        self.inner.cache.log().into_iter().for_each(|log| log.set_durable_position(position));
    }

    /// Makes every file durable, closes them all and ends the pool's threads. From then on every
    /// handle gives [`ErrorKind::Closed`]. Closing again gives the same answer.
    ///
    /// If it fails, the pool stays open and nothing is lost, so it can be tried again. The
    /// exceptions are [`ErrorKind::SyncFailed`] and [`ErrorKind::Unsaved`]: changes are lost
    /// already, and the pool is closed.
    pub fn close(&self) -> Result<()> {
        let outcome = self.inner.cache.close(&*thread::worker(&self.inner)?);
        self.files.unlist_closed();
        if self.inner.cache.check_open().is_err() {
            self.inner.stop();
        }
        outcome
    }

    /// [Abandons](PageFile::abandon) the files that could not be saved when their last handle was
    /// dropped. Otherwise they keep their changes, and fail checkpoints until their stores work.
    pub fn abandon_unsaved(&self) -> Result<()> {
        self.files.abandon_orphans()
    }

    /// A ring of frames on the calling thread's node, for bulk work that should not flush the pool.
    pub fn ring(&self, kind: RingKind) -> Ring {
        Ring::new(&self.inner, kind)
    }

    /// The size of a page in bytes.
    pub fn page_size(&self) -> usize {
        self.inner.cache.page_size()
    }

    /// The number of frames.
    pub fn frames(&self) -> usize {
        self.inner.cache.frames()
    }

    /// The nodes that the pool has partitions for.
    pub fn nodes(&self) -> Vec<NodeId> {
        self.inner.memory.ranks().nodes().to_vec()
    }

    /// What carries out reads and writes in flight. Never [`IoEngine::Auto`].
    pub fn io_engine(&self) -> IoEngine {
        self.inner.io_engine()
    }

    /// Keeps the calling thread on the CPUs that are at home on `node`.
    pub fn pin_thread_to_node(&self, node: NodeId) -> Result<()> {
        let cpus = self.inner.memory.ranks().cpus(self.inner.rank_of(node)?);
        pinned(numapool_topology::pin_to_cpus(cpus), format!("node {node}"))
    }

    /// Keeps the calling thread on one CPU.
    pub fn pin_thread_to_cpu(&self, cpu: CpuId) -> Result<()> {
        pinned(numapool_topology::pin_to_cpu(cpu), format!("CPU {cpu}"))
    }

    /// The node from which the calling thread now allocates.
    pub fn home_node(&self) -> Result<NodeId> {
        Ok(self.inner.node_at(thread::worker(&self.inner)?.node()))
    }
}

fn pinned(outcome: Result<(), numapool_topology::Error>, place: String) -> Result<()> {
    thread::forget_home();
    outcome.map_err(|cause| {
        Error::new(ErrorKind::Config, format!("cannot pin the thread to {place}")).caused_by(cause)
    })
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pool({} frames of {} bytes)", self.frames(), self.page_size())
    }
}

// A panic under a guard poisons its page, so no broken state is seen afterwards.
impl std::panic::UnwindSafe for Pool {}
impl std::panic::RefUnwindSafe for Pool {}

static_assertions::assert_impl_all!(Pool: Clone, Send, Sync);
