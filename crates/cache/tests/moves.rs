//! Pages follow their users, in a cache whose nodes exist only in its description.
#![cfg(not(loom))]

mod executor;

use std::io;
use std::ops::Range;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use numapool_allocator::Policy;
use numapool_cache::{
    Affinity, Cache, Counter, File, FileSettings, Memory, MemoryStore, NodeRank, OwnedReadGuard,
    Settings, Store, Worker,
};
use numapool_store::{Job, SlowStore};

use crate::executor::{block_on, poll_up_to};

const PAGE: usize = 64;
const FRAMES_PER_NODE: u64 = 256;
const SET: Range<u64> = 0..200;

struct Rig {
    cache: Arc<Cache>,
    workers: Vec<Worker>,
    random: fastrand::Rng,
}

fn node(rank: usize) -> NodeRank {
    NodeRank::from_index(rank)
}

fn number(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(bytes[at..at + 8].try_into().unwrap())
}

/// Pages that start with their own number.
fn numbered() -> MemoryStore {
    let store = MemoryStore::with_size(8192 * PAGE as u64);
    (0..8192u64)
        .for_each(|page| _ = store.write_at(&page.to_le_bytes(), page * PAGE as u64).unwrap());
    store
}

/// Counts a change at both ends of the page.
fn change(file: &File, worker: &Worker, page: u64) {
    let mut guard = file
        .write_at_once(worker.into(), page)
        .unwrap_or_else(|| file.write(worker, page).unwrap());
    count_change(&mut guard, page);
}

fn count_change(bytes: &mut [u8], page: u64) {
    let changes = changes_of(bytes, page);
    for at in [8, PAGE - 8] {
        bytes[at..at + 8].copy_from_slice(&(changes + 1).to_le_bytes());
    }
}

fn changes_of(bytes: &[u8], page: u64) -> u64 {
    assert_eq!((number(bytes, 0), number(bytes, 8)), (page, number(bytes, PAGE - 8)));
    number(bytes, 8)
}

fn read(file: &File, worker: &Worker, page: u64) {
    let guard =
        file.read_at_once(worker.into(), page).unwrap_or_else(|| file.read(worker, page).unwrap());
    changes_of(&guard, page);
}

async fn read_owned(file: &File, worker: &Worker, page: u64) -> OwnedReadGuard {
    let listed = file.read_listed_owned(worker.into(), page);
    match listed.or_else(|| file.read_owned_at_once(worker.into(), page)) {
        Some(guard) => guard,
        None => file.read_async(|| Ok(worker), page).await.unwrap(),
    }
}

async fn update(file: &File, worker: &Worker, page: u64) {
    file.update(|| Ok(worker), page, |guard| count_change(guard, page)).await.unwrap();
}

fn saved_changes(store: &MemoryStore, pages: Range<u64>) -> u64 {
    let changes = |page: u64| {
        let mut bytes = [0; PAGE];
        store.read_at(&mut bytes, page * PAGE as u64).unwrap();
        number(&bytes, 8)
    };
    pages.map(changes).sum()
}

fn percent_on(file: &File, pages: Range<u64>, rank: usize) -> usize {
    100 * pages.clone().filter(|&page| file.node_of(page) == Some(node(rank))).count()
        / pages.count()
}

impl Rig {
    fn new(nodes: usize, settings: Settings) -> Self {
        let partitions: Vec<_> =
            (0..nodes).map(|rank| (node(rank), FRAMES_PER_NODE as u32)).collect();
        let row = |from| (0..nodes).map(|to| if from == to { 10 } else { 21 }).collect();
        let cache =
            Cache::new(settings, Memory::heap(&partitions, (0..nodes).map(row).collect())).unwrap();
        let workers = (0..nodes).map(|rank| cache.worker(node(rank)).unwrap()).collect();
        Self { cache, workers, random: fastrand::Rng::with_seed(1) }
    }

    /// Two nodes. Node 0 has loaded `SET` of the file, and no frame is empty.
    fn loaded(affinity: Affinity) -> (Self, File, MemoryStore) {
        let (rig, store) = (Self::new(2, Settings::new(PAGE)), numbered());
        let file = rig.open(store.clone(), affinity);
        SET.for_each(|page| read(&file, &rig.workers[0], page));
        let filler = rig.open(numbered(), Affinity::Balanced);
        (SET.end..2 * FRAMES_PER_NODE).for_each(|page| read(&filler, &rig.workers[1], page));
        (rig, file, store)
    }

