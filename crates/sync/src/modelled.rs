//! The same primitives under loom. `real.rs` documents them.
#![allow(missing_docs)]

use std::ops::{Deref, DerefMut};
use std::sync::PoisonError;

use self::atomic::{AtomicU64, Ordering};
use crate::Deadline;
use crate::wakers::{Wakers, key, wake};

pub mod atomic {
    pub use loom::sync::atomic::{
        AtomicBool, AtomicPtr, AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicUsize, Ordering,
        fence,
    };
}

pub fn seq_cst_pair() {
    atomic::fence(Ordering::SeqCst);
}

#[derive(Debug, Default)]
pub struct Mutex<T>(loom::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    pub fn lock(&self) -> impl DerefMut<Target = T> + '_ {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn lock_until(&self, deadline: Deadline) -> Option<impl DerefMut<Target = T> + '_> {
        if deadline.has_passed() { self.0.try_lock().ok() } else { self.0.lock().ok() }
    }
}

#[derive(Debug, Default)]
pub struct RwLock<T>(loom::sync::RwLock<T>);

impl<T> RwLock<T> {
    pub fn new(value: T) -> Self {
        Self(loom::sync::RwLock::new(value))
    }

    pub fn read(&self) -> impl Deref<Target = T> + '_ {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn write(&self) -> impl DerefMut<Target = T> + '_ {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn read_until(&self, deadline: Deadline) -> Option<impl Deref<Target = T> + '_> {
        if deadline.has_passed() { self.0.try_read().ok() } else { self.0.read().ok() }
    }

    pub fn write_until(&self, deadline: Deadline) -> Option<impl DerefMut<Target = T> + '_> {
        if deadline.has_passed() { self.0.try_write().ok() } else { self.0.write().ok() }
    }
}

#[derive(Debug, Default)]
pub struct Spin(());

impl Spin {
    pub fn new() -> Self {
        Self(())
    }

    pub fn pause(&mut self) {
        loom::thread::yield_now();
    }

    pub fn rest(&mut self) {
        self.pause();
    }

    /// Always: parking is the part worth checking.
    pub fn is_spent(&self) -> bool {
        true
    }
}

/// One queue for each word, so that waking one word cannot hide a lost wake-up on another.
#[derive(Clone, Debug, Default)]
pub struct Parking {
    sleepers: std::sync::Arc<loom::sync::Mutex<(Vec<Sleeper>, Wakers)>>,
}

type Sleeper = (usize, std::sync::Arc<loom::sync::Condvar>);

impl Parking {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn wait(&self, word: &AtomicU64, expected: u64, deadline: Deadline) {
        let mut sleepers = self.sleepers.lock().unwrap();
        if word.load(Ordering::Relaxed) == expected && !deadline.has_passed() {
            let bell = std::sync::Arc::new(loom::sync::Condvar::new());
            sleepers.0.push((key(word), bell.clone()));
            drop(bell.wait(sleepers));
        }
    }

    pub fn wake_all(&self, word: &AtomicU64) {
        let mut sleepers = self.sleepers.lock().unwrap();
        for (_, bell) in sleepers.0.extract_if(.., |sleeper| sleeper.0 == key(word)) {
            bell.notify_one();
        }
        let tasks = sleepers.1.take(key(word), usize::MAX);
        drop(sleepers);
        wake(tasks);
    }

    pub(crate) fn with_wakers<T>(&self, _word: usize, work: impl FnOnce(&mut Wakers) -> T) -> T {
        work(&mut self.sleepers.lock().unwrap().1)
    }
}

#[derive(Debug, Default)]
pub struct AccessCheck(loom::cell::UnsafeCell<()>);

// SAFETY: the cell holds no data; it only tells loom who touched it.
unsafe impl Sync for AccessCheck {}

impl AccessCheck {
    pub fn read(&self) {
        self.0.with(|_| ());
    }

    pub fn write(&self) {
        self.0.with_mut(|_| ());
    }
}
