//! Populating a range of a segment on its nodes, and proving that every byte is there.

use std::ops::Range;
use std::sync::atomic::{AtomicU8, Ordering};

use numapool_ids::NodeId;

use crate::mapping::{Access, Mapping, POPULATE_STEP};
use crate::{Error, Pages, Policy, pagemap};

/// A page that the kernel holds for a moment, as compaction does, cannot be moved just then.
/// And one pass may go to bringing back what a split dropped.
const PASSES: usize = 4;

/// Whole pages of a mapping, which nobody uses yet.
pub(crate) struct Extent<'a> {
    mapping: &'a Mapping,
    range: Range<usize>,
    pages: Pages,
    marked: bool,
}

impl<'a> Extent<'a> {
    /// If it is `marked`, populating leaves none of its transparent pages all zeros.
    ///
    /// # Safety
    /// The mapping is writable, and only extents touch the bytes in `range` while this lives.
    pub(crate) unsafe fn new(
        mapping: &'a Mapping,
        range: Range<usize>,
        pages: Pages,
        marked: bool,
    ) -> Self {
        Self { mapping, range, pages, marked: marked && pages == Pages::Transparent }
    }

    /// Allocates every page: by the policy, or without one on the calling thread's node.
    pub(crate) fn populate(&self) -> Result<(), Error> {
        // Marked step by step, since the kernel may be looking for zeros to reclaim meanwhile.
        for start in self.range.clone().step_by(POPULATE_STEP) {
            let step = start..self.range.end.min(start + POPULATE_STEP);
            self.mapping.populate(step.clone(), Access::Write).map_err(|error| {
                match (self.pages, error.errno()) {
                    (Pages::Explicit(size), Some(libc::EFAULT | libc::ENOMEM)) => self.short(size),
                    _ => error,
                }
            })?;
            if self.marked {
                self.mark(step);
            }
        }
        Ok(())
    }

    /// Leaves every page present on `node` and bound to it.
    pub(crate) fn place(&self, node: NodeId) -> Result<(), Error> {
        let Pages::Explicit(size) = self.pages else {
            let full = Error::NodeFull { node, bytes: self.range.len() };
            return self.settle(Policy::Prefer(node))?.then_some(()).ok_or(full);
        };
        // A shortage of these is an error and kills nobody, so they can be bound from the start.
        let bind = Policy::Bind(node);
        bind.apply(self.mapping, &self.range)?;
        self.populate()?;
        bind.is_obeyed(self.mapping, &self.range)?.then_some(()).ok_or(self.short(size))
    }

    /// Leaves every page present and interleaved, and on `nodes` as far as they have room.
    pub(crate) fn interleave(&self, nodes: &[NodeId]) -> Result<(), Error> {
        let policy = Policy::Interleave(nodes);
        if let Pages::Explicit(_) = self.pages {
            policy.apply(self.mapping, &self.range)?;
            return self.populate();
        }
        self.settle(policy)?;
        policy.apply(self.mapping, &self.range)
    }

    /// Populates under `loose`, which spills where a binding would summon the OOM killer. Then it
    /// binds and moves the spill back, which reclaims page cache and fails with a mere error.
    ///
    /// If the nodes are too full it gives `false`, and leaves the pages populated under `loose`:
    /// one that comes back from swap must not insist on a full node.
    fn settle(&self, loose: Policy<'_>) -> Result<bool, Error> {
        let fill = || loose.apply(self.mapping, &self.range).and_then(|()| self.populate());
        for pass in 1..=PASSES {
            fill()?;
            if loose.gather(self.mapping, &self.range)? && self.is_whole(pass) {
                return Ok(true);
            }
        }
        fill().map(|()| false)
    }

    /// Since Linux 6.12, a huge page that is split to be moved loses its base pages of zeros,
    /// and `mbind` still succeeds.
    fn is_whole(&self, pass: usize) -> bool {
        let len = self.range.len() as u64;
        match pagemap::count(self.mapping, &self.range) {
            // A page in migration counts as swapped, and a large range may never be without one.
            Some(found) if pass == PASSES => found.resident + found.swapped == len,
            Some(found) => found.resident == len,
            // What a second pass brings back is in base pages, which cannot be split.
            None => pass > 1 || self.marked || self.pages == Pages::Ordinary,
        }
    }

    fn mark(&self, range: Range<usize>) {
        for offset in range.step_by(self.mapping.page_size()) {
            // SAFETY: the byte is mapped and writable, and by the contract of `new` any other
            // access to it is this same atomic store.
            let byte = unsafe { AtomicU8::from_ptr(self.mapping.at(offset).cast()) };
            byte.store(1, Ordering::Relaxed);
        }
    }

    fn short(&self, size: usize) -> Error {
        Error::HugePagesShort { size, pages: self.range.len() / size }
    }
}
