//! `numapool simulate`: prices each balancing policy on a modelled machine.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use numapool_sim::{Contender, Machine, Outcome, Replacement, Scenario, Simulation};
use serde::Serialize;

use super::config::Config;
use super::input::{open, without_zstd};
use super::{ModelledMachine, chart, judge, percent};
use crate::output::{Output, Table, grouped, plain, progress};

/// Each run holds a pool of its own, so memory bounds this as much as cores do.
const MAX_THREADS: usize = 8;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Scenario files in TOML; - is standard input [default: the built-in set]
    #[arg(value_name = "SCENARIO")]
    scenarios: Vec<PathBuf>,
    /// The nanoseconds that reading a page takes: 2500 from the page cache, 80000 from an SSD
    #[arg(long, value_name = "N", default_value_t = 2500)]
    read_ns: u32,
    /// The seed of the accesses
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// The rule by which pages are evicted: probation or clock [default: probation]
    #[arg(long, value_name = "RULE")]
    replacement: Option<Replacement>,
    /// Partitions in the pool [default: the scenario's]
    #[arg(long, value_name = "N")]
    partitions: Option<usize>,
    /// A pool's TOML file, for its replacement and partitions; flags win
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Draw the costs in a new SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    #[command(flatten)]
    machine: ModelledMachine,
}

#[derive(Debug, Serialize)]
struct Report {
    /// Always true: no figure here was measured.
    modelled: bool,
    read_ns: u32,
    replacement: Replacement,
    seed: u64,
    results: Vec<Row>,
}

#[derive(Debug, Serialize)]
struct Row {
    scenario: String,
    nodes: usize,
    policy: String,
    cost_ns: f64,
    /// Over the scenario's lowest cost.
    relative_cost: f64,
    miss_ratio: f64,
    remote_ratio: f64,
    moves: u64,
}

pub(crate) fn run(args: &Args, output: Output) -> Result<()> {
    let config = Config::read(args.config.as_deref())?;
    let replacement = args.replacement.or(config.get("replacement")?).unwrap_or_default();
    let scenarios = args.scenarios(args.partitions.or(config.get("partitions")?))?;
    let chart = args.chart.as_deref().map(chart::new_file).transpose()?;

    let outcomes = play(&scenarios, replacement, args)?;
    let mut results = Vec::new();
    for (scenario, outcomes) in scenarios.iter().zip(outcomes.chunks(Contender::ALL.len())) {
        let cost = |outcome: &Outcome| outcome.cost_ns(args.read_ns.into());
        let lowest = outcomes.iter().map(cost).fold(f64::MAX, f64::min);
        results.extend(Contender::ALL.iter().zip(outcomes).map(|(contender, outcome)| Row {
            scenario: scenario.name().to_owned(),
            nodes: scenario.machine().nodes(),
            policy: contender.to_string(),
            cost_ns: cost(outcome),
            relative_cost: cost(outcome) / lowest,
            miss_ratio: outcome.miss_ratio(),
            remote_ratio: outcome.remote_ratio(),
            moves: outcome.moves(),
        }));
    }
    let report =
        Report { modelled: true, read_ns: args.read_ns, replacement, seed: args.seed, results };
    output.result(&report, || report.text())?;
    chart.map_or(Ok(()), |file| file.finish(report.chart()?))
}

impl Args {
    fn scenarios(&self, partitions: Option<usize>) -> Result<Vec<Scenario>> {
        let machine = self.machine.get()?;
        let scenarios = match (&self.scenarios[..], &machine) {
            ([], Some(machine)) => Scenario::everyday(machine),
            ([], None) => [Scenario::everyday(&Machine::uniform(4)?), Scenario::awkward()].concat(),
            (paths, _) => paths.iter().map(|path| read(path)).collect::<Result<_>>()?,
        };
        let adjust = |mut scenario: Scenario| {
            let context = format!("cannot run the scenario {:?}", scenario.name());
            if let Some(machine) = &machine {
                scenario = scenario.on(machine).map_err(judge).context(context.clone())?;
            }
            if partitions.is_some() {
                scenario = scenario.in_partitions(partitions).map_err(judge).context(context)?;
            }
            Ok(scenario)
        };
        scenarios.into_iter().map(adjust).collect()
    }
}

fn read(path: &Path) -> Result<Scenario> {
    let name = plain(path.file_stem().unwrap_or_default());
    let context = || format!("cannot read the scenario {path:?}");
    let text = without_zstd(open(path)?.0).with_context(context)?;
    Scenario::read(text, name).with_context(context)
}

/// Every contender in every scenario, in that order, on a few threads.
fn play(scenarios: &[Scenario], replacement: Replacement, args: &Args) -> Result<Vec<Outcome>> {
    let contenders = |scenario| {
        Contender::ALL.iter().map(move |&contender| (scenario, contender, OnceLock::new()))
    };
    let runs: Vec<_> = scenarios.iter().flat_map(contenders).collect();
    let bar = progress("simulating", runs.iter().map(|run| Scenario::accesses(run.0)).sum());
    let next = AtomicUsize::new(0);
    let work = || {
        while let Some((scenario, contender, outcome)) = runs.get(next.fetch_add(1, Relaxed)) {
            let simulation = Simulation::new(scenario).replacement(replacement).seed(args.seed);
            let simulation = simulation.read_time(Duration::from_nanos(args.read_ns.into()));
            outcome.get_or_init(|| simulation.run(*contender, |accesses| bar.inc(accesses)));
        }
    };
    thread::scope(|scope| {
        for _ in 1..thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS) {
            // Without it, the others do its share.
            let _ = thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
    runs.into_iter().map(|run| Ok(run.2.into_inner().expect("every run was taken")?)).collect()
}

impl Report {
    fn text(&self) -> String {
        let heads =
            ["scenario", "nodes", "policy", "cost, ns", "over lowest", "misses", "remote", "moves"];
        let mut table = Table::new(heads).left([0, 2]);
        for rows in self.results.chunks(Contender::ALL.len()) {
            let mut heading = [rows[0].scenario.clone(), rows[0].nodes.to_string()];
            for row in rows {
                let [scenario, nodes] = std::mem::take(&mut heading);
                let (cost, relative) =
                    (format!("{:.0}", row.cost_ns), format!("{:.2}", row.relative_cost));
                let (misses, remote) = (percent(row.miss_ratio), percent(row.remote_ratio));
                let (policy, moves) = (row.policy.clone(), grouped(row.moves));
                table.row([scenario, nodes, policy, cost, relative, misses, remote, moves]);
            }
        }
        let Self { read_ns, replacement, seed, .. } = self;
        format!(
            "These figures are modelled, not measured: reads of {read_ns} ns, {replacement} replacement, seed {seed}.\n\n{table}"
        )
    }

    fn chart(&self) -> Result<String> {
        let Self { read_ns, replacement, .. } = self;
        let title = format!(
            "Modelled cost over the lowest: reads of {read_ns} ns, {replacement} replacement"
        );
        let policies: Vec<_> = Contender::ALL.iter().map(ToString::to_string).collect();
        let groups = self.results.chunks(policies.len());
        let groups = groups
            .map(|rows| (&*rows[0].scenario, rows.iter().map(|row| row.relative_cost).collect()));
        chart::bars(&title, &policies, &groups.collect::<Vec<_>>())
    }
}
