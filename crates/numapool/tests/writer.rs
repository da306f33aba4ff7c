//! The background writer, by single steps and a clock of the test's own.

#[allow(dead_code)]
#[path = "pool/support.rs"]
mod support;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use fastrand::Rng;
use numapool::store::MemoryStore;
use numapool::topology::Topology;
use numapool::{Builder, PageFile, Policy, Pool, Replacement};
use numapool_cache::{Cache, Counter, FileSettings, Host, Memory, Settings};
use numapool_ids::NodeRank;
use support::{Call, PAGE, Spy, numbered, small, stamp};

const DELAY: Duration = Duration::from_millis(200);
const FRAMES: u64 = 1024;

struct Rig {
    pool: Pool,
    file: PageFile,
    spy: Spy,
}

impl Rig {
    /// One node, and a file four times the pool.
    fn new(settings: impl FnOnce(Builder) -> Builder) -> Self {
        let node = Topology::detect().unwrap().usable_nodes()[0];
        let pool = settings(small(FRAMES).nodes([node])).build().unwrap();
        let (file, spy) = numbered(&pool, 4 * pool.frames() as u64);
        Self { pool, file, spy }
    }

    fn change(&self, pages: impl IntoIterator<Item = u64>) {
        pages.into_iter().for_each(|page| stamp(&mut self.file.write(page).unwrap(), !page));
    }

    /// The pages that one round wrote, and the pause that it asked for.
    fn step(&self, elapsed: Duration) -> (u64, Duration) {
        let before = self.pool.counters().writer_writes;
        let pause = self.pool.step_writer(self.pool.nodes()[0], elapsed).unwrap();
        (self.pool.counters().writer_writes - before, pause)
    }
}

#[test]
fn it_keeps_ahead_of_even_and_of_skewed_load() {
    for &replacement in Replacement::ALL {
        for weights in [[1, 1, 1, 1], [27, 1, 1, 1]] {
            let rig = Rig::new(|builder| {
                builder
                    .size(4096 * PAGE as u64)
                    .replacement(replacement)
                    .balance(Policy::Proportional)
            });
            (0..4).for_each(|home| rig.pool.set_weights(home, &weights).unwrap());
            let mut rng = Rng::with_seed(1);
            for round in 0..500 {
                if round == 250 {
                    rig.pool.reset_counters();
                }
                rig.change((0..32).map(|_| rng.u64(..rig.file.pages())));
                rig.step(DELAY);
            }
            let counters = rig.pool.counters();
            let case = format!("{replacement}, {weights:?}: {counters}");
            assert!(counters.foreground_writes * 100 < counters.writer_writes, "{case}");
            // Writing every change at once would spare the foreground too.
            assert!(counters.writer_writes < counters.misses * 115 / 100, "{case}");
        }
    }
}

#[test]
fn it_writes_nothing_while_empty_frames_are_plenty() {
    let rig = Rig::new(|builder| builder);
    rig.change(0..40);
    assert_eq!(rig.step(DELAY).0, 0);
}

#[test]
fn it_leaves_the_hand_usage_and_pinned_pages_alone() {
    let rig = Rig::new(|builder| builder);
    rig.change(0..FRAMES);
    let _pin = rig.file.pin(0).unwrap();
    let state = || -> Vec<_> {
        rig.pool.stats().partitions.into_iter().map(|part| (part.hand, part.loaded)).collect()
    };
    let before = state();
    assert!(rig.step(DELAY).0 > 0);
    assert_eq!(state(), before);
    assert_eq!(rig.spy.stored(0), 0);
}

#[test]
fn it_finishes_its_lap_then_idles_until_the_next_allocation() {
    let rig = Rig::new(|builder| builder);
    rig.change(0..FRAMES);
    assert_eq!(rig.step(DELAY).1, DELAY);
    assert!((0..1000).any(|_| rig.step(DELAY).1 > DELAY), "it never rests");
    assert!((0..FRAMES).all(|page| rig.spy.stored(page) == !page));
    assert_eq!(rig.step(50 * DELAY), (0, 50 * DELAY));
    rig.change([FRAMES]);
    assert_eq!(rig.step(DELAY).1, DELAY);
}

