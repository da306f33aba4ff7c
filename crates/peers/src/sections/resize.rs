//! A pool that can be resized against one that cannot, and what a resize costs while it runs.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use numapool::{Builder, PageFile, Pool};

use crate::bench::Bench;
use crate::case::{Bound, Case, Spread};
use crate::contenders::pool::builder;
use crate::data::{PAGE, word_at};
use crate::machine::proc_bytes;
use crate::sequence::{Access, Pattern};
use crate::stamps::Stamps;
use crate::threads::time_each;

/// What the manual says that each frame of `max-size` costs.
const METADATA_PER_FRAME: f64 = 128.0;
const TICK: Duration = Duration::from_millis(20);
const TICKS_IN_A_SECOND: usize = 50;
const CLIENTS: usize = 2;

pub fn run(bench: &mut Bench) -> Result<()> {
    hits(bench)?;
    hit_ratio(bench)?;
    let frames = 2 * bench.options.pages();
    // These are loaded last, so all of them lie in the frames that go.
    let hot = frames / 5 * 2;
    under_load(bench, "uniform over pages that fit in half", frames, &Pattern::Uniform(hot))?;
    under_load(bench, "zipf over four times the pool", frames, &Pattern::zipf(4 * frames))
}

struct Subject {
    pool: Pool,
    file: PageFile,
}

impl Subject {
    fn new(builder: Builder) -> Result<Self> {
        let pool = builder.build()?;
        Ok(Self { file: pool.attach("stamps", Stamps { is_buffered: true })?, pool })
    }

    #[inline(never)]
    fn read(&self, accesses: &[Access]) {
        for access in accesses.iter().map(|access| Access::new(access.page(), 0)) {
            access
                .check(word_at(&self.file.read(access.page()).expect("the pool reads a page"), 0));
        }
    }

    fn change(&self, page: u64) {
        self.file.write(page).expect("the pool writes a page")[8] ^= 1;
    }
}

fn hits(bench: &mut Bench) -> Result<()> {
    let (frames, ops) = (bench.options.pages(), 4 * bench.options.ops());
    let names = ["fixed", "max-size 16 times", "estimating"];
    let roomy = builder(frames).max_size(16 * bench.options.bytes());
    let builders = [builder(frames), roomy, builder(frames).estimate(true)];
    let subjects = builders.into_iter().map(Subject::new).collect::<Result<Vec<_>>>()?;
    let everything: Vec<_> = (0..frames).map(|page| Access::new(page, 0)).collect();
    subjects.iter().for_each(|subject| (0..8).for_each(|_| subject.read(&everything)));
    for (name, pattern) in [("uniform", Pattern::Uniform(frames)), ("zipf", Pattern::zipf(frames))]
    {
        let prepare = |round| pattern.sequences(round, CLIENTS, ops);
        let time = |work: &Vec<_>, who: usize| Ok(time_each(work, |part| subjects[who].read(part)));
        let mut case = bench.interleave(format!("hits, {name}"), "ns", &names, prepare, time)?;
        let ratio = case.rows[1].ratio.expect("it is paired with the first");
        case.target("time with max-size over time without", ratio, Bound::AtMost(1.03));
        bench.record(case);
    }
    Ok(())
}

fn hit_ratio(bench: &mut Bench) -> Result<()> {
    let frames = bench.options.pages() / 4;
    let mut case =
        Case::new("hit ratio on zipf pages, in the half a pool of requests after halving");
    for times in [1, 4, 16] {
        let pattern = Pattern::zipf(times * frames);
        let (halved, steady) = (Subject::new(builder(frames))?, Subject::new(builder(frames / 2))?);
        let warm_up = pattern.sequence(0, 40 * frames as usize);
        [&halved, &steady].iter().for_each(|subject| subject.read(&warm_up));
        halved.pool.resize(halved.pool.size() / 2)?;
        let requests = pattern.sequence(1, frames as usize / 2);
        let [halved, steady] = [halved, steady].map(|subject| {
            subject.pool.reset_counters();
            subject.read(&requests);
            100.0 * subject.pool.counters().hit_ratio()
        });
        case.add(format!("data {times} times the pool, halved"), "%", vec![halved]);
        case.add(format!("data {times} times the pool, always half"), "%", vec![steady]);
        let what = format!("the points lost with data {times} times the pool");
        case.target(what, Spread::of([steady - halved]), Bound::AtMost(2.0));
    }
    bench.record(case);
    Ok(())
}

/// What one client has done. Each has a cache line of its own.
#[derive(Default)]
#[repr(align(128))]
struct Tally {
    operations: AtomicU64,
    longest_ns: AtomicU64,
}

