//! The empty frames of a partition.

use numapool_arena::{Arena, OutOfRoom, Placed};
use numapool_ids::Slot;
use numapool_sync::Mutex;
use numapool_sync::atomic::{AtomicU32, Ordering};

/// A stack of empty frames. At first it holds them all, with slot 0 on top.
///
/// Asking an empty list writes nothing. Each change reports the new length to a closure while the
/// list is still locked, so that a summary over many lists sees every list's changes in order.
#[derive(Debug)]
pub struct FreeList {
    /// Written only under the lock.
    len: AtomicU32,
    slots: Mutex<Placed<[Slot]>>,
}

impl FreeList {
    /// What each frame takes from the arena.
    pub const BYTES_PER_FRAME: usize = size_of::<Slot>();

    /// A list of all `frames` slots.
    pub fn new(frames: u32, arena: &Arena) -> Result<Self, OutOfRoom> {
        let slots = arena.slice(frames as usize, |i| Slot::from_index(frames as usize - 1 - i))?;
        Ok(Self { len: AtomicU32::new(frames), slots: Mutex::new(slots) })
    }

    /// The frames on the list.
    #[inline]
    pub fn len(&self) -> u32 {
        self.len.load(Ordering::Relaxed)
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Takes the frame that was put back last.
    #[inline]
    pub fn pop(&self, now_holds: impl FnOnce(u32)) -> Option<Slot> {
        if self.is_empty() {
            return None;
        }
        let slots = self.slots.lock();
        let len = self.len().checked_sub(1)?;
        self.len.store(len, Ordering::Relaxed);
        now_holds(len);
        Some(slots[len as usize])
    }

    /// Puts back a frame that is not on the list.
    ///
    /// # Panics
    /// If the list already holds every frame.
    pub fn push(&self, slot: Slot, now_holds: impl FnOnce(u32)) {
        let mut slots = self.slots.lock();
        let len = self.len();
        *slots.get_mut(len as usize).expect("a frame was released twice") = slot;
        self.len.store(len + 1, Ordering::Relaxed);
        now_holds(len + 1);
    }
}
