//! An array that any number indexes.

use std::fmt;

use crate::{Arena, OutOfRoom, Placed};

/// An array whose length is a power of two. Indices wrap round, so none needs a check.
pub struct Circular<T> {
    values: Placed<[T]>,
    /// One less than the length.
    mask: usize,
}

impl Arena {
    /// Builds `len` values, rounded up to a power of two, as [`slice`](Self::slice) does.
    pub fn circular<T>(
        &self,
        len: usize,
        make: impl FnMut(usize) -> T,
    ) -> Result<Circular<T>, OutOfRoom> {
        let len = len.checked_next_power_of_two().ok_or(OutOfRoom::BEYOND_COUNTING)?;
        Ok(Circular { values: self.slice(len, make)?, mask: len - 1 })
    }
}

impl<T> Circular<T> {
    /// The bits of an index that count: one less than the length.
    #[inline]
    pub fn mask(&self) -> usize {
        self.mask
    }

    /// The values, once round.
    pub fn as_slice(&self) -> &[T] {
        &self.values
    }

    /// The value at `index`, modulo the length.
    #[inline]
    pub fn at(&self, index: usize) -> &T {
        // SAFETY: the mask is less than the length, and neither changes.
        unsafe { self.values.get_unchecked(index & self.mask) }
    }
}

impl<T: fmt::Debug> fmt::Debug for Circular<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.values.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_round_up_and_indices_wrap() {
        let circle = |len| Arena::heap().circular(len, |index| index);
        let (one, eight) = (circle(0).unwrap(), circle(5).unwrap());
        assert_eq!((one.mask(), *one.at(usize::MAX)), (0, 0));
        assert_eq!([7, 8, 13, usize::MAX].map(|index| *eight.at(index)), [7, 0, 5, 7]);
        assert!(circle(usize::MAX).is_err());
    }
}
