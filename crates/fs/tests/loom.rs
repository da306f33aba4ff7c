//! Models of how transfers are handed to an engine's threads.
//!
//! They run the shipped engine, with two threads to a node and rings of depth two over a modelled
//! kernel. A lost wake-up shows as a deadlock.
#![cfg(all(loom, feature = "io-uring"))]

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use loom::sync::{Condvar, Mutex};
use loom::thread;
use numapool_fs::{EngineChoice, EngineKind, FileEngine, refuse_rings_after};
use numapool_ids::NodeRank;
use numapool_store::{Engine, Operation, Store, Transfer};

/// The modelled kernel does all of this write.
const WHOLE: &[u8] = b"x";
/// It does part of this one, which a worker must then do again.
const SHORT: &[u8] = b"xy";

/// A store for one write, and the record of what became of it.
struct Probe {
    /// Only lends its descriptor, which nothing uses.
    lender: io::Stdin,
    writes: AtomicUsize,
    successes: AtomicUsize,
    finished: Mutex<bool>,
    changed: Condvar,
}

impl Probe {
    fn wait(&self) {
        let mut finished = self.finished.lock().unwrap();
        while !*finished {
            finished = self.changed.wait(finished).unwrap();
        }
    }

    /// How often it was written through the store, given that it has succeeded exactly once.
    #[track_caller]
    fn writes(&self) -> usize {
        assert_eq!(self.successes.load(Relaxed), 1, "a transfer finishes once");
        self.writes.load(Relaxed)
    }
}

impl Store for Probe {
    fn size(&self) -> io::Result<u64> {
        unreachable!()
    }

    fn set_size(&self, _: u64) -> io::Result<()> {
        unreachable!()
    }

    fn read_at(&self, _: &mut [u8], _: u64) -> io::Result<usize> {
        unreachable!()
    }

    fn write_at(&self, buffer: &[u8], _: u64) -> io::Result<usize> {
        self.writes.fetch_add(1, Relaxed);
        Ok(buffer.len())
    }

    fn sync(&self) -> io::Result<()> {
        unreachable!()
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.lender.as_fd())
    }
}

struct Write(Arc<Probe>, &'static [u8], Box<dyn FnOnce() + Send>);

impl Transfer for Write {
    fn operation(&mut self) -> Operation<'_> {
        Operation::write(&*self.0, 0, self.1)
    }

    fn finish(self: Box<Self>, result: io::Result<usize>) {
        let Self(probe, bytes, then) = *self;
        then();
        probe.successes.fetch_add(usize::from(result.ok() == Some(bytes.len())), Relaxed);
        *probe.finished.lock().unwrap() = true;
        probe.changed.notify_all();
    }
}

fn submit(engine: &FileEngine, bytes: &'static [u8]) -> Arc<Probe> {
    submit_then(engine, bytes, || ())
}

fn submit_then(
    engine: &FileEngine,
    bytes: &'static [u8],
    then: impl FnOnce() + Send + 'static,
) -> Arc<Probe> {
    let probe = Arc::new(Probe {
        lender: io::stdin(),
        writes: AtomicUsize::new(0),
        successes: AtomicUsize::new(0),
        finished: Mutex::new(false),
        changed: Condvar::new(),
    });
    engine.submit(NodeRank::new(0), Box::new(Write(probe.clone(), bytes, Box::new(then))));
    probe
}

fn model(choice: EngineChoice, check: impl Fn(Arc<FileEngine>) + Send + Sync + 'static) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(move || {
        refuse_rings_after(usize::MAX);
        check(Arc::new(FileEngine::new(choice, 1, |_| ()).unwrap()));
    });
}

/// The models that both kinds of engine must pass. `$writes` is how often a whole write reaches its store.
macro_rules! contract {
    ($choice:expr, $writes:expr) => {
        use super::*;

        #[test]
        fn no_wake_up_is_lost() {
            model($choice, |engine| {
                for _ in 0..2 {
                    let probe = submit(&engine, WHOLE);
                    probe.wait();
                    assert_eq!(probe.writes(), $writes);
                }
            });
        }

        #[test]
        fn more_than_fit_in_flight_finish_unprompted() {
            model($choice, |engine| {
                for probe in [WHOLE; 3].map(|bytes| submit(&engine, bytes)) {
                    probe.wait();
                    assert_eq!(probe.writes(), $writes);
                }
            });
        }

        #[test]
        fn shutdown_drains() {
            model($choice, |engine| {
                let probes = [WHOLE; 3].map(|bytes| submit(&engine, bytes));
                engine.shutdown();
                assert_eq!(probes.map(|probe| probe.writes()), [$writes; 3]);
            });
        }

        #[test]
        fn a_submission_that_races_shutdown_is_done_when_both_return() {
            for warm in [false, true] {
                model($choice, move |engine| {
                    if warm {
                        submit(&engine, WHOLE).wait();
                    }
                    let other = engine.clone();
                    let submitter = thread::spawn(move || submit(&other, SHORT));
                    engine.shutdown();
                    assert_eq!(submitter.join().unwrap().writes(), 1);
                });
            }
        }

        #[test]
        fn both_of_two_shutdowns_wait() {
            model($choice, |engine| {
                let probe = submit(&engine, WHOLE);
                let shut_down = move || {
                    engine.shutdown();
                    assert_eq!(probe.writes(), $writes);
                };
                let other = thread::spawn(shut_down.clone());
                shut_down();
                other.join().unwrap();
            });
        }

        #[test]
        fn a_transfer_may_drop_the_engine() {
            model($choice, |engine| {
                let last = engine.clone();
                let probes = [submit_then(&engine, WHOLE, || drop(last)), submit(&engine, SHORT)];
                drop(engine);
                probes.iter().for_each(|probe| probe.wait());
                assert_eq!(probes.map(|probe| probe.writes()), [$writes, 1]);
            });
        }
    };
}

mod threads {
    contract!(EngineChoice::Threads, 1);

    #[test]
    fn a_transfer_does_not_queue_behind_a_slow_one_below_the_limit() {
        model(EngineChoice::Threads, |engine| {
            submit(&engine, WHOLE).wait();
            let gate = Arc::new(Mutex::new(()));
            let (shut, behind) = (gate.lock().unwrap(), gate.clone());
            submit_then(&engine, WHOLE, move || drop(behind.lock()));
            submit(&engine, WHOLE).wait();
            drop(shut);
        });
    }
}

mod ring {
    contract!(EngineChoice::Uring, 0);

    #[test]
    fn a_refused_ring_leaves_its_transfers_to_the_threads() {
        // Refused at its set-up, at its first entry, and after it has been used.
        for calls in 0..3 {
            model(EngineChoice::Uring, move |engine| {
                refuse_rings_after(calls);
                let probes = [WHOLE; 2].map(|bytes| submit(&engine, bytes));
                probes.iter().for_each(|probe| probe.wait());
                engine.shutdown();
                let writes = probes.map(|probe| probe.writes());
                if calls < 2 {
                    assert_eq!((writes, engine.kind()), ([1, 1], EngineKind::Threads));
                }
                assert!(writes.iter().all(|&writes| writes <= 1));
            });
        }
    }
}
