//! The directory: from a biased page straight to its bytes, past the page table and the descriptor.
//!
//! It is one array, in which each file has a dense run that starts at a place of its own and may go
//! round many times. Runs overlap, so an entry holds a tag beside the page's address: the file and
//! the lap. A huge or sparse file thus costs nothing, and of two pages that share an entry one is
//! merely not listed.

use std::num::NonZero;
use std::ptr::NonNull;

use numapool_arena::{Arena, Circular, OutOfRoom};
use numapool_ids::{FileId, PageId};
use numapool_sync::atomic::AtomicU64;
use numapool_sync::atomic::Ordering::SeqCst;

/// An address has 48 bits, of which the lowest 9 are zero. The tag takes the other 25.
const FILE_BITS: u32 = 16;
const LAP_BITS: u32 = 9;
const TAG_MASK: u64 = (1 << (FILE_BITS + LAP_BITS)) - 1;
/// No tag is zero.
const EMPTY: u64 = 0;

pub(crate) struct Directory {
    entries: Circular<AtomicU64>,
    index_bits: u32,
}

/// Where the pages of one file are listed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Run {
    start: u64,
    /// No tag can name a later page.
    pages: u64,
    first_tag: Tag,
}

/// Where a page is listed, if it is.
#[derive(Clone, Copy)]
pub(crate) struct Entry<'d> {
    pub(crate) word: &'d AtomicU64,
    pub(crate) tag: Tag,
}

/// Tells the pages apart that share an entry.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tag(u64);

impl Directory {
    /// Spare entries keep the runs of several files apart.
    pub(crate) const fn entries_for(frames: usize) -> usize {
        frames.saturating_add(frames / 2).next_power_of_two()
    }

    pub(crate) fn new(frames: usize, arena: &Arena) -> Result<Self, OutOfRoom> {
        let entries = arena.circular(Self::entries_for(frames), |_| AtomicU64::new(EMPTY))?;
        Ok(Self { index_bits: entries.mask().trailing_ones(), entries })
    }

    /// The first files start at 0, ½, ¼ and ¾ of the array, and later ones halve the gaps.
    pub(crate) fn run_of(&self, file: FileId) -> Run {
        let start = u64::from(file.get().reverse_bits()) << self.index_bits >> u32::BITS;
        let tag = u64::from(file.get()) + 1;
        let pages =
            if tag >> FILE_BITS == 0 { (1 << (self.index_bits + LAP_BITS)) - start } else { 0 };
        Run { start, pages, first_tag: Tag(tag) }
    }

    /// The entries of a run's first pages, up to the end of the array, and their tag.
    pub(crate) fn first_lap(&self, run: Run) -> (&[AtomicU64], Tag) {
        let entries = &self.entries.as_slice()[run.start as usize..];
        (if run.pages == 0 { &[] } else { entries }, run.first_tag)
    }

    #[inline(always)]
    pub(crate) fn entry_in(&self, run: Run, number: u64) -> Option<Entry<'_>> {
        let place = (number < run.pages).then(|| run.start + number)?;
        let tag = Tag(place >> self.index_bits << FILE_BITS | run.first_tag.0);
        Some(Entry { word: self.entries.at(place as usize), tag })
    }

    fn entry(&self, page: PageId) -> Option<Entry<'_>> {
        self.entry_in(self.run_of(page.file()), page.number())
    }

    /// Lists `page` at `bytes`, in place of any other page that has its entry.
    pub(crate) fn list(&self, page: PageId, bytes: NonNull<u8>) {
        if let Some(entry) = self.entry(page)
            && let Some(value) = entry.tag.value_for(bytes)
        {
            bytes.expose_provenance();
            entry.word.store(value, SeqCst);
        }
    }

    /// The revoker's write in rule 3. A race may empty another page's entry, which does no harm.
    pub(crate) fn unlist(&self, page: PageId, bytes: NonNull<u8>) {
        if let Some(Entry { word, tag }) = self.entry(page)
            && tag.bytes_in(word.load(SeqCst)) == Some(bytes)
        {
            word.store(EMPTY, SeqCst);
        }
    }
}

impl Tag {
    /// `None` for an address that is too high, or not aligned.
    #[inline(always)]
    pub(crate) fn value_for(self, bytes: NonNull<u8>) -> Option<u64> {
        let address = bytes.addr().get() as u64;
        (address & !(!TAG_MASK >> FILE_BITS) == 0).then_some(address << FILE_BITS | self.0)
    }

    /// The address in the value of an entry, if that has this tag.
    #[inline(always)]
    pub(crate) fn bytes_in(self, value: u64) -> Option<NonNull<u8>> {
        let untagged = value ^ self.0;
        (untagged & TAG_MASK == 0).then(|| {
            // SAFETY: a value with a tag came from `list`, which stores no null address.
            let address = unsafe { NonZero::new_unchecked((untagged >> FILE_BITS) as usize) };
            NonNull::with_exposed_provenance(address)
        })
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::collections::HashMap;

    use super::*;

    fn at(address: usize) -> NonNull<u8> {
        NonNull::without_provenance(NonZero::new(address).unwrap())
    }

    fn page(file: u32, number: u64) -> PageId {
        PageId::new(FileId::new(file), number).unwrap()
    }

    fn find(directory: &Directory, page: PageId) -> Option<NonNull<u8>> {
        let (entry, (lap, tag)) =
            (directory.entry(page), directory.first_lap(directory.run_of(page.file())));
        if let Some(word) = lap.get(page.number() as usize) {
            assert!(
                entry.is_some_and(|entry| std::ptr::eq(entry.word, word) && entry.tag.0 == tag.0)
            );
        }
        entry.and_then(|entry| entry.tag.bytes_in(entry.word.load(SeqCst)))
    }

    #[test]
    fn no_page_is_found_at_the_address_of_another() {
        let mut random = fastrand::Rng::with_seed(1);
        for frames in [0, 1, 5, 1000] {
            let directory = Directory::new(frames, &Arena::heap()).unwrap();
            let len = Directory::entries_for(frames) as u64;
            let files = [0, 1, 2, (1 << FILE_BITS) - 2, (1 << FILE_BITS) - 1, PageId::FILES - 1];
            let laps = [0, 1, 510, 511, 512, 513, 1 << 25];
            let addresses = [512, 513, 1 << 47, (1 << 48) - 512, 1 << 48, 1 << 56];
            let (mut listed, mut found) = (HashMap::new(), 0);
            for _ in 0..20_000 {
                let number = random.choice(laps).unwrap() * len + random.u64(..len.min(3));
                let page = page(random.choice(files).unwrap(), number);
                let bytes = find(&directory, page);
                assert!(bytes.is_none() || bytes == listed.get(&page).copied(), "{page:?}");
                found += usize::from(bytes.is_some());
                if let Some(bytes) = listed.remove(&page) {
                    directory.unlist(page, bytes);
                    assert_eq!(find(&directory, page), None);
                } else {
                    listed.insert(page, at(random.choice(addresses).unwrap()));
                    directory.list(page, listed[&page]);
                }
            }
            assert!(found > 10, "only {found} look-ups found a page");
        }
    }

    #[test]
    fn files_of_one_size_that_fill_the_frames_are_listed_whole() {
        for files in [1, 2, 8, 256] {
            let directory = Directory::new(1024, &Arena::heap()).unwrap();
            let pages = || (0..1024).map(|n| (page(n % files, (n / files).into()), n as usize + 1));
            pages().for_each(|(page, nth)| directory.list(page, at(nth * 512)));
            assert!(pages().all(|(page, nth)| find(&directory, page) == Some(at(nth * 512))));
        }
    }
}
