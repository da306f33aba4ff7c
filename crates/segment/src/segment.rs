//! A mapping from its creation to its use.

use std::fs;
use std::ops::Range;
use std::sync::Arc;

use numapool_arena::Arena;
use numapool_ids::NodeId;

use crate::extent::Extent;
use crate::mapping::{Access, Mapping, base_page_size};
use crate::{Error, Policy, Region};

/// The kind of operating-system pages behind a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pages {
    /// Base pages only, even where the system makes huge ones unasked.
    Ordinary,
    /// Transparent huge pages as far as the kernel grants them; an audit tells how far.
    Transparent,
    /// Reserved huge pages of this many bytes.
    Explicit(usize),
}

/// The size of a transparent huge page, or `None` if this process gets none.
pub fn transparent_page_size() -> Option<usize> {
    let read =
        |name: &str| fs::read_to_string(format!("/sys/kernel/mm/transparent_hugepage/{name}"));
    let size: usize = read("hpage_pmd_size").ok()?.trim().parse().ok()?;
    // Since Linux 6.8 each size may override the system's mode.
    let own_mode = read(&format!("hugepages-{}kB/enabled", size >> 10)).ok();
    let mode =
        own_mode.filter(|mode| !mode.contains("[inherit]")).or_else(|| read("enabled").ok())?;
    // SAFETY: it takes no pointer.
    let disabled = unsafe { libc::prctl(libc::PR_GET_THP_DISABLE, 0usize, 0usize, 0usize, 0usize) };
    (size.is_power_of_two() && !mode.contains("[never]") && disabled != 1).then_some(size)
}

/// Zeroed private memory, aligned to its pages, and sharing none of them with anything else.
#[derive(Debug)]
pub struct Segment {
    mapping: Arc<Mapping>,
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

    /// As [`map`](Self::map) for explicit pages of `size`, but reserves none, so it must be
    /// populated before use. Surplus pages are then made where the policy says. A reservation makes
    /// them at once, on any node.
    pub fn map_unreserved(len: usize, size: usize) -> Result<Self, Error> {
        Self::open(Mapping::huge(len, size, false)?, Pages::Explicit(size))
    }

    fn open(mapping: Mapping, pages: Pages) -> Result<Self, Error> {
        // After a fork, copying on write would move or split the parent's pages.
        mapping.advise("madvise(MADV_DONTFORK)", libc::MADV_DONTFORK)?;
        let advise = |name, advice| match mapping.advise(name, advice) {
            // The kernel was built without that feature.
            Err(error) if error.errno() == Some(libc::EINVAL) => Ok(()),
            result => result,
        };
        match pages {
            Pages::Ordinary => advise("madvise(MADV_NOHUGEPAGE)", libc::MADV_NOHUGEPAGE)?,
            Pages::Transparent => advise("madvise(MADV_HUGEPAGE)", libc::MADV_HUGEPAGE)?,
            Pages::Explicit(_) => {}
        }
        // In a process that opts into KSM, unused pages would be merged into one, on any node.
        let _ = advise("madvise(MADV_UNMERGEABLE)", libc::MADV_UNMERGEABLE);
        mapping.allow(Access::Write)?;
        Ok(Self { mapping: Arc::new(mapping), pages, marked: false })
    }

    /// Gives up zeroed contents, so that the segment keeps its memory. Since Linux 6.12, a
    /// transparent huge page that is split loses each base page that holds only zeros.
    /// Populating a marked segment writes a byte to each.
    #[must_use]
    pub fn marked(self) -> Self {
        Self { marked: true, ..self }
    }

    /// The bytes mapped.
    pub fn size(&self) -> usize {
        self.mapping.len()
    }

    /// The kind of pages that was asked for.
    pub fn pages(&self) -> Pages {
        self.pages
    }

    /// Leaves the segment out of this process's core dumps.
    pub fn omit_from_core_dumps(&self) -> Result<(), Error> {
        self.mapping.advise("madvise(MADV_DONTDUMP)", libc::MADV_DONTDUMP)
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
        self.extent(0..self.size()).place(node)
    }

    /// Interleaves the segment over `nodes` and populates it. Where the policy alone would pass
    /// over a node that is full of page cache, this keeps to `nodes` as far as they have room.
    pub fn interleave(&self, nodes: &[NodeId]) -> Result<(), Error> {
        self.extent(0..self.size()).interleave(nodes)
    }

    /// Sets where pages go that are not yet populated.
    pub fn set_policy(&self, policy: Policy<'_>) -> Result<(), Error> {
        policy.apply(&self.mapping, &(0..self.size()))
    }

    /// Allocates every page now: by the policy, or without one on the calling thread's node.
    pub fn populate(&self) -> Result<(), Error> {
        self.extent(0..self.size()).populate()
    }

    /// Populates part `index` of `parts` nearly equal ones, so that threads can share the work.
    ///
    /// # Panics
    /// Unless `index < parts`.
    pub fn populate_part(&self, index: usize, parts: usize) -> Result<(), Error> {
        assert!(index < parts, "there is no part {index} of {parts}");
        let page_size = self.mapping.page_size();
        let pages = (self.size() / page_size) as u128;
        let start = |index: usize| (pages * index as u128 / parts as u128) as usize * page_size;
        self.extent(start(index)..start(index + 1)).populate()
    }

    fn extent(&self, range: Range<usize>) -> Extent<'_> {
        // SAFETY: `open` made it writable, and its bytes are handed out only by consuming it.
        unsafe { Extent::new(&self.mapping, range, self.pages, self.marked) }
    }

    /// A handle for audits, which outlasts [`into_arena`](Self::into_arena).
    pub fn region(&self) -> Region {
        Region::new(self.mapping.clone(), self.pages)
    }

    /// Gives the bytes to an arena. They stay mapped until its last value and [`Region`] are gone.
    pub fn into_arena(self) -> Arena {
        // SAFETY: fresh pages are initialised, and the mapping keeps them valid. The segment, which is
        // not `Clone`, is consumed, and a `Region` never touches them.
        unsafe { Arena::over(self.mapping.start(), self.mapping.len(), self.mapping) }
    }
}
