//! Owning a range of addresses.
//!
//! Rule 1: a `Mapping` owns its range from `mmap` until it is dropped.
//! Rule 2: no safe function here changes a byte of the range, so they may run beside its users.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::error::{Error, check};
use crate::parts::Parts;

/// Populating holds a lock that `mmap` and `mbind` wait for, so it is done in steps.
pub(crate) const POPULATE_STEP: usize = 16 << 20;

const ANONYMOUS: c_int = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;

/// The size of an ordinary page on this machine.
pub fn base_page_size() -> usize {
    // SAFETY: it takes no pointer. Linux always knows this value.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// How pages are to be used, or faulted in.
#[derive(Clone, Copy)]
pub(crate) enum Access {
    Read,
    Write,
}

/// Usable pages, which the kernel never merges with a neighbouring mapping. Its accounts in `/proc`
/// are per mapping, so they are about these pages alone.
///
/// It starts out inaccessible, since after `mlockall(MCL_FUTURE)` the kernel would populate it at
/// once, before any advice or policy.
#[derive(Debug)]
pub(crate) struct Mapping {
    start: NonNull<u8>,
    len: usize,
    page_size: usize,
    /// What `start` is aligned to: a huge page if the memory is to be in those.
    granule: usize,
    /// What to unmap: the usable pages and any guards around them.
    whole: (*mut c_void, usize),
    /// The offsets that are not holes.
    parts: Mutex<Parts>,
    /// Whether core dumps are to omit it, and so whatever is later mapped in its holes.
    pub(crate) is_omitted: AtomicBool,
}

// SAFETY: rule 2.
unsafe impl Send for Mapping {}
// SAFETY: rule 2.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Zeroed ordinary pages, kept apart from their neighbours by inaccessible guards.
    pub(crate) fn anonymous(len: usize, align: usize) -> Result<Self, Error> {
        let page_size = base_page_size();
        let usable = whole_pages(len, page_size)?;
        let guarded = usable.checked_add(align + page_size).ok_or(Error::Length(len))?;
        let mut mapping = Self::map(guarded, page_size, ANONYMOUS, -1, 0)?;
        let base = mapping.start.addr().get();
        // SAFETY: the offset is at most `align`, which leaves `usable` bytes and a guard page.
        mapping.start = unsafe { mapping.start.add((base + 1).next_multiple_of(align) - base) };
        (mapping.len, mapping.granule) = (usable, align);
        *mapping.lock_parts() = Parts::new(Some(0..usable));
        mapping.lock_only_on_fault(&(0..usable));
        Ok(mapping)
    }

    /// Addresses for pages of `page_size` that are one hole, which is filled in `granule`s.
    pub(crate) fn hole(len: usize, page_size: usize, granule: usize) -> Result<Self, Error> {
        let mut mapping = Self::anonymous(whole_pages(len, page_size)?, granule)?;
        mapping.page_size = page_size;
        *mapping.lock_parts() = Parts::default();
        Ok(mapping)
    }

    /// Zeroed explicit huge pages. The kernel aligns these, and never merges them.
    pub(crate) fn huge(len: usize, size: usize, reserve: bool) -> Result<Self, Error> {
        let flags = huge_flags(size)? | if reserve { 0 } else { libc::MAP_NORESERVE };
        let len = whole_pages(len, size)?;
        Self::map(len, size, flags, -1, 0).map_err(|error| huge_error(error, len, size))
    }

    /// A read-only view of a file. It could merge only with another view of the same `File`.
    pub(crate) fn file(file: &File, offset: u64, len: usize) -> Result<Self, Error> {
        let page_size = base_page_size();
        let offset = offset.try_into().map_err(|_| Error::Length(len))?;
        let len = whole_pages(len, page_size)?;
        let mapping = Self::map(len, page_size, libc::MAP_SHARED, file.as_raw_fd(), offset)?;
        mapping.allow(&(0..len), Access::Read).map(|()| mapping)
    }

    fn map(
        len: usize,
        page_size: usize,
        flags: c_int,
        fd: c_int,
        offset: libc::off_t,
    ) -> Result<Self, Error> {
        // SAFETY: the kernel picks unused addresses.
        let start = unsafe { libc::mmap(ptr::null_mut(), len, libc::PROT_NONE, flags, fd, offset) };
        check_mmap(start, len)?;
        Ok(Self {
            whole: (start, len),
            start: NonNull::new(start.cast()).expect("the kernel never picks address 0"),
            len,
            page_size,
            granule: page_size,
            parts: Mutex::new(Parts::new(Some(0..len))),
            is_omitted: false.into(),
        })
    }

    /// Puts fresh, inaccessible pages in place of whole ones. The kernel makes its checks before
    /// it unmaps anything, given that nothing is reserved, so a failure leaves no gap.
    ///
    /// # Safety
    /// Nothing uses the bytes in `range`.
    unsafe fn replace(&self, range: &Range<usize>, flags: c_int) -> Result<(), Error> {
        let (at, flags) = (self.at(range.start), flags | libc::MAP_FIXED);
        assert!(range.end <= self.len, "{range:?} is outside the mapping");
        let map = || {
            // SAFETY: rule 1, and the caller's promise.
            let start = unsafe { libc::mmap(at, range.len(), libc::PROT_NONE, flags, -1, 0) };
            check_mmap(start, range.len())
        };
        match map() {
            // After `mlockall`, the kernel counts the old pages and the new against the limit.
            Err(Error::LockLimit(_)) => {
                // SAFETY: rules 1 and 2.
                unsafe { libc::munlock(at, range.len()) };
                map()
            }
            outcome => outcome,
        }
    }

    /// Puts fresh pages of the mapping's own size in `range`. They are not yet accessible.
    ///
    /// # Safety
    /// Nothing uses the bytes in `range`.
    pub(crate) unsafe fn fill(&self, range: &Range<usize>) -> Result<(), Error> {
        if self.page_size == base_page_size() {
            // SAFETY: the caller's promise.
            return unsafe { self.replace(range, ANONYMOUS) }
                .map(|()| self.lock_only_on_fault(range));
        }
        // SAFETY: the caller's promise.
        unsafe { self.replace(range, huge_flags(self.page_size)? | libc::MAP_NORESERVE) }
            .map_err(|error| huge_error(error, range.len(), self.page_size))
    }

    /// Makes holes of `parts`, which are whole granules.
    ///
    /// # Safety
    /// Nothing uses their bytes.
    pub(crate) unsafe fn release(&self, parts: &Parts) -> Result<(), Error> {
        // The process's other calls of `mmap` wait meanwhile, and on older kernels its page faults.
        let step = POPULATE_STEP.max(self.granule);
        for part in parts.iter() {
            for start in part.clone().step_by(step) {
                let range = start..part.end.min(start + step);
                // SAFETY: the caller's promise.
                unsafe { self.replace(&range, ANONYMOUS) }?;
                self.disclaim(&Parts::new(Some(range)));
            }
        }
        Ok(())
    }

    /// The offsets that are not holes.
    pub(crate) fn parts(&self) -> Parts {
        self.lock_parts().clone()
    }

    /// Gives the holes in `wanted` to the caller, to fill.
    pub(crate) fn claim(&self, wanted: &Parts) -> Parts {
        let mut parts = self.lock_parts();
        let holes = wanted.without(&parts);
        *parts = parts.with(&holes);
        holes
    }

    /// Counts `unused` as holes.
    pub(crate) fn disclaim(&self, unused: &Parts) {
        let mut parts = self.lock_parts();
        *parts = parts.without(unused);
    }

    fn lock_parts(&self) -> MutexGuard<'_, Parts> {
        self.parts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The granules that have any byte of `ranges`, as far as the mapping reaches.
    pub(crate) fn granules_of(&self, ranges: &[Range<usize>]) -> Parts {
        let round = |range: &Range<usize>| {
            let end = range.end.min(self.len).next_multiple_of(self.granule);
            range.start - range.start % self.granule..end.min(self.len)
        };
        Parts::new(ranges.iter().filter(|range| range.start < range.end.min(self.len)).map(round))
    }

    /// Making locked ordinary pages writable populates them, unless they are locked on fault.
    fn lock_only_on_fault(&self, fresh: &Range<usize>) {
        // Only a locked range refuses this advice, and a fresh one has no bytes to lose by it.
        let probe = self.advise(fresh, "madvise(MADV_DONTNEED)", libc::MADV_DONTNEED);
        if probe.is_err_and(|error| error.errno() == Some(libc::EINVAL)) {
            let at = self.at(fresh.start);
            // SAFETY: rules 1 and 2. If it fails, the pages come early and are moved later.
            unsafe { libc::syscall(libc::SYS_mlock2, at, fresh.len(), libc::MLOCK_ONFAULT) };
        }
    }

    pub(crate) fn allow(&self, range: &Range<usize>, access: Access) -> Result<(), Error> {
        let protection = match access {
            Access::Read => libc::PROT_READ,
            Access::Write => libc::PROT_READ | libc::PROT_WRITE,
        };
        let (at, len) = (self.at(range.start), range.len());
        // SAFETY: rules 1 and 2.
        check("mprotect", len, unsafe { libc::mprotect(at, len, protection) })
    }

    pub(crate) fn granule(&self) -> usize {
        self.granule
    }

    pub(crate) fn start(&self) -> NonNull<u8> {
        self.start
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn page_size(&self) -> usize {
        self.page_size
    }

    pub(crate) fn addresses(&self) -> Range<usize> {
        self.start.addr().get()..self.start.addr().get() + self.len
    }

    pub(crate) fn at(&self, offset: usize) -> *mut c_void {
        assert!(offset < self.len, "offset {offset} is outside the mapping");
        self.start.as_ptr().wrapping_add(offset).cast()
    }

    /// Gives `advice`, which must leave the bytes as they are.
    pub(crate) fn advise(
        &self,
        range: &Range<usize>,
        name: &'static str,
        advice: c_int,
    ) -> Result<(), Error> {
        // SAFETY: rules 1 and 2.
        check(name, range.len(), unsafe {
            libc::madvise(self.at(range.start), range.len(), advice)
        })
    }

    /// Faults in the pages that hold `range`. What would be a SIGBUS on a touch is an EFAULT.
    pub(crate) fn populate(&self, range: Range<usize>, access: Access) -> Result<(), Error> {
        let advice = match access {
            Access::Read => libc::MADV_POPULATE_READ,
            Access::Write => libc::MADV_POPULATE_WRITE,
        };
        let end = range.end.min(self.len).next_multiple_of(self.page_size);
        let mut offset = range.start - range.start % self.page_size;
        while offset < end {
            let len = POPULATE_STEP.max(self.page_size).min(end - offset);
            // SAFETY: rules 1 and 2.
            let result = unsafe { libc::madvise(self.at(offset), len, advice) };
            match check("madvise(MADV_POPULATE)", len, result) {
                Ok(()) => offset += len,
                Err(error) if error.errno() == Some(libc::EINTR) => {}
                // Linux has this advice since 5.14.
                Err(error) if error.errno() == Some(libc::EINVAL) || error.is_refusal() => {
                    return (offset..end)
                        .step_by(self.page_size)
                        .try_for_each(|page| self.touch(page, access));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Has the kernel touch a page, where a fault is an error and not a signal. These futex
    /// operations wake nobody; one compares a word, the other atomically adds 0 to it.
    fn touch(&self, offset: usize, access: Access) -> Result<(), Error> {
        let other = 0u32;
        let (word, other) = (self.at(offset).cast_const(), ptr::from_ref(&other).cast::<c_void>());
        let (first, operation, second, argument) = match access {
            Access::Read => (word, libc::FUTEX_CMP_REQUEUE, other, 0),
            Access::Write => (other, libc::FUTEX_WAKE_OP, word, libc::FUTEX_OP_ADD << 28),
        };
        let operation = operation | libc::FUTEX_PRIVATE_FLAG;
        // SAFETY: rules 1 and 2; `other` outlives the call.
        let result = unsafe {
            libc::syscall(libc::SYS_futex, first, operation, 0, 0usize, second, argument)
        };
        match check("futex", self.page_size, result) {
            // The word was read, and is not 0.
            Err(error) if error.errno() == Some(libc::EAGAIN) => Ok(()),
            result => result,
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: rule 1. It fails only at the limit on mappings, and then the range just leaks.
        unsafe { libc::munmap(self.whole.0, self.whole.1) };
    }
}

fn check_mmap(start: *mut c_void, len: usize) -> Result<(), Error> {
    check("mmap", len, if start == libc::MAP_FAILED { -1 } else { 0 }).map_err(|error| {
        if error.errno() == Some(libc::EAGAIN) { Error::LockLimit(len) } else { error }
    })
}

pub(crate) fn huge_flags(size: usize) -> Result<c_int, Error> {
    if !size.is_power_of_two() || size <= base_page_size() {
        return Err(Error::HugePageSize(size));
    }
    Ok(ANONYMOUS | libc::MAP_HUGETLB | (size.ilog2() << libc::MAP_HUGE_SHIFT) as c_int)
}

fn huge_error(error: Error, len: usize, size: usize) -> Error {
    match error.errno() {
        Some(libc::EINVAL | libc::ENOSYS) => Error::HugePageSize(size),
        Some(libc::ENOMEM) => Error::HugePagesShort { size, pages: len / size },
        _ => error,
    }
}

fn whole_pages(len: usize, page_size: usize) -> Result<usize, Error> {
    len.checked_next_multiple_of(page_size)
        .filter(|rounded| (1..=isize::MAX as usize).contains(rounded))
        .ok_or(Error::Length(len))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Residency;

    #[test]
    fn the_touch_for_old_kernels_allocates_and_changes_nothing() {
        let page = base_page_size();
        let mapping = Mapping::anonymous(3 * page, page).unwrap();
        mapping.allow(&(0..3 * page), Access::Write).unwrap();
        let word = mapping.at(0).cast::<u32>();
        // SAFETY: the mapping is this test's alone.
        unsafe { word.write(7) };
        for access in [Access::Read, Access::Write] {
            [0, page].into_iter().try_for_each(|offset| mapping.touch(offset, access)).unwrap();
        }
        // SAFETY: as above.
        assert_eq!(unsafe { word.read() }, 7);
        let resident = Residency::at(mapping.addresses()).unwrap();
        assert_eq!(resident.bytes(), 2 * page as u64);
    }

    #[test]
    fn what_would_be_a_signal_is_an_error() {
        let past_the_end = Mapping::file(&tempfile::tempfile().unwrap(), 0, 1).unwrap();
        let errno = |result: Result<(), Error>| result.unwrap_err().errno();
        assert_eq!(errno(past_the_end.touch(0, Access::Read)), Some(libc::EFAULT));
        assert_eq!(errno(past_the_end.populate(0..1, Access::Read)), Some(libc::EFAULT));
    }
}
