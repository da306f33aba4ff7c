//! Balancing rounds, and changing the settings while the pool runs.

use std::sync::atomic::Ordering::{Relaxed, Release};

use numapool_balancer::{Balancer, Load, Policy, Weights};
use numapool_ids::PartitionId;

use crate::{Allocator, Error};

impl Allocator {
    /// Runs one balancing round over what happened since the last. Call it on a steady period.
    pub fn balance(&self) {
        let rounds = &mut *self.steering.rounds.lock();
        let mut loads = vec![Load::default(); self.geometry.nodes().len()];
        let mut has_idle = false;
        let histories = rounds.seen.iter_mut().zip(&mut rounds.evictions);
        for (partition, (seen, evictions)) in self.partitions.iter().zip(histories) {
            let now = partition.load();
            partition.set_idle_until(evictions.idle_until(partition, (now - *seen).regretted));
            has_idle |= partition.is_idle();
            loads[partition.node.index()] += now - *seen;
            *seen = now;
        }
        // Frozen weights say where every page goes.
        has_idle &= loads.len() > 1 && self.recalculation();
        if self.steering.has_idle.load(Relaxed) != has_idle {
            self.steering.has_idle.store(has_idle, Relaxed);
        }
        if self.recalculation() {
            rounds.balancer.round(&loads);
            self.publish(&rounds.balancer);
        }
    }

    pub(crate) fn publish(&self, balancer: &Balancer) {
        for node in self.geometry.nodes() {
            let (new_pages, returns) = (balancer.for_new_pages(node), balancer.for_returns(node));
            for id in self.geometry.partitions_on(node) {
                self.partitions[id.index()].steer(&new_pages, &returns);
            }
        }
    }

    /// The policy in force.
    #[inline]
    pub fn policy(&self) -> Policy {
        self.steering.policy.load(Relaxed)
    }

    /// Changes the policy. Unless recalculation is off, it starts by keeping every node's misses on
    /// that node.
    pub fn set_policy(&self, policy: Policy) {
        let mut rounds = self.steering.rounds.lock();
        self.steering.policy.store(policy, Relaxed);
        rounds.balancer.set_policy(policy);
        if self.recalculation() {
            self.publish(&rounds.balancer);
            self.steering.version.fetch_add(1, Release);
        }
    }

    /// The share of misses that each partition serves for the threads whose home is `partition`,
    /// out of [`Weights::WHOLE`]. Under `adaptive` these apply to recently evicted pages.
    pub fn weights(&self, partition: PartitionId) -> Vec<u32> {
        let _steady = self.steering.rounds.lock();
        self.partitions[partition.index()].returns.weights()
    }

    /// Sets the weights by hand: the misses of the threads whose home is `partition` are divided
    /// among the partitions in the ratio of `parts`. The next round replaces these weights, unless
    /// recalculation is off.
    pub fn set_weights(&self, partition: PartitionId, parts: &[u32]) -> Result<(), Error> {
        let partitions = self.partitions.len();
        let home =
            self.partitions.get(partition.index()).ok_or(Error::NoSuchPartition(partition))?;
        if parts.len() != partitions {
            return Err(Error::WeightCount { given: parts.len(), partitions });
        }
        let weights = Weights::from_parts(parts).ok_or(Error::ZeroWeights)?;
        let _alone = self.steering.rounds.lock();
        home.steer(&weights, &weights);
        self.steering.version.fetch_add(1, Release);
        Ok(())
    }

    /// Whether balancing rounds change the weights.
    pub fn recalculation(&self) -> bool {
        self.steering.recalculation.load(Relaxed)
    }

    /// Lets balancing rounds change the weights, or freezes them.
    pub fn set_recalculation(&self, on: bool) {
        let _between_rounds = self.steering.rounds.lock();
        self.steering.recalculation.store(on, Relaxed);
    }

    /// Whether an allocation may look beyond the partition that the weights chose.
    #[inline]
    pub fn search(&self) -> bool {
        self.steering.search.load(Relaxed)
    }

    /// Lets allocations look beyond the partition that the weights chose, for an empty frame or
    /// when all of it is busy, or confines them to it.
    pub fn set_search(&self, on: bool) {
        self.steering.search.store(on, Relaxed);
    }
}
