//! The latency and bandwidth from each node's CPUs to each node's memory.
//!
//! Buffers are flushed from the caches before each pass. So they can be small, whatever the size of
//! the caches, and a machine with dozens of nodes takes no longer than one with four.

use std::hint::black_box;
use std::time::{Duration, Instant};
use std::{iter, thread};

use anyhow::{Context, Result, ensure};
use numapool::NodeId;
use numapool::topology::Topology;
use numapool_segment::{Headroom, Pages, Placed, Segment};
use serde::Serialize;

use super::check::{Check, Status};
use super::flush::{self, flush};
use crate::output::Table;

/// What one pass over all cells may read, and the bounds on one buffer.
const PASS_BYTES: usize = 128 << 20;
const MIN_BUFFER: usize = 64 << 10;
const MAX_BUFFER: usize = 8 << 20;
/// Beyond so many cells, only some nodes get a row.
const MAX_CELLS: usize = 6000;

/// A cell is measured again while it has not used its part of this time.
const BUDGET: Duration = Duration::from_secs(1);
const MAX_PASSES: usize = 7;

/// The chain has at most so many links, at least so many lines apart: prefetchers fetch neighbours.
const MAX_LINKS: usize = 2048;
const MIN_LINK_GAP: usize = 8;

#[derive(Debug, Serialize)]
pub(super) struct Matrix {
    /// The rows: nodes that a thread can run on.
    from: Vec<u32>,
    /// The columns: nodes that a buffer can be put on.
    to: Vec<u32>,
    buffer_bytes: usize,
    latency_ns: Vec<Vec<f64>>,
    /// Of one thread.
    bandwidth_bytes_per_second: Vec<Vec<f64>>,
}

