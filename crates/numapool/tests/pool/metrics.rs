//! What a `metrics` recorder is given.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit};

use crate::support::{numbered, small, stamp};

/// Each series, under its name and labels. A gauge holds the bits of its value.
#[derive(Default)]
struct Series(Mutex<BTreeMap<String, Arc<AtomicU64>>>);

impl Series {
    fn cell(&self, key: &Key) -> Arc<AtomicU64> {
        let labels = key.labels().map(|label| format!(" {}={}", label.key(), label.value()));
        let name = key.name().to_owned() + &labels.collect::<String>();
        self.0.lock().unwrap().entry(name).or_default().clone()
    }

    fn starting(&self, prefix: &str) -> Vec<u64> {
        let all = self.0.lock().unwrap();
        let chosen = all.iter().filter(|(name, _)| name.starts_with(prefix));
        chosen.map(|(_, cell)| cell.load(Relaxed)).collect()
    }
}

impl Recorder for Series {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        Counter::from_arc(self.cell(key))
    }

    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::from_arc(self.cell(key))
    }

    fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::noop()
    }
}

#[test]
fn a_recorder_gets_totals_and_levels_however_often_it_is_told() {
    let pool = small(64).estimate(true).build().unwrap();
    let (file, _) = numbered(&pool, 5);
    (0..5).for_each(|page| drop(file.read(page).unwrap()));
    (0..2).for_each(|page| stamp(&mut file.write(page).unwrap(), 9));
    pool.checkpoint().unwrap();
    stamp(&mut file.write(4).unwrap(), 9);

    let series = Series::default();
    for _ in 0..2 {
        metrics::with_local_recorder(&series, || pool.stats().record_metrics("main"));
    }
    let total = |prefix| series.starting(prefix).into_iter().sum::<u64>();
    let level = |prefix| series.starting(prefix).into_iter().map(f64::from_bits).sum::<f64>();
    assert_eq!(total("numapool_hits_total pool=main node="), 3);
    assert_eq!(total("numapool_local_hits_total pool=main node="), pool.counters().local_hits);
    assert_eq!(series.starting("numapool_moves_total pool=main node=").len(), pool.nodes().len());
    assert_eq!(total("numapool_misses_total pool=main node="), 5);
    assert_eq!(total("numapool_served_total pool=main partition="), 5);
    assert_eq!(total("numapool_writes_total pool=main by=checkpoint"), 2);
    assert_eq!(total("numapool_syncs_total pool=main"), 1);
    assert_eq!(level("numapool_frames pool=main"), 64.0);
    assert_eq!(level("numapool_max_frames pool=main"), 64.0);
    assert_eq!(level("numapool_estimated_miss_ratio pool=main scale=0.5"), 5.0 / 8.0);
    assert_eq!(level("numapool_empty_frames pool=main partition="), 59.0);
    assert_eq!(level("numapool_dirty_frames pool=main partition="), 1.0);
    assert_eq!(series.starting("numapool_"), series.starting(""));
}
