//! Growing and shrinking: the cache's frames and the memory behind them, kept in step.
//!
//! The rule: a partition never has more frames in the cache than in the memory's layout. The cache
//! touches the bytes of no other frame, and nothing but the cache has their addresses. So memory
//! grows first and shrinks last, both under the cache's one `Resizer`.

use numapool_ids::NodeRank;
use numapool_placement::{Layout, LayoutError, Request, Size};
use numapool_topology::Courtesy;

use super::handle::Pool;
use crate::events::event;
use crate::{Error, ErrorKind, NodeId, Result, thread};

impl Pool {
    /// The bytes of page frames.
    pub fn size(&self) -> u64 {
        self.frames() as u64 * self.page_size() as u64
    }

    /// The most that [`resize`](Self::resize) takes: see [`Builder::max_size`](crate::Builder::max_size).
    pub fn max_size(&self) -> u64 {
        self.inner.memory.layout().capacity() as u64 * self.page_size() as u64
    }

    /// Changes the bytes of page frames, while readers and writers go on. The nodes share them as
    /// they shared the first size. A call that meets another waits for it.
    ///
    /// New memory is placed and populated as at the start. If it cannot be had, the error is
    /// [`Memory`](crate::ErrorKind::Memory) and nothing has changed.
    ///
    /// Shrinking keeps the hottest pages, writes the dirty ones among the rest, and gives the memory
    /// back to the system. If guards, pins or a store hold it up for the
    /// [wait timeout](crate::Builder::wait_timeout), the error says which, and the pool keeps the
    /// [size](Self::size) that it has reached. Nothing is lost, and the call can be made again.
    ///
    /// ```
    /// let pool = numapool::Pool::builder().size(8 << 20).max_size(1 << 30).build()?;
    /// pool.resize(32 << 20)?;
    /// assert_eq!(pool.frames(), 4096);
    /// assert!(pool.resize(2 << 30).unwrap_err().to_string().contains("max-size"));
    /// # Ok::<(), numapool::Error>(())
    /// ```
    pub fn resize(&self, bytes: u64) -> Result<()> {
        self.resize_to(|layout, granule| layout.resized(bytes, granule))
    }

    /// As [`resize`](Self::resize), with the bytes of frames for some nodes. The others keep theirs.
    /// A node can grow to its share of [`max_size`](Self::max_size). Those that grow do so first.
    pub fn resize_nodes(&self, sizes: impl IntoIterator<Item = (NodeId, u64)>) -> Result<()> {
        let sizes: Vec<_> = sizes.into_iter().collect();
        self.resize_to(|layout, granule| layout.resized_by_node(&sizes, granule))
    }

    fn resize_to(
        &self,
        plan: impl FnOnce(&Layout, &dyn Fn(NodeRank) -> u64) -> Result<Layout, LayoutError>,
    ) -> Result<()> {
        self.inner.check_process()?;
        let (cache, memory) = (&self.inner.cache, &self.inner.memory);
        let worker = thread::worker(&self.inner)?;
        let mut resizer = cache.resizer(self.inner.timeout)?;
        let refused = |cause| unplaced("cannot resize the pool", cause);
        let wanted = plan(&memory.current_layout(), &|rank| memory.granule(rank));
        let wanted = wanted.map_err(|cause| refused(cause.into()))?;
        let frames: Vec<_> = wanted.partitions().iter().map(|part| part.frames() as u32).collect();

        memory.grow(&wanted).map_err(refused)?;
        resizer.grow(&frames);

        let release = |frames: &[u32]| {
            let reached = wanted.with_frames(|part| frames[part.id().index()] as usize);
            // SAFETY: the cache has given up the other frames, so the module's rule holds.
            let released = unsafe { memory.shrink(&reached) };
            released.map_err(|cause| unplaced("cannot give memory back", cause))
        };
        let mut courtesy = Courtesy::begin();
        let step = |frames: &[u32]| release(frames).map(|()| courtesy.give_way());
        // The last release takes up what an earlier call may have failed to give back.
        let shrunk = resizer.shrink(&worker, &frames, step).and_then(|()| release(&frames));
        let (size, asked) =
            (Size(self.size()), Size(wanted.frames() as u64 * self.page_size() as u64));
        event!(info, "the pool has {size}, and {asked} was asked for");
        shrunk.map_err(|cause| {
            let message = format!("the pool has {size} after a resize to {asked}");
            Error::new(cause.kind(), message).caused_by(cause)
        })
    }
}

/// Lets the memory of `request` have room for frames that it lacks at first.
pub(super) fn with_max_size(request: Request, bytes: u64) -> Request {
    // SAFETY: the cache starts with the frames of the layout, and the module's rule holds from then on.
    unsafe { request.max_size(bytes) }
}

pub(super) fn unplaced(message: &str, cause: numapool_placement::Error) -> Error {
    use numapool_placement::ErrorKind::{Node, Request};
    let kind =
        if matches!(cause.kind(), Request | Node) { ErrorKind::Config } else { ErrorKind::Memory };
    Error::new(kind, message).caused_by(cause)
}
