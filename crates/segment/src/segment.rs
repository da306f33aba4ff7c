//! A mapping from its creation to its use.

use std::fs;
use std::ops::Range;
use std::sync::Arc;

use numapool_arena::Arena;
use numapool_ids::NodeId;

use crate::mapping::{Access, Mapping, base_page_size};
use crate::{Error, Policy, Region};

/// A page that the kernel holds for a moment, as compaction does, cannot be moved just then.
const MOVE_ATTEMPTS: usize = 3;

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
            Pages::Explicit(size) => Mapping::huge(len, size)?,
        };
        // After a fork, copying on write would move or split the parent's pages.
        mapping.advise("madvise(MADV_DONTFORK)", libc::MADV_DONTFORK)?;
        let advised = match pages {
            Pages::Ordinary => mapping.advise("madvise(MADV_NOHUGEPAGE)", libc::MADV_NOHUGEPAGE),
            Pages::Transparent => mapping.advise("madvise(MADV_HUGEPAGE)", libc::MADV_HUGEPAGE),
            Pages::Explicit(_) => Ok(()),
        };
        match advised {
            // EINVAL is from a kernel built without transparent huge pages.
            Err(error) if error.errno() != Some(libc::EINVAL) => Err(error),
            _ => Ok(Self { mapping: Arc::new(mapping), pages }),
        }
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

    /// Binds the segment to `node` and populates it, so that no later touch can fail.
    ///
    /// Ordinary and transparent pages must fit in the [`Headroom`](crate::Headroom) of the machine
    /// and the cgroup: past that the kernel kills a process instead of giving an error.
    ///
    /// # Errors
    /// After [`Error::NodeFull`] the segment is populated and usable, partly on other nodes.
    /// After [`Error::HugePagesShort`], drop it. After [a refusal](Error::is_refusal) it is as it was.
    pub fn place(&self, node: NodeId) -> Result<(), Error> {
        if let Pages::Explicit(_) = self.pages {
            self.set_policy(Policy::Bind(node))?;
            return self.populate();
        }
        self.set_policy(Policy::Prefer(node))?;
        self.populate()?;
        for _ in 0..MOVE_ATTEMPTS {
            match Policy::Bind(node).enforce(&self.mapping) {
                Err(error) if matches!(error.errno(), Some(libc::EIO | libc::ENOMEM)) => {}
                result => return result,
            }
        }
        // A page that comes back from swap must not insist on the full node.
        self.set_policy(Policy::Prefer(node))?;
        Err(Error::NodeFull { node, bytes: self.size() })
    }

    /// Sets where pages go that are not yet populated.
    pub fn set_policy(&self, policy: Policy<'_>) -> Result<(), Error> {
        policy.apply(&self.mapping)
    }

    /// Allocates every page now: by the policy, or without one on the calling thread's node.
    pub fn populate(&self) -> Result<(), Error> {
        self.populate_bytes(0..self.size())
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
        self.populate_bytes(start(index)..start(index + 1))
    }

    fn populate_bytes(&self, range: Range<usize>) -> Result<(), Error> {
        self.mapping.populate(range, Access::Write).map_err(|error| {
            match (self.pages, error.errno()) {
                (Pages::Explicit(size), Some(libc::EFAULT | libc::ENOMEM)) => {
                    Error::HugePagesShort { size, pages: self.size() / size }
                }
                _ => error,
            }
        })
    }

    /// A handle for audits, which outlasts [`into_arena`](Self::into_arena).
    pub fn region(&self) -> Region {
        Region::new(self.mapping.clone(), self.pages)
    }

    /// Gives the bytes to an arena. They stay mapped until its last value and [`Region`] are gone.
    pub fn into_arena(self) -> Arena {
        // SAFETY: fresh pages are zero, and the mapping keeps them valid. The segment, which is
        // not `Clone`, is consumed, and a `Region` never touches them.
        unsafe { Arena::over(self.mapping.start(), self.mapping.len(), self.mapping) }
    }
}
