//! What one line asks for.

use std::ops::RangeInclusive;

use crate::error::Fault;

/// The most pages that one line asks for.
const MAX_PAGES: u128 = 1 << 24;

/// Requests for consecutive pages, from one line of a trace.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Run {
    /// Their file or device, numbered from 0 in the order in which the trace names them. Files
    /// after the first 65,536 share the next number, and a hash of the name is added to their pages.
    pub volume: u32,
    /// Their numbers. A key that is text has a hash for a number.
    pub pages: RangeInclusive<u64>,
}

/// A run, as often as its line repeats it.
pub(super) type Runs = std::iter::RepeatN<Run>;

pub(super) fn runs(volume: u32, first: u64, count: u128, times: u64) -> Result<Runs, Fault> {
    let pages = count.saturating_mul(times.into());
    if pages > MAX_PAGES {
        return Err(format!("it asks for {pages} pages, and a line may ask for {MAX_PAGES}"));
    }
    if pages == 0 {
        return Ok(none());
    }
    let last = first.checked_add(count as u64 - 1);
    let last = last.ok_or("its page numbers do not fit in 64 bits")?;
    Ok(std::iter::repeat_n(Run { volume, pages: first..=last }, times as usize))
}

pub(super) fn none() -> Runs {
    std::iter::repeat_n(Run { volume: 0, pages: 0..=0 }, 0)
}
