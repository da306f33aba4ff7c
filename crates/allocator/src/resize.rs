//! Partitions that use fewer frames than they have room for.

use std::sync::atomic::Ordering::{Relaxed, Release};

use numapool_ids::{NodeRank, PartitionId, Slot};

use crate::Allocator;

impl Allocator {
    /// Makes each partition use its first so many `frames`: at least one, and at most those that it
    /// was made with. The hands, the queues, the ghost list and the weights follow.
    ///
    /// Any other frame is *retired* as soon as it is empty. To empty one, evict or move its page and
    /// [release](Self::release) it. A search that is under way may still reuse it before then.
    ///
    /// # Panics
    /// If there is not one such number for each partition.
    pub fn resize(&self, frames: &[u32]) {
        let mut rounds = self.steering.rounds.lock();
        let geometry = self.geometry.resized(frames);
        for (partition, &frames) in self.partitions.iter().zip(frames) {
            partition.sweep.resize(frames);
            partition.free.set_limit(frames, |before, after| match (before, after) {
                (0, 1..) => _ = self.nonempty_free_lists.fetch_add(1, Relaxed),
                (1.., 0) => _ = self.nonempty_free_lists.fetch_sub(1, Relaxed),
                _ => {}
            });
        }
        self.steering.frames.store(geometry.frames(), Relaxed);
        self.ghosts.resize(geometry.frames());
        self.spread.publish(&geometry.spread());
        geometry.nodes().for_each(|node| self.local[node.index()].publish(&geometry.local(node)));
        rounds.balancer.resize(geometry);
        if self.recalculation() {
            self.publish(&rounds.balancer);
        }
        self.steering.version.fetch_add(1, Release);
    }

    /// The lowest slot of `partition` from which on every frame is retired, given that those from
    /// `known` on are. Nobody has such a frame or gets it, until the partition grows.
    pub fn retired_from(&self, partition: PartitionId, known: u32) -> u32 {
        self.partitions[partition.index()].free.retired_from(known)
    }

    /// The nodes that have frames, from `node` itself to the farthest.
    pub fn nearest(&self, node: NodeRank) -> &[NodeRank] {
        self.geometry.nearest(node)
    }

    /// Takes an empty frame whose slot is below `end`, for a page that leaves a later one.
    pub fn take_empty_below(&self, partition: PartitionId, end: u32) -> Option<Slot> {
        self.partitions[partition.index()].free.pop_below(end, |len| {
            if len == 0 {
                self.nonempty_free_lists.fetch_sub(1, Relaxed);
            }
        })
    }
}
