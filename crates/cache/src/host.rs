//! What a cache calls back.

use numapool_arena::Arena;
use numapool_ids::NodeRank;

use crate::error::Error;

/// What a cache asks of whoever runs it. None of these may panic.
pub trait Host: Send + Sync + 'static {
    /// Memory on `node` for more workers' records.
    fn arena(&self, node: NodeRank, bytes: usize) -> Arena {
        let _ = (node, bytes);
        Arena::heap()
    }

    /// The [`BackgroundWriter`](crate::BackgroundWriter) of `node` should run before its time.
    fn wake_writer(&self, node: NodeRank) {
        let _ = node;
    }

    /// A page was copied from a frame on one node to a frame on another.
    fn page_moved(&self, from: NodeRank, to: NodeRank) {
        let _ = (from, to);
    }

    /// Something failed where no caller could be told. The thread may be loading pages, so this
    /// must not wait for one.
    fn report(&self, error: &Error) {
        let _ = error;
    }
}

impl Host for () {}
