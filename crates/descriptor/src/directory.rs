//! The directory: from a biased page straight to its bytes, past the page table and the descriptor.
//!
//! It is one array, in which each file has a dense run that starts at a place of its own and wraps
//! round. Runs may overlap, so an entry also says whose it is. A huge or sparse file thus costs
//! nothing, and a page that finds its entry taken is merely not listed.
//!
//! A page's *key* is its place in its run, with the file and the laps round the array above that.
//! Its entry is its address less the key, shifted so that file and laps fill the bits that an
//! address leaves free. Adding any other key back gives a number that is too large for an address.

use std::num::NonZero;
use std::ptr::NonNull;

use numapool_arena::{Arena, Circular, OutOfRoom};
use numapool_ids::{FileId, PageId};
use numapool_sync::atomic::AtomicU64;
use numapool_sync::atomic::Ordering::{Relaxed, SeqCst};

/// An entry holds an address of 48 bits, whose lowest 9 are zero.
const ALIGNMENT_BITS: u32 = 9;
const ADDRESS_BITS: u32 = 48 - ALIGNMENT_BITS;
const LAP_BITS: u32 = 9;
const FILE_BITS: u32 = u64::BITS - ADDRESS_BITS - LAP_BITS;
/// In place of the address in an empty entry.
const NOWHERE: u64 = (1 << ADDRESS_BITS) - 1;

pub(crate) struct Directory {
    entries: Circular<AtomicU64>,
    /// Shifts a key into place. A multiplication takes fewer instructions than a variable shift.
    scale: u64,
}

/// Where the pages of one file are listed. [`Frames::run_of`](crate::Frames::run_of) gives it, and
/// it names the right pages only in those frames.
#[derive(Clone, Copy, Debug)]
pub struct FileRun {
    first_key: u64,
    /// Later pages are never listed.
    pages: u64,
}

/// A page's entry, and what it held a moment ago.
#[derive(Clone, Copy)]
pub(crate) struct Listing<'d> {
    entry: &'d AtomicU64,
    value: u64,
    shifted_key: u64,
}

impl Directory {
    /// Spare entries keep the runs of several files apart.
    pub(crate) const fn entries_for(frames: usize) -> usize {
        frames.saturating_add(frames / 2).next_power_of_two()
    }

    pub(crate) fn new(frames: usize, arena: &Arena) -> Result<Self, OutOfRoom> {
        let len = Self::entries_for(frames);
        let scale = (1 << ADDRESS_BITS) / len as u64;
        let empty = |index| AtomicU64::new(NOWHERE.wrapping_sub(index as u64 * scale));
        Ok(Self { entries: arena.circular(len, empty)?, scale })
    }

    /// The first files start at 0, ½, ¼ and ¾ of the array, and later ones halve the gaps.
    pub(crate) fn run_of(&self, file: FileId) -> FileRun {
        let (len, file) = (self.entries.mask() as u64 + 1, file.get());
        if file >> FILE_BITS != 0 {
            return FileRun { first_key: 0, pages: 0 };
        }
        let start = (u64::from(file.reverse_bits()) * len) >> u32::BITS;
        let span = len << LAP_BITS;
        FileRun { first_key: u64::from(file) * span + start, pages: span - len }
    }

    #[inline(always)]
    pub(crate) fn look_up(&self, run: FileRun, number: u64) -> Option<Listing<'_>> {
        let key = (number < run.pages).then(|| run.first_key + number)?;
        let entry = self.entries.at(key as usize);
        Some(Listing {
            entry,
            value: entry.load(Relaxed),
            shifted_key: key.wrapping_mul(self.scale),
        })
    }

    /// Lists `page` at `bytes`, in place of any other page that has its entry.
    pub(crate) fn list(&self, page: PageId, bytes: NonNull<u8>) {
        let address = bytes.expose_provenance().get() as u64;
        if let Some(listing) = self.look_up(self.run_of(page.file()), page.number())
            && address.trailing_zeros() >= ALIGNMENT_BITS
            && address >> ALIGNMENT_BITS < NOWHERE
        {
            listing.entry.store(listing.value_for(bytes), SeqCst);
        }
    }

    /// The revoker's write in rule 3. A race may empty another page's entry, which does no harm.
    pub(crate) fn unlist(&self, page: PageId, bytes: NonNull<u8>) {
        if let Some(listing) = self.look_up(self.run_of(page.file()), page.number())
            && listing.entry.load(SeqCst) == listing.value_for(bytes)
        {
            listing.entry.store(NOWHERE.wrapping_sub(listing.shifted_key), SeqCst);
        }
    }
}

impl Listing<'_> {
    /// The bytes of the frame in which the page was listed, if it was.
    #[inline(always)]
    pub(crate) fn bytes(self) -> Option<NonNull<u8>> {
        let packed = self.value.wrapping_add(self.shifted_key);
        (packed < NOWHERE).then(|| {
            // SAFETY: only `list` stores an address below `NOWHERE`, and that was not null.
            let address = unsafe { NonZero::new_unchecked((packed << ALIGNMENT_BITS) as usize) };
            NonNull::with_exposed_provenance(address)
        })
    }

    /// Whether the page was listed at `bytes`.
    #[inline(always)]
    pub(crate) fn is_at(self, bytes: NonNull<u8>) -> bool {
        self.bytes() == Some(bytes)
    }

    /// The reader's read in rule 3.
    #[inline(always)]
    pub(crate) fn still_stands(self) -> bool {
        self.entry.load(SeqCst) == self.value
    }

    fn value_for(self, bytes: NonNull<u8>) -> u64 {
        (bytes.addr().get() as u64 >> ALIGNMENT_BITS).wrapping_sub(self.shifted_key)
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
        directory.look_up(directory.run_of(page.file()), page.number())?.bytes()
    }

    #[test]
    fn no_page_is_found_at_the_address_of_another() {
        let mut random = fastrand::Rng::with_seed(1);
        for frames in [0, 1, 5, 1000] {
            let directory = Directory::new(frames, &Arena::heap()).unwrap();
            let len = Directory::entries_for(frames) as u64;
            let files = [0, 1, 2, (1 << FILE_BITS) - 1, 1 << FILE_BITS, PageId::FILES - 1];
            let laps = [0, 1, 510, 511, 512, 513, 1 << 25];
            let addresses = [512, 513, 1 << 47, (1 << 48) - 1024, (1 << 48) - 512, 1 << 56];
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
