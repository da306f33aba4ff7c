//! A mapping from its creation to its use.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use numapool_arena::{Arena, Placed};
use numapool_ids::NodeId;

use crate::extent::Extent;
use crate::mapping::{Access, Mapping, base_page_size, huge_flags};
use crate::parts::Parts;
use crate::{Error, Pages, Policy, Region, transparent_page_size};

/// Zeroed private memory, aligned to its pages, and sharing none of them with anything else.
#[derive(Debug)]
pub struct Segment {
    pub(crate) mapping: Arc<Mapping>,
    /// The offsets that have its memory.
    pub(crate) parts: Parts,
    pages: Pages,
    marked: bool,
}

impl Segment {
    /// Maps at least `len` bytes without touching them.
    ///
    /// The length is rounded up to whole explicit or base pages. So what follows the last whole
    /// transparent huge page is in base pages.
    pub fn map(len: usize, pages: Pages) -> Result<Self, Error> {
        let base = base_page_size();
        let mapping = match pages {
            Pages::Ordinary => Mapping::anonymous(len, base)?,
            Pages::Transparent => Mapping::anonymous(len, transparent_page_size().unwrap_or(base))?,
            Pages::Explicit(size) => Mapping::huge(len, size, true)?,
        };
        Self::open(mapping, pages)
    }

    /// As [`map`](Self::map) for explicit huge pages of `size` bytes, but reserves none, so the
    /// segment must be populated before use. If the kernel must make surplus huge pages, it then
    /// makes them on the policy's nodes. A reservation would make them at once, on any node.
    pub fn map_unreserved(len: usize, size: usize) -> Result<Self, Error> {
        Self::open(Mapping::huge(len, size, false)?, Pages::Explicit(size))
    }

    /// Takes `len` bytes of addresses, and maps only the offsets in `parts`, rounded out to whole
    /// [granules](Region::granule). The rest are *holes*, which cost no memory until
    /// [`Region::extend`] fills them. Explicit huge pages are [unreserved](Self::map_unreserved).
    ///
    /// # Safety
    /// The segment's arena and bytes cover the holes too. Nothing may read, write or borrow one
    /// until an [`Extension`](crate::Extension) over it has been kept.
    pub unsafe fn map_parts(
        len: usize,
        pages: Pages,
        parts: &[Range<usize>],
    ) -> Result<Self, Error> {
        let base = base_page_size();
        let mapping = match pages {
            Pages::Ordinary => Mapping::hole(len, base, base)?,
            Pages::Transparent => {
                Mapping::hole(len, base, transparent_page_size().unwrap_or(base))?
            }
            Pages::Explicit(size) => {
                huge_flags(size).and_then(|_| Mapping::hole(len, size, size))?
            }
        };
        let parts = mapping.claim(&mapping.granules_of(parts));
        let segment = Self::over(Arc::new(mapping), pages, parts);
        // SAFETY: the addresses are new.
        unsafe { segment.map_afresh() }.map(|()| segment)
    }

    pub(crate) fn over(mapping: Arc<Mapping>, pages: Pages, parts: Parts) -> Self {
        Self { mapping, parts, pages, marked: false }
    }

    fn open(mapping: Mapping, pages: Pages) -> Result<Self, Error> {
        let (whole, parts) = (0..mapping.len(), mapping.parts());
        let segment = Self::over(Arc::new(mapping), pages, parts);
        segment.prepare(&whole).map(|()| segment)
    }

    /// # Safety
    /// Nothing uses the bytes of its parts.
    pub(crate) unsafe fn map_afresh(&self) -> Result<(), Error> {
        self.parts.iter().try_for_each(|part| {
            // SAFETY: the caller's promise.
            unsafe { self.mapping.fill(&part) }.and_then(|()| self.prepare(&part))
        })
    }

    /// Advises the kernel about fresh pages, and then makes them writable.
    fn prepare(&self, part: &Range<usize>) -> Result<(), Error> {
        // After a fork, copying on write would move or split the parent's pages.
        self.mapping.advise(part, "madvise(MADV_DONTFORK)", libc::MADV_DONTFORK)?;
        let advise = |name, advice| match self.mapping.advise(part, name, advice) {
            // The kernel was built without that feature.
            Err(error) if error.errno() == Some(libc::EINVAL) => Ok(()),
            result => result,
        };
        match self.pages {
            Pages::Ordinary => advise("madvise(MADV_NOHUGEPAGE)", libc::MADV_NOHUGEPAGE)?,
            Pages::Transparent => advise("madvise(MADV_HUGEPAGE)", libc::MADV_HUGEPAGE)?,
            Pages::Explicit(_) => {}
        }
        // In a process that opts into KSM, unused pages would be merged into one, on any node.
        let _ = advise("madvise(MADV_UNMERGEABLE)", libc::MADV_UNMERGEABLE);
        if self.mapping.is_omitted.load(Relaxed) {
            self.omit(part)?;
        }
        self.mapping.allow(part, Access::Write)
    }