    fn open(&self, store: impl Store, affinity: Affinity) -> File {
        self.cache.open("numbered", store, FileSettings::default().affinity(affinity)).unwrap()
    }

    /// Has `users` take turns at `access` on random `pages`.
    fn run(
        &mut self,
        users: &[usize],
        pages: Range<u64>,
        accesses: usize,
        access: impl Fn(&Worker, u64),
    ) {
        for (nth, &user) in (1..=accesses).zip(users.iter().cycle()) {
            access(&self.workers[user], self.random.u64(pages.clone()));
            if nth % 250 == 0 {
                self.cache.balance();
            }
        }
    }

    fn take_over(&mut self, file: &File) -> usize {
        self.run(&[1], SET, 30_000, |worker, page| read(file, worker, page));
        percent_on(file, SET, 1)
    }

    fn count(&self, counter: Counter) -> u64 {
        self.cache.worker_groups().iter().map(|group| group.counts[counter]).sum()
    }
}

#[test]
fn pages_come_to_a_new_reader_and_nothing_is_evicted() {
    let (mut rig, file, _) = Rig::loaded(Affinity::Auto);
    let stale = file.read(&rig.workers[0], 7).unwrap().hint();
    assert_eq!((percent_on(&file, SET, 0), rig.take_over(&file)), (100, 100));
    assert_eq!(rig.count(Counter::Moves), 2 * SET.end);
    let resident = rig.cache.files().into_iter().map(|file| file.resident_by_node());
    assert_eq!(resident.collect::<Vec<_>>(), [[0, 200], [256, 56]]);
    let hinted = file.read_hinted_at_once((&rig.workers[1]).into(), 7, stale);
    assert!(hinted.is_none_or(|guard| number(&guard, 0) == 7 && guard.hint() != stale));

    let before = rig.workers[1].counts();
    rig.take_over(&file);
    let counts = rig.workers[1].counts() - before;
    assert_eq!(counts[Counter::RemoteHits], 0);
    assert!(counts[Counter::LocalHits].abs_diff(counts[Counter::Hits]) < 512, "{counts:?}");
    assert!(counts[Counter::Samples] < 200, "sampling backs off: {counts:?}");
}

#[test]
fn an_empty_frame_is_taken_before_any_page_gives_way() {
    let mut rig = Rig::new(2, Settings::new(PAGE));
    let file = rig.open(numbered(), Affinity::Auto);
    SET.for_each(|page| read(&file, &rig.workers[0], page));
    assert_eq!((rig.take_over(&file), rig.count(Counter::Moves)), (100, SET.end));
    (SET.end..2 * FRAMES_PER_NODE).for_each(|page| read(&file, &rig.workers[0], page));
    assert_eq!(file.resident_by_node(), [FRAMES_PER_NODE; 2], "the old frames are free again");
}

#[test]
fn batches_and_scans_draw_pages_too() {
    let (mut rig, file, _) = Rig::loaded(Affinity::Auto);
    let batch = |worker: &Worker, first| {
        let pages: Vec<_> = (first..first + 20).map(|page| page % SET.end).collect();
        file.read_batch(worker, &pages, |at, bytes| assert_eq!(number(bytes, 0), pages[at]))
            .unwrap();
    };
    rig.run(&[1], SET, 2000, batch);
    assert_eq!(percent_on(&file, SET, 1), 100);
    rig.run(&[0], SET, 300, |worker, _| {
        let mut scan = file.scan(SET).ring(false);
        while scan.next_page(worker).unwrap().is_some() {}
    });
    assert_eq!(percent_on(&file, SET, 0), 100);
}

#[test]
fn pages_that_are_never_clean_move_and_a_checkpoint_that_has_begun_finds_them() {
    let (mut rig, file, store) = Rig::loaded(Affinity::Auto);
    SET.for_each(|page| change(&file, &rig.workers[0], page));
    let checkpoint = rig.cache.begin_checkpoint().unwrap();
    rig.run(&[1], SET, 30_000, |worker, page| change(&file, worker, page));
    assert_eq!((percent_on(&file, SET, 1), saved_changes(&store, SET)), (100, 0));
    checkpoint.finish(&rig.workers[0]).unwrap();
    assert_eq!(saved_changes(&store, SET), SET.end + 30_000);
}

