//! Small pieces of a node's memory, for records that are made after the pool.

use std::sync::{Arc, Mutex, PoisonError};

use numapool_arena::{Arena, RawBytes};
use numapool_ids::NodeId;
use numapool_segment::{Pages, Policy, Segment};
use numapool_topology::seccomp_filters;

/// Pieces of different threads share no cache line, nor a pair that is fetched together.
const ALIGN: usize = 128;

/// Chunks double up to this size, so that small pools stay small and mappings stay few.
const MAX_CHUNK: usize = 1 << 20;

/// Cuts pieces from chunks on one node. A chunk is unmapped after its last piece.
#[derive(Debug)]
pub(crate) struct LocalMemory {
    node: NodeId,
    /// The seccomp filters that `mbind` has passed, if it has been called.
    filters_passed: Option<u64>,
    /// The newest chunk and its size.
    chunk: Mutex<Option<(Arena, usize)>>,
}

impl LocalMemory {
    pub(crate) fn new(node: NodeId, filters_passed: Option<u64>) -> Self {
        Self { node, filters_passed, chunk: Mutex::new(None) }
    }

    pub(crate) fn arena(&self, bytes: usize) -> Option<Arena> {
        let piece = self.cut(bytes.checked_next_multiple_of(ALIGN)?)?;
        // SAFETY: the piece has at least `bytes` initialised bytes, which were handed to nobody
        // else, and keeps them valid.
        Some(unsafe { Arena::over(piece.start(), bytes, Arc::new(piece)) })
    }

    fn cut(&self, bytes: usize) -> Option<RawBytes> {
        let mut chunk = self.chunk.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(piece) = chunk.as_ref().and_then(|(arena, _)| arena.bytes(bytes, ALIGN).ok()) {
            return Some(piece);
        }
        let grown = chunk.as_ref().map_or(0, |&(_, size)| (size * 2).min(MAX_CHUNK));
        let segment = Segment::map(grown.max(bytes), Pages::Ordinary).ok()?;
        // Only preferred: a full node must not cost a late thread its life. Without a policy,
        // the pages land where they are first touched, which is usually by their own thread.
        if self.filters_passed.is_some_and(|passed| seccomp_filters() <= passed) {
            let _ = segment.set_policy(Policy::Prefer(self.node));
        }
        let size = segment.size();
        chunk.insert((segment.into_arena(), size)).0.bytes(bytes, ALIGN).ok()
    }
}
