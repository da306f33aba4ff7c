//! Owning what was put in an arena.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;

/// Keeps memory mapped or allocated for as long as it is held.
pub(crate) type Owner = Arc<dyn Send + Sync>;

/// A value in an arena, owned as by a `Box`.
pub struct Placed<T: ?Sized> {
    value: NonNull<T>,
    _owns: PhantomData<T>,
    _memory: Owner,
}

// SAFETY: it owns its value, as a `Box` does.
unsafe impl<T: ?Sized + Send> Send for Placed<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: ?Sized + Sync> Sync for Placed<T> {}

impl<T: ?Sized> Placed<T> {
    /// # Safety
    /// `value` is initialised, is used by nothing else, and lives as long as `memory`.
    pub(crate) unsafe fn new(value: NonNull<T>, memory: Owner) -> Self {
        Self { value, _owns: PhantomData, _memory: memory }
    }

    /// Gives up changing the value, for handles that can be cloned.
    pub fn share(self) -> Shared<T> {
        Shared { value: self.value, _placed: Arc::new(self) }
    }
}

impl<T: ?Sized> Deref for Placed<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the contract of `new`.
        unsafe { self.value.as_ref() }
    }
}

impl<T: ?Sized> DerefMut for Placed<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the contract of `new`.
        unsafe { self.value.as_mut() }
    }
}

impl<T: ?Sized> Drop for Placed<T> {
    fn drop(&mut self) {
        // SAFETY: the contract of `new`; the memory is released after this.
        unsafe { self.value.drop_in_place() }
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for Placed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

/// A value in an arena, owned as by an `Arc`, and reached without passing through the heap.
pub struct Shared<T: ?Sized> {
    value: NonNull<T>,
    _placed: Arc<Placed<T>>,
}

// SAFETY: it shares its value, as an `Arc` does.
unsafe impl<T: ?Sized + Send + Sync> Send for Shared<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: ?Sized + Send + Sync> Sync for Shared<T> {}

impl<T: ?Sized> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self { value: self.value, _placed: self._placed.clone() }
    }
}

impl<T: ?Sized> Deref for Shared<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: `_placed` keeps the value alive, and nothing borrows it mutably.
        unsafe { self.value.as_ref() }
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for Shared<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

/// Initialised bytes in an arena. Their holder decides who may touch which of them, and when.
pub struct RawBytes {
    start: NonNull<u8>,
    len: usize,
    _memory: Owner,
}

// SAFETY: it gives out only a raw pointer.
unsafe impl Send for RawBytes {}
// SAFETY: as for `Send`.
unsafe impl Sync for RawBytes {}

impl RawBytes {
    pub(crate) fn new(start: NonNull<u8>, len: usize, memory: Owner) -> Self {
        Self { start, len, _memory: memory }
    }

    /// The first byte. The pointer is valid for as long as `self` lives.
    #[inline]
    pub fn start(&self) -> NonNull<u8> {
        self.start
    }

    /// Turns the bytes into an owned slice, which safe code can read and write.
    pub fn into_slice(self) -> Placed<[u8]> {
        let bytes = NonNull::slice_from_raw_parts(self.start, self.len);
        // SAFETY: the contract of `Placed::new`. An arena's room is initialised and is handed out
        // once, and its only handle is consumed here.
        unsafe { Placed::new(bytes, self._memory) }
    }
}

impl fmt::Debug for RawBytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RawBytes({} at {:p})", self.len, self.start)
    }
}