#[test]
fn a_page_that_is_held_stays() {
    let (mut rig, file, _) = Rig::loaded(Affinity::Auto);
    let holder = rig.cache.worker(node(0)).unwrap();
    // So many reads make the guard one that the descriptor does not count.
    (0..1000).for_each(|_| read(&file, &holder, 4));
    let (pin, guard) = (file.pin(&holder, 3).unwrap(), file.read(&holder, 4).unwrap());
    assert_eq!((rig.take_over(&file), percent_on(&file, 3..5, 0)), (99, 100));
    assert_eq!((number(&guard, 0), file.read(&holder, 3).unwrap().hint()), (4, pin.hint()));
}

#[test]
fn tasks_draw_pages_past_owned_guards_and_a_waiting_task_follows_its_page() {
    let (mut rig, file, _) = Rig::loaded(Affinity::Auto);
    let holder = rig.cache.worker(node(0)).unwrap();
    let listed = |page| {
        (0..1000).for_each(|_| read(&file, &holder, page));
        file.read_listed_owned((&holder).into(), page)
    };
    // Of pages so small, only every eighth is aligned for the directory.
    let in_slot = (8..SET.end).find_map(listed).unwrap();
    let counted = file.read_owned(&holder, 3).unwrap();
    let mut writing = file.write(&holder, 5).unwrap();
    let mut waiting = pin!(update(&file, &holder, 5));
    assert!(poll_up_to(1, waiting.as_mut()).is_none());
    count_change(&mut writing, 5);
    drop(writing);

    let read =
        |worker: &Worker, page| _ = changes_of(&block_on(read_owned(&file, worker, page)), page);
    rig.run(&[1], SET, 30_000, read);
    assert_eq!((percent_on(&file, SET, 1), file.node_of(5)), (99, Some(node(1))));
    block_on(waiting);
    assert_eq!(changes_of(&file.read(&holder, 5).unwrap(), 5), 2);
    for guard in [counted, in_slot] {
        let page = guard.page();
        assert_eq!((file.node_of(page), changes_of(&guard, page)), (Some(node(0)), 0));
        drop(guard);
        rig.run(&[1], page..page + 1, 30_000, read);
        assert_eq!(file.node_of(page), Some(node(1)));
    }
}

#[test]
fn an_explicit_affinity_holds_for_both_pages_of_a_move() {
    for affinity in [Affinity::Local, Affinity::Node(node(0)), Affinity::Spread] {
        let (mut rig, file, _) = Rig::loaded(affinity);
        assert_eq!(percent_on(&file, SET, 1), rig.take_over(&file), "{affinity:?}");
        assert_eq!(rig.count(Counter::Moves), 0);
    }
    for (affinity, arrived) in [(Affinity::Node(node(1)), 0), (Affinity::StartOn(node(1)), 100)] {
        let mut rig = Rig::new(2, Settings::new(PAGE));
        let [file, placed] = [(); 2].map(|()| rig.open(numbered(), Affinity::Auto));
        let mut scan = placed.scan(0..FRAMES_PER_NODE).ring(false).affinity(affinity);
        while scan.next_page(&rig.workers[0]).unwrap().is_some() {}
        SET.for_each(|page| read(&file, &rig.workers[0], page));
        assert_eq!(rig.take_over(&file), arrived, "{affinity:?}");
    }
}

#[test]
fn the_switch_and_other_policies_stop_moves_but_not_the_sampling() {
    let (mut rig, file, _) = Rig::loaded(Affinity::Auto);
    rig.cache.allocator().set_moves(false);
    assert_eq!((rig.take_over(&file), rig.count(Counter::LocalHits)), (0, 0));
    assert!(rig.count(Counter::RemoteHits) > 29_000);
    rig.cache.allocator().set_moves(true);
    rig.cache.allocator().set_policy(Policy::Local);
    assert_eq!(rig.take_over(&file), 0);
    rig.cache.allocator().set_policy(Policy::Adaptive);
    assert_eq!(rig.take_over(&file), 100);
}

#[test]
fn shared_pages_do_not_bounce() {
    let (mut rig, file, _) = Rig::loaded(Affinity::Auto);
    rig.run(&[0, 1], SET, 200_000, |worker, page| read(&file, worker, page));
    let settled = rig.count(Counter::Moves);
    rig.run(&[0, 1], SET, 200_000, |worker, page| read(&file, worker, page));
    assert!(rig.count(Counter::Moves) - settled <= 20, "{settled}, {}", rig.count(Counter::Moves));
}

