//! What direct I/O asks of a transfer.

/// What direct I/O on a file requires of each transfer, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Alignment {
    /// A buffer's address is a multiple of this.
    pub memory: usize,
    /// Offsets and lengths are multiples of this.
    pub offset: usize,
}

impl Alignment {
    /// Pages lie end to end both in memory and in the file, so their size must suit both.
    pub(super) fn smallest_page(self) -> usize {
        self.memory.max(self.offset)
    }
}
