//! Checkpoints beside a hung file, in a large pool and on a slow device, and the cost of double-write.

use std::io;
use std::sync::{Arc, RwLock};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use numapool::store::{MemoryStore, SlowStore};
use numapool::{FileOptions, PageFile, Pool, Store};

use crate::bench::Bench;
use crate::case::{Bound, Spread};
use crate::data::PAGE;

const LATENCY: Duration = Duration::from_millis(1);
const PARALLELISM: usize = 8;
const SCATTERED_PAGES: u64 = 4000;
/// Small pages let two million frames fit in 1 GiB.
const SMALL_PAGE: usize = 512;
const UPDATED_POOL_BYTES: u64 = 64 << 20;

pub fn run(bench: &mut Bench) -> Result<()> {
    beside_a_hung_file(bench)?;
    one_dirty_page(bench)?;
    scattered_pages(bench)?;
    [false, true].into_iter().try_for_each(|direct| double_write(bench, direct))
}

/// A store whose writes wait for as long as somebody holds the lock.
struct Hanging(Arc<RwLock<()>>);

impl Store for Hanging {
    fn size(&self) -> io::Result<u64> {
        Ok(1 << 30)
    }

    fn set_size(&self, _: u64) -> io::Result<()> {
        Ok(())
    }

    fn read_at(&self, buffer: &mut [u8], _: u64) -> io::Result<usize> {
        Ok(buffer.len())
    }

    fn write_at(&self, buffer: &[u8], _: u64) -> io::Result<usize> {
        drop(self.0.read());
        Ok(buffer.len())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}

fn slow_file(pool: &Pool) -> Result<PageFile> {
    Ok(pool.attach("slow", SlowStore::new(MemoryStore::with_size(1 << 30), LATENCY, PARALLELISM))?)
}

fn soil_every_other(file: &PageFile, pages: u64) -> Result<()> {
    (0..pages).try_for_each(|page| {
        file.overwrite(2 * page)?[0] = 1;
        Ok(())
    })
}

fn checkpoint_ms(file: &PageFile, pages: u64) -> Result<f64> {
    soil_every_other(file, pages)?;
    let start = Instant::now();
    file.checkpoint()?;
    Ok(start.elapsed().as_secs_f64() * 1e3)
}

fn beside_a_hung_file(bench: &mut Bench) -> Result<()> {
    let (pools, gate) =
        ([Pool::builder().build()?, Pool::builder().build()?], Arc::<RwLock<()>>::default());
    let (files, hung) = (
        [slow_file(&pools[0])?, slow_file(&pools[1])?],
        pools[0].attach("hung", Hanging(gate.clone()))?,
    );
    let names = ["beside a hung file", "alone"];
    let mut case = thread::scope(|scope| {
        let _shut = gate.write();
        soil_every_other(&hung, 1000)?;
        scope.spawn(|| hung.checkpoint());
        bench.interleave(
            "checkpoint of 1,000 pages",
            "ms",
            &names,
            |_| (),
            |(), who| checkpoint_ms(&files[who], 1000),
        )
    })?;
    case.time_target(names[1], 2.0);
    bench.record(case);
    Ok(hung.abandon()?)
}

fn one_dirty_page(bench: &mut Bench) -> Result<()> {
    let names = ["2,000,000 frames", "8,000 frames"];
    // The file's pages in the large pool. All other frames hold dirty pages of another file.
    for resident in [256, 257, 100_000, 2_000_000] {
        let set_up = |frames: u64| -> Result<[PageFile; 2]> {
            let builder = Pool::builder().size(frames * SMALL_PAGE as u64).page_size(SMALL_PAGE);
            let (pool, resident) = (builder.writer(false).build()?, resident.min(frames));
            let [file, other] =
                ["file", "other"].map(|name| pool.attach(name, Hanging(Arc::default())));
            let (file, other) = (file?, other?);
            (0..resident).try_for_each(|page| file.read(page).map(drop))?;
            (0..frames - resident).try_for_each(|page| other.overwrite(page).map(drop))?;
            ensure!(file.resident_pages().len() as u64 == resident, "pages were evicted");
            Ok([file, other])
        };
        let pools = [set_up(2_000_000)?, set_up(8000)?];
        let measure =
            |(): &(), who: usize| (0..1000).map(|_| checkpoint_ms(&pools[who][0], 1)).sum();
        let title =
            format!("checkpoint of one dirty page, with up to {resident} of its file resident");
        let mut case = bench.interleave(title, "µs", &names, |_| (), measure)?;
        case.time_target(names[1], 3.0);
        bench.record(case);
        pools.iter().flatten().try_for_each(PageFile::abandon)?;
    }
    Ok(())
}

fn scattered_pages(bench: &mut Bench) -> Result<()> {
    let file = slow_file(&Pool::builder().build()?)?;
    let title =
        format!("checkpoint of {SCATTERED_PAGES} scattered pages, at {PARALLELISM} in {LATENCY:?}");
    let mut case = bench.interleave(
        title,
        "ms",
        &["pool"],
        |_| (),
        |(), _| checkpoint_ms(&file, SCATTERED_PAGES),
    )?;
    let least_ms = LATENCY.as_secs_f64() * 1e3 * SCATTERED_PAGES as f64 / PARALLELISM as f64;
    let share = Spread::of(case.rows[0].samples.iter().map(|ms| least_ms / ms));
    case.target("the share of the store's limit", share, Bound::AtLeast(0.9));
    bench.record(case);
    Ok(())
}

/// Each round updates as many random pages as the file has, and then makes them durable.
fn double_write(bench: &mut Bench, direct: bool) -> Result<()> {
    let (names, pages) = (["with double-write", "without"], 4 * UPDATED_POOL_BYTES / PAGE as u64);
    let create = |who: usize| -> Result<PageFile> {
        let options = FileOptions::new().checksums(true).direct(direct).double_write(who == 0);
        let pool = Pool::builder().size(UPDATED_POOL_BYTES).build()?;
        let file = pool.create_with(bench.scratch(names[who]), &options)?;
        (file.extend(pages)?..pages).try_for_each(|page| file.overwrite(page).map(drop))?;
        file.checkpoint()?;
        Ok(file)
    };
    let files = [create(0)?, create(1)?];
    let measure = |&seed: &u64, who: usize| {
        let (mut random, start) = (fastrand::Rng::with_seed(seed), Instant::now());
        for _ in 0..pages {
            files[who].write(random.u64(..pages))?[0] ^= 1;
        }
        files[who].checkpoint()?;
        Ok(start.elapsed().as_secs_f64() * 1e6 / pages as f64)
    };
    let title = format!("random updates, {}", if direct { "direct" } else { "buffered" });
    let mut case = bench.interleave(title, "µs", &names, |round| round, measure)?;
    case.speed_target(names[1], 0.7);
    bench.record(case);
    Ok(files.iter().try_for_each(PageFile::remove)?)
}
