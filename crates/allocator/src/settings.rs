//! How an allocator behaves.

use numapool_balancer::Policy;
use numapool_sweep::Replacement;

/// The choices that an [`Allocator`](crate::Allocator) starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Settings {
    pub(crate) replacement: Replacement,
    pub(crate) policy: Policy,
    pub(crate) tick_batch: u32,
    pub(crate) search: bool,
    pub(crate) recalculation: bool,
    pub(crate) moves: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            replacement: Replacement::default(),
            policy: Policy::default(),
            tick_batch: 64,
            search: true,
            recalculation: true,
            moves: true,
        }
    }
}

impl Settings {
    /// The rule by which pages are evicted. Default: `probation`.
    pub fn replacement(self, replacement: Replacement) -> Self {
        Self { replacement, ..self }
    }

    /// The rule by which nodes use each other's memory. Default: `adaptive`.
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// Whether pages move between nodes under `adaptive`. Default: yes.
    pub fn moves(self, moves: bool) -> Self {
        Self { moves, ..self }
    }

    /// The most steps of a clock hand that a thread claims at once; 0 counts as 1. Default: 64.
    pub fn tick_batch(self, tick_batch: u32) -> Self {
        Self { tick_batch, ..self }
    }

    /// Whether an allocation may look beyond the partition that the weights chose. Default: yes.
    pub fn search(self, search: bool) -> Self {
        Self { search, ..self }
    }

    /// Whether balancing rounds change the weights. Default: yes.
    pub fn recalculation(self, recalculation: bool) -> Self {
        Self { recalculation, ..self }
    }
}
