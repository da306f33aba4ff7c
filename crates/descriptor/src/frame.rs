//! One frame: the few ways in which its descriptor is read and changed.

use std::fmt;
use std::ptr::NonNull;

use numapool_ids::{FrameId, PageId, PartitionId, Slot};
use numapool_sync::atomic::Ordering;

use crate::common::Common;
use crate::hot::Hot;
use crate::state::*;

/// A reference to a frame. It holds nothing: the frame may change pages at any time.
#[derive(Clone, Copy)]
pub struct Frame<'f> {
    pub(crate) common: &'f Common,
    pub(crate) hot: &'f Hot,
    pub(crate) bytes: NonNull<[u8]>,
    pub(crate) id: FrameId,
}

// SAFETY: `bytes` is dereferenced only under rules 1 and 2, which hold across threads.
unsafe impl Send for Frame<'_> {}
// SAFETY: as for `Send`.
unsafe impl Sync for Frame<'_> {}

impl Common {
    #[inline]
    pub(crate) fn frame(&self, id: FrameId) -> Option<Frame<'_>> {
        let (hot, bytes) = self.chunks.addresses(id)?;
        // SAFETY: `partitions` keeps the descriptors alive and in place, each with a page.
        Some(Frame { common: self, hot: unsafe { hot.as_ref() }, bytes, id })
    }

    /// The frame whose page lies at `address`.
    pub(crate) fn frame_at(&self, address: usize) -> Frame<'_> {
        self.chunks.id_at(address).and_then(|id| self.frame(id)).expect("a frame has this address")
    }
}

impl Frame<'_> {
    /// The frame's id.
    #[inline]
    pub fn id(self) -> FrameId {
        self.id
    }

    /// Its partition, and its slot there.
    #[inline]
    pub fn place(self) -> (PartitionId, Slot) {
        self.common.locate(self.id)
    }

    /// The address of its bytes. This gives no right to read or write them.
    #[inline]
    pub fn as_ptr(self) -> NonNull<u8> {
        self.bytes.cast()
    }

    /// The page that it held a moment ago.
    #[inline]
    pub fn page(self) -> Option<PageId> {
        PageId::from_bits(self.hot.tag.load(Ordering::Acquire))
    }

    /// Whether it held `page` a moment ago.
    #[inline]
    pub fn has(self, page: PageId) -> bool {
        self.hot.tag.load(Ordering::Acquire) == page.to_bits()
    }

    /// What it was doing a moment ago.
    #[inline]
    pub fn status(self) -> Status {
        let state = self.state();
        Status { state, usage: state.usage(&self.common.scale) }
    }

    /// Asks the CPU to fetch the descriptor.
    #[inline]
    pub fn prefetch(self) {
        numapool_sync::prefetch(self.hot);
    }

    #[inline]
    pub(crate) fn state(self) -> State {
        State(self.hot.state.load(Ordering::Acquire))
    }

    /// Replaces the state if it is still `old`; otherwise gives what it is.
    #[inline]
    pub(crate) fn replace(self, old: State, new: State) -> Result<(), State> {
        let word = &self.hot.state;
        word.compare_exchange(old.0, new.0, Ordering::SeqCst, Ordering::Acquire).map_err(State)?;
        if old.any(PARKED) && !new.any(PARKED) {
            self.common.parking.wake_all(word);
        }
        Ok(())
    }

    /// Applies `change` unless it declines. Either way, gives the state that it last saw.
    #[inline]
    pub(crate) fn try_update(
        self,
        change: impl Fn(State) -> Option<State>,
    ) -> Result<State, State> {
        let mut state = self.state();
        loop {
            match self.replace(state, change(state).ok_or(state)?) {
                Ok(()) => return Ok(state),
                Err(current) => state = current,
            }
        }
    }

    /// Applies `change` and wakes every sleeper. Gives the state before.
    #[inline]
    pub(crate) fn update_and_wake(self, change: impl Fn(State) -> State) -> State {
        let (Ok(old) | Err(old)) = self.try_update(|state| Some(change(state).without(PARKED)));
        old
    }

    /// Ends the announcements in `flags`. Whoever still means one wakes and repeats it.
    pub(crate) fn take_down(self, flags: u64) {
        if flags != 0 {
            let _ =
                self.try_update(|state| state.any(flags).then(|| state.without(flags | PARKED)));
        }
    }

    /// # Safety
    /// The caller may read the bytes by rule 2 for all of `'a`.
    #[inline]
    pub(crate) unsafe fn page_bytes<'a>(self) -> &'a [u8] {
        self.hot.access.read();
        // SAFETY: the page is initialised and alive (rule 7), and nobody writes it (rule 1).
        unsafe { self.bytes.as_ref() }
    }

    /// # Safety
    /// The caller owns `EXCLUSIVE` for all of `'a`, and has no other reference to the bytes.
    #[inline]
    pub(crate) unsafe fn page_bytes_mut<'a>(self) -> &'a mut [u8] {
        self.hot.access.write();
        // SAFETY: the page is initialised and alive (rule 7), and nobody reads it (rule 2).
        unsafe { &mut *self.bytes.as_ptr() }
    }
}

impl fmt::Debug for Frame<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Frame({}, {:?}, {:#x})", self.id, self.page(), self.state().0)
    }
}

/// A frame's state at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Status {
    state: State,
    usage: u8,
}

impl Status {
    /// The usage count, which an access raises and the clock lowers.
    pub fn usage(self) -> u8 {
        self.usage
    }

    /// Whether the frame holds a page's bytes.
    pub fn is_loaded(self) -> bool {
        self.state.any(VALID)
    }

    /// Whether the store may lack a change to the page.
    pub fn is_dirty(self) -> bool {
        self.state.any(DIRTY)
    }

    /// Whether the page was changed after its last write-back began.
    pub fn is_changed(self) -> bool {
        self.state.any(CHANGED)
    }

    /// Whether a thread panicked under the page's write latch.
    pub fn is_poisoned(self) -> bool {
        self.state.any(POISONED)
    }

    /// Whether readers currently latch the frame without writing to its descriptor.
    pub fn is_biased(self) -> bool {
        self.state.is_biased()
    }

    /// Whether readers' slots may hold the page, as they can for a while after its bias has ended.
    pub fn may_be_in_slots(self) -> bool {
        self.state.any(SLOTTED)
    }

    /// Whether the page has a pin or a counted latch. Those in readers' slots do not show.
    pub fn is_pinned(self) -> bool {
        self.state.any(READERS.mask() | PINS.mask())
            || (self.is_loaded() && self.state.any(EXCLUSIVE))
    }

    /// Whether the frame is being filled or written out.
    pub fn is_in_transfer(self) -> bool {
        self.state.any(WRITING) || (!self.is_loaded() && self.state.any(EXCLUSIVE))
    }
}
