//! A matrix's cells, as tables, JSON and CSV.

use std::fmt::{self, Display, Formatter};

use anyhow::Result;
use numapool::placement::{Layout, Size};
use numapool::topology::Topology;
use serde::Serialize;

use super::super::Args;
use super::super::client::Tally;
use super::super::configuration::Configuration;
use super::super::figures::{Latency, name, rate, time};
use super::super::pinning::Pinning;
use super::super::trial::Outcome;
use super::super::workload::{Workload, frame_bytes};
use super::design::Design;
use super::noise::{Comparison, deviation, mean};
use crate::output::{Table, csv_row, plain};

/// What the repeats of one cell have measured so far.
#[derive(Debug)]
pub(super) struct Runs {
    pub(super) configuration: Configuration,
    replacement: String,
    ops_per_second: Vec<f64>,
    hit_ratios: Vec<f64>,
    /// Of the runs whose pool knew its nodes apart.
    local_hit_ratios: Vec<f64>,
    tally: Tally,
}

impl Runs {
    pub(super) fn new(configuration: Configuration) -> Self {
        let (ops_per_second, hit_ratios, local_hit_ratios, replacement, tally) = Default::default();
        Self { configuration, replacement, ops_per_second, hit_ratios, local_hit_ratios, tally }
    }

    pub(super) fn add(&mut self, outcome: Outcome) -> Result<()> {
        self.ops_per_second.push(outcome.ops_per_second());
        self.hit_ratios.push(outcome.stats.counters.hit_ratio());
        let has_nodes = outcome.stats.nodes.len() > 1;
        self.local_hit_ratios
            .extend(outcome.stats.counters.local_hit_ratio().filter(|_| has_nodes));
        self.replacement = outcome.stats.replacement;
        Ok(self.tally.latencies.add(outcome.tally.latencies)?)
    }
}

#[derive(Debug, Serialize)]
struct Cell {
    workload: Workload,
    data_bytes: u64,
    pin: Pinning,
    threads: u32,
    configuration: Configuration,
    replacement: String,
    /// The mean of `runs`.
    ops_per_second: f64,
    /// Their standard deviation, as a part of the mean.
    spread: Option<f64>,
    runs: Vec<f64>,
    vs_first_touch: Option<Comparison>,
    vs_interleave: Option<Comparison>,
    hit_ratio: f64,
    local_hit_ratio: Option<f64>,
    latency_ns: Option<Latency>,
}

#[derive(Debug, Serialize)]
pub(super) struct Report {
    version: &'static str,
    optimised: bool,
    machine: Machine,
    pool_bytes: u64,
    page_size: usize,
    direct: bool,
    repeats: u32,
    seconds_per_run: f64,
    notices: Vec<String>,
    cells: Vec<Cell>,
}

#[derive(Debug, Serialize)]
struct Machine {
    processor: Option<String>,
    kernel: Option<String>,
    nodes: usize,
    cpus: usize,
    /// Whether the kernel moves pages by itself, which helps first-touch memory.
    numa_balancing: Option<bool>,
}

impl Machine {
    fn new(machine: &Topology) -> Self {
        let read = |path: &str| std::fs::read_to_string(path).ok();
        let model =
            |line: &str| Some(plain(line.strip_prefix("model name")?.split_once(':')?.1.trim()));
        Self {
            processor: read("/proc/cpuinfo").and_then(|text| text.lines().find_map(model)),
            kernel: read("/proc/sys/kernel/osrelease").map(|text| plain(text.trim())),
            nodes: machine.usable_nodes().len(),
            cpus: machine.allowed_cpus().len(),
            numa_balancing: read("/proc/sys/kernel/numa_balancing").map(|text| text.trim() != "0"),
        }
    }
}

impl Report {
    pub(super) fn new(args: &Args, machine: &Topology, design: &Design, layout: &Layout) -> Self {
        Self {
            version: env!("CARGO_PKG_VERSION"),
            optimised: !cfg!(debug_assertions),
            machine: Machine::new(machine),
            pool_bytes: frame_bytes(layout),
            page_size: layout.page_size(),
            direct: args.direct,
            repeats: design.repeats,
            seconds_per_run: design.duration.as_secs_f64(),
            notices: Vec::new(),
            cells: Vec::new(),
        }
    }

    pub(super) fn notice(&mut self, notice: String) {
        if !self.notices.contains(&notice) {
            self.notices.push(notice);
        }
    }

    /// Adds the cells that ran side by side, of which the baselines are the first two.
    pub(super) fn add(
        &mut self,
        workload: Workload,
        data_bytes: u64,
        pin: Pinning,
        threads: u32,
        group: &[Runs],
    ) {
        self.cells.extend(group.iter().map(|cell| {
            let runs = &cell.ops_per_second;
            let versus = |baseline: usize| Comparison::new(runs, &group[baseline].ops_per_second);
            Cell {
                workload,
                data_bytes,
                pin,
                threads,
                configuration: cell.configuration,
                replacement: cell.replacement.clone(),
                ops_per_second: mean(runs),
                spread: deviation(runs).map(|by| by / mean(runs)).filter(|part| part.is_finite()),
                runs: runs.clone(),
                vs_first_touch: versus(0),
                vs_interleave: versus(1),
                hit_ratio: mean(&cell.hit_ratios),
                local_hit_ratio: (!cell.local_hit_ratios.is_empty())
                    .then(|| mean(&cell.local_hit_ratios)),
                latency_ns: Latency::of(&cell.tally.latencies),
            }
        }));
    }

