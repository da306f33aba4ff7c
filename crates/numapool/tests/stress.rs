//! Many threads through a tiny pool, doing everything at once. The sanitizers run this too.

use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::task::{Context, Poll, Wake};
use std::thread;
use std::time::Duration;

use numapool::store::MemoryStore;
use numapool::{ErrorKind, FileOptions, IoEngine, PageFile, Pool, Replacement};

const PAGES: u64 = 96;
const THREADS: u64 = 12;
const STEPS: usize = 6000;

/// A page is its number and then its version, over and over, so that a torn one shows.
fn version_of(bytes: &[u8], page: u64) -> u64 {
    let words = bytes.as_chunks().0;
    let (number, version) = (u64::from_le_bytes(words[0]), u64::from_le_bytes(words[1]));
    assert!(number == page || version == 0, "page {page} has the bytes of page {number}");
    assert!(words[1..].iter().all(|word| *word == words[1]), "page {page} is torn");
    version
}

fn bump(bytes: &mut [u8], page: u64) -> u64 {
    let version = version_of(bytes, page) + 1;
    let words = bytes.as_chunks_mut().0;
    words.fill(version.to_le_bytes());
    words[0] = page.to_le_bytes();
    version
}

struct Unpark(thread::Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

fn poll_once<T>(future: Pin<&mut impl Future<Output = T>>) -> Poll<T> {
    future.poll(&mut Context::from_waker(&Arc::new(Unpark(thread::current())).into()))
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    loop {
        match poll_once(future.as_mut()) {
            Poll::Ready(outcome) => return outcome,
            Poll::Pending => thread::park(),
        }
    }
}

fn client(file: &PageFile, versions: &[AtomicU64], seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let check = |bytes: &[u8], page: u64| {
        assert_eq!(
            version_of(bytes, page),
            versions[page as usize].load(SeqCst),
            "page {page}, seed {seed}"
        );
    };
    let change = |bytes: &mut [u8], page: u64| {
        check(bytes, page);
        versions[page as usize].store(bump(bytes, page), SeqCst);
    };
    for _ in 0..STEPS {
        let page = if random.bool() { random.u64(..3) } else { random.u64(..PAGES) };
        match random.u8(..100) {
            0..4 => check(&file.read_owned(page).unwrap(), page),
            4..10 => check(&block_on(file.read_async(page)).unwrap(), page),
            10..14 => block_on(file.update(page, |guard| change(guard, page))).unwrap(),
            14 => _ = poll_once(pin!(file.update(page, |guard| change(guard, page)))),
            15..45 => check(&file.read(page).unwrap(), page),
            45 => (0..300).for_each(|_| check(&file.read(page).unwrap(), page)),
            46..50 => _ = file.move_page(page, random.usize(..4)).unwrap(),
            50..70 => change(&mut file.write(page).unwrap(), page),
            70..75 => drop(file.write(page).unwrap()),
            75..80 => file
                .try_write(page)
                .unwrap()
                .into_iter()
                .for_each(|mut guard| change(&mut guard, page)),
            80..88 => {
                if let Ok(mut guard) = file.read(page).unwrap().try_upgrade() {
                    change(&mut guard, page);
                    check(&guard.downgrade(), page);
                }
            }
            88..92 => check(&file.pin(page).unwrap().read().unwrap(), page),
            92..95 => change(&mut file.write_alone(page).unwrap(), page),
            95..98 => {
                let pages = [page, 0];
                file.read_batch(&pages, |index, bytes| check(bytes, pages[index])).unwrap();
            }
            _ => {
                let mut scan = file.scan(page..PAGES.min(page + 20));
                while let Some(guard) = scan.next_page().unwrap() {
                    check(&guard, guard.page());
                }
            }
        }
    }
}

/// Grows, fills, shrinks and closes files of its own, under a reader that races with all of it.
fn churn(pool: &Pool) {
    let file = pool.attach("scratch", MemoryStore::new()).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            for page in (0..8).cycle() {
                match file
                    .read(page)
                    .map(|guard| version_of(&guard, page))
                    .map_err(|error| error.kind())
                {
                    Ok(version) => assert!(version <= 1),
                    Err(ErrorKind::PastEnd) => thread::yield_now(),
                    Err(kind) => return assert_eq!(kind, ErrorKind::Closed),
                }
            }
        });
        let work = scope.spawn(|| {
            for _ in 0..10 {
                let first = file.extend(6).unwrap();
                (first..first + 6)
                    .for_each(|page| assert_eq!(bump(&mut file.write(page).unwrap(), page), 1));
                file.truncate(2).unwrap();
            }
        });
        let outcome = work.join();
        file.close().unwrap();
        outcome.unwrap();
    });
}