    fn omit(&self, part: &Range<usize>) -> Result<(), Error> {
        self.mapping.advise(part, "madvise(MADV_DONTDUMP)", libc::MADV_DONTDUMP)
    }

    /// Makes populating write a nonzero byte to each base page, so the contents are no longer all
    /// zeros. Use it to be sure that the segment keeps its memory: since Linux 6.12, when the
    /// kernel splits a transparent huge page, it frees each base page that holds only zeros.
    #[must_use]
    pub fn marked(self) -> Self {
        Self { marked: true, ..self }
    }

    /// The bytes mapped.
    pub fn size(&self) -> usize {
        self.parts.bytes()
    }

    /// The kind of pages that was asked for.
    pub fn pages(&self) -> Pages {
        self.pages
    }

    /// Leaves the segment out of this process's core dumps.
    pub fn omit_from_core_dumps(&self) -> Result<(), Error> {
        self.mapping.is_omitted.store(true, Relaxed);
        self.omit(&(0..self.mapping.len()))
    }

    /// Binds the segment to `node` and populates it, so that no later touch can fail. That lasts
    /// for transparent pages only while they are not all zeros: see [`marked`](Self::marked).
    ///
    /// Ordinary and transparent pages must fit in the [`Headroom`](crate::Headroom) of the machine
    /// and the cgroup: past that the kernel kills a process instead of giving an error.
    ///
    /// # Errors
    /// After [`Error::NodeFull`] the segment is populated and usable, partly on other nodes,
    /// and can be placed again.
    /// After [`Error::HugePagesShort`], drop it. After [a refusal](Error::is_refusal) it is as it was.
    pub fn place(&self, node: NodeId) -> Result<(), Error> {
        let mut outcome = Ok(());
        for extent in self.extents() {
            match extent.place(node) {
                // The other parts must be populated all the same.
                Err(Error::NodeFull { .. }) => {
                    outcome = Err(Error::NodeFull { node, bytes: self.size() })
                }
                placed => placed?,
            }
        }
        outcome
    }

    /// Interleaves the segment over `nodes` and populates it. Where the policy alone would pass
    /// over a node that is full of page cache, this keeps to `nodes` as far as they have room.
    pub fn interleave(&self, nodes: &[NodeId]) -> Result<(), Error> {
        self.extents().try_for_each(|extent| extent.interleave(nodes))
    }

    /// Sets where pages go that are not yet populated.
    pub fn set_policy(&self, policy: Policy<'_>) -> Result<(), Error> {
        self.parts.iter().try_for_each(|part| policy.apply(&self.mapping, &part))
    }

    /// Allocates every page now: by the policy, or without one on the calling thread's node.
    pub fn populate(&self) -> Result<(), Error> {
        self.extents().try_for_each(|extent| extent.populate())
    }

    /// Populates part `index` of `parts` nearly equal ones, so that threads can share the work.
    ///
    /// # Panics
    /// Unless `index < parts`.
    pub fn populate_part(&self, index: usize, parts: usize) -> Result<(), Error> {
        assert!(index < parts, "there is no part {index} of {parts}");
        let page_size = self.mapping.page_size();
        self.parts.iter().try_for_each(|range| {
            let pages = (range.len() / page_size) as u128;
            let start = |index: usize| {
                range.start + (pages * index as u128 / parts as u128) as usize * page_size
            };
            self.extent(start(index)..start(index + 1)).populate()
        })
    }

    fn extents(&self) -> impl Iterator<Item = Extent<'_>> {
        self.parts.iter().map(|part| self.extent(part))
    }

    fn extent(&self, range: Range<usize>) -> Extent<'_> {
        // SAFETY: `prepare` made its parts writable, and their bytes are handed out only by
        // consuming it, or the `Extension` that has it.
        unsafe { Extent::new(&self.mapping, range, self.pages, self.marked) }
    }

    /// A handle for audits and resizing, which outlasts [`into_arena`](Self::into_arena).
    pub fn region(&self) -> Region {
        Region::new(self.mapping.clone(), self.pages)
    }

    /// Turns the segment into a slice of all its bytes, which is owned as by a `Box`.
    ///
    /// Place or populate the segment first. This consumes it because those calls may write to the
    /// memory. To audit it afterwards, keep its [`region`](Self::region).
    pub fn into_bytes(self) -> Placed<[u8]> {
        let size = self.mapping.len();
        self.into_arena().bytes(size, 1).expect("a fresh arena has all its room").into_slice()
    }

    /// Gives the bytes to an arena. They stay mapped until its last value and [`Region`] are gone.
    pub fn into_arena(self) -> Arena {
        // SAFETY: fresh pages are initialised, and the mapping keeps them valid. The segment, which is
        // not `Clone`, is consumed, and a `Region` touches only holes. Whoever made those has
        // promised that nothing else does.
        unsafe { Arena::over(self.mapping.start(), self.mapping.len(), self.mapping) }
    }
}
