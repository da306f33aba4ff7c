//! A file as an array of bytes.

use std::sync::{Arc, Barrier, Mutex, mpsc};
use std::time::Duration;
use std::{io, thread};

use numapool::store::MemoryStore;
use numapool::{ErrorKind, FileOptions, IoEngine, Log, Store};

use crate::executor::*;
use crate::support::*;

#[test]
fn a_file_acts_like_a_vector_of_bytes() {
    for (seed, checksums) in [(1, false), (2, true), (3, false), (4, true)] {
        let pool = small(32).wait_timeout(Duration::from_secs(20)).background(seed > 2);
        let (pool, store) = (pool.build().unwrap(), Spy::default());
        let attach =
            || pool.attach_with("bytes", store.clone(), &FileOptions::new().checksums(checksums));
        let (file, mut rng, mut model) =
            (attach().unwrap(), fastrand::Rng::with_seed(seed), Vec::new());
        assert!(file.is_empty());
        for _ in 0..400 {
            let unit = if rng.bool() { file.page_len() } else { 1 };
            let offset = rng.usize(..model.len().min(80 * PAGE) + 2 * PAGE) / unit * unit;
            let most = if rng.u8(..8) == 0 { 50 * PAGE } else { 3 * PAGE };
            let mut bytes = vec![0; rng.usize(..most) / unit * unit];
            rng.fill(&mut bytes);
            let (at, end) = (offset as u64, offset + bytes.len());
            if rng.bool() {
                let count = if rng.bool() {
                    file.read_at(at, &mut bytes)
                } else {
                    block_on(file.read_at_async(at, &mut bytes))
                };
                let expected = &model[offset.min(model.len())..end.min(model.len())];
                assert!(bytes[..count.unwrap()] == *expected, "seed {seed}");
                continue;
            }
            if rng.bool() {
                file.write_at(at, &bytes)
            } else {
                block_on(file.write_at_async(at, &bytes))
            }
            .unwrap();
            if !bytes.is_empty() {
                let len = if checksums { end.next_multiple_of(file.page_len()) } else { end };
                model.resize(model.len().max(len), 0);
                model[offset..end].copy_from_slice(&bytes);
            }
            assert_eq!(file.len(), model.len() as u64, "seed {seed}");
        }
        file.close().unwrap();
        let mut stored = vec![0; model.len() + 1];
        assert_eq!(attach().unwrap().read_at(0, &mut stored).unwrap(), model.len());
        assert!(stored[..model.len()] == model, "seed {seed}");
    }
}

#[test]
fn the_misses_of_one_call_are_all_in_flight_at_once() {
    for call in 0..3 {
        let pool = small(2048).io_engine(IoEngine::Threads).wait_timeout(Duration::from_secs(20));
        let pool = pool.build().unwrap();
        let (file, spy) = numbered(&pool, 300);
        drop(file.read(40));
        let (gate, mut buffer) = (Gate::before(&spy, reads), vec![0; 128 * PAGE]);
        spy.take_calls();
        thread::scope(|scope| {
            scope.spawn(|| match call {
                0 => _ = file.read_at(0, &mut buffer).unwrap(),
                1 => _ = block_on(file.read_at_async(0, &mut buffer)).unwrap(),
                _ => {
                    let copy = |at, page: &[u8]| buffer[at * PAGE..][..PAGE].copy_from_slice(page);
                    file.read_batch(&Vec::from_iter(0..128), copy).unwrap();
                }
            });
            // A batch is read 64 pages at a time.
            gate.await_calls(if call == 2 { 3 } else { 5 });
            drop(gate);
        });
        assert!(buffer.chunks(PAGE).map(stamp_of).eq(0..128));
        assert_eq!(spy.take_calls().len(), 5);
        assert_eq!((pool.counters().misses, pool.counters().hits), (128, 1));
    }
}

#[test]
fn a_task_starts_its_misses_together_in_a_pool_without_background_threads() {
    let (file, spy) = numbered(&small(2048).build().unwrap(), 128);
    let (gate, mut buffer) = (Gate::before(&spy, reads), vec![0; 128 * PAGE]);
    let task = Task::pending(file.read_at_async(0, &mut buffer));
    gate.await_calls(4);
    drop(gate);
    assert_eq!(task.finish().unwrap(), 128 * PAGE);
}

#[test]
fn a_write_reads_only_the_pages_at_its_ends() {
    for is_async in [false, true] {
        let (file, spy) = numbered(&small(64).build().unwrap(), 8);
        poison(&file, 3);
        spy.take_calls();
        let (at, bytes) = (PAGE as u64 + 8, &[7; 4 * PAGE]);
        if is_async { block_on(file.write_at_async(at, bytes)) } else { file.write_at(at, bytes) }
            .unwrap();
        let calls = spy.take_calls();
        assert!(
            calls.len() == 2
                && calls.contains(&Call::Read(1, 1))
                && calls.contains(&Call::Read(5, 1))
        );
        file.close().unwrap();
        assert_eq!([1, 3, 6].map(|page| spy.stored(page)), [1, u64::from_le_bytes([7; 8]), 6]);
    }
}

