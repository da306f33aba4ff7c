//! Panics in callbacks, and waits that must not feed each other.
#![cfg(not(loom))]

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::{scope, sleep, yield_now};
use std::time::Duration;

use numapool_cache::{Cache, Error, ErrorKind, File, FileSettings, Host, Memory, Settings, Worker};
use numapool_ids::{NodeRank, PartitionId};
use numapool_store::MemoryStore;

const NODE: NodeRank = NodeRank::new(0);

fn cache_with_file(settings: Settings, frames: u32) -> (Arc<Cache>, Worker, File) {
    let settings = settings.wait_timeout(Duration::MAX);
    let cache = Cache::new(settings, Memory::heap(&[(NODE, frames)], vec![vec![10]])).unwrap();
    let file = cache.open("toy", MemoryStore::with_size(8 * 512), FileSettings::default()).unwrap();
    (cache.clone(), cache.worker(NODE).unwrap(), file)
}

#[test]
fn a_deletion_that_panics_leaves_the_file_open_with_its_changes() {
    let (_cache, worker, file) = cache_with_file(Settings::new(512), 4);
    file.write(&worker, 0).unwrap()[0] = 7;
    let error = file.remove(&worker, || resume_unwind(Box::new(()))).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Io);
    assert_eq!(file.read(&worker, 0).unwrap()[0], 7);
}

#[test]
fn a_report_that_panics_does_not_reach_the_evictor() {
    struct Panicking;
    impl Host for Panicking {
        fn report(&self, _: &Error) {
            resume_unwind(Box::new(()));
        }
    }
    let settings = Settings::new(512).flush_log(|_| Err(io::Error::other("no log").into()));
    let (_cache, worker, file) = cache_with_file(settings.host(Arc::new(Panicking)), 1);
    file.write(&worker, 0).unwrap().set_log_position(1);
    assert_eq!(file.read(&worker, 1).unwrap_err().kind(), ErrorKind::Log);
}

#[test]
fn a_page_poisoned_before_it_had_a_position_fails_the_oldest_position() {
    let (cache, worker, file) = cache_with_file(Settings::new(512), 4);
    let unwound = catch_unwind(AssertUnwindSafe(|| {
        let _guard = file.write(&worker, 0).unwrap();
        resume_unwind(Box::new(()));
    }));
    assert!(unwound.is_err());
    assert_eq!(cache.oldest_dirty_position(&worker).unwrap_err().kind(), ErrorKind::Poisoned);
}

#[test]
fn an_extension_does_not_wait_for_the_close_that_waits_for_its_caller() {
    let (cache, worker, file) = cache_with_file(Settings::new(512), 4);
    scope(|scope| {
        let _guard = file.read(&worker, 0).unwrap();
        scope.spawn(|| file.close(&cache.worker(NODE).unwrap()).unwrap());
        while file.begin_checkpoint().is_ok() {
            yield_now();
        }
        assert_eq!(file.extend(1).unwrap_err().kind(), ErrorKind::Closed);
    });
}

#[test]
fn a_truncation_that_waits_for_a_write_offers_its_other_pages_to_no_more_writes() {
    let ((entered, has_entered), (resume, resumed)) = (mpsc::channel(), mpsc::channel::<()>());
    let resumed = Mutex::new(resumed);
    let slow_log = move |_| {
        entered.send(())?;
        let _ = resumed.lock().unwrap().recv();
        Ok(())
    };
    let (cache, worker, file) = cache_with_file(Settings::new(512).flush_log(slow_log), 4);
    file.write(&worker, 1).unwrap().set_log_position(1);
    scope(|scope| {
        scope.spawn(|| file.flush(&cache.worker(NODE).unwrap()).unwrap());
        has_entered.recv().unwrap();
        // Whichever end the truncation starts from, one of these comes before the page in flight.
        let neighbours = [0, 2];
        neighbours.iter().for_each(|&page| file.write(&worker, page).unwrap()[0] = 1);
        scope.spawn(|| file.truncate(&cache.worker(NODE).unwrap(), 0).unwrap());

        // A seized page does not count as loaded. Looking by a latch would get in the way.
        while cache.frame_stats(PartitionId::new(0)).loaded.iter().sum::<u64>() == 3 {
            sleep(Duration::from_millis(1));
        }
        sleep(Duration::from_millis(20));
        assert!(neighbours.iter().any(|&page| file.read_at_once((&worker).into(), page).is_none()));
        drop(resume);
    });
    assert_eq!(file.pages(), 0);
}
