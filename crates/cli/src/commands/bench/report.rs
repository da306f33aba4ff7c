//! What one run found.

use std::fmt::{self, Display, Formatter};

use numapool::placement::{self, Size};
use numapool::{Pool, Stats};
use serde::Serialize;

use super::Args;
use super::data::{Access, Data};
use super::figures::{Latency, name, rate, time};
use super::pinning::Pinning;
use super::trial::{Outcome, Second, Trial};
use super::workload::{Work, Workload};
use crate::output::{Table, grouped, plain};

#[derive(Debug, Serialize)]
pub(super) struct Report {
    workload: Workload,
    threads: u32,
    pin: Pinning,
    file: Option<String>,
    data_bytes: u64,
    direct: bool,
    rate: Option<u32>,
    store: Option<SlowDevice>,
    warmup_seconds: f64,
    seconds: f64,
    operations: u64,
    ops_per_second: f64,
    pages_per_second: f64,
    latency_ns: Option<Latency>,
    hit_ratio: f64,
    /// `None` if nothing was written.
    foreground_write_ratio: Option<f64>,
    /// How far the second that strayed most was from the mean, as a part of the mean.
    largest_swing: Option<f64>,
    pool_full: u64,
    /// Reads of `file` that were made only to check a page.
    rereads: Option<u64>,
    per_second: Vec<Second>,
    placement: placement::Report,
    #[serde(flatten)]
    stats: Stats,
}

#[derive(Debug, Serialize)]
struct SlowDevice {
    latency_ns: u64,
    depth: u32,
    /// The part of its capacity that was used. Unknown where reads are merged or files are several.
    load: Option<f64>,
}

/// Statistics without the table of files, whose scratch names mean nothing to anyone.
pub(super) fn snapshot(mut stats: Stats) -> Stats {
    stats.files.clear();
    stats
}

impl Report {
    pub(super) fn new(
        args: &Args,
        work: &Work<'_>,
        pin: Pinning,
        trial: &Trial,
        pool: &Pool,
        outcome: Outcome,
    ) -> Self {
        let (counters, seconds) = (outcome.stats.counters, outcome.elapsed.as_secs_f64());
        let writes = counters.foreground_writes + counters.writer_writes;
        let mean = outcome.ops_per_second();
        let swings =
            outcome.seconds.iter().map(|second| (second.ops_per_second / mean - 1.0).abs());
        let store = match args.access() {
            Access::Slow { latency, depth } => {
                let busy = (counters.misses + counters.write_calls) as f64 * latency.as_secs_f64();
                let is_known = counters.read_ahead == 0 && work.files.len() == 1;
                let load = is_known.then(|| busy / f64::from(depth) / seconds);
                Some(SlowDevice { latency_ns: latency.as_nanos() as u64, depth, load })
            }
            Access::Buffered | Access::Direct => None,
        };
        Self {
            workload: work.workload,
            threads: trial.threads,
            pin,
            file: args.file.as_ref().map(plain),
            data_bytes: work.data.bytes(),
            direct: args.direct,
            rate: trial.rate,
            store,
            warmup_seconds: outcome.warmup.as_secs_f64(),
            seconds,
            operations: outcome.operations as u64,
            ops_per_second: mean,
            pages_per_second: (counters.hits + counters.misses) as f64 / seconds,
            latency_ns: Latency::of(&outcome.tally.latencies),
            hit_ratio: counters.hit_ratio(),
            foreground_write_ratio: (writes > 0)
                .then(|| counters.foreground_writes as f64 / writes as f64),
            largest_swing: swings.reduce(f64::max).filter(|_| mean > 0.0),
            pool_full: outcome.tally.pool_full,
            rereads: match work.data {
                Data::Given(given) => Some(given.rereads()),
                Data::Made(_) => None,
            },
            per_second: outcome.seconds,
            placement: pool.placement().clone(),
            stats: snapshot(outcome.stats),
        }
    }

    fn setting(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { threads, seconds, warmup_seconds: warmup, .. } = self;
        let (workload, pin, size) = (name(self.workload), name(self.pin), Size(self.data_bytes));
        write!(f, "workload    {workload} on {size}")?;
        self.file.iter().try_for_each(|file| write!(f, " of {file}"))?;
        writeln!(f, "{}", if self.direct { ", direct I/O" } else { "" })?;
        write!(f, "threads     {threads}, pinning {pin}")?;
        self.rate
            .iter()
            .try_for_each(|&rate| write!(f, ", paced at {}/s", grouped(rate.into())))?;
        writeln!(f, "\ntime        {seconds:.1}s, after {warmup:.1}s of warm-up")?;
        if let Some(SlowDevice { latency_ns, depth, load }) = &self.store {
            write!(f, "store       {} for a transfer, {depth} at once", time(*latency_ns))?;
            load.iter().try_for_each(|load| write!(f, ", {:.0}% busy", load * 100.0))?;
            writeln!(f)?;
        }
        Ok(())
    }

    fn findings(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (operations, pages) = (rate(self.ops_per_second), rate(self.pages_per_second));
        write!(f, "throughput  {operations} operations/s, {pages} pages/s")?;
        if let Some(swing) = self.largest_swing.filter(|_| self.per_second.len() > 1) {
            write!(f, "; every second within ±{:.1}%", swing * 100.0)?;
        }
        match self.latency_ns {
            Some(latency) => writeln!(f, "\nlatency     {latency}")?,
            None => writeln!(f, "\nlatency     unknown: no operation fitted in the --duration")?,
        }
        writeln!(f, "hit ratio   {:.2}%", self.hit_ratio * 100.0)?;
        if let Some(ratio) = self.foreground_write_ratio {
            writeln!(f, "writes      {:.2}% by foreground threads", ratio * 100.0)?;
        }
        if self.pool_full > 0 {
            let count = grouped(self.pool_full);
            writeln!(f, "given up    {count} operations found every frame in use")?;
        }
        if let Some(rereads @ 1..) = self.rereads {
            writeln!(f, "checking    took {} more reads of the file", grouped(rereads))?;
        }
        Ok(())
    }

    fn seconds_table(&self) -> Table {
        let mut table = Table::new([
            "second",
            "operations/s",
            "misses",
            "foreground writes",
            "writer's writes",
        ]);
        for (number, second) in (1..).zip(&self.per_second) {
            let counts = [second.misses, second.foreground_writes, second.writer_writes];
            let row = [grouped(number), rate(second.ops_per_second)];
            table.row(row.into_iter().chain(counts.map(grouped)));
        }
        table
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.setting(f)?;
        writeln!(f)?;
        self.findings(f)?;
        if (self.workload == Workload::Update || self.rate.is_some()) && self.per_second.len() > 1 {
            writeln!(f, "\n{}", self.seconds_table())?;
        }
        write!(f, "\nplacement: {}\n\n{}", self.placement, self.stats)
    }
}
