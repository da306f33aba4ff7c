//! Moving a page on request.

use numapool_ids::{PageId, PartitionId};

use super::file::File;
use crate::worker::Worker;

impl File {
    /// Tries to move a page to another frame of `partition`, as a sample would that called it there.
    /// Tests use it, since it needs neither a second node nor a run of hits.
    #[doc(hidden)]
    pub fn move_page(&self, worker: &Worker, number: u64, partition: PartitionId) -> bool {
        let found = |page| Some((self.0.buffers.find_exact(page)?, page));
        let Some((frame, page)) = PageId::new(self.0.id, number).and_then(found) else {
            return false;
        };
        self.0.loader().follower.fetch(worker, frame, page, partition)
    }
}
