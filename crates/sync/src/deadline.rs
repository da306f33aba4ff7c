//! When to stop waiting.

use std::time::{Duration, Instant};

/// The moment at which a wait gives up. Under loom no time passes: only [`NOW`](Self::NOW) does.
#[derive(Clone, Copy, Debug)]
pub struct Deadline(When);

#[derive(Clone, Copy, Debug)]
enum When {
    Now,
    At(Instant),
    Never,
}

impl Deadline {
    /// Do not wait at all.
    pub const NOW: Self = Self(When::Now);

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

    /// Whichever of the two comes first.
    #[must_use]
    pub fn or_sooner(self, other: Self) -> Self {
        match (self.0, other.0) {
            (When::At(one), When::At(other)) => Self(When::At(one.min(other))),
            (When::Never, _) | (_, When::Now) => other,
            _ => self,
        }
    }

    /// Whether it is time to give up.
    pub fn has_passed(self) -> bool {
        match self.0 {
            When::Now => true,
            When::At(instant) => Instant::now() >= instant,
            When::Never => false,
        }
    }

    #[cfg(not(loom))]
    pub(crate) fn instant(self) -> Option<Instant> {
        match self.0 {
            When::Now => Some(Instant::now()),
            When::At(instant) => Some(instant),
            When::Never => None,
        }
    }
}
