//! A file without a store, whose pages its user fills.

use std::fmt;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use numapool_cache::Worker;

use super::tasks::owned_hit;
use crate::inner::PoolInner;
use crate::{Affinity, Lookup, NodeId, OwnedReadGuard, Result, thread};

/// Pages that you fetch or compute yourself, cached in a pool. Clones are the same file.
///
/// Any page number below [`PAGES`](Self::PAGES) is valid, and unused ones cost nothing. A page is
/// never written anywhere and does not change once it is filled. The pool may evict it whenever
/// nobody holds it. Dropping the last handle [retires](Self::retire) the file.
///
/// ```
/// use numapool::Lookup;
///
/// # let pool = numapool::Pool::builder().size(1 << 20).build()?;
/// let file = pool.create_fillable("squares")?;
/// let page = match file.lookup(12)? {
///     Lookup::Found(page) => page,
///     Lookup::Missing(mut fill) => {
///         fill[0] = 12 * 12;
///         fill.finish()
///     }
/// };
/// assert_eq!(page[0], 144);
/// # Ok::<(), numapool::Error>(())
/// ```
#[derive(Clone)]
pub struct FillableFile(Arc<Handle>);

struct Handle {
    file: numapool_cache::FillableFile,
    pool: Arc<PoolInner>,
}

impl FillableFile {
    /// The number of pages in each such file.
    pub const PAGES: u64 = numapool_ids::PageId::PAGES_PER_FILE;

    pub(crate) fn new(pool: &Arc<PoolInner>, name: PathBuf, affinity: Affinity) -> Result<Self> {
        pool.check_open()?;
        let file = pool.cache.open_fillable(name, affinity.in_pool(pool)?)?;
        Ok(Self(Arc::new(Handle { file, pool: pool.clone() })))
    }

    /// Awaits the page, or the sole right to fill it. While another has that right, this waits for
    /// as long as the fill takes. The future is like [those of a file](crate::PageFile#async-tasks).
    ///
    /// Two callers that each hold a [`Fill`](crate::Fill) and wait for the other's page never end.
    /// To claim several pages, use [`try_lookup`](Self::try_lookup) for all but the first.
    ///
    /// A task that waits for a fill is woken every 50 ms unless the I/O engine is inline, so it can
    /// keep a deadline without a timer.
    pub async fn lookup_async(&self, page: u64) -> Result<Lookup> {
        match self.try_read(page)? {
            Some(guard) => Ok(Lookup::Found(guard)),
            None => self.0.file.lookup(|| self.worker(), page).await,
        }
    }

    /// As [`lookup_async`](Self::lookup_async), but it blocks.
    pub fn lookup(&self, page: u64) -> Result<Lookup> {
        self.try_lookup(page)?.map_or_else(|| block_on(self.lookup_async(page)), Ok)
    }

    /// As [`lookup`](Self::lookup), but `None` if another is filling the page or no clean frame is
    /// at hand. It never waits, writes or calls the log.
    pub fn try_lookup(&self, page: u64) -> Result<Option<Lookup>> {
        self.0.file.try_lookup(&*self.worker()?, page)
    }

    /// The page, if it is filled and in the pool. It never waits, and claims nothing. So it also
    /// gives `None` in the moment in which the page moves to another frame.
    #[inline]
    pub fn try_read(&self, page: u64) -> Result<Option<OwnedReadGuard>> {
        let file = self.0.file.as_file();
        // A retired file's pages stay in the pool while they are held.
        match owned_hit(file, self.0.pool.place, page).filter(|_| !file.is_closed()) {
            Some(guard) => Ok(Some(guard)),
            None => self.0.file.try_read(&*self.worker()?, page),
        }
    }

    /// The node that has a frame for the page, if it is filled or being filled. This is not a use of it.
    pub fn node_of(&self, page: u64) -> Option<NodeId> {
        // A forked child has no worker. Asking so makes no system call.
        self.worker().ok()?;
        self.0.file.as_file().node_of(page).map(|rank| self.0.pool.node_at(rank))
    }

    /// Drops a page that is out of date, so that the next look-up fills it again. It blocks until
    /// nobody holds the page, and gives up after the wait timeout.
    pub fn discard(&self, page: u64) -> Result<()> {
        self.0.file.as_file().discard(&*self.worker()?, page)
    }

    /// Ends the file for every handle and frees its frames, without waiting. Look-ups then fail with
    /// [`Closed`](crate::ErrorKind::Closed). Guards and fills stay valid, and their frames can be
    /// used again once they are dropped. Closing the pool retires the file too.
    pub fn retire(&self) -> Result<()> {
        self.0.retire()
    }

    /// The length of a page in bytes.
    pub fn page_len(&self) -> usize {
        self.0.file.as_file().page_len()
    }

    /// The name under which it was created.
    pub fn name(&self) -> &Path {
        self.0.file.as_file().name()
    }

    fn worker(&self) -> Result<Rc<Worker>> {
        thread::worker(&self.0.pool)
    }
}

impl Handle {
    fn retire(&self) -> Result<()> {
        thread::worker(&self.pool).map(|worker| self.file.retire(&worker))
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // It fails in a forked child or without memory. The pool then keeps the file until it closes.
        let _ = self.retire();
    }
}

impl fmt::Debug for FillableFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "FillableFile({:?})", self.name())
    }
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    struct Unpark(std::thread::Thread);

    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    let (waker, mut future) = (Waker::from(Arc::new(Unpark(std::thread::current()))), pin!(future));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(outcome) => return outcome,
            Poll::Pending => std::thread::park(),
        }
    }
}

static_assertions::assert_impl_all!(FillableFile: Clone, Send, Sync);
