//! Showing the estimator the requests for its sample of pages.

use numapool_descriptor::Touch;
use numapool_estimator::Request;
use numapool_ids::{FrameId, PageId};

use super::mapping::Buffers;

impl Buffers {
    /// For every request that is counted as a hit or a miss, unless the directory served it.
    #[inline(always)]
    pub(crate) fn note_request(&self, frame: FrameId, page: PageId, touch: Touch) {
        if self.estimator.samples(page) {
            self.note_sampled(frame, page, touch);
        }
    }

    #[cold]
    #[inline(never)]
    fn note_sampled(&self, frame: FrameId, page: PageId, touch: Touch) {
        // This request may have listed the page, and the directory would hide the next.
        self.frame(frame).unlist();
        self.estimator
            .record(page, if touch == Touch::Bulk { Request::Bulk } else { Request::Ordinary });
    }
}