fn stress(replacement: Replacement, engine: IoEngine, frames: u64) {
    let dir = tempfile::tempdir().unwrap();
    let (path, long) = (dir.path().join("stress"), Duration::from_secs(120));
    let builder = Pool::builder()
        .size(frames * 512)
        .page_size(512)
        .replacement(replacement)
        .io_engine(engine);
    let pool = builder
        .writer_delay(Duration::from_millis(2))
        .wait_timeout(long)
        .full_timeout(long)
        .build()
        .unwrap();
    let file = pool.create_with(&path, &FileOptions::new().checksums(true)).unwrap();
    file.extend(PAGES).unwrap();
    let (versions, done) =
        (Vec::from_iter((0..PAGES).map(|_| AtomicU64::new(0))), AtomicBool::new(false));

    thread::scope(|scope| {
        let (file, versions) = (&file, &versions);
        let clients: Vec<_> =
            (0..THREADS).map(|seed| scope.spawn(move || client(file, versions, seed))).collect();
        scope.spawn(|| {
            while !done.load(SeqCst) {
                pool.checkpoint().unwrap();
                pool.stats();
            }
        });
        scope.spawn(|| {
            while !done.load(SeqCst) {
                churn(&pool);
            }
        });
        let outcomes: Vec<_> = clients.into_iter().map(|client| client.join()).collect();
        done.store(true, SeqCst);
        outcomes.into_iter().for_each(|outcome| outcome.unwrap());
    });

    // No frame was leaked.
    file.extend(frames).unwrap();
    drop((PAGES..PAGES + frames).map(|page| file.pin(page).unwrap()).collect::<Vec<_>>());
    pool.close().unwrap();
    for ((page, stored), version) in
        (0..).zip(std::fs::read(path).unwrap().chunks(512)).zip(versions)
    {
        assert_eq!(
            version_of(&stored[..file.page_len()], page),
            version.into_inner(),
            "page {page}"
        );
    }
}

#[test]
fn probation_in_the_smallest_pool() {
    stress(Replacement::Probation, IoEngine::Auto, 16);
}

#[test]
fn clock_with_io_threads() {
    stress(Replacement::Clock, IoEngine::Threads, 40);
}

#[test]
fn a_pool_that_holds_everything() {
    stress(Replacement::Probation, IoEngine::Inline, 128);
}

#[test]
fn a_pool_is_dropped_while_another_thread_drops_its_owned_guards() {
    for round in 0..40 {
        let builder = Pool::builder().size(16 * 512).page_size(512).background(false);
        let file = builder.build().unwrap().attach("held", MemoryStore::with_size(2048)).unwrap();
        (0..4).for_each(|page| _ = bump(&mut file.write(page).unwrap(), page));
        file.checkpoint().unwrap();
        // Closing the file turns slots into counts. It leaves pinned pages to the drop of the pool.
        if round % 3 > 0 {
            (0..4).for_each(|page| std::mem::forget(file.pin(page).unwrap()));
        }
        // So many reads put guards in slots. Any counted one would keep the memory alive for those.
        (0..4).for_each(|page| (0..300).for_each(|_| drop(file.read(page).unwrap())));
        let pages = (0..4).cycle().take(if round % 2 == 0 { 4 } else { 20 });
        let mut guards = Vec::from_iter(pages.map(|page| file.read_owned(page).unwrap()));
        let (start, is_gone) = (Barrier::new(2), AtomicBool::new(false));
        thread::scope(|scope| {
            scope.spawn(|| {
                start.wait();
                while let Some(guard) = guards.pop() {
                    let check = || assert_eq!(version_of(&guard, guard.page()), 1);
                    // The rounds spread the drops over that of the pool, and some come after it.
                    (0..round / 4).for_each(|_| check());
                    while guards.is_empty() && round % 4 < 2 && !is_gone.load(SeqCst) {
                        thread::yield_now();
                    }
                    check();
                }
            });
            start.wait();
            drop(file);
            is_gone.store(true, SeqCst);
        });
    }
}
