//! What the balancer is told.

use std::ops::{AddAssign, Sub};

/// What happened on one node during one round: how many misses its threads had, and how many of the
/// pages evicted from its memory were needed again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Load {
    /// The misses of its threads.
    pub requested: u64,
    /// Those misses that were *returns*: the page had been evicted recently.
    pub returned: u64,
    /// *Regrets*: misses, on any node, of pages that this node's clock evicted recently. Pages
    /// evicted from the probation queue do not count, since they were never used again.
    pub regretted: u64,
    /// Those regrets that a quarter more memory on this node would have avoided.
    pub regretted_soon: u64,
}

impl Load {
    /// A round with this many requests, and nothing else.
    pub const fn new(requested: u64) -> Self {
        Self { requested, returned: 0, regretted: 0, regretted_soon: 0 }
    }

    /// The same round, with some of its requests being returns.
    #[must_use]
    pub const fn with_returns(self, returned: u64) -> Self {
        Self { returned, ..self }
    }

    /// The same round, with evictions that were regretted, some of them `soon`.
    #[must_use]
    pub const fn with_regrets(self, regretted: u64, soon: u64) -> Self {
        Self { regretted, regretted_soon: soon, ..self }
    }

    fn zip(self, other: Self, join: fn(u64, u64) -> u64) -> Self {
        Self {
            requested: join(self.requested, other.requested),
            returned: join(self.returned, other.returned),
            regretted: join(self.regretted, other.regretted),
            regretted_soon: join(self.regretted_soon, other.regretted_soon),
        }
    }
}

impl AddAssign for Load {
    fn add_assign(&mut self, other: Self) {
        *self = self.zip(other, u64::saturating_add);
    }
}

/// The load between two running totals.
impl Sub for Load {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        self.zip(earlier, u64::saturating_sub)
    }
}