/// One operation in ten is a change. It is timed with the nine reads before it.
fn client(subject: &Subject, accesses: &[Access], tally: &Tally, done: &AtomicBool) {
    let mut last = Instant::now();
    for ten in accesses.chunks_exact(10).cycle().take_while(|_| !done.load(Relaxed)) {
        subject.read(&ten[1..]);
        subject.change(ten[0].page());
        let before = std::mem::replace(&mut last, Instant::now());
        tally.longest_ns.fetch_max((last - before).as_nanos() as u64, Relaxed);
        tally.operations.fetch_add(10, Relaxed);
    }
}

fn under_load(bench: &mut Bench, name: &str, frames: u64, pattern: &Pattern) -> Result<()> {
    let resident = || proc_bytes("/proc/self/smaps_rollup", "Anonymous");
    let sequences = pattern.sequences(0, CLIENTS, 16 * frames as usize);
    let (without, subject) = (resident()?, Subject::new(builder(frames))?);
    let (pool, size) = (&subject.pool, subject.pool.size());
    (0..frames).rev().for_each(|page| subject.change(page));
    sequences.iter().for_each(|accesses| subject.read(accesses));

    let (tallies, done) = (<[Tally; CLIENTS]>::default(), AtomicBool::new(false));
    let pause = TICK * TICKS_IN_A_SECOND as u32 / if bench.options.quick { 2 } else { 1 };
    let longest = || tallies.iter().map(|it| it.longest_ns.swap(0, Relaxed)).max().unwrap_or(0);
    let (marks, outcome) = thread::scope(|scope| {
        for (accesses, tally) in sequences.iter().zip(&tallies) {
            scope.spawn(|| client(&subject, accesses, tally, &done));
        }
        let marks = scope.spawn(|| {
            let mark = || {
                thread::sleep(TICK);
                (Instant::now(), tallies.iter().map(|it| it.operations.load(Relaxed)).sum::<u64>())
            };
            std::iter::repeat_with(mark).take_while(|_| !done.load(Relaxed)).collect::<Vec<_>>()
        });
        let resize = || -> Result<_> {
            thread::sleep(pause);
            longest();
            thread::sleep(2 * pause);
            let (began, longest_before) = (Instant::now(), longest());
            pool.resize(size / 2)?;
            let (shrunk, held) = (began.elapsed(), resident()? - without);
            thread::sleep(pause);
            let (regrowing, longest_shrinking) = (Instant::now(), longest());
            pool.resize(size)?;
            let regrown = regrowing.elapsed();
            thread::sleep(pause);
            let longest = [longest_before, longest_shrinking, longest()];
            Ok(([began, regrowing], [shrunk, regrown], held as f64, longest))
        };
        let outcome = resize();
        done.store(true, Relaxed);
        (marks.join().expect("marking does not panic"), outcome)
    });
    let ([began, regrowing], times, held, longest) = outcome?;

    let rate = |marks: &[(Instant, u64)]| {
        let (first, last) = (marks[0], marks[marks.len() - 1]);
        (last.1 - first.1) as f64 / (last.0 - first.0).as_secs_f64()
    };
    let before = marks.partition_point(|&(time, _)| time < began);
    let usual = rate(&marks[before / 3..before]);
    let seconds = marks[before.saturating_sub(TICKS_IN_A_SECOND)..].windows(TICKS_IN_A_SECOND + 1);
    let worst = 100.0 * seconds.map(rate).fold(f64::INFINITY, f64::min) / usual;

    let halved =
        [began + times[0], regrowing].map(|at| marks.partition_point(|&(time, _)| time < at));

    let mut case = Case::new(format!("{} MiB halved and restored, {name}", size >> 20));
    case.add("before", "million operations/s", vec![usual / 1e6]);
    case.add(
        "at half the size",
        "million operations/s",
        vec![rate(&marks[halved[0]..halved[1]]) / 1e6],
    );
    case.add("the shrink", "ms", vec![times[0].as_secs_f64() * 1e3]);
    case.add("the growth", "ms", vec![times[1].as_secs_f64() * 1e3]);
    for (when, longest) in ["before", "while halved", "while restored"].into_iter().zip(longest) {
        case.add(format!("longest call {when}"), "ms", vec![longest as f64 / 1e6]);
    }
    case.target("the worst second, in % of before", Spread::of([worst]), Bound::AtLeast(70.0));
    case.target(
        "the longest call, in ms",
        Spread::of([longest[1].max(longest[2]) as f64 / 1e6]),
        Bound::AtMost(20.0),
    );
    let excess = 100.0 * (held - METADATA_PER_FRAME * frames as f64)
        / (frames / 2 * PAGE as u64) as f64
        - 100.0;
    case.add("resident after the shrink", "MiB", vec![held / f64::from(1 << 20)]);
    case.target(
        "the % resident beyond frames and metadata",
        Spread::of([excess]),
        Bound::AtMost(3.0),
    );
    bench.record(case);
    Ok(())
}
