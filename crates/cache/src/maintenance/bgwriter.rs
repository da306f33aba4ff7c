//! One node's background writer, without the thread: each call is one round.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use numapool_allocator::{Counters, Replacement};
use numapool_ids::{NodeRank, PartitionId};
use numapool_pacer::{Allowance, Findings, Observation, Pacer, Settings};

use super::cleaning::{Found, Round};
use crate::flush::Flusher;
use crate::worker::Worker;

/// Claims' worth of frames that are kept ready however low the demand, except in a small
/// partition. Threads claim ticks by the batch, so a hand that stood still can leap.
const RESERVED_CLAIMS: u64 = 4;

/// One node's background writer: it cleans the frames that its partitions will evict next.
#[doc(alias = "bgwriter")]
pub struct BackgroundWriter {
    flusher: Arc<Flusher>,
    settings: Settings,
    partitions: Vec<PartitionId>,
    /// Two for each partition: for the frames ahead of its hand, and for its probation queue.
    pacers: Vec<Pacer>,
    /// What each partition had served at the last round.
    served: Vec<u64>,
    allowance: Allowance,
}

impl BackgroundWriter {
    pub(crate) fn new(flusher: &Arc<Flusher>, node: NodeRank, settings: Settings) -> Self {
        let own = flusher.buffers.partitions().filter(|(_, partition)| partition.node == node);
        let (partitions, sizes): (Vec<_>, Vec<_>) =
            own.map(|(id, part)| (id, part.frames())).unzip();
        let pacers = |frames| [(); 2].map(|()| Pacer::new(frames, settings));
        Self {
            flusher: flusher.clone(),
            settings,
            pacers: sizes.into_iter().flat_map(pacers).collect(),
            served: vec![0; partitions.len()],
            partitions,
            allowance: Allowance::new(settings),
        }
    }

    /// Runs one round, `elapsed` after the start of the last. Gives the time until the next,
    /// unless [`Host::wake_writer`](crate::Host::wake_writer) is called sooner.
    pub fn run(&mut self, worker: &Worker, elapsed: Duration) -> Duration {
        let (buffers, allocator) = (&*self.flusher.buffers, &self.flusher.buffers.allocator);
        let counters: Vec<_> = self.partitions.iter().map(|&id| allocator.partition(id)).collect();
        let threads: usize = self.flusher.workers.groups().iter().map(|group| group.active).sum();
        let mut behind = Vec::with_capacity(counters.len());
        for (index, pacers) in self.pacers.chunks_exact_mut(2).enumerate() {
            let outlook = Outlook {
                counters: &counters[index],
                replacement: allocator.replacement(),
                // A shrink takes frames from the hand before the partition gives them up.
                frames: counters[index].frames.into(),
                tick_batch: allocator.tick_batch().into(),
                claimed: threads as u64 * u64::from(allocator.tick_batch()),
                is_busy: counters[index].served != self.served[index],
            };
            behind.push(outlook.plan(pacers, elapsed));
        }

        let mut round = Round::new(&self.flusher, worker);
        let mut queue_scanned = vec![0; self.partitions.len()];
        let written = self.allowance.share(elapsed, &mut self.pacers, |index, plan, writes| {
            let (id, counters) = (self.partitions[index / 2], &counters[index / 2]);
            let found = match index % 2 {
                // Nothing is evicted while empty frames last.
                _ if u64::from(counters.empty) >= plan.sought => Found::default(),
                // A pool that is only read should not pay for the search.
                _ if buffers.partition(id).seems_clean() => {
                    Found { scanned: plan.sought, ready: plan.sought, written: 0 }
                }
                0 => round.around_hand(id, counters.frames, &mut behind[index / 2], plan, writes),
                _ => round.along_queue(id, &mut queue_scanned[index / 2], plan, writes),
            };
            Findings::new(found.scanned, found.ready, found.written)
        });
        round.write_chosen();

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

/// One partition at the start of a round.
struct Outlook<'a> {
    counters: &'a Counters,
    replacement: Replacement,
    frames: u64,
    tick_batch: u64,
    /// The most ticks of a hand that threads have claimed and not yet spent.
    claimed: u64,
    /// Whether it served any allocation since the last round.
    is_busy: bool,
}

impl Outlook<'_> {
    /// Plans the hand's and the queue's scans. Gives the tickets that overtook the cursor, but whose
    /// threads may not have come to them yet.
    fn plan(&self, pacers: &mut [Pacer], elapsed: Duration) -> Range<u64> {
        let Counters { hand, served, from_hand, queue_len, .. } = *self.counters;
        let by_hand = if self.replacement == Replacement::Clock { served } else { from_hand };
        pacers[0].resize(self.frames, hand);
        pacers[1].resize(self.frames, 0);
        let cursor = pacers[0].remaining().start;
        pacers[0].plan(Observation::new(hand, by_hand, elapsed));
        pacers[1].plan(Observation::new(0, served.saturating_sub(by_hand), elapsed));
        // A page that leaves the queue can lie, dirty and unused, where the cursor has been. So only
        // in a quiet partition does the cursor go on around its lap.
        if self.is_busy {
            pacers[0]
                .recount((RESERVED_CLAIMS * self.tick_batch.max(64)).min(self.frames.div_ceil(8)));
        }
        // A queue has no hand to stay ahead of: each round starts again at its oldest end. Claims
        // can go round a short queue, and then any of its pages may be the next victim.
        pacers[1].recount(if self.is_busy { self.claimed.min(queue_len.into()) } else { 0 });
        cursor.max(hand.saturating_sub(self.claimed.min(self.frames)))..hand
    }
}

/// The allocations after which the hand's or the queue's clean frames are half gone.
fn wake_after(pacers: &[Pacer]) -> u64 {
    let demand: f64 = pacers.iter().map(Pacer::demand).sum();
    let in_allocations =
        |pacer: &Pacer| (pacer.wake_after() as f64 * demand / pacer.demand()) as u64;
    let in_use = pacers.iter().filter(|pacer| pacer.demand() >= 1.0);
    in_use.map(in_allocations).min().unwrap_or_else(|| pacers[1].wake_after())
}

impl fmt::Debug for BackgroundWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("BackgroundWriter").field(&self.partitions).finish()
    }
}
