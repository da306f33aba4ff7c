//! What the balancer is told.

/// What happened on one node during one round.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Load {
    /// Frames that its threads asked for.
    pub requested: u64,
    /// Those of them that were for a page evicted not long ago: returns.
    pub returned: u64,
    /// Returns, to any node's threads, of pages that this node's memory would still hold if it
    /// were a quarter larger.
    pub regretted: u64,
}

impl Load {
    /// A round with this many requests and no returns.
    pub const fn new(requested: u64) -> Self {
        Self { requested, returned: 0, regretted: 0 }
    }

    /// The same round with returns.
    #[must_use]
    pub const fn with_returns(self, returned: u64, regretted: u64) -> Self {
        Self { returned, regretted, ..self }
    }
}
