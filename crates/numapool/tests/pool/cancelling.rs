//! Futures that are dropped at every await, on a failing disk and beside blocking threads.
//!
//! Every word of a page of counters holds the page's number and how often it was changed, which is
//! also counted outside the pool. Every third seed also resizes the pool. `NUMAPOOL_SEEDS` runs more seeds.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::task::Poll;
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use numapool::store::{Call, Fault, FaultDisk, SlowStore};
use numapool::{
    ErrorKind, FileOptions, FillableFile, Log, Lookup, PageFile, Pool, Result, WriteGuard,
};

use crate::executor::{Task, eventually, has_every_frame};
use crate::support::{PAGE, small};

const PAGES: u64 = 96;
const TASKS_AT_ONCE: usize = 6;
const TASKS_PER_THREAD: usize = 400;
const KINDS: usize = 7;

struct World {
    pool: Pool,
    disk: FaultDisk,
    counters: PageFile,
    changes: Vec<AtomicU64>,
    positions: AtomicU64,
    /// Each page is all zeros, or all one byte that follows from its number.
    bytes: PageFile,
    /// The pages of `bytes` that a write has completed.
    written: Vec<AtomicBool>,
    remote: FillableFile,
    /// For each kind of task, how many were dropped while they waited.
    dropped: [AtomicU64; KINDS],
}

fn byte_of(page: u64) -> u8 {
    page as u8 + 1
}

async fn pause() {
    let mut has_paused = false;
    let poll = |context: &mut std::task::Context<'_>| {
        context.waker().wake_by_ref();
        if std::mem::replace(&mut has_paused, true) { Poll::Ready(()) } else { Poll::Pending }
    };
    std::future::poll_fn(poll).await;
}

impl World {
    fn attach(pool: &Pool, disk: &FaultDisk) -> [PageFile; 2] {
        let store = |name| SlowStore::new(disk.open(name), Duration::from_micros(20), 8);
        let logged = FileOptions::new().checksums(true).log(Log::new(|_| Ok(())));
        [
            pool.attach_with("counters", store("counters"), &logged),
            pool.attach("bytes", store("bytes")),
        ]
        .map(Result::unwrap)
    }

    fn check_counter(&self, page: u64, bytes: &[u8]) -> u64 {
        let changes = self.changes[page as usize].load(SeqCst);
        let word = if changes == 0 { 0 } else { page << 32 | changes };
        assert!(bytes.chunks(8).all(|found| found == word.to_le_bytes()), "page {page}");
        changes
    }

    fn change(&self, guard: &mut WriteGuard<'_>) {
        let page = guard.page();
        let word = page << 32 | (self.check_counter(page, guard) + 1);
        guard.chunks_mut(8).for_each(|bytes| bytes.copy_from_slice(&word.to_le_bytes()));
        guard.set_log_position(self.positions.fetch_add(1, SeqCst));
        self.changes[page as usize].fetch_add(1, SeqCst);
    }

    fn check_bytes(page: u64, bytes: &[u8], was_written: bool) {
        let is_all = |value| bytes.iter().all(|&byte| byte == value);
        assert!(is_all(byte_of(page)) || !was_written && is_all(0), "page {page}");
    }

    async fn task(&self, kind: usize, page: u64) -> Result<()> {
        let span = page..PAGES.min(page + 1 + page % 9);
        let (offset, written) =
            (page * PAGE as u64, &self.written[span.start as usize..span.end as usize]);
        match kind {
            0 => {
                let guard = self.counters.read_async(page).await?;
                pause().await;
                self.check_counter(page, &guard);
            }
            1 | 2 => self.counters.update(page, |guard| self.change(guard)).await?,
            3 => {
                let before = Vec::from_iter(written.iter().map(|written| written.load(SeqCst)));
                let mut buffer = vec![0xee; before.len() * PAGE];
                assert_eq!(self.bytes.read_at_async(offset, &mut buffer).await?, buffer.len());
                for ((page, bytes), was_written) in span.zip(buffer.chunks(PAGE)).zip(before) {
                    Self::check_bytes(page, bytes, was_written);
                }
            }
            4 => {
                let bytes = Vec::from_iter(span.flat_map(|page| [byte_of(page); PAGE]));
                self.bytes.write_at_async(offset, &bytes).await?;
                written.iter().for_each(|written| written.store(true, SeqCst));
            }
            5 => {
                let guard = match self.remote.lookup_async(page).await? {
                    Lookup::Found(guard) => guard,
                    Lookup::Missing(mut fill) => {
                        Self::check_bytes(page, &fill, false);
                        fill[..PAGE / 2].fill(byte_of(page));
                        pause().await;
                        fill[PAGE / 2..].fill(byte_of(page));
                        fill.finish()
                    }
                };
                Self::check_bytes(page, &guard, true);
            }
            _ if page.is_multiple_of(2) => self.counters.checkpoint_async().await?,
            _ => self.pool.checkpoint_async().await?,
        }
        Ok(())
    }

