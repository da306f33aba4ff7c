//! `numapool replay`: streams a trace through the real cache, in several pools at once.

use std::num::NonZeroU64;
use std::path::PathBuf;

use anyhow::{Context, Result};
use numapool::placement::Size;
use numapool_ids::counted;
use numapool_sim::{Columns, Format, Policy, Reading, Replacement, Replay, Replayed, Trace, Trial};
use serde::Serialize;

use super::config::Config;
use super::input::{open, without_zstd};
use super::{ModelledMachine, chart, judge, percent};
use crate::failure::usage;
use crate::flags;
use crate::output::{Output, Table, grouped, note, plain, progress, spinner};

const USUAL_FRAMES: [u64; 7] = [1 << 8, 1 << 10, 1 << 12, 1 << 14, 1 << 16, 1 << 18, 1 << 20];
const MAX_TRIALS: usize = 1024;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// One page number a line, ARC .lis, or CSV; plain, gzip or zstd; - is standard input
    trace: PathBuf,
    /// Pool sizes in frames, as in 1000,4000 [default: 256 to 1048576]
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = frames)]
    frames: Vec<u64>,
    /// Pool sizes in bytes, as in 1GB,4GB
    #[arg(long, value_name = "SIZE", value_delimiter = ',', value_parser = flags::size)]
    pool_size: Vec<u64>,
    /// The size of a page, for --pool-size and for traces of sectors or bytes [default: 8KiB]
    #[arg(long, value_name = "SIZE", value_parser = flags::page_size)]
    page_size: Option<usize>,
    /// Rules by which pages are evicted [default: probation,clock]
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    replacement: Vec<Replacement>,
    /// Balancing policies, which differ only on several nodes [default: adaptive]
    #[arg(long, value_name = "POLICY", value_delimiter = ',')]
    balance: Vec<Policy>,
    /// Partitions in each pool [default: 4 on one node]
    #[arg(long, value_name = "N")]
    partitions: Option<usize>,
    /// A pool's TOML file, for its sizes, policies and partitions; flags win
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// How the trace is written: pages, lis or csv [default: told by its first lines]
    #[arg(long, value_parser = format)]
    format: Option<Format>,
    /// What CSV columns mean, by name or number, as in file=tenant,offset=3,bytes=4. The roles are
    /// file; page, key, sector or offset; pages, sectors, bytes or kib; repeat; and ignore
    #[arg(long, value_name = "ROLE=COLUMN")]
    columns: Vec<String>,
    /// Draw the miss-ratio curve in a new SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    #[command(flatten)]
    machine: ModelledMachine,
}

fn frames(text: &str) -> Result<u64, &'static str> {
    // `100,000` would otherwise be two pools.
    let count = text.trim().parse().ok().filter(|_| !text.starts_with('0'));
    count.ok_or("give a count in plain digits; commas separate pools")
}

fn format(text: &str) -> Result<Format, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "pages" => Ok(Format::Pages),
        "lis" => Ok(Format::Lis),
        "csv" => Ok(Format::Csv),
        _ => Err("give pages, lis or csv"),
    }
}

#[derive(Debug, Serialize)]
struct Report {
    trace: String,
    #[serde(flatten)]
    reading: Reading,
    nodes: usize,
    page_size: u64,
    requests: u64,
    /// Those of the first result.
    misses: u64,
    results: Vec<Row>,
}

#[derive(Debug, Serialize)]
struct Row {
    frames: u64,
    replacement: Replacement,
    balance: Policy,
    requests: u64,
    misses: u64,
    miss_ratio: f64,
    remote_ratio: f64,
}

pub(crate) fn run(args: &Args, output: Output) -> Result<()> {
    let (path, config) = (&args.trace, Config::read(args.config.as_deref())?);
    let page_size =
        args.page_size.or(config.get_by("page-size", flags::page_size)?).unwrap_or(8192) as u64;
    let trials = args.trials(&config, page_size)?;
    let columns = args.columns()?;
    let machine = args.machine.get()?;
    let nodes = machine.as_ref().map_or(1, |machine| machine.nodes());
    let replay = machine.into_iter().fold(Replay::default(), Replay::machine);
    let replay = replay.partitions(args.partitions.or(config.get("partitions")?));
    let chart = args.chart.as_deref().map(chart::new_file).transpose()?;

    let (file, len) = open(path)?;
    let bar = if len == 0 { spinner("replaying") } else { progress("replaying", len) };
    let context = || format!("cannot replay {path:?}");
    let text = without_zstd(bar.wrap_read(file)).with_context(context)?;
    let results = Trace::new(text).and_then(|trace| {
        let trace = NonZeroU64::new(page_size).into_iter().fold(trace, Trace::page_size);
        let trace = args.format.into_iter().fold(trace, Trace::format);
        let mut trace = columns.into_iter().fold(trace, Trace::columns);
        let results = replay.run(&mut trace, &trials)?;
        Ok((results, trace.reading().expect("a trace with requests has a format")))
    });
    drop(bar);
    let (results, reading) = results.map_err(judge).with_context(context)?;
    reading.warnings.iter().for_each(|warning| note(format!("warning: {}", plain(warning))));

    let Replayed { requests, misses, .. } = results[0];
    let results = results.iter().map(Row::new).collect();
    let report =
        Report { trace: plain(path), reading, nodes, page_size, requests, misses, results };
    output.result(&report, || report.text())?;
    let name = plain(path.file_name().unwrap_or_default());
    chart.map_or(Ok(()), |file| file.finish(report.chart(&name)?))
}

