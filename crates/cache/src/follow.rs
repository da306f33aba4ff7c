//! Pages that follow their users: sampling hits, and finding a frame for a page that is called.

use std::sync::Arc;

use numapool_descriptor::Frame;
use numapool_ids::{NodeRank, PageId, PartitionId};
use numapool_mover::{Activity, Hit, Mover};
use numapool_sync::Mutex;

use crate::buffers::Buffers;
use crate::host::Host;
use crate::worker::{Counter, Worker, WorkerGroup};

/// The frames that one move looks at for a page that gives way.
const CANDIDATES: usize = 8;

/// Carries out what the [`Mover`] decides.
pub(crate) struct Follower {
    buffers: Arc<Buffers>,
    host: Arc<dyn Host>,
    mover: Mover,
    /// By node: the totals at the last round.
    seen: Mutex<Vec<Activity>>,
}

impl Follower {
    pub(crate) fn new(buffers: Arc<Buffers>, host: Arc<dyn Host>, distances: &[Vec<u32>]) -> Self {
        let seen = Mutex::new(vec![Activity::default(); distances.len()]);
        Self { buffers, host, mover: Mover::new(distances), seen }
    }

    /// Samples a hit that `worker` is about to have on `page` in `frame`. The page may move.
    #[cold]
    pub(crate) fn sample(&self, worker: &Worker, frame: Frame<'_>, page: PageId) {
        let (buffers, allocator) = (&*self.buffers, &self.buffers.allocator);
        let (user, node) = (worker.node_in(&buffers.frames), buffers.node_of(frame));
        let homes = allocator.partitions_on(user);
        let called_to = worker.with_sampler(|sampler| {
            let hits = sampler.gap().into();
            worker.count(Counter::Samples, 1);
            worker.count(if node == user { Counter::LocalHits } else { Counter::RemoteHits }, hits);
            let Some(&first) = homes.first().filter(|_| allocator.moves()) else {
                self.mover.skip(sampler);
                return None;
            };
            let users_frames = buffers.partition(first).frames() * homes.len() as u64;
            let users_laps = allocator.laps(first);
            let hit = Hit { user, users_frames, users_laps, frame: frame.id(), node };
            let is_called = self.mover.sample(sampler, hit, &buffers.meta(frame.id()).votes);
            is_called.then(|| homes[sampler.draw(homes.len() as u32) as usize])
        });
        if let Some(home) = called_to {
            self.fetch(worker, frame, page, home);
        }
    }

    /// Brings `page` to the node of `home`, if that takes no waiting and no eviction. True if it did.
    pub(crate) fn fetch(
        &self,
        worker: &Worker,
        frame: Frame<'_>,
        page: PageId,
        home: PartitionId,
    ) -> bool {
        let (buffers, status) = (&*self.buffers, frame.status());
        if status.is_pinned() || status.is_in_transfer() {
            return false;
        }
        let (here, there) = (buffers.partition(home).node, buffers.node_of(frame));
        let allocator = &buffers.allocator;
        let take_empty =
            |&id| Some(buffers.frames.at(id, allocator.take_empty_below(id, u32::MAX)?));
        let target = match allocator.partitions_on(here).iter().find_map(take_empty) {
            Some(target) => {
                let vacant = target.take_empty().expect("a frame on a free list is empty");
                let outcome = buffers.move_page(frame, page, vacant);
                let has_moved = outcome.is_ok();
                buffers.free(outcome.unwrap_or_else(|unused| unused));
                if !has_moved {
                    return false;
                }
                target
            }
            None => {
                let Some(cold) = self.find_cold(home, there) else { return false };
                if !buffers.exchange([cold, (frame, page)]) {
                    return false;
                }
                self.mover.displaced(&buffers.meta(frame.id()).votes, here);
                self.settle(worker, frame, here);
                cold.0
            }
        };
        self.mover.fetched(&buffers.meta(target.id()).votes, here);
        self.settle(worker, target, there);
        true
    }

    /// A page in `home` that will change places with one on `there`.
    fn find_cold(&self, home: PartitionId, there: NodeRank) -> Option<(Frame<'_>, PageId)> {
        let (buffers, partition) = (&*self.buffers, self.buffers.partition(home));
        if !self.mover.may_displace(partition.node, there) {
            return None;
        }
        (0..CANDIDATES).find_map(|_| {
            let frame = buffers.frames.at(home, partition.next_to_displace());
            let (status, votes) = (frame.status(), &buffers.meta(frame.id()).votes);
            let is_free = status.is_loaded() && !status.is_pinned() && !status.is_in_transfer();
            let gives_way = is_free && self.mover.gives_way(votes, partition.node, there);
            Some((frame, frame.page().filter(|_| gives_way)?))
        })
    }

    /// A page has come to `frame` from the node `from`.
    fn settle(&self, worker: &Worker, frame: Frame<'_>, from: NodeRank) {
        let (partition, slot) = frame.place();
        self.buffers.allocator.admit_moved(partition, slot);
        worker.count(Counter::Moves, 1);
        self.host.page_moved(from, self.buffers.node_of(frame));
    }

    /// Tells the mover what has happened since the last balancing round.
    pub(crate) fn round(&self, groups: &[WorkerGroup]) {
        let mut seen = self.seen.lock();
        let hits = |group: &WorkerGroup| group.counts[Counter::Hits];
        let mut totals: Vec<_> = groups
            .iter()
            .map(|group| Activity { hits: hits(group), ..Activity::default() })
            .collect();
        for (id, partition) in self.buffers.partitions() {
            let total = &mut totals[partition.node.index()];
            total.frames += partition.frames();
            total.steps += self.buffers.allocator.partition(id).hand;
        }
        let since = |(now, before): (&Activity, &Activity)| Activity {
            frames: now.frames,
            hits: now.hits.saturating_sub(before.hits),
            steps: now.steps.saturating_sub(before.steps),
        };
        self.mover.round(&totals.iter().zip(seen.iter()).map(since).collect::<Vec<_>>());
        *seen = totals;
    }
}
