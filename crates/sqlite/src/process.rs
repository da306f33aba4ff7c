//! What a process has one of: the pool, and the list of its databases.

use std::collections::HashMap;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, Ordering};

use numapool::Pool;
use parking_lot::Mutex;

use crate::databases::Databases;
use crate::error::Error;
use crate::ffi;
use crate::host::Host;
use crate::settings::{Settings, unread_variables};

#[derive(Default)]
pub(crate) struct Process {
    pool: OnceLock<(Pool, Settings)>,
    building: Mutex<()>,
    pub(crate) databases: Databases,
    /// The address of each open database's shim, by that of the name under which SQLite will open its
    /// WAL. Only the same connection has that very pointer.
    pub(crate) wal_owners: Mutex<HashMap<usize, usize>>,
    /// Reads that the pool should have served, and could not.
    pub(crate) fallbacks: AtomicU64,
    pub(crate) last_error: Mutex<Option<Error>>,
}

/// Null, or a leaked `Process`. A forked child has none of its parent's frames, and its locks may
/// be held by threads that it lacks, so it starts again from null.
static CURRENT: AtomicPtr<Process> = AtomicPtr::new(ptr::null_mut());
static WATCHING_FORKS: AtomicBool = AtomicBool::new(false);

extern "C" fn reset_after_fork() {
    CURRENT.store(ptr::null_mut(), Ordering::Release);
}

impl Process {
    pub(crate) fn current() -> &'static Self {
        if CURRENT.load(Ordering::Acquire).is_null() {
            // A race may register it twice, or leak an empty `Process`. Neither does harm.
            if !WATCHING_FORKS.load(Ordering::Acquire) {
                // SAFETY: the handler is async-signal-safe.
                let failed = unsafe { libc::pthread_atfork(None, None, Some(reset_after_fork)) };
                WATCHING_FORKS.store(failed == 0, Ordering::Release);
            }
            let new = Box::into_raw(Box::default());
            let _ =
                CURRENT.compare_exchange(ptr::null_mut(), new, Ordering::AcqRel, Ordering::Acquire);
        }
        // SAFETY: it is never freed, and becomes null again only inside a `fork`.
        unsafe { &*CURRENT.load(Ordering::Acquire) }
    }

    /// Whether this is the calling process, and not one that it was forked from.
    #[inline]
    pub(crate) fn is_current(&self) -> bool {
        ptr::eq(self, CURRENT.load(Ordering::Relaxed))
    }

    pub(crate) fn has_pool(&self) -> bool {
        self.pool.get().is_some()
    }

    /// The pool, which the first caller's settings decide.
    pub(crate) fn pool_for(
        &self,
        settings: Settings,
        page_size: Option<usize>,
    ) -> Result<&Pool, Error> {
        let building = self.building.lock();
        let Some((pool, in_force)) = self.pool.get() else {
            unread_variables().iter().for_each(|warning| Host::get().report(ffi::WARNING, warning));
            let pool = settings.build(page_size)?;
            return Ok(&self.pool.get_or_init(|| (pool, settings)).0);
        };
        drop(building);
        if let Some(name) = settings.unmet_by(in_force) {
            let message = format!("the pool exists already, so this {name} is ignored");
            Host::get().report(ffi::WARNING, Error::new(message));
        }
        Ok(pool)
    }

    /// Keeps the words of a failure that SQLite can only give as a code.
    pub(crate) fn record_error(&self, code: ffi::Code, error: Error) {
        Host::get().report(code, &error);
        *self.last_error.lock() = Some(error);
    }
}

/// Returns the pool that the VFS uses in this process. There is none until a database has been
/// opened through the VFS or [`use_pool`] has been called.
pub fn pool() -> Option<Pool> {
    Process::current().pool.get().map(|(pool, _)| pool.clone())
}

/// Makes the VFS use `pool` instead of building its own. The pool may serve your own files too.
///
/// # Errors
/// Fails if the VFS already has a pool, so call this before you open a database.
pub fn use_pool(pool: Pool) -> Result<(), Error> {
    let process = Process::current();
    let _building = process.building.lock();
    let taken = |_| Error::new("the VFS has a pool already");
    process.pool.set((pool, Settings::default())).map_err(taken)
}