    pub(super) fn csv(&self) -> String {
        let heads =
            self.cells.iter().take(1).map(|cell| csv_row(cell.columns().map(|(head, _)| head)));
        let rows = self.cells.iter().map(|cell| csv_row(cell.columns().map(|(_, value)| value)));
        heads.chain(rows).collect()
    }
}

impl Cell {
    fn columns(&self) -> [(&'static str, String); 16] {
        fn known(value: Option<impl ToString>) -> String {
            value.map(|value| value.to_string()).unwrap_or_default()
        }
        let (first, second) = (self.vs_first_touch, self.vs_interleave);
        [
            ("workload", name(self.workload)),
            ("data_bytes", self.data_bytes.to_string()),
            ("pin", name(self.pin)),
            ("threads", self.threads.to_string()),
            ("configuration", name(self.configuration)),
            ("replacement", self.replacement.clone()),
            ("ops_per_second", self.ops_per_second.to_string()),
            ("spread", known(self.spread)),
            ("vs_first_touch", known(first.map(|versus| versus.ratio))),
            ("vs_first_touch_within_noise", known(first.map(|versus| versus.within_noise))),
            ("vs_interleave", known(second.map(|versus| versus.ratio))),
            ("vs_interleave_within_noise", known(second.map(|versus| versus.within_noise))),
            ("hit_ratio", self.hit_ratio.to_string()),
            ("p50_ns", known(self.latency_ns.map(|latency| latency.p50))),
            ("p99_ns", known(self.latency_ns.map(|latency| latency.p99))),
            ("local_hit_ratio", known(self.local_hit_ratio)),
        ]
    }

    fn row(&self) -> [String; 9] {
        let versus = |comparison: Option<Comparison>, baseline| match comparison {
            _ if self.configuration == baseline => "-".into(),
            Some(Comparison { ratio, within_noise }) => {
                format!("{}{:.0}%", if within_noise { "~" } else { "" }, ratio * 100.0)
            }
            None => "?".into(),
        };
        [
            name(self.configuration),
            self.replacement.clone(),
            rate(self.ops_per_second),
            self.spread.map_or("?".into(), |spread| format!("±{:.1}%", spread * 100.0)),
            versus(self.vs_first_touch, Configuration::FirstTouch),
            versus(self.vs_interleave, Configuration::Interleave),
            format!("{:.1}%", self.hit_ratio * 100.0),
            self.local_hit_ratio.map_or("-".into(), |ratio| format!("{:.1}%", ratio * 100.0)),
            self.latency_ns.map_or("?".into(), |latency| time(latency.p99)),
        ]
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { version, repeats, seconds_per_run: seconds, .. } = self;
        let Machine { processor, kernel, nodes, cpus, numa_balancing } = &self.machine;
        let [processor, kernel] =
            [processor, kernel].map(|text| text.as_deref().unwrap_or("unknown"));
        let balancing = if *numa_balancing == Some(true) { "on" } else { "off" };
        let (pool, page) = (Size(self.pool_bytes), Size(self.page_size as u64));
        let io = if self.direct { "direct" } else { "buffered" };
        writeln!(f, "machine  {processor}; nodes: {nodes}, CPUs: {cpus}")?;
        writeln!(f, "kernel   Linux {kernel}, automatic NUMA balancing {balancing}")?;
        writeln!(f, "pool     numapool {version}, {pool} in pages of {page}, {io} I/O")?;
        writeln!(f, "runs     {repeats} of {seconds}s for each cell, interleaved")?;
        self.notices.iter().try_for_each(|notice| writeln!(f, "notice   {notice}"))?;

        let group = |cell: &Cell| (cell.workload, cell.pin, cell.threads);
        for cells in self.cells.chunk_by(|a, b| group(a) == group(b)) {
            let Cell { workload, data_bytes, pin, threads, .. } = cells[0];
            let (workload, size, pin) = (name(workload), Size(data_bytes), name(pin));
            let mut table = Table::new(HEADS).left([0, 1]);
            cells.iter().for_each(|cell| table.row(cell.row()));
            writeln!(f, "\n{workload} on {size}; threads: {threads}, pinning {pin}\n{table}")?;
        }
        write!(f, "\n± is one standard deviation. ~ marks a difference within the noise.")
    }
}

const HEADS: [&str; 9] = [
    "configuration",
    "replacement",
    "operations/s",
    "spread",
    "vs first-touch",
    "vs interleave",
    "hits",
    "local hits",
    "p99",
];
