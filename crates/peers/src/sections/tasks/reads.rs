//! `read_async`, against the blocking call in the same tasks, other caches and `fio`.

use std::sync::Arc;

use anyhow::{Result, ensure};
use numapool::{FileOptions, PageFile};

use super::runtime::{TASKS, Tasks, WORKERS, shared};
use crate::bench::Bench;
use crate::contenders::POOL;
use crate::contenders::pool::{Pooled, builder};
use crate::data::word_at;
use crate::machine::{DiskWatch, has};
use crate::sections::direct::{each_page_once, fio};
use crate::sequence::{Access, Pattern};

const BLOCKING: &str = "blocking call";

type Work = [Arc<[Access]>];
type Timed<'a> = Box<dyn Fn(&Work) -> f64 + 'a>;

/// Times tasks that each `read` the word of every access of theirs from a clone of `cache`.
macro_rules! timed {
    ($runtime:expr, $cache:ident, |$at:ident| $read:expr) => {
        Box::new(move |work: &Work| {
            $runtime.time(work, |accesses| {
                let $cache = $cache.clone();
                async move {
                    for &$at in accesses.iter() {
                        $at.check(word_at(&$read[..], $at.offset()));
                    }
                }
            })
        })
    };
}

fn awaited(runtime: &Tasks, file: PageFile) -> Timed<'_> {
    timed!(runtime, file, |at| file.read_async(at.page()).await.expect("it reads"))
}

fn blocking(runtime: &Tasks, file: PageFile) -> Timed<'_> {
    timed!(runtime, file, |at| file.read(at.page()).expect("it reads"))
}

#[cfg(any(feature = "foyer", feature = "moka"))]
fn page_of(page: u64) -> Arc<[u8; crate::data::PAGE]> {
    let mut bytes = [0; crate::data::PAGE];
    crate::data::fill(page, &mut bytes);
    Arc::new(bytes)
}

pub fn hits(bench: &mut Bench, runtime: &Tasks) -> Result<()> {
    let (data, ops) = (bench.data()?, bench.options.ops() * 8 / TASKS);
    // Each has a pool of its own, since how a page is read decides how it is next found.
    let pools = [Pooled::new(&data, data.pages)?, Pooled::new(&data, data.pages)?];
    pools.iter().try_for_each(|pool| pool.file.prewarm(0..data.pages).map(drop))?;
    #[allow(unused_mut)]
    let mut caches = vec![
        (POOL, awaited(runtime, pools[0].file.clone())),
        (BLOCKING, blocking(runtime, pools[1].file.clone())),
    ];
    #[cfg(feature = "foyer")]
    if bench.options.wants("foyer") {
        let cache = foyer_memory::CacheBuilder::new(data.pages as usize * 5 / 4).build();
        let cache: foyer_memory::Cache<u64, _> = cache;
        (0..data.pages).for_each(|page| drop(cache.insert(page, page_of(page))));
        caches.push((
            "foyer",
            timed!(runtime, cache, |at| cache.get(&at.page()).expect("it hits").value()),
        ));
    }
    #[cfg(feature = "moka")]
    if bench.options.wants("moka") {
        let room = data.pages * 5 / 4;
        let cache =
            moka::future::Cache::builder().max_capacity(room).initial_capacity(room as usize);
        let cache = cache.build_with_hasher(foldhash::fast::RandomState::default());
        (0..data.pages).for_each(|page| runtime.0.block_on(cache.insert(page, page_of(page))));
        caches.push((
            "moka::future",
            timed!(runtime, cache, |at| cache.get(&at.page()).await.expect("it hits")),
        ));
    }
    let names = Vec::from_iter(caches.iter().map(|cache| cache.0));
    for (title, pattern) in
        [("uniform", Pattern::Uniform(data.pages)), ("zipf", Pattern::zipf(data.pages))]
    {
        let prepare = |round| shared(pattern.sequences(round, TASKS, ops));
        // So that the blocking call finds its pages as a long-running program would.
        (0..3).for_each(|round| caches[..2].iter().for_each(|cache| _ = cache.1(&prepare(!round))));
        let measure = |work: &Vec<_>, who: usize| Ok(caches[who].1(work) * WORKERS as f64);
        let mut case =
            bench.interleave(format!("hits, {title}"), "ns/op", &names, prepare, measure)?;
        case.speed_target(BLOCKING, 0.4);
        case.speed_target("foyer", 3.0);
        case.speed_target("moka::future", 3.0);
        bench.record(case);
    }
    ensure!(pools.iter().all(|pool| pool.pool.counters().misses == data.pages), "some were misses");
    Ok(())
}

pub fn misses(bench: &mut Bench, runtime: &Tasks) -> Result<()> {
    let (data, ops) = (bench.data()?, bench.options.ops() / TASKS);
    let (pool, pattern) = (Pooled::new(&data, data.pages / 4)?, Pattern::Uniform(data.pages));
    let calls = [awaited(runtime, pool.file.clone()), blocking(runtime, pool.file.clone())];
    let (prepare, mut disk) =
        (|round| shared(pattern.sequences(round, TASKS, ops)), DiskWatch::default());
    let title = "data four times the pool, in the page cache";
    let mut case = bench.interleave(title, "ns/op", &[POOL, BLOCKING], prepare, |work, who| {
        data.warm()?;
        Ok(disk.during(|| calls[who](work)) * WORKERS as f64)
    })?;
    case.notes.extend(disk.note());
    case.speed_target(BLOCKING, 0.75);
    bench.record(case);
    Ok(())
}

pub fn direct(bench: &mut Bench, runtime: &Tasks) -> Result<()> {
    if !has("fio") {
        bench.notice("direct reads are skipped: fio is not installed");
        return Ok(());
    }
    let data = bench.data()?;
    let reads = (bench.options.ops() / 5).min(data.pages as usize);
    let threads = || std::fs::read_dir("/proc/self/task").map(Iterator::count);
    let (before, pool) = (threads()?, builder(data.pages / 4).build()?);
    let options = FileOptions::new().read_only(true).direct(true);
    let (prepare, mut most) = (|round| each_page_once(&data, round, reads), 0);
    let title = format!("{reads} direct reads, {TASKS} at a time");
    let mut case =
        bench.interleave(title, "ns/read", &[POOL, "fio"], prepare, |accesses, who| {
            if who == 1 {
                return fio(&data, accesses, &pool, TASKS);
            }
            let (file, misses) = (pool.open_with(&data.path, &options)?, pool.counters().misses);
            let work = Vec::from_iter(accesses.chunks(reads.div_ceil(TASKS)).map(Arc::from));
            let time = awaited(runtime, file)(&work);
            ensure!(pool.counters().misses - misses >= reads as u64, "some reads were hits");
            most = most.max(threads()?.saturating_sub(before));
            Ok(time)
        })?;
    case.notes.push(format!("the pool uses {}, and has {most} threads in all", pool.io_engine()));
    case.speed_target("fio", 0.85);
    bench.record(case);
    Ok(())
}
