//! Each thread's workers, one for each pool that it uses.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use numapool_cache::{
    Counter, File, FrameHint, OwnedReadGuard, PagePin, ReadGuard, Worker, WorkerRef, WriteGuard,
};
use numapool_ids::NodeRank;

use crate::inner::PoolInner;
use crate::place::{PLACES, Place};
use crate::{Error, ErrorKind, Result};

/// A thread's node is looked up again after so many allocations. One call on a scan can make
/// dozens, and a thread that has moved must be found within 128.
const ALLOCATIONS_PER_LOOKUP: u64 = 64;

/// Counts towards the next look-up. A sampled hit is enough for one, since some threads never miss.
fn progress(worker: &Worker) -> u64 {
    worker.allocations() + ALLOCATIONS_PER_LOOKUP * worker.count_of(Counter::Samples)
}

struct Entry {
    /// Also keeps the pool's address from being given to another.
    pool: Weak<PoolInner>,
    worker: Rc<Worker>,
    /// Where the worker's record lives.
    record_on: NodeRank,
    next_lookup: u64,
}

struct Entries(RefCell<Vec<Entry>>);

impl Drop for Entries {
    fn drop(&mut self) {
        forget_recent();
        forget_inherited(self.0.get_mut());
    }
}

fn forget_recent() {
    RECENT.with(|recent| recent.iter().for_each(|worker| worker.set(None)));
}

thread_local! {
    /// For each place, the worker that this thread used last; a hit in another pool declines it.
    /// This has no destructor, so reading it is one load. The rule: each is `None` or an entry's,
    /// is reset before that entry changes and in a forked child, and is read only by `hit!`.
    static RECENT: [Cell<Option<WorkerRef<'static>>>; PLACES] = const { [const { Cell::new(None) }; PLACES] };
    /// Whether the entries came through a `fork`.
    static FORKED: Cell<bool> = const { Cell::new(false) };
    static ENTRIES: Entries = const { Entries(RefCell::new(Vec::new())) };
}

/// One of the cache's calls that serve a hit, with the worker that `RECENT` names. The only user code
/// that they can run is a task's waker, and the frames keep a record whose entry that changes.
/// A closure here would not be inlined.
macro_rules! hit {
    ($name:ident($($argument:ident: $type:ty),*) -> $guard:ty) => {
        #[inline(always)]
        pub(crate) fn $name(file: &File, place: Place, $($argument: $type),*) -> Option<$guard> {
            file.$name(RECENT.with(|recent| recent[place.index()].get())?, $($argument),*)
        }
    };
}

hit!(read_at_once(page: u64) -> ReadGuard<'_>);
hit!(read_hinted_at_once(page: u64, hint: FrameHint) -> ReadGuard<'_>);
hit!(read_listed_owned(page: u64) -> OwnedReadGuard);
hit!(read_owned_at_once(page: u64) -> OwnedReadGuard);
hit!(write_at_once(page: u64) -> WriteGuard<'_>);
hit!(pin_listed(page: u64) -> PagePin<'_>);

/// The calling thread's worker in `pool`.
pub(crate) fn worker(pool: &Arc<PoolInner>) -> Result<Rc<Worker>> {
    let listed = ENTRIES.try_with(|entries| find_or_add(&mut entries.0.borrow_mut(), pool));
    // A thread that is ending borrows a record for each call.
    listed.unwrap_or_else(|_| Ok(Rc::new(pool.cache.worker(pool.current_home())?)))
}

/// Makes the thread's next call look its node up.
pub(crate) fn forget_home() {
    forget_recent();
    let _ = ENTRIES.try_with(|entries| {
        entries.0.borrow_mut().iter_mut().for_each(|entry| entry.next_lookup = 0)
    });
}

fn find_or_add(entries: &mut Vec<Entry>, pool: &Arc<PoolInner>) -> Result<Rc<Worker>> {
    forget_inherited(entries);
    let index = match entries.iter().position(|entry| entry.pool.as_ptr() == Arc::as_ptr(pool)) {
        Some(index) => index,
        None => {
            forget_recent();
            entries.retain(|entry| entry.pool.strong_count() > 0);
            entries.push(Entry::new(pool, pool.current_home())?);
            entries.len() - 1
        }
    };
    let entry = &mut entries[index];
    if progress(&entry.worker) >= entry.next_lookup {
        entry.next_lookup = progress(&entry.worker) + ALLOCATIONS_PER_LOOKUP;
        entry.worker.move_to(pool.current_home());
    }
    // The record follows the thread once no guard is noted in it.
    if entry.worker.node() != entry.record_on && entry.worker.is_idle() {
        forget_recent();
        *entry = Entry::new(pool, entry.worker.node())?;
    }
    // SAFETY: by the rule of `RECENT` the entry owns the worker whenever this is used.
    let worker = unsafe { &*Rc::as_ptr(&entry.worker) };
    RECENT.with(|recent| recent[pool.place.index()].set(Some(worker.into())));
    Ok(entry.worker.clone())
}

impl Entry {
    fn new(pool: &Arc<PoolInner>, home: NodeRank) -> Result<Self> {
        pool.check_process()?;
        watch_forks()?;
        let worker = Rc::new(pool.cache.worker(home)?);
        let next_lookup = progress(&worker) + ALLOCATIONS_PER_LOOKUP;
        Ok(Self { pool: Arc::downgrade(pool), worker, record_on: home, next_lookup })
    }
}

/// A forked child may build a pool of its own. It has neither the memory of its parent's records
/// nor the threads that may hold their locks, so it must not use or drop the entries.
fn forget_inherited(entries: &mut Vec<Entry>) {
    if FORKED.replace(false) {
        std::mem::forget(std::mem::take(entries));
    }
}

fn watch_forks() -> Result<()> {
    extern "C" fn in_child() {
        forget_recent();
        FORKED.set(true);
    }
    // No `Once`, which a fork could leave locked. Running the handler twice does no harm.
    static WATCHING: AtomicBool = AtomicBool::new(false);
    if !WATCHING.load(Ordering::Acquire) {
        // SAFETY: the handler only sets plain values of its own thread.
        let code = unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        if code != 0 {
            let cause = std::io::Error::from_raw_os_error(code);
            return Err(Error::new(ErrorKind::Memory, "cannot prepare for a fork").caused_by(cause));
        }
        WATCHING.store(true, Ordering::Release);
    }
    Ok(())
}
