//! Changing how many frames a cache uses.

use std::fmt;
use std::ops::Deref;
use std::time::Duration;

use numapool_sync::Deadline;

use super::cache::Cache;
use crate::buffers::Partition;
use crate::error::{Error, ErrorKind, Result};
use crate::maintenance::Shrink;
use crate::worker::Worker;

/// The sole right to resize a cache. Readers and writers go on meanwhile.
///
/// Each partition uses its first so many frames. The cache touches the bytes of no other, so their
/// memory may be absent. The methods take a number of frames for each partition, and panic if one
/// is missing, is zero, or is more than the partition has room for.
pub struct Resizer<'c> {
    cache: &'c Cache,
    frames_before: usize,
    _alone: Box<dyn Deref<Target = ()> + 'c>,
}

impl Cache {
    /// Waits up to `timeout` for any other [`Resizer`] to be dropped.
    pub fn resizer(&self, timeout: Duration) -> Result<Resizer<'_>> {
        let alone = self.resizing.lock_until(Deadline::after(timeout));
        let alone =
            alone.ok_or_else(|| Error::new(ErrorKind::Timeout, "another resize is under way"))?;
        self.check_open()?;
        Ok(Resizer { cache: self, frames_before: self.frames(), _alone: Box::new(alone) })
    }
}

impl Resizer<'_> {
    /// Makes each partition use at least so many `frames`.
    pub fn grow(&mut self, frames: &[u32]) {
        let (sizes, buffers) = (self.blend(frames, u32::max), self.cache.buffers());
        // Whoever looks for a file's pages must cover a frame before a miss can get it.
        buffers.set_sizes(&sizes);
        buffers.allocator.resize(&sizes);
        self.cache.file_table().set_frames(buffers.frame_count());
    }

    /// Makes each partition use at most so many `frames`. The hottest pages move into those that
    /// stay, and the others are written if need be and evicted.
    ///
    /// It goes in steps, and tells `shrunk` the frames of each partition after each. It fails, at
    /// the size that it has reached, if that does or once it has been held up for the wait timeout.
    pub fn shrink(
        &mut self,
        worker: &Worker,
        frames: &[u32],
        mut shrunk: impl FnMut(&[u32]) -> Result<()>,
    ) -> Result<()> {
        let (cache, targets) = (self.cache, self.blend(frames, u32::min));
        if targets == cache.buffers().sizes() {
            return Ok(());
        }
        Shrink::new(&cache.layers.maintainer, worker, targets).run(&mut |sizes| {
            cache.file_table().set_frames(cache.frames());
            shrunk(sizes)
        })
    }

    fn blend(&self, frames: &[u32], choose: fn(u32, u32) -> u32) -> Vec<u32> {
        let partitions = || self.cache.buffers().partitions().map(|(_, partition)| partition);
        assert_eq!(frames.len(), partitions().count(), "one size for each partition");
        let blend = |(partition, &wanted): (&Partition, &u32)| {
            assert!((1..=partition.capacity()).contains(&wanted), "{wanted} frames do not fit");
            choose(partition.frames() as u32, wanted)
        };
        partitions().zip(frames).map(blend).collect()
    }
}

impl Drop for Resizer<'_> {
    fn drop(&mut self) {
        if self.cache.frames() != self.frames_before {
            self.cache.restart_estimates();
        }
    }
}

impl fmt::Debug for Resizer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Resizer").field(&self.cache.buffers().sizes()).finish()
    }
}
