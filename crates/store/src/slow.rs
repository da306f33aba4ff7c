//! A device of known speed.

use std::io::{self, IoSliceMut};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crate::{Metadata, Store};

/// Gives each read, write and sync of another store a fixed latency, whatever its length, and serves only so many at once.
///
/// It takes at most parallelism ÷ latency operations a second, in the order of their arrival.
#[derive(Debug)]
pub struct SlowStore<S> {
    inner: S,
    latency: Duration,
    start: Instant,
    /// When each lane is next free, after `start`. Booking by the clock keeps oversleeping from lowering the capacity.
    lanes: Mutex<Box<[Duration]>>,
}

impl<S: Store> SlowStore<S> {
    /// Wraps `inner`. A parallelism of 0 counts as 1.
    pub fn new(inner: S, latency: Duration, parallelism: usize) -> Self {
        let lanes = Mutex::new(vec![Duration::ZERO; parallelism.max(1)].into());
        Self { inner, latency, start: Instant::now(), lanes }
    }

    fn after_wait(&self) -> &S {
        let mut lanes = self.lanes.lock().unwrap_or_else(PoisonError::into_inner);
        let done = lanes[0].max(self.start.elapsed()).saturating_add(self.latency);
        // With one latency for all, the lane booked last is free last.
        lanes[0] = done;
        lanes.rotate_left(1);
        drop(lanes);
        thread::sleep(done.saturating_sub(self.start.elapsed()));
        &self.inner
    }
}

impl<S: Store> Store for SlowStore<S> {
    fn size(&self) -> io::Result<u64> {
        self.inner.size()
    }

    fn set_size(&self, bytes: u64) -> io::Result<()> {
        self.inner.set_size(bytes)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.after_wait().read_at(buffer, offset)
    }

    fn write_at(&self, buffer: &[u8], offset: u64) -> io::Result<usize> {
        self.after_wait().write_at(buffer, offset)
    }

    fn sync(&self) -> io::Result<()> {
        self.after_wait().sync()
    }

    fn read_vectored_at(&self, buffers: &mut [IoSliceMut<'_>], offset: u64) -> io::Result<usize> {
        self.after_wait().read_vectored_at(buffers, offset)
    }

    fn fills_buffers(&self) -> bool {
        self.inner.fills_buffers()
    }

    fn metadata(&self) -> io::Result<Metadata> {
        self.inner.metadata()
    }

    fn is_unlinked(&self) -> io::Result<bool> {
        self.inner.is_unlinked()
    }

    fn allocate(&self, bytes: Range<u64>) -> io::Result<()> {
        self.inner.allocate(bytes)
    }

    fn deallocate(&self, bytes: Range<u64>) -> io::Result<()> {
        self.inner.deallocate(bytes)
    }
}
