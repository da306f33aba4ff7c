//! A page's identity in one word.

use std::fmt;

use crate::FileId;

const NUMBER_BITS: u32 = 40;

/// A page of a file. Ids sort in file order: by file, then by page number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PageId(u64);

impl PageId {
    /// Page numbers are below this.
    pub const PAGES_PER_FILE: u64 = 1 << NUMBER_BITS;

    /// File ids are below this. One id is left out so that no page's bits are all ones.
    pub const FILES: u32 = (1 << (64 - NUMBER_BITS)) - 1;

    /// Page `number` of `file`, or `None` if either is past its limit.
    #[inline]
    pub const fn new(file: FileId, number: u64) -> Option<Self> {
        if file.get() < Self::FILES && number < Self::PAGES_PER_FILE {
            Some(Self((file.get() as u64) << NUMBER_BITS | number))
        } else {
            None
        }
    }

    /// The file that holds the page.
    #[inline]
    pub const fn file(self) -> FileId {
        FileId::new((self.0 >> NUMBER_BITS) as u32)
    }

    /// The page's number within its file.
    #[inline]
    pub const fn number(self) -> u64 {
        self.0 & (Self::PAGES_PER_FILE - 1)
    }

    /// The id as one word, never `u64::MAX`. Neighbouring pages differ by one.
    #[inline]
    pub const fn to_bits(self) -> u64 {
        self.0
    }

    /// The reverse of [`to_bits`](Self::to_bits); `None` for a word that names no page.
    #[inline]
    pub const fn from_bits(bits: u64) -> Option<Self> {
        if Self(bits).file().get() < Self::FILES { Some(Self(bits)) } else { None }
    }
}

impl fmt::Debug for PageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "page {} of file {}", self.number(), self.file())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_page_of_the_last_file_survives_packing() {
        let (file, number) = (FileId::new(PageId::FILES - 1), PageId::PAGES_PER_FILE - 1);
        let page = PageId::new(file, number).unwrap();
        assert_eq!((page.file(), page.number()), (file, number));
        assert_eq!(PageId::from_bits(page.to_bits()), Some(page));
    }

    #[test]
    fn nothing_past_a_limit_is_a_page() {
        assert_eq!(PageId::new(FileId::new(PageId::FILES), 0), None);
        assert_eq!(PageId::new(FileId::new(0), PageId::PAGES_PER_FILE), None);
        assert_eq!(PageId::from_bits(u64::MAX), None);
    }
}
