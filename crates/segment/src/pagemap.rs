//! Which pages of one range are present, at a cost that the rest of the process does not raise.

use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use crate::mapping::{Mapping, base_page_size};

// From `linux/fs.h`.
const PAGEMAP_SCAN: libc::Ioctl = libc::_IOWR::<ScanArguments>(b'f' as u32, 16);
const PAGE_IS_PRESENT: u64 = 1 << 3;
const PAGE_IS_SWAPPED: u64 = 1 << 4;
const PAGE_IS_PFNZERO: u64 = 1 << 5;
const PAGE_IS_HUGE: u64 = 1 << 6;

// From `proc_pid_pagemap(5)`.
const PM_MMAP_EXCLUSIVE: u64 = 1 << 56;
const PM_SWAP: u64 = 1 << 62;
const PM_PRESENT: u64 = 1 << 63;

/// `struct pm_scan_arg`.
#[derive(Default)]
#[repr(C)]
struct ScanArguments {
    size: u64,
    flags: u64,
    start: u64,
    end: u64,
    walk_end: u64,
    vec: u64,
    vec_len: u64,
    max_pages: u64,
    category_inverted: u64,
    category_mask: u64,
    category_anyof_mask: u64,
    return_mask: u64,
}

/// The bytes of a range in each state. The kernel's shared page of zeros is in none of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Count {
    pub(crate) resident: u64,
    pub(crate) swapped: u64,
    /// `None` before Linux 6.7.
    pub(crate) huge: Option<u64>,
}

/// `None` if the file is closed to this process, as it is after a change of user.
pub(crate) fn count(mapping: &Mapping, range: &Range<usize>) -> Option<Count> {
    let pagemap = File::open("/proc/self/pagemap").ok()?;
    let start = mapping.addresses().start;
    let addresses = (start + range.start) as u64..(start + range.end) as u64;
    scan(&pagemap, addresses.clone()).or_else(|| read(&pagemap, addresses))
}

/// Asks for runs of like pages.
fn scan(pagemap: &File, mut addresses: Range<u64>) -> Option<Count> {
    let (mut count, mut huge) = (Count::default(), 0);
    // Each is a `struct page_region`.
    let mut runs = [[0u64; 3]; 128];
    while !addresses.is_empty() {
        let mut arguments = ScanArguments {
            size: size_of::<ScanArguments>() as u64,
            start: addresses.start,
            end: addresses.end,
            vec: runs.as_mut_ptr().expose_provenance() as u64,
            vec_len: runs.len() as u64,
            category_inverted: PAGE_IS_PFNZERO,
            category_mask: PAGE_IS_PFNZERO,
            category_anyof_mask: PAGE_IS_PRESENT | PAGE_IS_SWAPPED,
            return_mask: PAGE_IS_PRESENT | PAGE_IS_HUGE,
            ..ScanArguments::default()
        };
        // SAFETY: without flags the kernel changes no page. It writes to `arguments`, and to at
        // most `vec_len` items of `runs`.
        let filled = unsafe { libc::ioctl(pagemap.as_raw_fd(), PAGEMAP_SCAN, &raw mut arguments) };
        for &[start, end, categories] in runs.get(..usize::try_from(filled).ok()?)? {
            if categories & PAGE_IS_PRESENT == 0 {
                count.swapped += end - start;
            } else {
                count.resident += end - start;
                huge += if categories & PAGE_IS_HUGE == 0 { 0 } else { end - start };
            }
        }
        addresses.start = Some(arguments.walk_end).filter(|&end| end > addresses.start)?;
    }
    Some(Count { huge: Some(huge), ..count })
}

/// Reads an entry for each base page.
fn read(pagemap: &File, addresses: Range<u64>) -> Option<Count> {
    const BATCH: usize = 4096;
    let (page_size, mut count) = (base_page_size() as u64, Count::default());
    let (pages, mut batch) = (addresses.start / page_size..addresses.end / page_size, vec![]);
    for first in pages.clone().step_by(BATCH) {
        batch.resize(BATCH.min((pages.end - first) as usize), [0; 8]);
        pagemap.read_exact_at(batch.as_flattened_mut(), first * 8).ok()?;
        for entry in batch.iter().copied().map(u64::from_ne_bytes) {
            if entry & PM_SWAP != 0 {
                count.swapped += page_size;
            } else if entry & PM_PRESENT != 0 && entry & PM_MMAP_EXCLUSIVE != 0 {
                count.resident += page_size;
            }
        }
    }
    Some(count)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mapping::Access;

    #[test]
    fn both_ways_count_written_pages_and_not_the_page_of_zeros() {
        let page = base_page_size();
        let mapping = Mapping::anonymous(5000 * page, page).unwrap();
        let _ = mapping.advise(&(0..mapping.len()), "madvise", libc::MADV_NOHUGEPAGE);
        mapping.allow(&(0..mapping.len()), Access::Write).unwrap();
        mapping.populate(0..4500 * page, Access::Read).unwrap();
        // More runs than one scan gives, over more entries than one read takes.
        for at in (0..5000 * page).step_by(10 * page) {
            mapping.populate(at..at + page, Access::Write).unwrap();
        }
        let Range { start, end } = mapping.addresses();
        let pagemap = File::open("/proc/self/pagemap").unwrap();
        let by_entries = read(&pagemap, start as u64..end as u64).unwrap();
        assert_eq!(by_entries.resident, 500 * page as u64);
        assert_eq!(count(&mapping, &(0..mapping.len())).unwrap().resident, by_entries.resident);
        assert_eq!(count(&mapping, &(page..21 * page)).unwrap().resident, 2 * page as u64);
    }
}
