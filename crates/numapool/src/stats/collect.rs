//! Taking a snapshot, and resetting the counters.

use numapool_allocator::Weights;
use numapool_cache::{Cache, Counter, Counts, WorkerGroup};
use numapool_ids::PartitionId;
use numapool_placement::Memory;

use super::snapshot::{Counters, FileStats, MissEstimate, NodeStats, PartitionStats, Stats};
use crate::config::IoEngine;

/// The counters at the last reset. A reset only moves this, so the balancer and the writer, which
/// read the same counters, never see one.
#[derive(Clone, Default)]
pub(crate) struct Baseline {
    nodes: Vec<Counts>,
    partitions: Vec<numapool_allocator::Counters>,
    errors: u64,
}

impl Stats {
    /// What a forked child sees of its parent's pool.
    pub(crate) fn empty() -> Self {
        let (frames, max_frames, page_size, counters) = Default::default();
        let (balance, replacement, io_engine) = Default::default();
        let (estimates, partitions, nodes, files) = Default::default();
        Self {
            frames,
            max_frames,
            page_size,
            balance,
            replacement,
            io_engine,
            counters,
            estimates,
            partitions,
            nodes,
            files,
        }
    }
}

impl Baseline {
    pub(crate) fn now(cache: &Cache) -> Self {
        let partitions = (0..cache.allocator().partition_count()).map(PartitionId::from_index);
        Self {
            nodes: cache.worker_groups().iter().map(|group| group.counts).collect(),
            partitions: partitions.map(|id| cache.allocator().partition(id)).collect(),
            errors: cache.errors(),
        }
    }

    pub(crate) fn counters(&self, cache: &Cache) -> Counters {
        self.totals(cache, &self.groups(cache))
    }

    pub(crate) fn stats(&self, cache: &Cache, memory: &Memory, io_engine: IoEngine) -> Stats {
        let shares = memory.layout().nodes().iter();
        let estimates: Vec<_> = shares.map(|share| memory.estimate(share.rank())).collect();
        let groups = self.groups(cache);
        let node = |group: &WorkerGroup| {
            let estimate = estimates[group.node.index()];
            NodeStats {
                id: memory.ranks().nodes()[group.node.index()].get(),
                hits: group.counts[Counter::Hits],
                local_hits: local_hits(&group.counts, groups.len()),
                remote_hits: group.counts[Counter::RemoteHits],
                misses: group.counts[Counter::Misses],
                local_allocations: group.counts[Counter::LocalAllocations],
                remote_allocations: group.counts[Counter::RemoteAllocations],
                moves: group.counts[Counter::Moves],
                demotions: group.counts[Counter::Demotions],
                workers: group.active,
                worker_records: group.records,
                bytes: memory.bytes(group.node),
                placed_bytes: estimate.placed_bytes,
                huge_bytes: estimate.huge_bytes,
            }
        };
        Stats {
            frames: cache.frames() as u64,
            max_frames: memory.layout().capacity() as u64,
            page_size: cache.page_size() as u64,
            balance: cache.allocator().policy().to_string(),
            replacement: cache.allocator().replacement().to_string(),
            io_engine: io_engine.to_string(),
            counters: self.totals(cache, &groups),
            estimates: cache.estimates().into_iter().flatten().map(estimate).collect(),
            partitions: memory
                .current_layout()
                .partitions()
                .iter()
                .map(|part| partition(cache, self, part))
                .collect(),
            nodes: groups.iter().map(node).collect(),
            files: cache.files().iter().map(file).collect(),
        }
    }

    fn groups(&self, cache: &Cache) -> Vec<WorkerGroup> {
        let mut groups = cache.worker_groups();
        groups
            .iter_mut()
            .zip(&self.nodes)
            .for_each(|(group, before)| group.counts = group.counts - *before);
        groups
    }

    fn totals(&self, cache: &Cache, groups: &[WorkerGroup]) -> Counters {
        let sum = groups.iter().fold(Counts::default(), |sum, group| sum + group.counts);
        Counters {
            hits: sum[Counter::Hits],
            local_hits: local_hits(&sum, groups.len()),
            remote_hits: sum[Counter::RemoteHits],
            misses: sum[Counter::Misses],
            read_ahead: sum[Counter::ReadAhead],
            local_allocations: sum[Counter::LocalAllocations],
            remote_allocations: sum[Counter::RemoteAllocations],
            ring_reuses: sum[Counter::RingReuses],
            moves: sum[Counter::Moves],
            demotions: sum[Counter::Demotions],
            foreground_writes: sum[Counter::ForegroundWrites],
            writer_writes: sum[Counter::WriterWrites],
            checkpoint_writes: sum[Counter::CheckpointWrites],
            write_calls: sum[Counter::WriteCalls],
            syncs: sum[Counter::Syncs],
            latch_waits: sum[Counter::LatchWaits],
            log_waits: sum[Counter::LogWaits],
            errors: cache.errors() - self.errors,
        }
    }
}

/// A pool of one node takes no samples.
fn local_hits(counts: &Counts, nodes: usize) -> u64 {
    counts[if nodes == 1 { Counter::Hits } else { Counter::LocalHits }]
}

fn partition(
    cache: &Cache,
    baseline: &Baseline,
    layout: &numapool_placement::Partition,
) -> PartitionStats {
    let (id, frames) = (layout.id(), layout.frames() as u64);
    let (now, found) = (cache.allocator().partition(id), cache.frame_stats(id));
    let before = baseline.partitions.get(id.index()).copied().unwrap_or_default();
    let percent =
        |weight: u32| (f64::from(weight) * 10_000.0 / f64::from(Weights::WHOLE)).round() / 100.0;
    PartitionStats {
        id: id.index(),
        node: layout.node().get(),
        first_frame: layout.first_frame() as u64,
        frames,
        hand: now.hand % u64::from(now.frames),
        passes: now.passes,
        requested: now.requested.saturating_sub(before.requested),
        served: now.served.saturating_sub(before.served),
        weights: cache.allocator().weights(id).into_iter().map(percent).collect(),
        empty: found.empty,
        loaded: found.loaded,
        dirty: found.dirty,
        pinned: found.pinned,
    }
}

fn estimate(found: numapool_cache::Estimate) -> MissEstimate {
    MissEstimate { frames: found.frames, miss_ratio: found.miss_ratio }
}

fn file(file: &numapool_cache::File) -> FileStats {
    let resident_by_node = file.resident_by_node();
    FileStats {
        name: file.name().to_string_lossy().into_owned(),
        pages: file.pages(),
        resident: resident_by_node.iter().sum(),
        resident_by_node,
    }
}