#[test]
fn one_node_takes_no_samples() {
    let mut rig = Rig::new(1, Settings::new(PAGE));
    let file = rig.open(numbered(), Affinity::Auto);
    rig.run(&[0], SET, 10_000, |worker, page| read(&file, worker, page));
    assert_eq!(rig.count(Counter::Samples), 0);
}

/// The demotions and misses of node 0's `accesses` to `pages` of `store`, in a full cache.
fn beside_idle_memory(
    settings: Settings,
    store: impl Store,
    pages: u64,
    accesses: usize,
) -> (u64, u64) {
    let mut rig = Rig::new(4, settings);
    let (filler, file) =
        (rig.open(numbered(), Affinity::Balanced), rig.open(store, Affinity::Balanced));
    (0..4 * FRAMES_PER_NODE).for_each(|page| read(&filler, &rig.workers[0], page));
    rig.cache.balance();
    let next = std::cell::Cell::new(0);
    // More pages than accesses make a scan.
    let is_scan = pages > accesses as u64;
    rig.run(&[0], 0..pages, accesses, |worker, page| {
        read(&file, worker, if is_scan { next.replace(next.get() + 1) } else { page });
    });
    (rig.count(Counter::Demotions), rig.count(Counter::Misses) - 4 * FRAMES_PER_NODE)
}

#[test]
fn victims_go_to_idle_memory_only_if_that_spares_slow_reads() {
    let taking = |micros| Settings::new(PAGE).read_time(Duration::from_micros(micros));
    let (fast, slow) = (
        beside_idle_memory(taking(1), numbered(), 700, 8000),
        beside_idle_memory(taking(80), numbered(), 700, 8000),
    );
    assert!(fast.0 == 0 && slow.0 > 200, "{fast:?}, {slow:?}");
    assert!(slow.1 - 700 < (fast.1 - 700) / 2, "second reads: {fast:?}, {slow:?}");
    assert_eq!(beside_idle_memory(taking(80), numbered(), 8192, 8000), (0, 8000));
}

/// Runs a job in the middle of its next write.
#[derive(Clone)]
struct Interrupted(MemoryStore, Arc<Mutex<Option<Job>>>);

impl Store for Interrupted {
    fn size(&self) -> io::Result<u64> {
        self.0.size()
    }

    fn set_size(&self, bytes: u64) -> io::Result<()> {
        self.0.set_size(bytes)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.0.read_at(buffer, offset)
    }

    fn write_at(&self, buffer: &[u8], offset: u64) -> io::Result<usize> {
        let job = self.1.lock().unwrap().take();
        job.into_iter().for_each(|job| job());
        self.0.write_at(buffer, offset)
    }

    fn sync(&self) -> io::Result<()> {
        self.0.sync()
    }
}

#[test]
fn a_page_with_an_affinity_is_not_demoted_in_place_of_the_victim_whose_frame_it_took() {
    let mut rig = Rig::new(4, Settings::new(PAGE).read_time(Duration::from_micros(80)));
    let store = Interrupted(numbered(), Arc::default());
    let idle = rig.open(store.clone(), Affinity::Balanced);
    (0..4 * FRAMES_PER_NODE).for_each(|page| change(&idle, &rig.workers[0], page));
    rig.cache.balance();
    let file = rig.open(numbered(), Affinity::Balanced);
    for _ in 0..4 {
        let before = rig.count(Counter::Demotions);
        for _ in 0..8000 {
            if rig.count(Counter::Demotions) == before {
                rig.run(&[0], 0..700, 1, |worker, page| read(&file, worker, page));
                (rig.random.u8(..) == 0).then(|| rig.cache.balance());
            }
        }
        assert!(rig.count(Counter::Demotions) > before);
        // Room for a demotion takes a write, during which every frame of node 0 gets another page.
        let tied = rig.open(numbered(), Affinity::Node(node(0)));
        let (loaded, other) = (tied.clone(), rig.cache.worker(node(0)).unwrap());
        let load = move || (0..2048).for_each(|page| read(&loaded, &other, page));
        *store.1.lock().unwrap() = Some(Box::new(load));
        for _ in (0..8000).take_while(|_| store.1.lock().unwrap().is_some()) {
            rig.run(&[0], 0..700, 1, |worker, page| read(&file, worker, page));
        }
        let resident = tied.resident_by_node();
        assert!(resident[0] > 0 && resident[1..] == [0; 3], "{resident:?}");
        tied.close(&rig.workers[0]).unwrap();
    }
}

