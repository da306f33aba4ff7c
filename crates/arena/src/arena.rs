//! Handing out room.

use std::alloc::{self, Layout};
use std::fmt;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::placed::{Owner, Placed, RawBytes};

/// A source of room. Clones draw on the same room, and room is never handed out twice.
#[derive(Clone)]
pub struct Arena(Option<Arc<Block>>);

struct Block {
    start: NonNull<u8>,
    len: usize,
    used: AtomicUsize,
    _owner: Owner,
}

// SAFETY: a block only hands out disjoint ranges, and touches none of them.
unsafe impl Send for Block {}
// SAFETY: as for `Send`.
unsafe impl Sync for Block {}

/// Memory from the global allocator, as an owner.
struct Heap(NonNull<u8>, Layout);

// SAFETY: the pointer is only ever freed.
unsafe impl Send for Heap {}
// SAFETY: as for `Send`.
unsafe impl Sync for Heap {}

impl Drop for Heap {
    fn drop(&mut self) {
        // SAFETY: `Arena::reserve` allocated it with this layout.
        unsafe { alloc::dealloc(self.0.as_ptr(), self.1) }
    }
}

/// An arena had no room for a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfRoom {
    wanted: usize,
}

impl OutOfRoom {
    pub(crate) const BEYOND_COUNTING: Self = Self { wanted: usize::MAX };
}

impl fmt::Display for OutOfRoom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "no room for {} bytes of memory", self.wanted)
    }
}

impl std::error::Error for OutOfRoom {}

impl Arena {
    /// An arena that takes each request from the global allocator.
    pub fn heap() -> Self {
        Self(None)
    }

    /// An arena over `len` bytes at `start`. `owner` is dropped after the last value in them.
    ///
    /// # Safety
    /// The bytes are initialised, stay valid for reads and writes until `owner` is dropped, and
    /// are read and written by nothing else.
    pub unsafe fn over(start: NonNull<u8>, len: usize, owner: Arc<dyn Send + Sync>) -> Self {
        Self(Some(Arc::new(Block { start, len, used: AtomicUsize::new(0), _owner: owner })))
    }

    /// The most room that `len` values of `T` take in an arena, alignment included.
    pub const fn room_for<T>(len: usize) -> usize {
        size_of::<T>().saturating_mul(len).saturating_add(align_of::<T>())
    }

    /// Moves `value` into the arena.
    pub fn value<T>(&self, value: T) -> Result<Placed<T>, OutOfRoom> {
        let (start, owner) = self.reserve(Layout::new::<T>())?;
        let start = start.cast::<T>();
        // SAFETY: the room is fresh, and sized and aligned for a `T`.
        unsafe {
            start.write(value);
            Ok(Placed::new(start, owner))
        }
    }

    /// Builds `len` values in the arena. If `make` panics, those before it are leaked.
    pub fn slice<T>(
        &self,
        len: usize,
        mut make: impl FnMut(usize) -> T,
    ) -> Result<Placed<[T]>, OutOfRoom> {
        let layout = Layout::array::<T>(len).map_err(|_| OutOfRoom::BEYOND_COUNTING)?;
        let (start, owner) = self.reserve(layout)?;
        let start = start.cast::<T>();
        for index in 0..len {
            let value = make(index);
            // SAFETY: the room is fresh, and sized and aligned for `len` values.
            unsafe { start.add(index).write(value) };
        }
        // SAFETY: all `len` values were just written.
        Ok(unsafe { Placed::new(NonNull::slice_from_raw_parts(start, len), owner) })
    }

    /// Takes `len` initialised bytes without touching them, aligned to the power of two `align`.
    pub fn bytes(&self, len: usize, align: usize) -> Result<RawBytes, OutOfRoom> {
        let layout = Layout::from_size_align(len, align).map_err(|_| OutOfRoom { wanted: len })?;
        let (start, owner) = self.reserve(layout)?;
        Ok(RawBytes::new(start, len, owner))
    }

    fn reserve(&self, layout: Layout) -> Result<(NonNull<u8>, Owner), OutOfRoom> {
        let full = OutOfRoom { wanted: layout.size() };
        let Some(block) = &self.0 else {
            let layout =
                Layout::from_size_align(layout.size().max(1), layout.align()).map_err(|_| full)?;
            // SAFETY: the size is not zero.
            let start = NonNull::new(unsafe { alloc::alloc_zeroed(layout) }).ok_or(full)?;
            return Ok((start, Arc::new(Heap(start, layout))));
        };
        let base = block.start.addr().get();
        let mut offset = 0;
        let advance = |used: usize| {
            offset = (base + used).checked_next_multiple_of(layout.align())? - base;
            offset.checked_add(layout.size()).filter(|&end| end <= block.len)
        };
        block.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, advance).map_err(|_| full)?;
        // SAFETY: `offset` is within the block.
        Ok((unsafe { block.start.add(offset) }, block.clone()))
    }
}

impl fmt::Debug for Arena {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            None => f.write_str("Arena(heap)"),
            Some(block) => write!(f, "Arena({:?} of {} bytes)", block.used, block.len),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn block(len: usize) -> (Arena, std::sync::Weak<RawBytes>) {
        let bytes = Arc::new(Arena::heap().bytes(len, 64).unwrap());
        let alive = Arc::downgrade(&bytes);
        // SAFETY: the bytes are fresh, and the arena is their only user.
        (unsafe { Arena::over(bytes.start(), len, bytes) }, alive)
    }

    #[test]
    fn room_is_aligned_and_runs_out() {
        let (arena, _) = block(64);
        let _odd = arena.value(1u8).unwrap();
        let words = arena.slice(7, |i| i as u64).unwrap();
        assert!(words.as_ptr().is_aligned());
        assert_eq!(arena.value(1u8).unwrap_err(), OutOfRoom { wanted: 1 });
        assert!(arena.slice(usize::MAX, |_| 0u64).is_err());
    }

    #[test]
    fn the_memory_outlives_its_last_value_and_values_are_dropped() {
        let (arena, alive) = block(64);
        let counted = Arc::new(());
        let first = arena.value(counted.clone()).unwrap().share();
        let second = first.clone();
        drop((arena, first));
        assert!(alive.upgrade().is_some());
        assert_eq!(Arc::strong_count(&second), 2);
        drop(second);
        assert!(alive.upgrade().is_none());
        assert_eq!(Arc::strong_count(&counted), 1);
    }
}
