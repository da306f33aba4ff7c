//! Blocking calls that an I/O thread makes for a task.

use std::sync::Arc;

use numapool_ids::NodeRank;

use super::parts::Layers;
use crate::error::Result;
use crate::file::{Errand, Transfers};
use crate::flush::Flusher;

/// A call's outcome. If no task takes it, the host hears of a failure: a checkpoint reports some
/// failures only once.
struct Outcome(Result<()>, Arc<Flusher>);

impl Layers {
    /// Such a call waits for other I/O threads, so `transfers` limits how many run at once.
    pub(super) async fn offload(
        &self,
        transfers: &Arc<Transfers>,
        node: NodeRank,
        call: impl FnOnce() -> Result<()> + Send + 'static,
    ) -> Result<()> {
        transfers.room(Errand::Call).await;
        let (permit, flusher) =
            (transfers.permit_errand(Errand::Call), self.loader.flusher.clone());
        let answer = self.loader.helpers.ask(node, move |_| {
            let _permit = permit;
            Ok(Outcome(call(), flusher))
        });
        std::mem::replace(&mut answer.await?.0, Ok(()))
    }
}

impl Drop for Outcome {
    fn drop(&mut self) {
        if let Err(error) = &self.0 {
            self.1.report(error);
        }
    }
}