impl Args {
    fn columns(&self) -> Result<Option<Columns>> {
        match self.format {
            _ if self.columns.is_empty() => Ok(None),
            None | Some(Format::Csv) => {
                self.columns.join(",").parse().map(Some).map_err(judge).context("bad --columns")
            }
            Some(_) => Err(usage("--columns is for --format csv")),
        }
    }

    /// At least one.
    fn trials(&self, config: &Config, page_size: u64) -> Result<Vec<Trial>> {
        let sizes = self.pool_size.iter().map(|bytes| bytes / page_size);
        let frames: Vec<_> = self.frames.iter().copied().chain(sizes).collect();
        let configured = config.pool_size()?.map(|bytes| bytes / page_size);
        let frames = first_given(&frames, configured, &USUAL_FRAMES);
        let replacements =
            first_given(&self.replacement, config.get("replacement")?, Replacement::ALL);
        let policies = first_given(&self.balance, config.get("balance")?, &[Policy::default()]);
        if frames.len() * replacements.len() * policies.len() > MAX_TRIALS {
            return Err(usage(format!("one replay compares at most {MAX_TRIALS} pools")));
        }
        let mut trials = Vec::new();
        for frames in frames {
            for &replacement in &replacements {
                trials
                    .extend(policies.iter().map(|&policy| Trial::new(frames, replacement, policy)));
            }
        }
        Ok(trials)
    }
}

fn first_given<T: Copy>(flags: &[T], configured: Option<T>, default: &[T]) -> Vec<T> {
    match (flags, configured) {
        ([], Some(value)) => vec![value],
        ([], None) => default.to_vec(),
        _ => flags.to_vec(),
    }
}

impl Row {
    fn new(&Replayed { trial, requests, misses, remote, .. }: &Replayed) -> Self {
        let Trial { frames, replacement, policy: balance, .. } = trial;
        let [miss_ratio, remote_ratio] =
            [misses, remote].map(|count| count as f64 / requests as f64);
        Self { frames, replacement, balance, requests, misses, miss_ratio, remote_ratio }
    }
}

impl Report {
    fn policy_of(&self, row: &Row) -> String {
        match self.results.iter().any(|other| other.balance != row.balance) || self.nodes > 1 {
            true => format!("{}, {}", row.replacement, row.balance),
            false => row.replacement.to_string(),
        }
    }

    fn text(&self) -> String {
        let columns = if self.nodes > 1 { 6 } else { 5 };
        let heads = ["frames", "pool size", "policy", "misses", "miss ratio", "remote (modelled)"];
        let mut table = Table::new(&heads[..columns]).left([2]);
        for row in &self.results {
            let (frames, size) =
                (grouped(row.frames), Size(row.frames * self.page_size).to_string());
            let (ratio, remote) = (percent(row.miss_ratio), percent(row.remote_ratio));
            table.row(
                &[frames, size, self.policy_of(row), grouped(row.misses), ratio, remote][..columns],
            );
        }
        let (trace, requests) = (&self.trace, counted(self.requests, "request"));
        format!("{trace}: {requests}, from a cold start\n{}\n{table}", self.how_read())
    }

    fn how_read(&self) -> String {
        let Reading { format, header_line, used_columns, ignored_columns, skipped_lines, .. } =
            &self.reading;
        let format = match (format, header_line) {
            (Format::Pages, _) => "pages, one page number a line".into(),
            (Format::Lis, _) => {
                "lis, ARC's first page and count of pages; the other two numbers are ignored".into()
            }
            (_, Some(line)) => format!("csv, with its header in line {line}"),
            (_, None) => "csv, without a header".into(),
        };
        let skipped =
            (*skipped_lines > 0).then(|| counted(skipped_lines, "line") + " of titles or comments");
        let facts = [
            ("format", format),
            ("columns used", used_columns.join(", ")),
            ("columns ignored", ignored_columns.join(", ")),
            ("skipped", skipped.unwrap_or_default()),
        ];
        let facts = facts.iter().filter(|(_, fact)| !fact.is_empty());
        facts.map(|(name, fact)| format!("{name}: {}\n", plain(fact))).collect()
    }

    fn chart(&self, name: &str) -> Result<String> {
        let mut series: Vec<(String, Vec<_>)> = Vec::new();
        for row in &self.results {
            let (policy, point) = (self.policy_of(row), (row.frames, row.miss_ratio));
            match series.iter_mut().find(|(name, _)| *name == policy) {
                Some((_, points)) => points.push(point),
                None => series.push((policy, vec![point])),
            }
        }
        let x_name = format!("frames of {}", Size(self.page_size));
        chart::curves(&format!("Miss ratio of {name}"), &x_name, &series)
    }
}
