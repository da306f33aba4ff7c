//! A snapshot through the `metrics` facade.

use metrics::{Label, counter, gauge};

use super::Stats;

impl Stats {
    /// Gives this snapshot to the installed `metrics` recorder, under names that start with
    /// `numapool_` and with the label `pool`. Call it as often as you are scraped.
    ///
    /// Counters are given as totals, so do not also reset them.
    pub fn record_metrics(&self, pool: &str) {
        let of_pool = vec![Label::new("pool", pool.to_owned())];
        let with = |key: &'static str, value: &dyn ToString| {
            [of_pool.clone(), vec![Label::new(key, value.to_string())]].concat()
        };
        let totals = &self.counters;
        gauge!("numapool_frames", of_pool.clone()).set(self.frames as f64);
        gauge!("numapool_max_frames", of_pool.clone()).set(self.max_frames as f64);
        for (estimate, scale) in self.estimates.iter().zip(["0.25", "0.5", "2", "4"]) {
            gauge!("numapool_estimated_miss_ratio", with("scale", &scale)).set(estimate.miss_ratio);
        }
        counter!("numapool_syncs_total", of_pool.clone()).absolute(totals.syncs);
        counter!("numapool_errors_total", of_pool.clone()).absolute(totals.errors);
        for (by, pages) in [
            ("foreground", totals.foreground_writes),
            ("writer", totals.writer_writes),
            ("checkpoint", totals.checkpoint_writes),
        ] {
            counter!("numapool_writes_total", with("by", &by)).absolute(pages);
        }
        for (on, waits) in [("latch", totals.latch_waits), ("log", totals.log_waits)] {
            counter!("numapool_waits_total", with("on", &on)).absolute(waits);
        }
        for node in &self.nodes {
            let labels = || with("node", &node.id);
            counter!("numapool_hits_total", labels()).absolute(node.hits);
            counter!("numapool_local_hits_total", labels()).absolute(node.local_hits);
            counter!("numapool_remote_hits_total", labels()).absolute(node.remote_hits);
            counter!("numapool_moves_total", labels()).absolute(node.moves);
            counter!("numapool_demotions_total", labels()).absolute(node.demotions);
            counter!("numapool_misses_total", labels()).absolute(node.misses);
            counter!("numapool_local_allocations_total", labels()).absolute(node.local_allocations);
            counter!("numapool_remote_allocations_total", labels())
                .absolute(node.remote_allocations);
            gauge!("numapool_workers", labels()).set(node.workers as f64);
            if let Some(placed) = node.placed_bytes {
                gauge!("numapool_misplaced_bytes", labels())
                    .set(node.bytes.saturating_sub(placed) as f64);
            }
        }
        for partition in &self.partitions {
            let labels = || with("partition", &partition.id);
            counter!("numapool_requested_total", labels()).absolute(partition.requested);
            counter!("numapool_served_total", labels()).absolute(partition.served);
            counter!("numapool_passes_total", labels()).absolute(partition.passes);
            gauge!("numapool_empty_frames", labels()).set(partition.empty as f64);
            gauge!("numapool_dirty_frames", labels())
                .set(partition.dirty.iter().sum::<u64>() as f64);
            gauge!("numapool_pinned_frames", labels())
                .set(partition.pinned.iter().sum::<u64>() as f64);
        }
    }
}
