//! What a sweep asks of a frame, and what it hears back.

use numapool_ids::PageId;

/// What to do with a frame that holds a page and is not in use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Demand {
    /// PostgreSQL's rule: take it at usage 0, or else lower its usage by 1.
    Age,
    /// Take it at this usage or less, or else reset its usage to 0.
    UsedAtMost(u8),
    /// Take it whatever its usage.
    Any,
    /// Lower its usage by 1, and never take it.
    AgeOnly,
}

impl Demand {
    /// The usage that a frame now at `usage` is spared with, or `None` if it is to be taken.
    #[inline]
    pub const fn spare(self, usage: u8) -> Option<u8> {
        match self {
            Self::Age => usage.checked_sub(1),
            Self::UsedAtMost(limit) if usage > limit => Some(0),
            Self::UsedAtMost(_) | Self::Any => None,
            Self::AgeOnly => Some(usage.saturating_sub(1)),
        }
    }
}

/// The answer to a [`Demand`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
#[non_exhaustive]
pub enum Verdict<T> {
    /// The frame is pinned or empty, or could not be cleaned.
    Busy,
    /// Its page stays.
    Spared,
    /// It now belongs to the caller.
    Taken {
        /// Your handle to the frame, which comes back in the [`Victim`].
        frame: T,
        /// The evicted page, if it should go in the ghost list.
        evicted: Option<PageId>,
    },
}

/// Where a victim was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// At the oldest end of the probation queue.
    Queue,
    /// Among the other frames.
    Hand,
}

/// A frame that a sweep took.
#[derive(Debug)]
#[non_exhaustive]
pub struct Victim<T> {
    /// As in [`Verdict::Taken`].
    pub frame: T,
    /// As in [`Verdict::Taken`].
    pub evicted: Option<PageId>,
    /// Where it was found.
    pub source: Source,
}
