//! Bytes that direct I/O accepts as a buffer.

use std::io::{self, IoSliceMut};
use std::ops::{Deref, DerefMut};

use crate::{Store, catch_panic, read_fully};

const ALIGNMENT: usize = 4096;

/// A growable array of bytes that starts on a 4 KiB boundary.
#[derive(Default)]
pub struct AlignedBytes {
    room: Vec<u8>,
    start: usize,
}

impl AlignedBytes {
    /// Up to `len` bytes of `store` from `offset` on: fewer only at its end.
    pub fn read(store: &dyn Store, offset: u64, len: usize) -> io::Result<Self> {
        let mut bytes = Self::default();
        bytes.reserve(len);
        bytes.room.resize(bytes.start + len, 0);
        let read = catch_panic(|| read_fully(store, &mut [IoSliceMut::new(&mut bytes)], offset))?;
        bytes.truncate(read);
        Ok(bytes)
    }

    /// Makes room for `total` bytes in all.
    pub fn reserve(&mut self, total: usize) {
        if self.room.capacity() - self.start < total {
            let mut room = Vec::<u8>::with_capacity(total + ALIGNMENT);
            let start = room.as_ptr().addr().wrapping_neg() % ALIGNMENT;
            room.resize(start, 0);
            room.extend_from_slice(self);
            *self = Self { room, start };
        }
    }

    /// Appends `bytes`.
    pub fn push(&mut self, bytes: &[u8]) {
        self.reserve(self.len() + bytes.len());
        self.room.extend_from_slice(bytes);
    }

    /// Keeps the first `len` bytes, and all the room.
    pub fn truncate(&mut self, len: usize) {
        self.room.truncate(self.start + len);
    }
}

impl Deref for AlignedBytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.room[self.start..]
    }
}

impl DerefMut for AlignedBytes {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.room[self.start..]
    }
}

impl std::fmt::Debug for AlignedBytes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "AlignedBytes({} bytes)", self.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_stays_aligned_and_whole_as_it_grows() {
        let mut bytes = AlignedBytes::default();
        for page in 0..100 {
            bytes.push(&[page; 512]);
            assert_eq!(bytes.as_ptr().addr() % ALIGNMENT, 0);
        }
        assert!(bytes.chunks(512).map(|page| page[511]).eq(0..100));
    }
}
