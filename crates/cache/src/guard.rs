//! What users hold while they use a page.

use std::fmt;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};

use numapool_descriptor::{Frame, ReadLatch, WriteLatch};
use numapool_ids::FrameId;

use crate::File;
use crate::log::PagePositions;

/// Where a page was last seen. Reading with it skips the page table.
///
/// Any value is safe: a stale or made-up hint only costs the ordinary look-up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FrameHint(pub(crate) FrameId);

impl FrameHint {
    /// The hint as a number, to keep in an atomic or beside a child pointer.
    #[inline]
    pub const fn to_bits(self) -> u32 {
        self.0.get()
    }

    /// The reverse of [`to_bits`](Self::to_bits).
    #[inline]
    pub const fn from_bits(bits: u32) -> Self {
        Self(FrameId::new(bits))
    }
}

impl Default for FrameHint {
    /// No idea.
    fn default() -> Self {
        Self::from_bits(u32::MAX)
    }
}

fn number_in(frame: Frame<'_>) -> u64 {
    frame.page().expect("a latched frame has its page").number()
}

/// Shared access to a page. It stays on the thread that took it.
#[must_use]
pub struct ReadGuard<'a> {
    latch: ReadLatch<'a>,
    file: &'a File,
    /// The file's, copied so that it stays in a register.
    page_len: usize,
}

impl<'a> ReadGuard<'a> {
    #[inline]
    pub(crate) fn new(file: &'a File, latch: ReadLatch<'a>) -> Self {
        Self { latch, file, page_len: file.page_len }
    }

    /// The page's number.
    pub fn page(&self) -> u64 {
        number_in(self.latch.frame())
    }

    /// A hint for finding this page again.
    #[inline]
    pub fn hint(&self) -> FrameHint {
        FrameHint(self.latch.frame().id())
    }

    /// Becomes a write guard if this is the page's only guard and the file may be written.
    /// Otherwise it is handed back. It never waits, and no writer comes in between.
    pub fn try_upgrade(self) -> Result<WriteGuard<'a>, Self> {
        if self.file.state.read_only {
            return Err(self);
        }
        let Self { latch, file, .. } = self;
        latch
            .try_upgrade()
            .map(|latch| WriteGuard::new(file, latch))
            .map_err(|latch| Self::new(file, latch))
    }
}

impl Deref for ReadGuard<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.latch.bytes()[..self.page_len]
    }
}

/// Exclusive access to a page. It stays on the thread that took it.
///
/// The page is dirty afterwards if the guard was dereferenced mutably or given a log position.
/// If the thread panics while it holds the guard, the page is poisoned.
#[must_use]
pub struct WriteGuard<'a> {
    /// `None` only while it is downgraded.
    latch: Option<WriteLatch<'a>>,
    file: &'a File,
    changed: bool,
    /// The file's checkpoint epoch when the guard was taken.
    epoch: u32,
}

impl<'a> WriteGuard<'a> {
    /// The page counts as dirty from here, not from its first change: an engine may log a change
    /// before it makes it, and a checkpoint that begins in between must wait for it.
    #[inline]
    pub(crate) fn new(file: &'a File, latch: WriteLatch<'a>) -> Self {
        if latch.found_clean() {
            let frame = latch.frame();
            file.cache.partition_of(frame).dirty.insert(frame.place().1);
        }
        Self { latch: Some(latch), file, changed: false, epoch: file.state.durability.epoch() }
    }

    /// The page's number.
    pub fn page(&self) -> u64 {
        number_in(self.latch().frame())
    }

    /// A hint for finding this page again.
    #[inline]
    pub fn hint(&self) -> FrameHint {
        FrameHint(self.latch().frame().id())
    }

    /// Records the log position of this change. The page will not reach its store before the log
    /// is durable up to there.
    pub fn set_log_position(&mut self, position: u64) {
        self.changed = true;
        self.positions().record(position, self.epoch);
    }

    /// Whether the page has had no change with a log position since its file's last checkpoint
    /// began, so that its next write could tear it with no full image in the log.
    ///
    /// The pool forgets this with the page: after an eviction the answer is yes again.
    pub fn is_first_change_since_checkpoint(&self) -> bool {
        self.positions().epoch() != self.epoch
    }

    /// Becomes a read guard. No writer comes in between.
    pub fn downgrade(mut self) -> ReadGuard<'a> {
        self.settle();
        let mut this = ManuallyDrop::new(self);
        ReadGuard::new(this.file, this.latch.take().expect("taken only here").downgrade())
    }

    /// Replaces the page with zeros, which also ends its poisoning.
    pub(crate) fn zeroed(mut self) -> Self {
        self.changed = true;
        let latch = self.latch_mut();
        latch.bytes_mut().fill(0);
        latch.cure();
        self
    }

    /// If nothing was changed, tells the latch, and takes back a dirty mark that was only for it.
    #[inline]
    fn settle(&mut self) {
        if self.changed || self.latch().is_unwinding() {
            return;
        }
        if self.latch().found_clean() {
            let frame = self.latch().frame();
            self.file.cache.partition_of(frame).dirty.remove(frame.place().1);
        }
        self.latch_mut().leave_unchanged();
    }

    fn positions(&self) -> &PagePositions {
        &self.file.cache.cold(self.latch().frame().id()).positions
    }

    #[inline]
    fn latch(&self) -> &WriteLatch<'a> {
        self.latch.as_ref().expect("a guard has its latch")
    }

    #[inline]
    fn latch_mut(&mut self) -> &mut WriteLatch<'a> {
        self.latch.as_mut().expect("a guard has its latch")
    }
}

impl Deref for WriteGuard<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.latch().bytes()[..self.file.page_len]
    }
}

impl DerefMut for WriteGuard<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        self.changed = true;
        let len = self.file.page_len;
        &mut self.latch_mut().bytes_mut()[..len]
    }
}

impl Drop for WriteGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        self.settle();
    }
}

impl fmt::Debug for ReadGuard<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ReadGuard({:?}, page {})", self.file.name(), self.page())
    }
}

impl fmt::Debug for WriteGuard<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "WriteGuard({:?}, page {})", self.file.name(), self.page())
    }
}