#[test]
fn adjacent_pages_make_one_write() {
    let rig = Rig::new(|builder| builder.partitions(1));
    // Neighbours in the file are not neighbours in the pool.
    let odd_first = (1..100).step_by(2).chain((0..100).step_by(2));
    rig.change(odd_first.filter(|&page| page != 60));
    (100..FRAMES + 1).for_each(|page| drop(rig.file.read(page).unwrap()));
    rig.spy.take_calls();
    assert_eq!(rig.step(DELAY).0, 99);
    assert_eq!(rig.spy.take_calls(), [Call::Write(0, 60), Call::Write(61, 39)]);
}

#[test]
fn the_limit_is_per_second_and_saves_up_only_two_delays() {
    let rig = Rig::new(|builder| builder.writer_limit(100));
    rig.change(0..FRAMES);
    let written = [DELAY, DELAY / 4, 100 * DELAY].map(|elapsed| rig.step(elapsed).0);
    assert_eq!(written, [20, 5, 40]);
}

#[derive(Default)]
struct Bell(AtomicU64);

impl Host for Bell {
    fn wake_writer(&self, _: NodeRank) {
        self.0.fetch_add(1, Relaxed);
    }
}

/// Random changes, 2,500 a second, by `threads` in turn. The writer runs when its bell rings, or
/// after `timer`. Gives the part of the writes that it left to others, and its rounds.
///
/// Without threads a pool has nobody to hear the bell, so this goes to the cache beneath it.
fn steady(replacement: Replacement, threads: usize, timer: Duration) -> (f64, u32) {
    let (bell, node) = (Arc::new(Bell::default()), NodeRank::new(0));
    let allocator = numapool_allocator::Settings::default().replacement(replacement);
    let settings = Settings::new(PAGE).allocator(allocator).host(bell.clone());
    let cache = Cache::new(settings, Memory::heap(&[(node, 4096); 2], vec![vec![10]])).unwrap();
    let store = MemoryStore::with_size(8 * 4096 * PAGE as u64);
    let file = cache.open("updated", store, FileSettings::default()).unwrap();
    let workers: Vec<_> = (0..threads).map(|_| cache.worker(node).unwrap()).collect();
    let (mut writer, mut rng) =
        (cache.background_writer(node, Default::default()), Rng::with_seed(2));
    let counts = || cache.worker_groups()[0].counts;

    let (mut elapsed, mut before, mut rounds) = (Duration::ZERO, counts(), 0);
    writer.run(&workers[0], DELAY);
    for (change, worker) in (0..28_000).zip(workers.iter().cycle()) {
        if change == 13_000 {
            (before, rounds) = (counts(), 0);
        }
        file.write(worker, rng.u64(..file.pages())).unwrap()[0] = 1;
        elapsed += Duration::from_micros(400);
        if bell.0.swap(0, Relaxed) > 0 || elapsed >= timer {
            writer.run(worker, std::mem::take(&mut elapsed));
            rounds += 1;
        }
    }
    let counts = counts() - before;
    let foreground = counts[Counter::ForegroundWrites] as f64;
    (foreground / (foreground + counts[Counter::WriterWrites] as f64), rounds)
}

#[test]
fn it_is_woken_before_its_clean_frames_run_out() {
    for &replacement in Replacement::ALL {
        let (foreground, rounds) = steady(replacement, 1, Duration::MAX);
        assert!(foreground < 0.01, "{replacement}: {foreground}");
        assert!(rounds < 200, "{replacement}: woken {rounds} times");
    }
}

/// They claim ticks by the batch, and spend them long after the hand has gone by.
#[test]
fn it_keeps_ahead_of_many_slow_threads() {
    for &replacement in Replacement::ALL {
        let (foreground, _) = steady(replacement, 16, DELAY);
        assert!(foreground < 0.01, "{replacement}: {foreground}");
    }
}

#[test]
fn its_thread_hears_the_bell() {
    let rig = Rig::new(|builder| builder.background(true).writer_delay(Duration::from_secs(3600)));
    let (start, mut pages) = (Instant::now(), (0..rig.file.pages()).cycle());
    // That is more than its first round can write.
    while rig.pool.counters().writer_writes <= 2 * FRAMES {
        assert!(start.elapsed() < Duration::from_secs(120), "it sleeps on");
        rig.change(pages.by_ref().take(16));
        std::thread::yield_now();
    }
}
