//! What users hold while they use a page.

use std::fmt;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};

use numapool_descriptor::{Frame, ReadLatch, WriteLatch};
use numapool_ids::FrameId;
use numapool_sync::atomic::Ordering;

use super::parts::FileInCache;
use crate::buffers::FrameMeta;
use crate::wal::{Epoch, Lsn};

/// Where a page was last seen. Reading with it starts to fetch the page before the look-up ends.
///
/// Any value is safe: a stale or made-up hint only costs the ordinary look-up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FrameHint(pub(super) FrameId);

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
    file: &'a FileInCache,
}

impl<'a> ReadGuard<'a> {
    #[inline]
    pub(super) fn new(file: &'a FileInCache, latch: ReadLatch<'a>) -> Self {
        Self::listed(file, latch.truncated(file.page_len))
    }

    /// For a latch from the file's listed pages, which has the right length already.
    #[inline(always)]
    pub(super) fn listed(file: &'a FileInCache, latch: ReadLatch<'a>) -> Self {
        Self { latch, file }
    }

    /// The page's number.
    pub fn page(&self) -> u64 {
        number_in(self.latch.frame())
    }

    /// A hint for finding this page again.
    #[inline]
    pub fn hint(&self) -> FrameHint {
        FrameHint(self.latch.id())
    }

    /// Becomes a write guard if this is the page's only guard and the file may be written.
    /// Otherwise it is handed back. It never waits, and no writer comes in between.
    pub fn try_upgrade(self) -> Result<WriteGuard<'a>, Self> {
        if self.file.state.read_only {
            return Err(self);
        }
        let Self { latch, file } = self;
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
        self.latch.bytes()
    }
}

/// Exclusive access to a page. It stays on the thread that took it.
///
/// The page is dirty afterwards if the guard was dereferenced mutably or given a log position.
/// A change that may be half made poisons the page, which is then neither read nor written. That is
/// one that ends in a panic, or that has no position although its file has been given one before.
#[must_use]
pub struct WriteGuard<'a> {
    /// `None` only while it is downgraded.
    latch: Option<WriteLatch<'a>>,
    file: &'a FileInCache,
    change: Change,
    logging: Logging,
    /// The file's epoch when the guard was taken.
    epoch: Epoch,
}

/// How much of the page may have changed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u32)]
enum Change {
    None,
    Partial,
    Whole,
}

/// What the engine has said about a change's log record.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
enum Logging {
    Unsaid,
    Logged,
    Unlogged,
}

impl<'a> WriteGuard<'a> {
    /// The page counts as dirty from here, not from its first change: an engine may log a change
    /// before it makes it, and a checkpoint that begins in between must wait for it.
    #[inline]
    pub(super) fn new(file: &'a FileInCache, latch: WriteLatch<'a>) -> Self {
        // A latch that unwinding would have to drop lives in memory, and is then copied twice more.
        let latch = ManuallyDrop::new(latch);
        if latch.found_clean() {
            file.buffers.mark_dirty(&file.state, latch.frame().id());
        }
        let (epoch, logging) = (file.state.wal.epoch(), Logging::Unsaid);
        Self {
            latch: Some(ManuallyDrop::into_inner(latch)),
            file,
            change: Change::None,
            logging,
            epoch,
        }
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
        (self.change, self.logging) = (self.change.max(Change::Partial), Logging::Logged);
        let (lsn, node) = (Lsn::new(position), self.file.buffers.node_of(self.latch().frame()));
        self.file.state.wal.record(lsn, self.epoch, node);
        if !self.meta().lsn.was_logged_in(self.epoch) {
            self.file.state.wal.images.insert(self.page(), self.epoch);
        }
        self.meta().lsn.record(lsn, self.epoch);
    }

    /// Says that this change needs no log record, as a hint bit or a change that recovery replays.
    /// The log then has no image with which to mend the page if its next write is torn.
    pub fn mark_unlogged(&mut self) {
        if self.logging == Logging::Unsaid {
            self.logging = Logging::Unlogged;
        }
    }

    /// Whether the page has had no change with a log position since its file's last checkpoint
    /// began, so that its next write could tear it with no full image in the log.
    ///
    /// It is true once for each page and checkpoint, however often the page is evicted.
    pub fn is_first_change_since_checkpoint(&self) -> bool {
        !self.meta().lsn.was_logged_in(self.epoch)
            && !self.file.state.wal.images.contains(self.page(), self.epoch)
    }

    /// Becomes a read guard. No writer comes in between.
    pub fn downgrade(mut self) -> ReadGuard<'a> {
        self.settle();
        let mut this = ManuallyDrop::new(self);
        ReadGuard::new(this.file, this.latch.take().expect("taken only here").downgrade())
    }

    /// Replaces the page with zeros, which also ends its poisoning.
    pub(super) fn zeroed(file: &'a FileInCache, mut latch: WriteLatch<'a>) -> Self {
        latch.bytes_mut().fill(0);
        latch.cure();
        let mut guard = Self::new(file, latch);
        guard.change = Change::Whole;
        guard
    }

    /// Tells the latch what became of the page, unless that is an ordinary change.
    #[inline]
    fn settle(&mut self) {
        let is_ordinary = self.change == Change::Partial && !std::thread::panicking();
        if !is_ordinary || self.lacks_lsn() {
            self.settle_otherwise();
        }
    }

    #[inline(never)]
    fn settle_otherwise(&mut self) {
        let file = &*self.file.state;
        if self.latch().will_poison() || (self.change != Change::None && self.lacks_lsn()) {
            self.poison();
        } else if self.change == Change::Whole {
            let number = self.page();
            file.recovery.restore(|lost| lost == number, || file.wal.epoch());
        } else if self.change == Change::None {
            if self.latch().found_clean() {
                self.file.buffers.unmark_dirty(self.latch().frame());
            }
            self.latch_mut().leave_unchanged();
        }
    }

    #[inline]
    fn lacks_lsn(&self) -> bool {
        self.logging == Logging::Unsaid && self.file.state.wal.has_lsns()
    }

    #[cold]
    fn poison(&mut self) {
        let has_changes = !self.latch().found_clean() || self.logging == Logging::Logged;
        self.meta().poisoned_with_changes.store(has_changes, Ordering::Relaxed);
        self.latch_mut().poison();
    }

    fn meta(&self) -> &FrameMeta {
        self.file.buffers.meta(self.latch().frame().id())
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
        self.change = self.change.max(Change::Partial);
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
        write!(f, "ReadGuard({:?}, page {})", self.file.state.name, self.page())
    }
}

impl fmt::Debug for WriteGuard<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "WriteGuard({:?}, page {})", self.file.state.name, self.page())
    }
}
