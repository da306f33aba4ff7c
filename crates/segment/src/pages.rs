//! The kinds of page that the kernel offers.

use std::fs;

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
