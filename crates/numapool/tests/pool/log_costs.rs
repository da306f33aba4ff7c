//! What an engine's log pays: flushes that it could be spared, and images.

use std::sync::{Arc, Mutex};

use numapool::store::MemoryStore;
use numapool::{BoxError, ErrorKind, FileOptions, Log, PageFile, Pool, Replacement};

use crate::support::{PAGE, kind, small};

/// The positions that a log was asked for.
#[derive(Clone, Default)]
struct Flushes(Arc<Mutex<Vec<u64>>>);

impl Flushes {
    fn callback(&self) -> impl Fn(u64) -> Result<(), BoxError> + use<> {
        let flushes = self.clone();
        move |position| {
            flushes.0.lock().unwrap().push(position);
            Ok(())
        }
    }

    fn take(&self) -> Vec<u64> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

fn attach(pool: &Pool, options: &FileOptions) -> PageFile {
    pool.attach_with("table", MemoryStore::with_size(4096 * PAGE as u64), options).unwrap()
}

fn logged(frames: u64) -> (Pool, PageFile, Flushes) {
    let flushes = Flushes::default();
    let pool = small(frames)
        .replacement(Replacement::Clock)
        .flush_log(flushes.callback())
        .build()
        .unwrap();
    let file = attach(&pool, &FileOptions::new());
    (pool, file, flushes)
}

/// Gives whether the pool asked for an image.
fn change(file: &PageFile, page: u64, position: u64) -> bool {
    let mut guard = file.write(page).unwrap();
    let wants_image = guard.is_first_change_since_checkpoint();
    guard[0] += 1;
    guard.set_log_position(position);
    wants_image
}

fn read(file: &PageFile, pages: std::ops::Range<u64>) {
    pages.for_each(|page| drop(file.read(page).unwrap()));
}

#[test]
fn reads_evict_clean_pages_before_they_flush_the_log_but_not_for_ever() {
    let (_pool, file, flushes) = logged(64);
    (0..32).for_each(|page| _ = change(&file, page, page + 1));
    read(&file, 100..300);
    assert_eq!(flushes.take(), [0; 0]);
    read(&file, 300..4096);
    assert!(!flushes.take().is_empty(), "half of the pool is lost to pages that nobody uses");
}

#[test]
fn pages_that_the_engine_calls_durable_are_written_without_a_flush() {
    let (pool, file, flushes) = logged(16);
    for page in 0..100 {
        change(&file, page, page + 1);
        pool.set_durable_position(page + 1);
    }
    change(&file, 99, 101);
    pool.checkpoint().unwrap();
    assert_eq!(flushes.take(), [101]);
}

#[test]
fn a_log_that_starts_again_is_not_taken_for_durable_nor_asked_for_old_positions() {
    let (pool, file, flushes) = logged(16);
    change(&file, 0, 500);
    pool.set_durable_position(500);
    pool.checkpoint().unwrap();
    change(&file, 1, 3);
    pool.checkpoint().unwrap();
    assert_eq!(flushes.take(), [3]);
}

#[test]
fn a_prefetch_neither_writes_nor_flushes() {
    let (pool, file, flushes) = logged(128);
    for page in 0..128 {
        if page % 2 == 0 { _ = change(&file, page, page + 1) } else { read(&file, page..page + 1) }
    }
    file.prefetch(500..516);
    assert_eq!(file.resident_pages().iter().filter(|&&page| page >= 500).count(), 16);
    file.resident_pages().into_iter().for_each(|page| _ = change(&file, page, 999));
    file.prefetch(600..616);
    assert!(file.resident_pages().iter().all(|&page| page < 600));
    assert_eq!((flushes.take(), pool.counters().write_calls), (vec![], 0));
}

#[test]
fn each_file_answers_to_its_own_log() {
    let (pool, file, of_pool) = logged(16);
    let flushes = Flushes::default();
    let log = Log::new(flushes.callback());
    let [own, sharing] = [(); 2].map(|()| attach(&pool, &FileOptions::new().log(log.clone())));
    change(&file, 0, 700);
    change(&own, 0, 5);
    change(&sharing, 0, 6);
    assert_eq!(pool.oldest_dirty_position().unwrap(), Some(700));
    assert_eq!(pool.oldest_dirty_position_in(&log).unwrap(), Some(5));

    pool.set_durable_position(699);
    own.truncate(1).unwrap();
    assert_eq!((of_pool.take(), flushes.take()), (vec![], vec![5, 6]));
    change(&own, 0, 8);
    log.set_durable_position(8);
    pool.checkpoint().unwrap();
    assert_eq!((of_pool.take(), flushes.take()), (vec![700], vec![]));
    assert_eq!(pool.oldest_dirty_position_in(&log).unwrap(), None);
}

#[test]
fn an_open_file_is_not_handed_out_with_another_log() {
    let (dir, pool) = (tempfile::tempdir().unwrap(), small(16).build().unwrap());
    let (path, options) =
        (dir.path().join("table"), || FileOptions::new().log(Log::new(|_| Ok(()))));
    let first = options();
    let _file = pool.create_with(&path, &first).unwrap();
    assert_eq!(
        [kind(pool.open(&path)), kind(pool.open_with(&path, &options()))],
        [ErrorKind::Config; 2]
    );
    pool.open_with(&path, &first).unwrap();
}

#[test]
fn a_page_needs_one_image_for_each_checkpoint_however_often_it_is_evicted() {
    let (pool, file, _) = logged(16);
    let mut positions = 1..;
    let mut images =
        || Vec::from_iter((0..200).filter(|&page| change(&file, page, positions.next().unwrap())));
    assert_eq!([images().len(), images().len(), images().len()], [200, 0, 0]);
    assert_eq!(pool.oldest_dirty_position().unwrap(), Some(1), "the images are still needed");

    file.discard(7)
        .and_then(|()| file.deallocate(62..66))
        .and_then(|()| file.truncate(198))
        .unwrap();
    file.extend(2).unwrap();
    assert_eq!(images(), [7, 62, 63, 64, 65, 198, 199]);
    pool.checkpoint().unwrap();
    assert_eq!([images().len(), images().len()], [200, 0]);
}