    /// Each task is given a number of awaits, and is dropped at the last: at once, or once woken.
    fn run_tasks(&self, mut rng: Rng) {
        let (mut running, mut left) = (Vec::new(), TASKS_PER_THREAD);
        eventually("the tasks end", || {
            if left == 0 && !self.has_seen_everything() {
                left = TASKS_AT_ONCE;
            }
            while running.len() < TASKS_AT_ONCE && left > 0 {
                let kind = rng.usize(..KINDS);
                let awaits = if rng.bool() { rng.u32(1..6) } else { u32::MAX };
                running.push((
                    Task::new(self.task(kind, pick(&mut rng))),
                    kind,
                    awaits,
                    rng.bool(),
                ));
                left -= 1;
            }
            running.retain_mut(|(task, kind, awaits, lingers)| {
                if !task.is_woken() {
                    return true;
                }
                if *awaits > 0 {
                    if let Poll::Ready(outcome) = task.poll() {
                        tolerate(outcome);
                        return false;
                    }
                    *awaits -= 1;
                    if *awaits > 0 || *lingers {
                        return true;
                    }
                }
                self.dropped[*kind].fetch_add(1, SeqCst);
                false
            });
            if running.len() < TASKS_AT_ONCE {
                thread::current().unpark();
            }
            running.is_empty() && left == 0 && self.has_seen_everything()
        });
    }

    /// Which tasks have to wait depends on timing, so a fixed number of them may miss a kind.
    fn has_seen_everything(&self) -> bool {
        self.disk.failures() > 0 && self.dropped.iter().all(|count| count.load(SeqCst) > 0)
    }

    fn block(&self, mut rng: Rng, is_over: &AtomicBool) {
        while !is_over.load(SeqCst) {
            let page = pick(&mut rng);
            tolerate(match rng.u8(..10) {
                0..3 => self.counters.read(page).map(|guard| _ = self.check_counter(page, &guard)),
                3..5 => {
                    self.counters.read_owned(page).map(|guard| _ = self.check_counter(page, &guard))
                }
                5..8 => self.counters.write(page).map(|mut guard| self.change(&mut guard)),
                _ => {
                    self.disk.inject(Fault::next(if rng.bool() {
                        Call::Read
                    } else {
                        Call::Write
                    }));
                    Ok(())
                }
            });
            thread::sleep(Duration::from_micros(100));
        }
    }

    /// A shrink moves pages, and retires frames that tasks wait in or have been promised.
    fn resize(&self, mut rng: Rng, is_over: &AtomicBool) {
        while !is_over.load(SeqCst) {
            for frames in [rng.u64(20..32), 32] {
                tolerate(self.pool.resize(frames * PAGE as u64));
                thread::sleep(Duration::from_millis(5));
            }
        }
    }

    fn check_files(&self, [counters, bytes]: [&PageFile; 2]) {
        for page in 0..PAGES {
            self.check_counter(page, &counters.read(page).unwrap());
            Self::check_bytes(
                page,
                &bytes.read(page).unwrap(),
                self.written[page as usize].load(SeqCst),
            );
        }
    }
}

/// Half of all accesses go to four pages.
fn pick(rng: &mut Rng) -> u64 {
    if rng.bool() { rng.u64(..4) } else { rng.u64(..PAGES) }
}

fn tolerate(outcome: Result<()>) {
    if let Err(error) = outcome {
        assert_eq!(error.kind(), ErrorKind::Io, "{error}");
    }
}

fn run(seed: u64) {
    let patience = Duration::from_secs(15);
    let pool = small(32).background(seed.is_multiple_of(2)).on_error(|_| ());
    let (pool, disk) =
        (pool.wait_timeout(patience).full_timeout(patience).build().unwrap(), FaultDisk::new(seed));
    let [counters, bytes] = World::attach(&pool, &disk);
    counters.extend(PAGES).and(bytes.extend(PAGES)).unwrap();
    disk.set_partial_transfers(true);
    let world = World {
        remote: pool.create_fillable("remote").unwrap(),
        changes: (0..PAGES).map(|_| 0.into()).collect(),
        written: (0..PAGES).map(|_| false.into()).collect(),
        positions: 1.into(),
        dropped: Default::default(),
        pool,
        disk,
        counters,
        bytes,
    };
    let (world, is_over, mut rng) = (&world, &AtomicBool::new(false), Rng::with_seed(seed));
    thread::scope(|scope| {
        for rng in [rng.fork(), rng.fork()] {
            scope.spawn(move || world.block(rng, is_over));
        }
        if seed % 3 == 2 {
            scope.spawn(move || world.resize(Rng::with_seed(seed), is_over));
        }
        let executors =
            [rng.fork(), rng.fork()].map(|rng| scope.spawn(move || world.run_tasks(rng)));
        let ended = executors.map(|executor| executor.join());
        is_over.store(true, SeqCst);
        assert!(ended.iter().all(Result::is_ok));
    });
    assert!(world.has_seen_everything());

    world.disk.heal();
    world.check_files([&world.counters, &world.bytes]);
    has_every_frame(&world.pool);
    // A checkpoint may first tell of an earlier failure.
    eventually("a checkpoint succeeds", || world.pool.checkpoint().is_ok());
    world.disk.cut_power();
    let after = World::attach(&small(32).build().unwrap(), &world.disk);
    world.check_files(after.each_ref());
    world.counters.abandon().and(world.bytes.abandon()).unwrap();
}

#[test]
fn every_page_is_right_and_every_frame_free() {
    let seeds = std::env::var("NUMAPOOL_SEEDS").map_or(6, |count| count.parse().unwrap());
    for seed in 0..seeds {
        eprintln!("seed {seed}");
        run(seed);
    }
}
