//! Steering a running pool: its balancer, and background work by single steps.

use std::time::Duration;

use numapool_ids::PartitionId;

use crate::{Error, ErrorKind, NodeId, Policy, Pool, Result, thread};

impl Pool {
    /// Changes the rule by which nodes use each other's memory.
    pub fn set_balance(&self, policy: Policy) {
        self.inner.own_cache().into_iter().for_each(|cache| cache.allocator().set_policy(policy));
    }

    /// Lets pages move between nodes under `adaptive`, or keeps each where it is. A move that has
    /// begun is finished.
    pub fn set_moves(&self, on: bool) {
        self.inner.cache.allocator().set_moves(on);
    }

    /// Makes the threads at home in `partition` take frames from each partition in the ratio of
    /// `weights`. The next balancing round replaces them, unless recalculation is off.
    pub fn set_weights(&self, partition: usize, weights: &[u32]) -> Result<()> {
        self.inner.check_process()?;
        let allocator = self.inner.cache.allocator();
        let refused = Error::new(
            ErrorKind::Config,
            format!("cannot set the weights of partition {partition}"),
        );
        if partition >= allocator.partition_count() {
            return Err(refused.caused_by(format!("the pool has {}", allocator.partition_count())));
        }
        allocator
            .set_weights(PartitionId::from_index(partition), weights)
            .map_err(|cause| refused.caused_by(cause))
    }

    /// Lets balancing rounds change the weights, or freezes them.
    pub fn set_recalculation(&self, on: bool) {
        self.inner.own_cache().into_iter().for_each(|it| it.allocator().set_recalculation(on));
    }

    /// Lets a miss look beyond the partition that the weights chose, or confines it there.
    pub fn set_search(&self, on: bool) {
        self.inner.cache.allocator().set_search(on);
    }

    /// Runs one balancing round on the calling thread.
    pub fn step_balancer(&self) {
        self.inner.own_cache().into_iter().for_each(|cache| cache.balance());
    }

    /// Runs one round of `node`'s writer on the calling thread, `elapsed` after the start of its
    /// last. Gives the time until the next is due. A failed write reaches the next checkpoint.
    pub fn step_writer(&self, node: NodeId, elapsed: Duration) -> Result<Duration> {
        self.inner.cache.check_open()?;
        let writer = &self.inner.background.writers[self.inner.rank_of(node)?.index()];
        let worker = thread::worker(&self.inner)?;
        Ok(writer.lock().run(&worker, elapsed))
    }
}
