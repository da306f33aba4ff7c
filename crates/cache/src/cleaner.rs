//! One node's background writer, without the thread: each call is one round.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use numapool_allocator::{Counters, Replacement};
use numapool_descriptor::Frame;
use numapool_ids::{NodeRank, PageId, PartitionId, Slot};
use numapool_pacer::{Allowance, Observation, Pacer, Plan, Scan, Settings};

use crate::write_back::{Batch, Origin};
use crate::{Cache, Worker};

/// Pages chosen before any is written: enough to find neighbours, few enough that the ones
/// nearest to eviction are not kept waiting.
const SORTED_AT_ONCE: usize = 128;

/// Cleans the frames that one node's partitions will evict next.
pub struct Cleaner {
    cache: Arc<Cache>,
    settings: Settings,
    partitions: Vec<PartitionId>,
    /// Two for each partition: for the frames ahead of its hand, and for its probation queue.
    pacers: Vec<Pacer>,
    /// What each partition had served at the last round.
    served: Vec<u64>,
    allowance: Allowance,
}

impl Cache {
    /// The cleaner of the partitions on `node`.
    pub fn cleaner(self: &Arc<Self>, node: NodeRank, settings: Settings) -> Cleaner {
        let partitions: Vec<_> =
            self.partition_ids().filter(|id| self.partitions[id.index()].node == node).collect();
        let pacer =
            |id: &PartitionId| Pacer::new(self.partitions[id.index()].cold.len() as u64, settings);
        Cleaner {
            cache: self.clone(),
            settings,
            pacers: partitions.iter().flat_map(|id| [pacer(id), pacer(id)]).collect(),
            served: vec![0; partitions.len()],
            partitions,
            allowance: Allowance::new(settings),
        }
    }
}

impl Cleaner {
    /// Runs one round, `elapsed` after the start of the last. Gives the time until the next,
    /// unless [`Host::wake_cleaner`](crate::Host::wake_cleaner) is called sooner.
    pub fn run(&mut self, worker: &Worker, elapsed: Duration) -> Duration {
        let allocator = &self.cache.allocator;
        let counters: Vec<_> = self.partitions.iter().map(|&id| allocator.partition(id)).collect();
        for (pacers, counters) in self.pacers.chunks_exact_mut(2).zip(&counters) {
            plan(pacers, counters, allocator.replacement(), elapsed);
        }

        let batch = Batch::new(&self.cache, worker, Origin::Writer);
        let mut round = Round { cache: &self.cache, batch, chosen: Vec::new() };
        let mut queue_scanned = vec![0; self.partitions.len()];
        let written = self.allowance.share(elapsed, &mut self.pacers, |index, plan, writes| {
            let (id, counters) = (self.partitions[index / 2], &counters[index / 2]);
            match index % 2 {
                // Nothing is evicted while empty frames last.
                _ if u64::from(counters.empty) >= plan.sought => Scan::default(),
                0 => round.ahead_of_hand(id, plan, writes),
                _ => round.along_queue(id, &mut queue_scanned[index / 2], plan, writes),
            }
        });
        round.write_chosen();
        round.batch.finish();

        let allocated =
            counters.iter().zip(&self.served).any(|(now, &before)| now.served != before);
        self.served = counters.iter().map(|counters| counters.served).collect();
        let caught_up =
            |(pacers, counters): (&[Pacer], &Counters)| counters.empty > 0 || pacers[0].is_idle();
        let idle =
            !allocated && written == 0 && self.pacers.chunks_exact(2).zip(&counters).all(caught_up);
        for ((&id, pacers), counters) in
            self.partitions.iter().zip(self.pacers.chunks_exact(2)).zip(&counters)
        {
            let after = if idle { 1 } else { wake_after(pacers) };
            allocator.set_alarm(id, counters.served + after.max(u64::from(counters.empty / 2)));
        }
        if idle { self.settings.idle_delay() } else { self.settings.delay() }
    }
}

fn plan(pacers: &mut [Pacer], counters: &Counters, replacement: Replacement, elapsed: Duration) {
    let by_hand =
        if replacement == Replacement::Clock { counters.served } else { counters.from_hand };
    pacers[0].plan(Observation::new(counters.hand, by_hand, elapsed));
    // A queue has no hand to stay ahead of: each round starts again at its oldest end.
    let oldest_end = pacers[1].remaining().start;
    pacers[1].plan(Observation::new(oldest_end, counters.served.saturating_sub(by_hand), elapsed));
}

/// The allocations after which the hand's or the queue's clean frames are half gone.
fn wake_after(pacers: &[Pacer]) -> u64 {
    let demand: f64 = pacers.iter().map(Pacer::demand).sum();
    let in_allocations =
        |pacer: &Pacer| (pacer.wake_after() as f64 * demand / pacer.demand()) as u64;
    let in_use = pacers.iter().filter(|pacer| pacer.demand() >= 1.0);
    in_use.map(in_allocations).min().unwrap_or_else(|| pacers[1].wake_after())
}

struct Round<'c, 'w> {
    cache: &'c Cache,
    batch: Batch<'c, 'w>,
    chosen: Vec<(PageId, Frame<'c>)>,
}

impl<'c> Round<'c, '_> {
    fn ahead_of_hand(&mut self, partition: PartitionId, plan: Plan, writes: u64) -> Scan {
        let frames = self.cache.partitions[partition.index()].cold.len() as u64;
        let slot = |step| (Slot::new((plan.start.wrapping_add(step) % frames) as u32), 0);
        self.scan(partition, (0..plan.room).map(slot), plan, writes).1
    }

    fn along_queue(
        &mut self,
        partition: PartitionId,
        scanned: &mut usize,
        plan: Plan,
        writes: u64,
    ) -> Scan {
        // Pages that were used will be passed over, so look further than is sought.
        let mut queue = Vec::new();
        let limit = scanned.saturating_add((plan.sought as usize).saturating_mul(2));
        self.cache.allocator.upcoming(partition, limit, |slot, usage| queue.push((slot, usage)));
        let (looked_at, scan) =
            self.scan(partition, queue.into_iter().skip(*scanned), plan, writes);
        *scanned += looked_at as usize;
        scan
    }

    /// Each candidate is a slot, and the highest usage at which it would be evicted.
    fn scan(
        &mut self,
        partition: PartitionId,
        candidates: impl Iterator<Item = (Slot, u8)>,
        plan: Plan,
        writes: u64,
    ) -> (u64, Scan) {
        let (mut scanned, mut found, mut written) = (0, 0, 0);
        for (slot, evicted_at) in candidates {
            if found >= plan.sought || written >= writes {
                break;
            }
            scanned += 1;
            let frame = self.cache.frames.at(partition, slot);
            let status = frame.status();
            if status.is_pinned() || status.is_poisoned() || status.usage() > evicted_at {
                continue;
            }
            found += 1;
            if let Some(page) = frame.page().filter(|_| status.is_dirty()) {
                written += 1;
                self.chosen.push((page, frame));
                if self.chosen.len() >= SORTED_AT_ONCE {
                    self.write_chosen();
                }
            }
        }
        (scanned, Scan::new(scanned, found, written))
    }

    fn write_chosen(&mut self) {
        self.chosen.sort_unstable_by_key(|(page, _)| *page);
        for (page, frame) in self.chosen.drain(..) {
            if !self.batch.has_failed(page.file()) {
                self.batch.try_add(frame, page);
            }
        }
    }
}

impl fmt::Debug for Cleaner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cleaner").field(&self.partitions).finish()
    }
}
