//! Memory that takes up a node, so that a test can choose what is left free there.

use std::ops::Range;
use std::ptr;

use super::{kernel, workload};

/// A mapping of base pages, which is never unmapped.
pub(crate) struct Ballast {
    pub(crate) addresses: Range<usize>,
}

impl Ballast {
    /// Takes all but `spare` of the free bytes on `node`.
    pub(crate) fn fill(node: u32, spare: u64) -> Self {
        let len = (kernel::free_bytes(node) - spare) as usize;
        let start = kernel::map(len, libc::MAP_PRIVATE).expose_provenance();
        let ballast = Self { addresses: start..start + len };
        let advise = |advice| ballast.advise(ballast.addresses.clone(), advice);
        advise(libc::MADV_NOHUGEPAGE);
        workload::on_node(node, || advise(libc::MADV_POPULATE_WRITE));
        ballast
    }

    pub(crate) fn free(&self, addresses: Range<usize>) {
        self.advise(addresses, libc::MADV_DONTNEED);
    }

    fn advise(&self, part: Range<usize>, advice: libc::c_int) {
        assert!(self.addresses.start <= part.start && part.end <= self.addresses.end);
        let start = ptr::with_exposed_provenance_mut(part.start);
        // SAFETY: the range is within this mapping, into which there is no reference.
        assert_eq!(unsafe { libc::madvise(start, part.len(), advice) }, 0);
    }
}

impl Drop for Ballast {
    fn drop(&mut self) {
        self.free(self.addresses.clone());
    }
}