impl Matrix {
    pub(super) fn measure(machine: &Topology, fatal: &[&str]) -> Result<Self> {
        let is_fatal = fatal.contains(&"mbind") || fatal.contains(&"sched_setaffinity");
        ensure!(!is_fatal || machine.nodes().len() == 1, "a seccomp filter would kill for it");
        ensure!(flush::WORKS, "caches can be flushed only on x86-64 and AArch64");
        // A thread of its own, as it leaves its affinity changed.
        thread::scope(|scope| {
            let thread = thread::Builder::new().spawn_scoped(scope, || Self::visit_nodes(machine));
            let joined = thread.context("cannot start a thread")?.join();
            joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    fn visit_nodes(machine: &Topology) -> Result<Self> {
        let columns = machine.allowed_nodes();
        let go_to = |id| if machine.nodes().len() > 1 { machine.pin_to_node(id) } else { Ok(()) };
        let can_run_on = |id: &NodeId| go_to(*id).is_ok();
        let rows: Vec<_> = machine.nodes().iter().map(|n| n.id()).filter(can_run_on).collect();
        ensure!(!rows.is_empty() && !columns.is_empty(), "a thread cannot be pinned to any node");
        let step = (rows.len() * columns.len()).div_ceil(MAX_CELLS);
        let cells = rows.len().div_ceil(step) * columns.len();

        let room = Headroom::memory().map_or(usize::MAX, |room| room.bytes() as usize);
        let spare = room / 4 / columns.len();
        ensure!(spare >= MIN_BUFFER, "there is too little free memory");
        let buffer_bytes =
            1 << (PASS_BYTES / cells).clamp(MIN_BUFFER, MAX_BUFFER).min(spare).ilog2();
        let place = |&id: &NodeId| Some((id.get(), Buffer::on(id, buffer_bytes, machine)?));
        let (to, buffers): (Vec<_>, Vec<_>) = columns.iter().filter_map(place).unzip();
        ensure!(!to.is_empty(), "a buffer cannot be put on any node");

        let (mut from, mut latency_ns, mut bandwidth) = (Vec::new(), Vec::new(), Vec::new());
        for node in rows.into_iter().step_by(step) {
            go_to(node)?;
            let (ns, rates) = buffers.iter().map(|to| to.measure(BUDGET / cells as u32)).unzip();
            from.push(node.get());
            latency_ns.push(ns);
            bandwidth.push(rates);
        }
        Ok(Self { from, to, buffer_bytes, latency_ns, bandwidth_bytes_per_second: bandwidth })
    }

    pub(super) fn tables(&self) -> String {
        let table = |title: &str, rows: &[Vec<f64>], show: fn(&f64) -> String| {
            let heads = self.to.iter().map(|to| format!("to {to}"));
            let mut table = Table::new(iter::once(title.to_owned()).chain(heads)).left([0]);
            for (from, row) in self.from.iter().zip(rows) {
                table.row(iter::once(format!("from node {from}")).chain(row.iter().map(show)));
            }
            table
        };
        let latency = table("latency, ns", &self.latency_ns, |ns| format!("{ns:.0}"));
        let bandwidth = table("one thread, GiB/s", &self.bandwidth_bytes_per_second, |rate| {
            format!("{:.1}", rate / f64::from(1 << 30))
        });
        format!("{latency}\n\n{bandwidth}")
    }

    /// The range of the latencies of local cells, or of remote ones.
    fn latencies(&self, local: bool) -> Option<String> {
        let cells = self.from.iter().zip(&self.latency_ns).flat_map(|(from, row)| {
            self.to.iter().zip(row).filter(move |&(to, _)| (to == from) == local)
        });
        let rounded: Vec<_> = cells.map(|(_, ns)| ns.round() as u64).collect();
        let (least, most) = (rounded.iter().min()?, rounded.iter().max()?);
        let place = if local { "local" } else { "remote" };
        let range = if least == most { most.to_string() } else { format!("{least} to {most}") };
        Some(format!("{place} memory answers in {range} ns"))
    }
}

pub(super) fn check(matrix: &Result<Matrix>) -> Check {
    match matrix {
        Ok(matrix) => {
            let ranges: Vec<_> =
                [true, false].iter().filter_map(|&l| matrix.latencies(l)).collect();
            Check::new("latency", Status::Ok, ranges.join("; "))
        }
        Err(error) => Check::new("latency", Status::Warn, format!("not measured: {error:#}")),
    }
}

/// A cache line, with the index of the next one in the chain.
#[repr(align(64))]
struct Line(usize);

/// Memory on one node, with a chain through some of its lines in a random order.
struct Buffer {
    lines: Placed<[Line]>,
    links: Vec<usize>,
}

impl Buffer {
    /// `None` unless the kernel confirms that all of it is on `node`.
    fn on(node: NodeId, bytes: usize, machine: &Topology) -> Option<Self> {
        // Huge pages keep misses of the TLB out of the latency.
        let segment = Segment::map(bytes, Pages::Transparent).ok()?;
        match if machine.nodes().len() > 1 { segment.place(node) } else { segment.populate() } {
            Err(error) if error.is_refusal() => {
                let _ = machine.pin_to_node(node);
                segment.populate().ok()?;
                (segment.region().audit().ok()?.bytes_on(node) == bytes as u64).then_some(())?;
            }
            placed => placed.ok()?,
        }
        let lines = segment.into_arena().slice(bytes / size_of::<Line>(), |_| Line(0)).ok()?;
        Some(Self::chained(lines))
    }

    fn chained(mut lines: Placed<[Line]>) -> Self {
        let gap = (lines.len() / MAX_LINKS).max(MIN_LINK_GAP);
        let mut random = fastrand::Rng::with_seed(1);
        // Links at one offset would all fall into the same few banks.
        let link = |start| start + random.usize(..gap / 2);
        let mut links: Vec<_> = (0..lines.len()).step_by(gap).map(link).collect();
        random.shuffle(&mut links);
        for (&link, &next) in links.iter().zip(links.iter().cycle().skip(1)) {
            lines[link].0 = next;
        }
        Self { lines, links }
    }

    fn chain(&self) -> impl Iterator<Item = usize> {
        iter::successors(Some(self.links[0]), |&at| Some(self.lines[at].0)).take(self.links.len())
    }

    /// The best nanoseconds for a dependent load, and the best bytes a second.
    fn measure(&self, budget: Duration) -> (f64, f64) {
        let timed = |work: &dyn Fn() -> usize| {
            let start = Instant::now();
            black_box(work());
            start.elapsed().max(Duration::from_nanos(1))
        };
        let (start, mut chase, mut sweep) = (Instant::now(), Duration::MAX, Duration::MAX);
        for _ in (0..MAX_PASSES).take_while(|&pass| pass == 0 || start.elapsed() < budget) {
            flush(self.links.iter().map(|&link| &self.lines[link]));
            chase = chase.min(timed(&|| black_box(self).chain().sum()));
            flush(self.lines.iter());
            // Reading one word of a line fetches all of it.
            sweep = sweep.min(timed(&|| black_box(self).lines.iter().map(|line| line.0).sum()));
        }
        let latency = chase.as_nanos() as f64 / self.links.len() as f64;
        (latency, size_of_val(&*self.lines) as f64 / sweep.as_secs_f64())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_chain_visits_distant_lines_once_each_and_out_of_order() {
        for bytes in [MIN_BUFFER, MAX_BUFFER] {
            let lines = numapool_segment::Arena::heap().slice(bytes / 64, |_| Line(0)).unwrap();
            let mut visited: Vec<_> = Buffer::chained(lines).chain().collect();
            assert!(visited.len() >= 128 && !visited.is_sorted());
            visited.sort_unstable();
            assert!(visited.windows(2).all(|pair| pair[1] - pair[0] >= MIN_LINK_GAP / 2));
        }
    }
}
