//! What write-back works with.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use numapool_store::Engine;

use crate::buffers::Buffers;
use crate::error::Error;
use crate::host::Host;
use crate::worker::Workers;

pub(crate) struct Flusher {
    pub(crate) buffers: Arc<Buffers>,
    pub(crate) workers: Arc<Workers>,
    pub(crate) engine: Option<Arc<dyn Engine>>,
    pub(crate) host: Arc<dyn Host>,
}

impl Flusher {
    /// Tells of a failure that has no caller to return to. The thread holds no page for writing.
    pub(crate) fn report(&self, error: &Error) {
        let _ = catch_unwind(AssertUnwindSafe(|| self.host.report(error)));
    }
}
