//! Giving parts of a segment back to the system, and mapping them again.
//!
//! A part is given back by mapping inaccessible addresses over it. `MADV_DONTNEED` would keep the
//! reservation of explicit huge pages on some kernels and fail on others, would refuse locked
//! memory, and would leave page tables that bar transparent huge pages from coming back.

use std::ops::{Deref, Range};

use crate::parts::Parts;
use crate::{Error, Region, Segment};

impl Region {
    /// The unit in which memory is mapped and given back: a huge page, or else a base page.
    pub fn granule(&self) -> usize {
        self.mapping.granule()
    }

    /// The bytes that are mapped now. The rest of the [addresses](Self::addresses) are holes.
    pub fn size(&self) -> usize {
        self.mapping.parts().bytes()
    }

    /// What [`extend`](Self::extend) would map for these offsets.
    pub fn holes_in(&self, wanted: &[Range<usize>]) -> Vec<Range<usize>> {
        self.mapping.granules_of(wanted).without(&self.mapping.parts()).iter().collect()
    }

    /// Maps each hole that `wanted`, rounded out to whole granules, has. The new pages are
    /// [marked](Segment::marked) and unreserved, so place or populate them before they are used.
    pub fn extend(&self, wanted: &[Range<usize>]) -> Result<Extension, Error> {
        let holes = self.mapping.claim(&self.mapping.granules_of(wanted));
        let extension = Extension(Segment::over(self.mapping.clone(), self.pages, holes).marked());
        // SAFETY: they were holes, which nothing uses, and `claim` gives each to one caller.
        unsafe { extension.0.map_afresh() }.map(|()| extension)
    }

    /// Gives the system every granule that has nothing of the offsets in `kept`.
    ///
    /// # Safety
    /// Nothing reads or writes those granules, or borrows them, until an [`Extension`] over them
    /// has been [kept](Extension::keep). No `Extension` or `Segment` over them is alive.
    pub unsafe fn release_all_but(&self, kept: &[Range<usize>]) -> Result<(), Error> {
        let unwanted = self.mapping.parts().without(&self.mapping.granules_of(kept));
        // SAFETY: the caller's promise.
        unsafe { self.mapping.release(&unwanted) }
    }
}

/// New memory in the holes of a segment. Dropped, it goes back to the system.
#[derive(Debug)]
#[must_use]
pub struct Extension(Segment);

impl Extension {
    /// Leaves the memory to the segment's users.
    pub fn keep(mut self) {
        self.0.parts = Parts::default();
    }
}

impl Deref for Extension {
    type Target = Segment;

    fn deref(&self) -> &Segment {
        &self.0
    }
}

impl Drop for Extension {
    fn drop(&mut self) {
        // SAFETY: these were holes, and nothing may use them before `keep`.
        let _ = unsafe { self.0.mapping.release(&self.0.parts) };
        // What could not be given back may not be populated, so it must be mapped afresh too.
        self.0.mapping.disclaim(&self.0.parts);
    }
}
