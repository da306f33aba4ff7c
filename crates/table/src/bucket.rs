//! One bucket's chain, and changing it under its lock.

use std::fmt;

use numapool_ids::{FrameId, PageId};
use numapool_sync::Spin;
use numapool_sync::atomic::{AtomicU32, Ordering};

const LOCKED: u32 = 1 << 31;
const END: u32 = LOCKED - 1;

/// What the table needs to know of frames. It asks only about frames that were once inserted.
pub trait Entries {
    /// Whether `frame` holds `page`.
    fn has(&self, frame: FrameId, page: PageId) -> bool;

    /// The frame's own link.
    fn link(&self, frame: FrameId) -> &Link;
}

/// The way to the next frame of a chain.
#[derive(Debug)]
pub struct Link(AtomicU32);

impl Link {
    /// A link to nothing.
    pub fn new() -> Self {
        Self(AtomicU32::new(END))
    }

    #[inline]
    pub(crate) fn raw(&self) -> FrameId {
        FrameId::new(self.0.load(Ordering::Relaxed))
    }

    /// As `raw`, and the frame that it names is seen with the page that it was inserted for.
    #[inline]
    pub(crate) fn acquire(&self) -> FrameId {
        FrameId::new(self.0.load(Ordering::Acquire))
    }

    #[inline]
    pub(crate) fn get(&self) -> Option<FrameId> {
        frame_in(self.raw())
    }

    #[inline]
    fn set(&self, frame: Option<FrameId>) {
        self.0.store(frame.map_or(END, FrameId::get), Ordering::Release);
    }
}

/// The frame that a link's raw value names, whether or not it is locked.
#[inline]
pub(crate) fn frame_in(raw: FrameId) -> Option<FrameId> {
    Some(FrameId::new(raw.get() & !LOCKED)).filter(|frame| frame.get() != END)
}

impl Default for Link {
    fn default() -> Self {
        Self::new()
    }
}

/// The locked bucket of one page.
pub struct Bucket<'t, E> {
    head: &'t Link,
    /// Written to `head` on release, which also unlocks it.
    first: Option<FrameId>,
    page: PageId,
    entries: &'t E,
}

impl<'t, E: Entries> Bucket<'t, E> {
    #[inline]
    pub(crate) fn lock(head: &'t Link, page: PageId, entries: &'t E) -> Self {
        let mut spin = Spin::new();
        let take = |word: u32| (word & LOCKED == 0).then_some(word | LOCKED);
        loop {
            if let Ok(word) = head.0.fetch_update(Ordering::Acquire, Ordering::Relaxed, take) {
                let first = (word != END).then_some(FrameId::new(word));
                return Self { head, first, page, entries };
            }
            spin.pause();
        }
    }

    /// The frame that the page is mapped to.
    #[inline]
    pub fn find(&self) -> Option<FrameId> {
        self.chain().find(|&frame| self.entries.has(frame, self.page))
    }

    /// Maps the page to `frame`, which must be in no bucket.
    ///
    /// # Panics
    /// If the id is too large.
    #[inline]
    pub fn insert(&mut self, frame: FrameId) {
        assert!(frame.get() < END, "frame ids are below 2^31 - 1");
        self.entries.link(frame).set(self.first);
        self.first = Some(frame);
    }

    /// Takes `frame` out of this bucket, if it is in it. Its link stays, for readers on their way.
    #[inline]
    pub fn remove(&mut self, frame: FrameId) {
        let next = self.entries.link(frame).get();
        if self.first == Some(frame) {
            self.first = next;
        } else {
            let mut links = self.chain().map(|other| self.entries.link(other));
            if let Some(link) = links.find(|link| link.get() == Some(frame)) {
                link.set(next);
            }
        }
    }

    #[inline]
    fn chain(&self) -> impl Iterator<Item = FrameId> {
        std::iter::successors(self.first, |&frame| self.entries.link(frame).get())
    }
}

impl<E> Drop for Bucket<'_, E> {
    #[inline]
    fn drop(&mut self) {
        self.head.set(self.first);
    }
}

impl<E> fmt::Debug for Bucket<'_, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Bucket({:?})", self.page)
    }
}