#[test]
fn reads_are_timed_unless_their_time_is_given() {
    let slow = SlowStore::new(numbered(), Duration::from_micros(200), 1);
    assert!(beside_idle_memory(Settings::new(PAGE), slow, 700, 2000).0 > 200);
}

#[test]
fn no_change_is_lost_while_threads_trade_pages_and_others_save_and_cut() {
    const CHANGES: u64 = 40_000;
    let (rig, file, store) = Rig::loaded(Affinity::Auto);
    let (cut, is_done) = (rig.open(MemoryStore::new(), Affinity::Auto), AtomicBool::new(false));
    let trade = |rank: usize| {
        let (worker, mut random) =
            (rig.cache.worker(node(rank)).unwrap(), fastrand::Rng::with_seed(rank as u64));
        let (file, cache) = (&file, rig.cache.clone());
        move || {
            for nth in 0..CHANGES {
                let half = (nth / (CHANGES / 4) + rank as u64) % 2;
                change(file, &worker, half * 100 + random.u64(..100));
                read(file, &worker, half * 100 + random.u64(..100));
                if nth % 1000 == 0 {
                    cache.balance();
                }
            }
        }
    };
    thread::scope(|scope| {
        let (worker, cut, is_done) = (rig.cache.worker(node(0)).unwrap(), &cut, &is_done);
        let cache = rig.cache.clone();
        scope.spawn(move || {
            while !is_done.load(Relaxed) {
                cut.extend(8).unwrap();
                for page in 0..8 {
                    let mut guard = cut.write(&worker, page).unwrap();
                    assert_eq!(std::mem::replace(&mut guard[0], 1), 0, "it outlived a truncation");
                }
                cut.truncate(&worker, 0).unwrap();
                cache.begin_checkpoint().unwrap().finish(&worker).unwrap();
                thread::sleep(Duration::from_micros(200));
            }
        });
        let outcomes = [0, 1].map(|rank| scope.spawn(trade(rank))).map(|thread| thread.join());
        is_done.store(true, Relaxed);
        assert!(outcomes.iter().all(Result::is_ok));
    });
    file.close(&rig.workers[0]).unwrap();
    assert_eq!(saved_changes(&store, SET), 2 * CHANGES);
    assert!(rig.count(Counter::Moves) > 0);
}

#[test]
fn no_change_is_lost_while_tasks_that_own_guards_trade_pages() {
    const STEPS: u64 = 40_000;
    let (rig, file, store) = Rig::loaded(Affinity::Auto);
    let trade = |rank: usize| {
        let (worker, mut random) =
            (rig.cache.worker(node(rank)).unwrap(), fastrand::Rng::with_seed(rank as u64));
        let (file, cache) = (&file, rig.cache.clone());
        move || {
            let (mut held, mut changes) = (std::collections::VecDeque::new(), 0);
            for nth in 0..STEPS {
                let half = (nth / (STEPS / 4) + rank as u64) % 2;
                // Only even pages change, so that no update waits for a guard that is kept.
                let mut even = || half * 100 + 2 * random.u64(..50);
                block_on(update(file, &worker, even()));
                changes += 1 + u64::from(poll_up_to(1, update(file, &worker, even())).is_some());
                let page = even();
                changes_of(&block_on(read_owned(file, &worker, page)), page);
                held.push_back(block_on(read_owned(file, &worker, even() + 1)));
                if held.len() > 6 {
                    let oldest = held.pop_front().unwrap();
                    assert_eq!(changes_of(&oldest, oldest.page()), 0);
                }
                if nth % 1000 == 0 {
                    cache.balance();
                }
            }
            changes
        }
    };
    let changes = thread::scope(|scope| {
        [0, 1].map(|rank| scope.spawn(trade(rank))).map(|thread| thread.join().unwrap())
    });
    file.close(&rig.workers[0]).unwrap();
    assert_eq!(saved_changes(&store, SET), changes[0] + changes[1]);
    assert!(rig.count(Counter::Moves) > 0);
}
