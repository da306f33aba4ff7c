//! Times a whole balancing round, from reading the counters to publishing the weights, and the
//! allocator's part of a miss: `cargo run --release -p numapool-allocator --example timing`.

use std::hint::black_box;
use std::time::{Duration, Instant};

use numapool_allocator::{
    Allocator, Demand, Error, Frames, Policy, Replacement, Settings, Verdict, Wish,
};
use numapool_arena::Arena;
use numapool_ids::{FileId, NodeRank, PageId, PartitionId, Slot};

/// Frames whose pages are never hit, so that only the allocator takes time.
struct Unused {
    per_partition: usize,
    frames: Vec<(Option<PageId>, u8)>,
}

impl Frames for Unused {
    type Frame = usize;

    fn take_empty(&mut self, partition: PartitionId, slot: Slot) -> usize {
        partition.index() * self.per_partition + slot.index()
    }

    fn visit(&mut self, partition: PartitionId, slot: Slot, demand: Demand) -> Verdict<usize> {
        let frame = self.take_empty(partition, slot);
        let (page, usage) = &mut self.frames[frame];
        let Some(left) = demand.spare(*usage) else {
            return Verdict::Taken { frame, evicted: *page };
        };
        *usage = left;
        Verdict::Spared
    }
}

struct Pool {
    allocator: Allocator,
    frames: Unused,
    rng: fastrand::Rng,
}

impl Pool {
    fn new(
        settings: Settings,
        nodes: usize,
        partitions: usize,
        each: usize,
    ) -> Result<Self, Error> {
        let layout: Vec<_> =
            (0..partitions).map(|id| (NodeRank::from_index(id % nodes), each as u32)).collect();
        let row = |from: usize| (0..nodes).map(|to| 10 + 5 * (from ^ to).count_ones()).collect();
        let distances: Vec<_> = (0..nodes).map(row).collect();
        Ok(Self {
            allocator: Allocator::new(
                &settings,
                &layout,
                &distances,
                &|_| Arena::heap(),
                &Arena::heap(),
            )?,
            frames: Unused { per_partition: each, frames: vec![(None, 0); partitions * each] },
            rng: fastrand::Rng::with_seed(1),
        })
    }

    /// Misses from `node` on pages drawn from four times the pool, some of which are returns.
    fn miss(&mut self, node: usize, count: u32) -> Duration {
        let mut cursor = self.allocator.cursor(NodeRank::from_index(node));
        let (pages, start) = (4 * self.frames.frames.len() as u64, Instant::now());
        for _ in 0..count {
            let page = PageId::new(FileId::new(0), self.rng.u64(..pages)).expect("a small number");
            let grant =
                self.allocator.allocate(&mut cursor, page, Wish::Balanced, &mut self.frames);
            let grant = black_box(grant).expect("nothing is pinned");
            self.frames.frames[grant.frame] = (Some(page), grant.usage);
        }
        start.elapsed()
    }
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort_unstable();
    times[times.len() / 2]
}

fn main() -> Result<(), Error> {
    for &policy in Policy::ALL {
        let mut pool = Pool::new(Settings::default().policy(policy), 64, 64, 1024)?;
        let round = |_| {
            (0..64).step_by(2).for_each(|node| _ = pool.miss(node, 500));
            let start = Instant::now();
            pool.allocator.balance();
            start.elapsed()
        };
        let time = median((0..101).map(round).collect());
        println!(
            "a round for 64 partitions on 64 nodes, half of them busy, {policy:12} {time:.0?}"
        );
    }
    for &replacement in Replacement::ALL {
        const MISSES: u32 = 200_000;
        let mut pool = Pool::new(Settings::default().replacement(replacement), 1, 4, 32_768)?;
        let time = median((0..21).map(|_| pool.miss(0, MISSES)).collect()) / MISSES;
        println!("an allocation among 131,072 frames in 4 partitions, {replacement:12} {time:?}");
    }
    Ok(())
}
