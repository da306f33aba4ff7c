//! `numapool bench --matrix`: workloads × threads × configurations, against two baselines.

mod design;
mod noise;
mod page_cache;
mod report;

use anyhow::Result;
use indicatif::ProgressBar;
use numapool::topology::Topology;

use super::Args;
use super::data::{Data, MadeFiles};
use super::figures::name;
use super::pinning::{Pinning, cpus_by_node};
use super::single::cpus;
use super::trial::Trial;
use super::workload::{Work, Workload};
use crate::failure::usage;
use crate::output::{self, NewFile, Output, progress};
use design::Design;
use report::{Report, Runs};

pub(super) fn run(args: &Args, machine: &Topology, output: Output) -> Result<()> {
    if args.matrix.csv && output.is_json() {
        return Err(usage("give --csv or --json; --output saves the other as well"));
    }
    if args.pool.given("balance").is_some() {
        return Err(usage("a matrix tries each --balance itself; choose with --configurations"));
    }
    let design = Design::new(args, machine, cpus(machine))?;
    let plan = design.builder.plan(machine)?;
    let layout = plan.layout();
    let shape = |work: &Workload| work.shape(args.data_size, layout);
    design.workloads.iter().try_for_each(|workload| shape(workload).check_room(&args.dir()))?;
    let saved = args.matrix.output.as_deref().map(NewFile::create).transpose()?;

    let mut report = Report::new(args, machine, &design, layout);
    for configuration in &design.configurations {
        configuration.apply_to(&design.builder).plan(machine)?;
    }
    if page_cache::is_permanent(&args.dir()) {
        report
            .notice("the data is in tmpfs, so its pages cannot be spread again; use --dir".into());
    }
    let mut done = 0;
    for workload in &design.workloads {
        let data = Data::Made(MadeFiles::make(shape(workload), &args.dir())?);
        let bar = progress("", design.runs()).with_position(done);
        bar.reset_eta();
        let mut bench =
            Bench { args, machine, design: &design, workload: *workload, data, bar, steps: 0 };
        for &(pinning, threads) in design.crews(*workload) {
            bench.compare(pinning, threads, &mut report)?;
        }
        done = bench.bar.position();
        bench.finish()?;
    }

    // Neither a failure to print nor one to save may cost the other.
    let printed = output.result(&report, || match args.matrix.csv {
        true => report.csv(),
        false => report.to_string(),
    });
    if let Some((file, path)) = saved.zip(args.matrix.output.as_ref()) {
        let is_csv = path.extension().is_some_and(|end| end.eq_ignore_ascii_case("csv"));
        file.finish(if is_csv { report.csv() } else { output::json(&report)? + "\n" })?;
    }
    printed
}

/// One workload and its data.
struct Bench<'a> {
    args: &'a Args,
    machine: &'a Topology,
    design: &'a Design,
    workload: Workload,
    data: Data,
    bar: ProgressBar,
    steps: u64,
}

impl Bench<'_> {
    /// Each repeat runs every configuration once, on the same page cache and with the same seed.
    fn compare(&mut self, pinning: Pinning, threads: u32, report: &mut Report) -> Result<()> {
        let Self { args, design, workload, .. } = *self;
        self.bar.set_message(format!("{}, threads {threads}", name(workload)));
        let mut cells: Vec<_> = design.configurations.iter().copied().map(Runs::new).collect();
        let readers = if args.direct { Vec::new() } else { cpus_by_node(self.machine) };
        for repeat in 0..design.repeats {
            page_cache::reload(self.data.paths(), &readers)?;
            let trial = Trial {
                threads,
                places: pinning.places(self.machine),
                duration: design.duration,
                warmup: args.warmup,
                rate: None,
                seed: repeat,
            };
            // None is always first, or always after the same other.
            let mut order: Vec<_> = cells.iter_mut().collect();
            fastrand::Rng::with_seed(repeat.into()).shuffle(&mut order);
            for cell in order {
                let pool = cell.configuration.apply_to(&design.builder).build()?;
                for notice in &pool.placement().notices {
                    report.notice(format!("{}: {notice}", name(cell.configuration)));
                }
                let files = self.data.open(&pool, args.access(), workload == Workload::Update)?;
                let work = Work { workload, data: &self.data, files };
                let outcome = trial.run(&pool, &work, &mut |_| self.bar.tick())?;
                pool.close()?;
                self.steps += outcome.all_steps;
                cell.add(outcome)?;
                self.bar.inc(1);
            }
        }
        report.add(workload, self.data.bytes(), pinning, threads, &cells);
        Ok(())
    }

    fn finish(self) -> Result<()> {
        drop(self.bar);
        match (self.workload, &self.data) {
            (Workload::Update, Data::Made(made)) => made.check_updates(self.steps),
            _ => Ok(()),
        }
    }
}
