//! A pool that is resized at random, under readers, writers, checkpoints and a store that fails.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use numapool::store::MemoryStore;
use numapool::{ErrorKind, IoEngine, PageFile, Pool, Replacement, Result, Store};

const PAGE: usize = 4096;
const PAGES: u64 = 600;
const MOST_FRAMES: u64 = 512;
const RESIZES: usize = 150;

/// A page is its number and then the log position of its last change, over and over.
fn position_in(bytes: &[u8], page: u64) -> u64 {
    let words = bytes.as_chunks().0;
    let (number, position) = (u64::from_le_bytes(words[0]), u64::from_le_bytes(words[1]));
    assert!(number == page || position == 0, "page {page} has the bytes of page {number}");
    assert!(bytes[8..PAGE - 8] == bytes[16..], "page {page} is torn");
    position
}

struct World {
    stored: MemoryStore,
    /// What each page must have.
    positions: Vec<AtomicU64>,
    log_end: AtomicU64,
    durable: AtomicU64,
    /// The pool would catch a panic in the store.
    was_written_early: AtomicBool,
    /// Decides which calls fail, until it is taken away.
    faults: Mutex<Option<fastrand::Rng>>,
    done: AtomicBool,
}

impl World {
    fn may_fail(&self) -> io::Result<()> {
        let fails = self.faults.lock().unwrap().as_mut().is_some_and(|random| random.u8(..40) == 0);
        if fails { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn stored(&self, page: u64) -> u64 {
        let mut bytes = [0; PAGE];
        self.stored.read_at(&mut bytes, page * PAGE as u64).unwrap();
        position_in(&bytes, page)
    }

    fn check(&self, bytes: &[u8], page: u64) {
        assert_eq!(
            position_in(bytes, page),
            self.positions[page as usize].load(SeqCst),
            "page {page}"
        );
    }

    fn step(&self, file: &PageFile, random: &mut fastrand::Rng) -> Result<()> {
        let page = (random.f64().powi(3) * PAGES as f64) as u64;
        match random.u8(..100) {
            0..50 => self.check(&file.read(page)?, page),
            50 => (0..300).try_for_each(|_| file.read(page).map(|it| self.check(&it, page)))?,
            51..85 => {
                let mut guard = file.write(page)?;
                self.check(&guard, page);
                let position = self.log_end.fetch_add(1, SeqCst) + 1;
                let words = guard.as_chunks_mut().0;
                words.fill(position.to_le_bytes());
                words[0] = page.to_le_bytes();
                guard.set_log_position(position);
                self.positions[page as usize].store(position, SeqCst);
            }
            85..92 => {
                let pin = file.pin(page)?;
                thread::yield_now();
                self.check(&pin.read()?, page);
            }
            92..98 => {
                let hint = file.read(page)?.hint();
                thread::yield_now();
                self.check(&file.read_hinted(page, hint)?, page);
            }
            _ => {
                let mut scan = file.scan(page..PAGES.min(page + 40));
                while let Some(guard) = scan.next_page()? {
                    self.check(&guard, guard.page());
                }
            }
        }
        Ok(())
    }

    fn checkpoint(&self, pool: &Pool) -> Result<()> {
        let promised: Vec<_> = self.positions.iter().map(|it| it.load(SeqCst)).collect();
        pool.checkpoint()?;
        (0..).zip(promised).for_each(|(page, it)| assert!(self.stored(page) >= it, "page {page}"));
        Ok(())
    }

    /// Repeats `work` to the end. It may fail only as the store and the log do.
    fn repeat(&self, mut work: impl FnMut() -> Result<()>) {
        while !self.done.load(SeqCst) {
            work().unwrap_or_else(|error| {
                assert!(matches!(error.kind(), ErrorKind::Io | ErrorKind::Log), "{error}");
            });
        }
    }
}

struct Disk(Arc<World>);

impl Store for Disk {
    fn size(&self) -> io::Result<u64> {
        Ok(PAGES * PAGE as u64)
    }

    fn set_size(&self, _: u64) -> io::Result<()> {
        Ok(())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.0.may_fail().and_then(|()| self.0.stored.read_at(buffer, offset))
    }

    fn write_at(&self, buffer: &[u8], offset: u64) -> io::Result<usize> {
        let mut pages = buffer.chunks(PAGE).zip(offset / PAGE as u64..);
        if pages.any(|(bytes, page)| position_in(bytes, page) > self.0.durable.load(SeqCst)) {
            self.0.was_written_early.store(true, SeqCst);
        }
        self.0.may_fail().and_then(|()| self.0.stored.write_at(buffer, offset))
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}

/// Fills a file of its own, cuts it, and finds none of the pages that it cut.
fn churn(pool: &Pool) -> Result<()> {
    let file = pool.attach("scratch", MemoryStore::new())?;
    file.extend(8)?;
    let filled = (0..24).try_for_each(|n| file.write(n % 8).map(|mut guard| guard.fill(7)));
    file.truncate(2)?;
    file.extend(6)?;
    let read = (2..8).try_for_each(|page| file.read(page).map(|guard| assert_eq!(guard[9], 0)));
    file.abandon().and(filled).and(read)
}

fn resize_at_random(seed: u64, replacement: Replacement, engine: IoEngine) {
    let world = Arc::new(World {
        stored: MemoryStore::new(),
        positions: (0..PAGES).map(|_| 0.into()).collect(),
        log_end: 0.into(),
        durable: 0.into(),
        was_written_early: false.into(),
        faults: None.into(),
        done: false.into(),
    });
    world.stored.set_size(PAGES * PAGE as u64).unwrap();
    let (log, long) = (world.clone(), Duration::from_secs(120));
    let builder =
        Pool::builder().page_size(PAGE).size(64 * PAGE as u64).max_size(MOST_FRAMES * PAGE as u64);
    let builder =
        builder.replacement(replacement).io_engine(engine).estimate(seed == 1).on_error(|_| ());
    let builder =
        builder.writer_delay(Duration::from_millis(2)).wait_timeout(long).full_timeout(long);
    let flush =
        move |position| Ok(log.may_fail().map(|()| _ = log.durable.fetch_max(position, SeqCst))?);
    let pool = builder.flush_log(flush).build().unwrap();
    let file = pool.attach("table", Disk(world.clone())).unwrap();
    *world.faults.lock().unwrap() = Some(fastrand::Rng::with_seed(seed));

    let (world, pool, file) = (&*world, &pool, &file);
    thread::scope(|scope| {
        for client in 0..4 {
            let mut random = fastrand::Rng::with_seed(seed << 8 | client);
            scope.spawn(move || world.repeat(|| world.step(file, &mut random)));
        }
        scope.spawn(|| world.repeat(|| world.checkpoint(pool).map(|()| drop(pool.stats()))));
        scope.spawn(|| world.repeat(|| churn(pool)));
        let resizers = [0, 1].map(|index| {
            let mut random = fastrand::Rng::with_seed(seed << 16 | index);
            let mut frames =
                move || [16, MOST_FRAMES, random.u64(16..MOST_FRAMES)][random.usize(..3)];
            scope.spawn(move || {
                (0..RESIZES / 2).try_for_each(|_| pool.resize(frames() * PAGE as u64))
            })
        });
        let outcomes = resizers.map(|resizer| resizer.join());
        world.done.store(true, SeqCst);
        outcomes.into_iter().for_each(|outcome| outcome.unwrap().unwrap());
    });

    *world.faults.lock().unwrap() = None;
    pool.resize(MOST_FRAMES * PAGE as u64).unwrap();
    // No frame was leaked.
    drop((0..MOST_FRAMES).map(|page| file.pin(page).unwrap()).collect::<Vec<_>>());
    // The first may only be telling of the writer's failure.
    world.checkpoint(pool).or_else(|_| world.checkpoint(pool)).unwrap();
    assert!((0..).zip(&world.positions).all(|(page, it)| world.stored(page) == it.load(SeqCst)));
    assert!(!world.was_written_early.load(SeqCst) && pool.counters().errors > 0);
}

#[test]
fn probation_with_io_threads() {
    resize_at_random(1, Replacement::Probation, IoEngine::Threads);
}

#[test]
fn clock_with_inline_transfers() {
    resize_at_random(2, Replacement::Clock, IoEngine::Inline);
}
