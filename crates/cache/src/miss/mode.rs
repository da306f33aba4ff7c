//! The ways of holding a page.

use numapool_descriptor::{
    Frame, LatchError, Loading, Pin, PinPolicy, ReadLatch, Reader, Touch, WriteLatch,
};
use numapool_ids::PageId;
use numapool_sync::Deadline;

/// One way of holding a page, whether it is found or loaded.
pub(crate) trait Mode<'b>: Copy {
    type Hold;
    const WRITES: bool = false;
    /// Whether a page that is absent must be read from its store.
    const READS_STORE: bool = true;

    fn acquire(
        self,
        frame: Frame<'b>,
        reader: &Reader,
        page: PageId,
        touch: Touch,
        deadline: Deadline,
    ) -> Result<Self::Hold, LatchError>;

    fn finish_load(self, loading: Loading<'b>, reader: &Reader) -> Self::Hold;
}

#[derive(Clone, Copy)]
pub(crate) struct Shared;

#[derive(Clone, Copy)]
pub(crate) struct Exclusive(pub(crate) PinPolicy);

/// Exclusive, for a caller that replaces every byte. So the page may be poisoned, or not be read.
#[derive(Clone, Copy)]
pub(crate) struct Overwrite;

#[derive(Clone, Copy)]
pub(crate) struct Pinned;

impl<'b> Mode<'b> for Shared {
    type Hold = ReadLatch<'b>;

    #[inline]
    fn acquire(
        self,
        frame: Frame<'b>,
        reader: &Reader,
        page: PageId,
        touch: Touch,
        deadline: Deadline,
    ) -> Result<Self::Hold, LatchError> {
        frame
            .try_read(reader, page, touch)
            .map_or_else(|| frame.read(reader, page, touch, deadline), Ok)
    }

    #[inline]
    fn finish_load(self, loading: Loading<'b>, reader: &Reader) -> Self::Hold {
        loading.into_read(reader)
    }
}

impl<'b> Mode<'b> for Exclusive {
    type Hold = WriteLatch<'b>;
    const WRITES: bool = true;

    fn acquire(
        self,
        frame: Frame<'b>,
        reader: &Reader,
        page: PageId,
        touch: Touch,
        deadline: Deadline,
    ) -> Result<Self::Hold, LatchError> {
        let latch = frame.write(reader, page, touch, self.0, deadline)?;
        if frame.status().is_poisoned() { Err(LatchError::Poisoned) } else { Ok(latch) }
    }

    fn finish_load(self, loading: Loading<'b>, reader: &Reader) -> Self::Hold {
        loading.into_write(reader)
    }
}

impl<'b> Mode<'b> for Overwrite {
    type Hold = WriteLatch<'b>;
    const WRITES: bool = true;
    const READS_STORE: bool = false;

    fn acquire(
        self,
        frame: Frame<'b>,
        reader: &Reader,
        page: PageId,
        touch: Touch,
        deadline: Deadline,
    ) -> Result<Self::Hold, LatchError> {
        frame.write(reader, page, touch, PinPolicy::Any, deadline)
    }

    fn finish_load(self, loading: Loading<'b>, reader: &Reader) -> Self::Hold {
        loading.into_write(reader)
    }
}

impl<'b> Mode<'b> for Pinned {
    type Hold = Pin<'b>;

    fn acquire(
        self,
        frame: Frame<'b>,
        _: &Reader,
        page: PageId,
        touch: Touch,
        deadline: Deadline,
    ) -> Result<Self::Hold, LatchError> {
        frame.pin(page, touch, deadline)
    }

    fn finish_load(self, loading: Loading<'b>, _: &Reader) -> Self::Hold {
        loading.into_pin()
    }
}
