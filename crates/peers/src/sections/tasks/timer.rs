//! How late a timer fires while the other tasks miss in a dirty pool, on a slow store.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use numapool::store::{MemoryStore, SlowStore};
use numapool::{FileOptions, Log, PageFile, WriteGuard};

use super::runtime::{TASKS, Tasks};
use crate::bench::Bench;
use crate::case::{Bound, Case};
use crate::contenders::POOL;
use crate::contenders::pool::builder;
use crate::data::PAGE;

const LATENCY: Duration = Duration::from_millis(50);
const PERIOD: Duration = Duration::from_millis(1);
const FRAMES: u64 = 1024;
const PAGES: u64 = 16 * FRAMES;

#[derive(Clone, Copy, PartialEq)]
enum Load {
    Awaited,
    Blocking,
    Idle,
}

pub fn run(bench: &mut Bench, runtime: &Tasks) -> Result<()> {
    let mut case = Case::new("a 1 ms timer beside a store and a log of 50 ms, and a dirty pool");
    let span = Duration::from_millis(if bench.options.quick { 300 } else { 1000 });
    for (name, load) in
        [(POOL, Load::Awaited), ("blocking call", Load::Blocking), ("no other task", Load::Idle)]
    {
        let rounds = (0..bench.options.rounds().min(5)).map(|_| lateness(runtime, load, span));
        let late = case.add(name, "ms late, 99th percentile", rounds.collect::<Result<_>>()?);
        if load == Load::Awaited {
            case.target("the timer's lateness in ms", late, Bound::AtMost(5.0));
        }
    }
    bench.record(case);
    Ok(())
}

fn lateness(runtime: &Tasks, load: Load, span: Duration) -> Result<f64> {
    let store = SlowStore::new(MemoryStore::with_size(PAGES * PAGE as u64), LATENCY, 2 * TASKS);
    let log = Log::new(|_| {
        std::thread::sleep(LATENCY);
        Ok(())
    });
    let pool = builder(FRAMES).build()?;
    let file = pool.attach_with("slow", store, &FileOptions::new().log(log))?;
    (0..FRAMES).try_for_each(|page| file.overwrite(page).map(|mut guard| change(&mut guard)))?;

    let is_over = Arc::new(AtomicBool::new(false));
    let start = Instant::now();
    let timer = runtime.0.spawn(async move {
        let (mut last, mut late) = (start, Vec::new());
        while last - start < span {
            let due = last + PERIOD;
            tokio::time::sleep_until(due.into()).await;
            last = Instant::now();
            late.push((last - due).as_secs_f64() * 1e3);
        }
        late
    });
    let changers = (0..TASKS as u64)
        .filter(|_| load != Load::Idle)
        .map(|seed| runtime.0.spawn(change_pages(file.clone(), load, seed, is_over.clone())));
    let changers = Vec::from_iter(changers);
    std::thread::sleep(span);
    is_over.store(true, Relaxed);
    let mut late = runtime.0.block_on(timer)?;
    changers.into_iter().try_for_each(|task| anyhow::Ok(runtime.0.block_on(task)??))?;
    let counters = pool.counters();
    let has_evicted =
        counters.misses > FRAMES && counters.foreground_writes + counters.writer_writes > 0;
    ensure!(load == Load::Idle || has_evicted, "no dirty page was evicted");
    file.abandon()?;
    late.sort_by(f64::total_cmp);
    Ok(late[late.len() * 99 / 100])
}

async fn change_pages(
    file: PageFile,
    load: Load,
    seed: u64,
    is_over: Arc<AtomicBool>,
) -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(seed);
    while !is_over.load(Relaxed) {
        match load {
            Load::Awaited => file.update(rng.u64(..PAGES), change).await?,
            Load::Blocking | Load::Idle => change(&mut file.write(rng.u64(..PAGES))?),
        }
        tokio::task::yield_now().await;
    }
    Ok(())
}

fn change(page: &mut WriteGuard<'_>) {
    static POSITION: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
    page[0] = page[0].wrapping_add(1);
    page.set_log_position(POSITION.fetch_add(1, Relaxed));
}
