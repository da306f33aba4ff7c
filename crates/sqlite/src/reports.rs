//! What the statistics tables hold.

use std::ffi::CStr;
use std::sync::atomic::Ordering;

use numapool::{Counters, FileStats, MissEstimate, NodeStats};

use crate::process::{Process, pool};
use crate::wal;

#[derive(Debug, PartialEq)]
pub(crate) enum Value {
    Null,
    Count(u64),
    Real(f64),
    Text(String),
}

use Value::{Count, Null, Real, Text};

pub(crate) type Rows = Vec<Vec<Value>>;

pub(crate) struct Report {
    pub(crate) name: &'static CStr,
    pub(crate) schema: &'static CStr,
    pub(crate) rows: fn() -> Rows,
}

pub(crate) static REPORTS: [Report; 4] = [
    Report { name: c"numapool_stats", schema: c"CREATE TABLE x(name TEXT, value)", rows: totals },
    Report {
        name: c"numapool_files",
        schema: c"CREATE TABLE x(name TEXT, pages INTEGER, resident INTEGER)",
        rows: files,
    },
    Report {
        name: c"numapool_nodes",
        schema: c"CREATE TABLE x(node INTEGER, hits INTEGER, misses INTEGER, \
            local_allocations INTEGER, remote_allocations INTEGER, \
            bytes INTEGER, placed_bytes INTEGER, huge_bytes INTEGER, \
            local_hit_ratio REAL, moves INTEGER, demotions INTEGER)",
        rows: nodes,
    },
    Report {
        name: c"numapool_estimates",
        schema: c"CREATE TABLE x(size INTEGER, miss_ratio REAL)",
        rows: estimates,
    },
];

fn totals() -> Rows {
    totals_with(pool().map(|pool| pool.counters()).unwrap_or_default())
}

fn totals_with(counters: Counters) -> Rows {
    let (process, pool) = (Process::current(), pool());
    let max_size = pool.as_ref().map_or(0, |pool| pool.max_size());
    let (frames, page_size) =
        pool.map_or((0, 0), |pool| (pool.frames() as u64, pool.page_size() as u64));
    let last_error =
        process.last_error.lock().as_ref().map_or(Null, |error| Text(error.to_string()));
    let totals = [
        ("size", Count(frames * page_size)),
        ("max_size", Count(max_size)),
        ("page_size", Count(page_size)),
        ("frames", Count(frames)),
        ("hits", Count(counters.hits)),
        ("misses", Count(counters.misses)),
        ("hit_ratio", Real(counters.hit_ratio())),
        ("local_allocations", Count(counters.local_allocations)),
        ("remote_allocations", Count(counters.remote_allocations)),
        ("local_hit_ratio", counters.local_hit_ratio().map_or(Null, Real)),
        ("moves", Count(counters.moves)),
        ("demotions", Count(counters.demotions)),
        ("invalidations", Count(process.databases.invalidations.load(Ordering::Relaxed))),
        ("fallbacks", Count(process.fallbacks.load(Ordering::Relaxed))),
        ("errors", Count(counters.errors)),
        ("last_error", last_error),
    ];
    totals.into_iter().map(|(name, value)| vec![Text(name.into()), value]).collect()
}

fn files() -> Rows {
    let is_database = |file: &FileStats| !file.name.ends_with(wal::NAME_SUFFIX);
    let row = |file: FileStats| vec![Text(file.name), Count(file.pages), Count(file.resident)];
    pool().into_iter().flat_map(|pool| pool.stats().files).filter(is_database).map(row).collect()
}

fn nodes() -> Rows {
    pool().into_iter().flat_map(|pool| pool.stats().nodes).map(node_row).collect()
}

fn node_row(node: NodeStats) -> Vec<Value> {
    let NodeStats { hits, misses, local_allocations, remote_allocations, bytes, .. } = node;
    let counts = [node.id.into(), hits, misses, local_allocations, remote_allocations, bytes];
    let if_known = [node.placed_bytes, node.huge_bytes].map(|it| it.map_or(Null, Count));
    let locality =
        [node.local_hit_ratio().map_or(Null, Real), Count(node.moves), Count(node.demotions)];
    counts.map(Count).into_iter().chain(if_known).chain(locality).collect()
}

fn estimates() -> Rows {
    let Some(stats) = pool().map(|pool| pool.stats()) else { return Rows::new() };
    let row = |it: &MissEstimate| vec![Count(it.frames * stats.page_size), Real(it.miss_ratio)];
    stats.estimates.iter().map(row).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A machine with one node moves nothing, so the figures are made up.
    #[test]
    fn local_hits_and_moves_stand_under_their_own_names() {
        let mut stats = numapool::Pool::builder().size(1 << 20).build().unwrap().stats();
        let (mut all, mut node) = (stats.counters, stats.nodes.remove(0));
        (all.local_hits, all.remote_hits, all.moves, all.demotions) = (3, 1, 5, 7);
        (node.local_hits, node.remote_hits, node.moves, node.demotions) = (3, 1, 5, 7);
        let (totals, row) = (totals_with(all), node_row(node));
        let columns: Vec<_> = REPORTS[2].schema.to_str().unwrap().split(", ").collect();
        assert_eq!(columns.len(), row.len());
        for (name, value) in
            [("local_hit_ratio", Real(0.75)), ("moves", Count(5)), ("demotions", Count(7))]
        {
            assert_eq!(row[columns.iter().position(|it| it.starts_with(name)).unwrap()], value);
            assert!(totals.contains(&vec![Text(name.into()), value]), "{name}");
        }
    }
}
