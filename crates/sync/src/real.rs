//! The primitives of a normal build.

use std::ops::{Deref, DerefMut};

use crossbeam_utils::{Backoff, CachePadded};
use parking_lot_core::{DEFAULT_PARK_TOKEN, DEFAULT_UNPARK_TOKEN};

use self::atomic::{AtomicU64, Ordering};
use crate::Deadline;
use crate::wakers::{Wakers, key, wake};

/// The atomics that protocol state is made of.
pub mod atomic {
    pub use std::sync::atomic::{
        AtomicBool, AtomicPtr, AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicUsize, Ordering,
        fence,
    };
}

/// Stands between a `SeqCst` write and a `SeqCst` read that must not be swapped.
///
/// The language already promises that, so this is nothing. Loom does not, and gets a fence.
#[inline(always)]
pub fn seq_cst_pair() {}

/// A lock that a panic does not poison.
#[derive(Debug, Default)]
pub struct Mutex<T>(parking_lot::Mutex<T>);

impl<T> Mutex<T> {
    /// An unlocked mutex.
    pub fn new(value: T) -> Self {
        Self(parking_lot::Mutex::new(value))
    }

    /// Waits for the lock.
    #[inline]
    pub fn lock(&self) -> impl DerefMut<Target = T> + '_ {
        self.0.lock()
    }

    /// Waits for the lock, but not past `deadline`.
    pub fn lock_until(&self, deadline: Deadline) -> Option<impl DerefMut<Target = T> + '_> {
        deadline.instant().map_or_else(|| Some(self.0.lock()), |at| self.0.try_lock_until(at))
    }
}

/// A reader-writer lock that a panic does not poison.
#[derive(Debug, Default)]
pub struct RwLock<T>(parking_lot::RwLock<T>);

impl<T> RwLock<T> {
    /// An unlocked lock.
    pub fn new(value: T) -> Self {
        Self(parking_lot::RwLock::new(value))
    }

    /// Waits for shared access.
    pub fn read(&self) -> impl Deref<Target = T> + '_ {
        self.0.read()
    }

    /// Waits for exclusive access.
    pub fn write(&self) -> impl DerefMut<Target = T> + '_ {
        self.0.write()
    }

    /// Waits for shared access, but not past `deadline`.
    pub fn read_until(&self, deadline: Deadline) -> Option<impl Deref<Target = T> + '_> {
        deadline.instant().map_or_else(|| Some(self.0.read()), |at| self.0.try_read_until(at))
    }

    /// Waits for exclusive access, but not past `deadline`.
    pub fn write_until(&self, deadline: Deadline) -> Option<impl DerefMut<Target = T> + '_> {
        deadline.instant().map_or_else(|| Some(self.0.write()), |at| self.0.try_write_until(at))
    }
}

/// Waits for another thread without sleeping.
#[derive(Debug, Default)]
pub struct Spin(Backoff);

impl Spin {
    /// A wait that has not begun.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// Pauses, longer each time, and in the end yields the CPU.
    #[inline]
    pub fn pause(&mut self) {
        self.0.snooze();
    }

    /// As [`pause`](Self::pause), but in the end sleeps for a moment: for a wait that may be long
    /// and that nobody will end with a wake-up.
    pub fn rest(&mut self) {
        if self.is_spent() {
            std::thread::sleep(std::time::Duration::from_micros(100));
        } else {
            self.pause();
        }
    }

    /// Whether it is time to park instead.
    #[inline]
    pub fn is_spent(&self) -> bool {
        self.0.is_completed()
    }
}

const SHARDS: usize = 64;

/// One table for the process, like `parking_lot`'s for threads, so that a word needs no room for it.
static WAKERS: [CachePadded<parking_lot::Mutex<Wakers>>; SHARDS] =
    [const { CachePadded::new(parking_lot::Mutex::new(Wakers::new())) }; SHARDS];

/// Puts threads and tasks to sleep on a word, as a futex does. Clones are the same place, and cost nothing.
#[derive(Clone, Debug, Default)]
pub struct Parking(());

impl Parking {
    /// A place where nobody sleeps.
    pub fn new() -> Self {
        Self(())
    }

    /// Sleeps until `word` is woken or the deadline passes, provided that it still holds
    /// `expected`. A change followed by [`wake_all`](Self::wake_all) is never missed. It may also
    /// return for no reason.
    pub fn wait(&self, word: &AtomicU64, expected: u64, deadline: Deadline) {
        let unchanged = || word.load(Ordering::Relaxed) == expected;
        let (token, until) = (DEFAULT_PARK_TOKEN, deadline.instant());
        // SAFETY: no lock lives at the address of `word`, and no callback panics or parks.
        unsafe { parking_lot_core::park(key(word), unchanged, || (), |_, _| (), token, until) };
    }

    /// Wakes every thread and task that sleeps on `word`.
    pub fn wake_all(&self, word: &AtomicU64) {
        // SAFETY: no lock lives at the address of `word`.
        unsafe { parking_lot_core::unpark_all(key(word), DEFAULT_UNPARK_TOKEN) };
        wake(self.with_wakers(key(word), |wakers| wakers.take(key(word), usize::MAX)));
    }

    pub(crate) fn with_wakers<T>(&self, word: usize, work: impl FnOnce(&mut Wakers) -> T) -> T {
        let hash = (word as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        work(&mut WAKERS[(hash >> (u64::BITS - SHARDS.ilog2())) as usize].lock())
    }
}

/// Stands for memory that loom cannot see, so that it reports a race on it. Otherwise nothing.
#[derive(Debug, Default)]
pub struct AccessCheck(());

impl AccessCheck {
    /// Notes a read of the memory.
    #[inline(always)]
    pub fn read(&self) {}

    /// Notes a write of the memory.
    #[inline(always)]
    pub fn write(&self) {}
}
