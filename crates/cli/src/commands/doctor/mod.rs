//! `numapool doctor`: builds the pool here, audits and times it, and says what to fix.

mod check;
#[allow(unsafe_code)]
mod flush;
mod kernel;
mod matrix;
mod memory;
#[allow(unsafe_code)]
mod seccomp;
mod trial;

use anyhow::{Context, Result, ensure};
use numapool::placement::Audit;
use numapool::topology::Topology;
use serde::Serialize;

use self::check::{Check, Status};
use self::matrix::Matrix;
use self::trial::Trial;
use crate::flags::{PoolFlags, SqliteFlag};
use crate::output::{Output, spinner};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Leave out the latency and bandwidth between nodes
    #[arg(long)]
    no_matrix: bool,
    #[command(flatten)]
    pool: PoolFlags,
    #[command(flatten)]
    sqlite: SqliteFlag,
}

#[derive(Debug, Serialize)]
struct Report<'a> {
    checks: Vec<Check>,
    build_seconds: Option<f64>,
    hit_ns: Option<f64>,
    sched_getcpu_ns: Option<f64>,
    placement: Option<&'a numapool::placement::Report>,
    audit: Option<&'a Audit>,
    matrix: Option<Matrix>,
}

pub(crate) fn run(args: &Args, output: Output) -> Result<()> {
    let builder = args.pool.apply_to(args.sqlite.builder()?)?;
    let machine = Topology::detect().context("cannot read this machine's topology")?;
    // These fork, so they come before the spinner's thread.
    let fatal = seccomp::fatal_calls();
    let is_killed = !fatal.is_empty() && seccomp::kills(|| drop(builder.build()));
    let busy = spinner("building the pool");
    let trial = Trial::run(&builder, &machine, is_killed)?;
    busy.set_message("measuring");
    let sched_getcpu_ns = kernel::time_sched_getcpu();
    let matrix = (!args.no_matrix).then(|| Matrix::measure(&machine, &fatal));
    drop(busy);

    let checks = [
        Some(trial.pool_check()),
        trial.placement_check(),
        Some(memory::nodes(&trial, &machine)),
        memory::far_memory(&trial, &machine),
        memory::huge_pages(&trial, &machine),
        Some(memory::transparent_huge_pages(&trial, &machine)),
        Some(memory::cgroup(&trial)),
        Some(kernel::system_calls(&machine, &fatal, is_killed)),
        Some(kernel::io_uring(&machine, &fatal)),
        Some(kernel::numa_balancing(&machine)),
        Some(memory::demotion(&trial, &machine)),
        Some(kernel::sched_getcpu(sched_getcpu_ns)),
        matrix.as_ref().map(matrix::check),
    ];
    let built = trial.built.as_ref().ok();
    let report = Report {
        checks: checks.into_iter().flatten().collect(),
        build_seconds: built.map(|built| built.time.as_secs_f64()),
        hit_ns: built.map(|built| built.hit_ns),
        sched_getcpu_ns,
        placement: built.map(|built| &built.report),
        audit: built.and_then(|built| built.audit.as_ref().ok()),
        matrix: matrix.and_then(Result::ok),
    };
    output.result(&report, || report.text())?;

    let failed = report.checks.iter().filter(|check| check.status == Status::Fail);
    let failed: Vec<_> = failed.map(|check| check.name).collect();
    ensure!(failed.is_empty(), "the pool cannot be had as asked: see {}", failed.join(", "));
    Ok(())
}

impl Report<'_> {
    fn text(&self) -> String {
        let checks: Vec<_> = self.checks.iter().map(Check::to_string).collect();
        let parts = [
            Some(checks.join("\n")),
            self.audit.map(Audit::to_string),
            self.matrix.as_ref().map(Matrix::tables),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
    }
}
