//! One workload through one pool.

use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use numapool::topology::Topology;
use numapool::{Policy, Pool};

use super::Args;
use super::data::{Data, GivenFile, MadeFiles};
use super::pinning::Pinning;
use super::report::{Report, snapshot};
use super::trial::Trial;
use super::workload::{Work, Workload};
use crate::failure::usage;
use crate::output::{self, Output, progress};

const DURATION: Duration = Duration::from_secs(8);

pub(super) fn run(args: &Args, machine: &Topology, output: Output) -> Result<()> {
    let workload = only("workload", &args.workload)?.unwrap_or(Workload::Point);
    let pinning = only("pin", &args.pin)?.unwrap_or(Pinning::None);
    let trial = Trial {
        threads: only("threads", &args.threads)?.unwrap_or_else(|| cpus(machine)),
        places: pinning.places(machine),
        duration: args.duration.unwrap_or(DURATION),
        warmup: args.warmup,
        rate: args.load.rate,
        seed: 0,
    };
    let (pool, data) = prepare(args, machine, workload)?;
    let files = data.open(&pool, args.access(), workload == Workload::Update)?;
    let work = Work { workload, data: &data, files };

    let mut view = if args.watch { watcher(&pool) } else { progress_bar(trial.duration) };
    let outcome = trial.run(&pool, &work, &mut view)?;
    drop(view);
    let closing = output::spinner("closing the pool");
    pool.close()?;
    drop(closing);
    if let (Workload::Update, Data::Made(made)) = (workload, &data) {
        made.check_updates(outcome.all_steps)?;
    }
    let report = Report::new(args, &work, pinning, &trial, &pool, outcome);
    output.result(&report, || &report)
}

/// The CPUs that this process may use, within any quota.
pub(super) fn cpus(machine: &Topology) -> u32 {
    let count = std::thread::available_parallelism();
    count.map_or(machine.allowed_cpus().len(), usize::from).max(1) as u32
}

fn only<T: Copy>(flag: &str, values: &[T]) -> Result<Option<T>> {
    match values {
        [] | [_] => Ok(values.first().copied()),
        _ => Err(usage(format!("--{flag} takes several values only with --matrix"))),
    }
}

/// Whatever can be refused is, before the slow part.
fn prepare(args: &Args, machine: &Topology, workload: Workload) -> Result<(Pool, Data)> {
    if workload == Workload::Update && args.file.is_some() {
        return Err(usage("--file is never changed, so it cannot be used with --workload update"));
    }
    let builder = match args.load.skew {
        // The default policy follows the weights only for pages that come back.
        Some(_) => args.pool.apply_to(Pool::builder().balance(Policy::Proportional))?,
        None => args.pool.builder()?,
    };
    let plan = builder.plan(machine)?;
    let shape = workload.shape(args.data_size, plan.layout());
    if args.file.is_none() {
        shape.check_room(&args.dir())?;
    }
    let building = output::spinner("building the pool");
    let pool = builder.build()?;
    drop(building);
    if let Some(percent) = args.load.skew {
        skew(&pool, percent)?;
    }
    let data = match &args.file {
        Some(path) => Data::Given(GivenFile::open(path, pool.page_size())?),
        None => Data::Made(MadeFiles::make(shape, &args.dir())?),
    };
    Ok((pool, data))
}

fn skew(pool: &Pool, percent: u32) -> Result<()> {
    let partitions = pool.placement().partitions;
    if partitions == 1 {
        return Err(usage("--skew needs at least 2 --partitions"));
    }
    let mut weights = vec![100 - percent; partitions];
    weights[0] = percent * (partitions as u32 - 1);
    pool.set_recalculation(false);
    Ok((0..partitions).try_for_each(|partition| pool.set_weights(partition, &weights))?)
}

type View<'a> = Box<dyn FnMut(Option<Duration>) + 'a>;

fn progress_bar(duration: Duration) -> View<'static> {
    let bar = progress("warming up", duration.as_millis() as u64);
    Box::new(move |measured| match measured {
        Some(time) => {
            bar.set_message("measuring");
            bar.set_position(time.as_millis() as u64);
        }
        None => bar.reset(),
    })
}

/// Redraws the tables on a terminal, and elsewhere prints them one after another.
fn watcher(pool: &Pool) -> View<'_> {
    let style = ProgressStyle::with_template("{msg}").expect("the template is well formed");
    let screen = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    let period = Duration::from_millis(if screen.is_hidden() { 1000 } else { 500 });
    let mut next = Instant::now();
    Box::new(move |measured| {
        if Instant::now() < next {
            return;
        }
        next = Instant::now() + period;
        let phase = measured.map_or("warming up".into(), |time| format!("measuring: {time:.1?}"));
        let text = format!("{phase}\n{}\n", snapshot(pool.stats()));
        if screen.is_hidden() { output::note(text) } else { screen.set_message(text) }
    })
}
