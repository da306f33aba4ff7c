//! One pool against another ten times its size. The stores are in memory, so no disk hides the
//! pool's own work.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use numapool::store::MemoryStore;
use numapool::{PageFile, Pool, Replacement};

use crate::bench::Bench;
use crate::case::{Case, Spread};
use crate::contenders::pool::builder;
use crate::data::{PAGE, word_at};
use crate::machine::proc_bytes;
use crate::sequence::Access;
use crate::stamps::Stamps;

const TIMES: u64 = 10;
/// Start-up counts as linear up to this many times the small pool's time for each byte.
const LINEAR: f64 = 1.5;
/// Other work counts as independent of the size up to this many times the small pool's time.
const FLAT: f64 = 2.0;
const SMALL_FILE_PAGES: u64 = 16;
const SMALL_FILES: u32 = 50;
/// More than the cap on a page's usage.
const READS_TO_HEAT: usize = 8;
const ALLOCATIONS_PER_HEATING: usize = 5000;

type Operation = fn(&Pool, &PageFile) -> numapool::Result<()>;

const ON_THE_FILE: [(&str, Operation); 3] = [
    ("checkpoint", |_, file| file.checkpoint()),
    ("truncate", |_, file| file.truncate(SMALL_FILE_PAGES / 2)),
    ("close", |_, file| file.close()),
];
const ON_THE_POOL: (&str, Operation) = ("the pool's checkpoint", |pool, _| pool.checkpoint());

pub fn run(bench: &mut Bench) -> Result<()> {
    let needed = (TIMES + 2) * bench.options.bytes();
    if proc_bytes("/proc/meminfo", "MemAvailable")? < needed {
        bench.notice(format!("skipped: it needs {} MiB of memory; lower --mib", needed >> 20));
        return Ok(());
    }
    let sizes = [TIMES * bench.options.pages(), bench.options.pages()];
    let labels = sizes.map(|frames| format!("{} MiB", (frames * PAGE as u64) >> 20));
    let names = [&*labels[0], &*labels[1]];

    let start_up = |_: &(), who: usize| {
        let start = Instant::now();
        let _pool = builder(sizes[who]).build()?;
        Ok(start.elapsed().as_secs_f64() * 1e3)
    };
    let mut case = bench.interleave("start-up", "ms", &names, |_| (), start_up)?;
    case.time_target(names[1], LINEAR * TIMES as f64);
    bench.record(case);

    for &replacement in Replacement::ALL {
        let mut pools = [Full::new(sizes[0], replacement)?, Full::new(sizes[1], replacement)?];
        hot_allocations(bench, &mut pools, names, replacement)?;
        if replacement == Replacement::default() {
            small_files(bench, &mut pools, names)?;
        }
        pools.iter().try_for_each(|full| full.file.abandon())?;
    }
    Ok(())
}

fn small_files(bench: &mut Bench, pools: &mut [Full; 2], names: [&str; 2]) -> Result<()> {
    for dirty in [false, true] {
        let others = if dirty { "dirty" } else { "clean" };
        for (name, operation) in ON_THE_FILE.into_iter().chain((!dirty).then_some(ON_THE_POOL)) {
            let title = format!("{name}: {SMALL_FILE_PAGES} dirty pages among {others} ones");
            pools.iter().filter(|_| dirty).try_for_each(Full::soil)?;
            let measure = |_: &(), who: usize| pools[who].time_on_small_files(operation);
            let mut case = bench.interleave(title, "µs", &names, |_| (), measure)?;
            case.time_target(names[1], FLAT);
            bench.record(case);
        }
    }
    Ok(())
}

fn hot_allocations(
    bench: &mut Bench,
    pools: &mut [Full; 2],
    names: [&str; 2],
    replacement: Replacement,
) -> Result<()> {
    let (mut times, mut firsts) = ([vec![], vec![]], [vec![], vec![]]);
    for _ in 0..bench.options.rounds() {
        for (who, full) in pools.iter_mut().enumerate() {
            full.file.resident_pages().into_iter().try_for_each(|page| full.heat(page))?;
            for allocation in 0..ALLOCATIONS_PER_HEATING {
                let start = Instant::now();
                let page = full.load_another()?;
                let time = start.elapsed().as_secs_f64() * 1e6;
                times[who].push(time);
                firsts[who].extend((allocation == 0).then_some(time));
                full.heat(page)?;
            }
        }
    }
    let mut case = Case::new(format!("a miss when every frame is hot, {}", replacement.name()));
    case.notes.push(format!(
        "{} misses in each pool; all pages are heated again after every {ALLOCATIONS_PER_HEATING}",
        times[0].len()
    ));
    for ((name, mut times), firsts) in names.into_iter().zip(times).zip(firsts) {
        times.sort_by(f64::total_cmp);
        let tail = times[(times.len() * 9999).div_ceil(10_000) - 1];
        let all = Spread::of(times);
        case.add(format!("{name}, median"), "µs", vec![all.median]);
        case.add(format!("{name}, 99.99th percentile"), "µs", vec![tail]);
        case.add(format!("{name}, longest"), "µs", vec![all.max]);
        case.add(format!("{name}, first after heating"), "µs", firsts);
    }
    bench.record(case);
    Ok(())
}

/// A pool that one large file has filled.
struct Full {
    pool: Pool,
    file: PageFile,
    unread: u64,
}

impl Full {
    fn new(frames: u64, replacement: Replacement) -> Result<Self> {
        let pool = builder(frames).replacement(replacement).build()?;
        let mut full = Self { file: pool.attach("large", Stamps::default())?, pool, unread: 0 };
        for _ in 0..frames {
            full.load_another()?;
        }
        ensure!(full.file.resident_pages().len() as u64 == frames, "the pool did not fill");
        Ok(full)
    }

    fn read(&self, page: u64) -> Result<()> {
        Access::new(page, 0).check(word_at(&self.file.read(page)?, 0));
        Ok(())
    }

    fn load_another(&mut self) -> Result<u64> {
        let page = self.unread;
        self.unread += 1;
        self.read(page).map(|()| page)
    }

    fn heat(&self, page: u64) -> Result<()> {
        (0..READS_TO_HEAT).try_for_each(|_| self.read(page))
    }

    fn soil(&self) -> Result<()> {
        for page in self.file.resident_pages() {
            self.file.write(page)?[8] = 1;
        }
        Ok(())
    }

    /// The mean microseconds of `operation`, each time on a new file.
    fn time_on_small_files(&self, operation: Operation) -> Result<f64> {
        let mut total = Duration::ZERO;
        for _ in 0..SMALL_FILES {
            let file = self.pool.attach("small", MemoryStore::new())?;
            file.extend(SMALL_FILE_PAGES)?;
            for page in 0..SMALL_FILE_PAGES {
                file.overwrite(page)?[0] = 1;
            }
            let start = Instant::now();
            operation(&self.pool, &file)?;
            total += start.elapsed();
            file.close()?;
        }
        Ok((total / SMALL_FILES).as_secs_f64() * 1e6)
    }
}
