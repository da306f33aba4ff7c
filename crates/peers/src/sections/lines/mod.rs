//! Which cache lines an operation writes, and which of them other threads write too, from a trace
//! of every store by valgrind's lackey. What the kernel writes is not seen.

mod subject;
mod trace;

use std::collections::{BTreeMap, HashMap};
use std::io::BufReader;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

pub use self::subject::probe;
use self::subject::{NODES, OPERATIONS, WINDOWS};
use self::trace::Trace;
use crate::bench::Bench;
use crate::case::{Bound, Case, Spread, figure};
use crate::machine::{has, output_of};
use crate::probe;

pub fn run(bench: &mut Bench) -> Result<()> {
    if !has("valgrind") {
        bench.notice("skipped: valgrind is not installed");
        return Ok(());
    }
    let trace = record(bench, "hot", 2)?;
    let mut case = describe("a hit on a hot page, 2 threads", &trace)?;
    let shared = Spread::of([trace.shared_lines().len() as f64]);
    case.target("the number of lines that both threads write", shared, Bound::AtMost(0.0));
    bench.record(case);

    let trace = record(bench, "unbiased", 2)?;
    ensure!(!trace.fixed_lines().is_empty(), "the trace overlooks a latch that is surely shared");
    bench.record(describe("the same with reader bias off, as a check of the method", &trace)?);

    let trace = record(bench, "miss", 2)?;
    bench.record(describe("a miss, 2 threads of one node", &trace)?);

    let trace = record(bench, "nodes", NODES)?;
    let mut case =
        describe(&format!("a miss, a thread on each of {NODES} modelled nodes"), &trace)?;
    let fixed = Spread::of([trace.fixed_lines().len() as f64]);
    case.target("the number of fixed lines that every node writes", fixed, Bound::AtMost(0.0));
    bench.record(case);
    bench.notice(format!(
        "a line is shared if two threads write it, and fixed if every thread writes it in each of \
         {WINDOWS} runs of {OPERATIONS} operations; stacks are left out"
    ));
    Ok(())
}

fn record(bench: &Bench, case: &str, threads: usize) -> Result<Trace> {
    let lackey = ["valgrind", "--tool=lackey", "--trace-mem=yes", "--trace-sched=yes"];
    let mut command = probe::command(bench, &lackey, "lines", case, threads as u64)?;
    let mut child = command.stderr(Stdio::piped()).spawn().context("cannot run valgrind")?;
    let log = child.stderr.take().expect("it is piped");
    let trace = Trace::read(BufReader::with_capacity(1 << 16, trace::Unhurried(log)));
    let status = child.wait()?;
    let trace = trace?;
    ensure!(status.success(), "the probe ended with {status}: {}", trace.remarks.join("\n"));
    let traced = trace.operations.len();
    ensure!(traced == threads * WINDOWS * OPERATIONS, "the trace has {traced} operations");
    Ok(trace)
}

/// Lines for each operation: in all, and by the source file that first writes them.
fn describe(title: &str, trace: &Trace) -> Result<Case> {
    let (shared, fixed, sources) = (trace.shared_lines(), trace.fixed_lines(), sources(trace)?);
    let (mut all, mut by_source) = ([0.0; 3], BTreeMap::<&str, [f64; 3]>::new());
    for (line, instruction) in trace.operations.iter().flat_map(|operation| &operation.lines) {
        let kinds = [true, shared.contains(line), fixed.contains(line)];
        for counts in [&mut all, by_source.entry(&sources[instruction]).or_default()] {
            counts.iter_mut().zip(kinds).for_each(|(count, is)| *count += f64::from(is));
        }
    }
    let mean = |counts: [f64; 3]| counts.map(|count| count / trace.operations.len() as f64);
    let mut case = Case::new(title);
    for (name, lines) in ["written", "of them shared", "of them fixed"].into_iter().zip(mean(all)) {
        case.add(name, "lines/op", vec![lines]);
    }
    for (source, counts) in by_source {
        let [written, shared, fixed] = mean(counts).map(figure);
        case.notes.push(format!("{source}: {written} written, {shared} shared, {fixed} fixed"));
    }
    Ok(case)
}

/// For each writing instruction, the innermost of this project's files that it was inlined from.
fn sources(trace: &Trace) -> Result<HashMap<u64, String>> {
    let instructions = trace.operations.iter().flat_map(|operation| operation.lines.values());
    let mut sources: HashMap<_, _> = instructions.map(|&at| (at, "elsewhere".to_owned())).collect();
    if sources.is_empty() || !has("addr2line") {
        return Ok(sources);
    }
    let order: Vec<_> = sources.keys().copied().collect();
    let mut addr2line = Command::new("addr2line");
    addr2line.args(["--addresses", "--inlines", "--exe"]).arg(std::env::current_exe()?);
    addr2line.args(order.iter().map(|at| format!("{:x}", at.wrapping_sub(trace.program_base))));
    let answers = format!("\n{}", output_of(&mut addr2line)?);
    for (at, places) in order.into_iter().zip(answers.split("\n0x").skip(1)) {
        let mut ours = places.lines().filter_map(|place| place.rsplit_once("/crates/"));
        // The primitives that every crate uses say nothing of what is written.
        let telling = ours.find(|(_, path)| !path.starts_with("sync/"));
        if let Some((file, _)) = telling.and_then(|(_, path)| path.split_once(':')) {
            sources.insert(at, file.to_owned());
        }
    }
    Ok(sources)
}
