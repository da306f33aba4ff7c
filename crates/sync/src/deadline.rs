//! When to stop waiting.

use std::time::{Duration, Instant};

/// The moment at which a wait gives up. Under loom no time passes: only [`NOW`](Self::NOW) and
/// [`NO_GRACE`](Self::NO_GRACE) do.
#[derive(Clone, Copy, Debug)]
pub struct Deadline(When);

#[derive(Clone, Copy, Debug)]
enum When {
    NoGrace,
    Now,
    At(Instant),
    Never,
}

impl Deadline {
    /// Do not wait, except for a [grace](Self::grace).
    pub const NOW: Self = Self(When::Now);

    /// Do not wait at all.
    pub const NO_GRACE: Self = Self(When::NoGrace);

    /// Wait for as long as it takes.
    pub const NEVER: Self = Self(When::Never);

    /// `patience` from now.
    pub fn after(patience: Duration) -> Self {
        if patience.is_zero() {
            return Self::NOW;
        }
        match Instant::now().checked_add(patience) {
            Some(instant) if !cfg!(loom) => Self(When::At(instant)),
            _ => Self::NEVER,
        }
    }

    /// For a wait whose deadline has passed: how long it still gives a thread that is about to get
    /// out of its way. That takes a moment, unless the thread is preempted.
    #[must_use]
    pub fn grace(self, patience: Duration) -> Self {
        if matches!(self.0, When::NoGrace) { self } else { Self::after(patience) }
    }

    /// Whichever of the two comes first.
    #[inline]
    #[must_use]
    pub fn or_sooner(self, other: Self) -> Self {
        match (self.0, other.0) {
            (When::At(one), When::At(other)) => Self(When::At(one.min(other))),
            (When::Never, _) | (When::At(_), When::Now) | (_, When::NoGrace) => other,
            _ => self,
        }
    }

    /// Whether it is time to give up.
    pub fn has_passed(self) -> bool {
        match self.0 {
            When::NoGrace | When::Now => true,
            When::At(instant) => Instant::now() >= instant,
            When::Never => false,
        }
    }

    #[cfg(not(loom))]
    pub(crate) fn instant(self) -> Option<Instant> {
        match self.0 {
            When::NoGrace | When::Now => Some(Instant::now()),
            When::At(instant) => Some(instant),
            When::Never => None,
        }
    }
}