#[test]
fn a_dropped_write_leaves_a_prefix() {
    let (file, spy) = numbered(&small(64).build().unwrap(), 4);
    let held = file.read_owned(2).unwrap();
    drop((Task::pending(file.write_at_async(0, &[0xff; 4 * PAGE])), held));
    file.close().unwrap();
    assert_eq!([0, 1, 2, 3].map(|page| spy.stored(page)), [u64::MAX, u64::MAX, 2, 3]);
}

#[test]
fn a_failed_read_names_its_page() {
    let (file, spy) = numbered(&small(256).build().unwrap(), 16);
    spy.fail(|call| matches!(call, Call::Read(first, count) if (first..first + count as u64).contains(&5)));
    let buffer = &mut [0; 16 * PAGE];
    for error in [file.read_at(0, buffer), block_on(file.read_at_async(0, buffer))] {
        let error = error.unwrap_err();
        assert_eq!((error.kind(), error.page()), (ErrorKind::Io, Some(5)));
    }
}

#[test]
fn what_cannot_be_written_is_refused_before_any_change() {
    let (pool, logged_pool) =
        (small(16).build().unwrap(), small(16).flush_log(|_| Ok(())).build().unwrap());
    let store = || MemoryStore::with_size(PAGE as u64);
    let positioned = pool.attach("positioned", store()).unwrap();
    positioned.write(0).unwrap().set_log_position(1);
    let with = |options| pool.attach_with("file", store(), &options).unwrap();
    let refusals = [
        (logged_pool.attach("logged", store()).unwrap(), 510, ErrorKind::Config),
        (with(FileOptions::new().log(Log::new(|_| Ok(())))), 510, ErrorKind::Config),
        (positioned, 510, ErrorKind::Config),
        (with(FileOptions::new().read_only(true)), 510, ErrorKind::ReadOnly),
        (with(FileOptions::new()), u64::MAX - 1, ErrorKind::Limit),
        (with(FileOptions::new().checksums(true)), u64::MAX - 9, ErrorKind::Limit),
    ];
    for (file, offset, expected) in refusals {
        assert_eq!(kind(file.write_at(offset, b"four")), expected);
        assert_eq!(kind(block_on(file.write_at_async(offset, b"four"))), expected);
        assert!(file.size() == PAGE as u64 && file.read(0).unwrap().iter().all(|&byte| byte == 0));
        assert_eq!(file.read_at(u64::MAX, &mut [0; 4]).unwrap(), 0);
        file.close().unwrap();
        assert_eq!(kind(file.read_at(0, &mut [])), ErrorKind::Closed);
    }
}

/// Direct I/O could not write that page any more, and growth could cut what the write had added.
#[test]
fn a_file_does_not_grow_while_its_partial_last_page_is_written() {
    for (changed, len) in [(50, 300), (400, PAGE)] {
        let pool = small(16).wait_timeout(Duration::from_secs(20)).build().unwrap();
        let (file, spy) = numbered(&pool, 1);
        file.set_size(100).unwrap();
        file.write(0).unwrap()[changed] = 1;
        let (store, (writing, is_writing)) = (spy.bytes.clone(), mpsc::channel());
        spy.before(move |call| {
            if matches!(call, Call::Write(..)) && writing.send(()).is_ok() {
                thread::sleep(Duration::from_millis(100));
                assert_eq!(store.size()?, 100);
            }
            Ok(())
        });
        thread::scope(|scope| {
            let flush = scope.spawn(|| file.flush());
            is_writing.recv().unwrap();
            drop(is_writing);
            file.write_at(299, &[2]).unwrap();
            flush.join().unwrap().unwrap();
        });
        file.close().unwrap();
        let mut stored = [0; PAGE];
        assert_eq!(spy.bytes.read_at(&mut stored, 0).unwrap(), len);
        assert_eq!((stored[changed], stored[299]), (1, 2));
    }
}

/// Stops the first call that asks for its size once it has grown, until the test lets it go on.
struct Growing(MemoryStore, Mutex<Option<Arc<Barrier>>>);

impl Store for Growing {
    fn size(&self) -> io::Result<u64> {
        let size = self.0.size()?;
        if let Some(steps) = self.1.lock().unwrap().take_if(|_| size > 0) {
            steps.wait();
            steps.wait();
        }
        Ok(size)
    }

    fn set_size(&self, bytes: u64) -> io::Result<()> {
        self.0.set_size(bytes)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.0.read_at(buffer, offset)
    }

    fn write_at(&self, buffer: &[u8], offset: u64) -> io::Result<usize> {
        self.0.write_at(buffer, offset)
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn bytes_that_another_thread_is_adding_count_only_once_they_can_be_used() {
    let steps = Arc::new(Barrier::new(2));
    let store = Growing(MemoryStore::new(), Some(steps.clone()).into());
    let file = small(16).build().unwrap().attach("growing", store).unwrap();
    let meanwhile = thread::scope(|scope| {
        scope.spawn(|| file.write_at(1000, &[1]).unwrap());
        steps.wait();
        let seen = (file.len(), file.size(), file.read_at(0, &mut [0; 8]).ok());
        steps.wait();
        seen
    });
    assert_eq!((meanwhile, file.len()), ((0, 0, Some(0)), 1001));
}
