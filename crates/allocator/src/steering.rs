//! Balancing rounds, and the settings that change while the pool runs.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};

use atomic::Atomic;
use numapool_balancer::{Balancer, Geometry, Load, Policy, Weights};
use numapool_ids::PartitionId;
use numapool_sync::Mutex;

use crate::{Allocator, Error, Settings};

static_assertions::const_assert!(Atomic::<Policy>::is_lock_free());

#[derive(Debug)]
pub(crate) struct Steering {
    policy: Atomic<Policy>,
    search: AtomicBool,
    recalculation: AtomicBool,
    /// Counts changes by hand, which cursors obey at once and not at the end of their run.
    edition: AtomicU32,
    /// Held by whoever writes a row. Boxed, so that a round dirties no line that misses read.
    rounds: Box<Mutex<Rounds>>,
}

#[derive(Debug)]
struct Rounds {
    balancer: Balancer,
    /// By partition: the load up to the last round.
    seen: Vec<Load>,
}

impl Steering {
    pub(crate) fn new(settings: &Settings, geometry: &Geometry) -> Self {
        let balancer = Balancer::new(geometry.clone(), settings.policy);
        let seen = vec![Load::default(); geometry.partitions().len()];
        Self {
            policy: Atomic::new(settings.policy),
            search: settings.search.into(),
            recalculation: settings.recalculation.into(),
            edition: 0.into(),
            rounds: Box::new(Mutex::new(Rounds { balancer, seen })),
        }
    }

    #[inline]
    pub(crate) fn edition(&self) -> u32 {
        self.edition.load(Acquire)
    }
}

impl Allocator {
    /// Runs one balancing round over what happened since the last. Call it on a steady period.
    pub fn balance(&self) {
        let mut rounds = self.steering.rounds.lock();
        let mut loads = vec![Load::default(); self.geometry.nodes().len()];
        for (partition, seen) in self.partitions.iter().zip(&mut rounds.seen) {
            let now = partition.load();
            loads[partition.node.index()] += now - *seen;
            *seen = now;
        }
        if self.recalculation() {
            rounds.balancer.round(&loads);
            self.publish(&rounds.balancer);
        }
    }

    fn publish(&self, balancer: &Balancer) {
        for node in self.geometry.nodes() {
            let (new_pages, returns) = (balancer.for_new_pages(node), balancer.for_returns(node));
            for id in self.geometry.partitions_on(node) {
                self.partitions[id.index()].steer(
                    &new_pages,
                    &returns,
                    balancer.trusts_new_pages(node),
                );
            }
        }
    }

    /// The policy in force.
    #[inline]
    pub fn policy(&self) -> Policy {
        self.steering.policy.load(Relaxed)
    }

    /// Changes the policy. Unless recalculation is off, a new policy starts with all weights home.
    pub fn set_policy(&self, policy: Policy) {
        let mut rounds = self.steering.rounds.lock();
        self.steering.policy.store(policy, Relaxed);
        rounds.balancer.set_policy(policy);
        if self.recalculation() {
            self.publish(&rounds.balancer);
            self.steering.edition.fetch_add(1, Release);
        }
    }

    /// Where the threads at home in `partition` put their pages, in parts of [`Weights::WHOLE`].
    /// Under `adaptive` these are the weights for pages that come back.
    pub fn weights(&self, partition: PartitionId) -> Vec<u32> {
        let _steady = self.steering.rounds.lock();
        self.partitions[partition.index()].returns.weights()
    }

    /// Sends all pages of the threads at home in `partition` to each partition in the ratio of
    /// `parts`. The next round replaces the row, unless recalculation is off.
    pub fn set_weights(&self, partition: PartitionId, parts: &[u32]) -> Result<(), Error> {
        let partitions = self.partitions.len();
        let home =
            self.partitions.get(partition.index()).ok_or(Error::NoSuchPartition(partition))?;
        if parts.len() != partitions {
            return Err(Error::WeightCount { given: parts.len(), partitions });
        }
        let weights = Weights::from_parts(parts).ok_or(Error::ZeroWeights)?;
        let _alone = self.steering.rounds.lock();
        home.steer(&weights, &weights, false);
        self.steering.edition.fetch_add(1, Release);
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
