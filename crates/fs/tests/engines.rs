//! The contract of an engine, on io_uring where the kernel allows it and on threads.

use std::io::{self, ErrorKind, IoSliceMut};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Barrier, Mutex};
use std::thread;
use std::time::Duration;

use numapool_fs::{EngineChoice, EngineKind, FileEngine, OpenOptions};
use numapool_ids::NodeRank;
use numapool_store::{
    Call, Engine, Fault, FaultDisk, MemoryStore, Operation, Store, Transfer, write_fully,
};

const CHOICES: [EngineChoice; 2] = [EngineChoice::Auto, EngineChoice::Threads];
const NODE: NodeRank = NodeRank::new(0);
/// Turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(120);

type Outcome = io::Result<Vec<u8>>;

struct Job {
    store: Arc<dyn Store>,
    offset: u64,
    bytes: Vec<u8>,
    /// The size of a read's buffers; `None` for a write.
    piece: Option<usize>,
    then: Box<dyn FnOnce(Outcome) + Send>,
}

impl Job {
    fn read(store: &Arc<dyn Store>, offset: u64, length: usize, piece: usize) -> Self {
        Self { piece: Some(piece), ..Self::write(store, offset, vec![0xff; length]) }
    }

    fn write(store: &Arc<dyn Store>, offset: u64, bytes: Vec<u8>) -> Self {
        Self { store: Arc::clone(store), offset, bytes, piece: None, then: Box::new(drop) }
    }

    fn then(self, then: impl FnOnce(Outcome) + Send + 'static) -> Box<Self> {
        Box::new(Self { then: Box::new(then), ..self })
    }

    fn start(self, engine: &FileEngine) -> Receiver<Outcome> {
        let (sender, receiver) = mpsc::channel();
        engine.submit(NODE, self.then(move |outcome| sender.send(outcome).unwrap()));
        receiver
    }

    fn run(self, engine: &FileEngine) -> Outcome {
        self.start(engine).recv_timeout(PATIENCE).unwrap()
    }
}

impl Transfer for Job {
    fn operation(&mut self) -> Operation<'_> {
        let Some(piece) = self.piece else {
            return Operation::write(&*self.store, self.offset, &self.bytes);
        };
        assert!(piece > 0, "a transfer that panics");
        Operation::read(
            &*self.store,
            self.offset,
            self.bytes.chunks_mut(piece).map(IoSliceMut::new).collect(),
        )
    }

    fn finish(self: Box<Self>, result: io::Result<usize>) {
        (self.then)(result.map(|count| self.bytes[..count].to_vec()));
    }
}

fn engine(choice: EngineChoice) -> FileEngine {
    FileEngine::new(choice, 1, |_| {}).unwrap()
}

fn pattern() -> Vec<u8> {
    (0..5_000).map(|index| (index % 251) as u8).collect()
}

/// A file without a name that holds the pattern.
fn file() -> Arc<dyn Store> {
    let directory = tempfile::tempdir().unwrap();
    let store = OpenOptions::new().create(directory.path().join("file")).unwrap();
    write_fully(&store, &pattern(), 0).unwrap();
    Arc::new(store)
}

#[test]
fn every_engine_gives_the_same_results() {
    for engine in CHOICES.map(engine) {
        for store in [file(), Arc::new(MemoryStore::new())] {
            let written: Vec<u8> = pattern().into_iter().rev().collect();
            assert_eq!(Job::write(&store, 0, written.clone()).run(&engine).unwrap(), written);
            let reads = [
                (7, 4_000, 4_000),
                (7, 4_000, 512),
                (7, 4_000, 1),
                (4_000, 4_096, 512),
                (5_000, 9, 9),
                (0, 0, 1),
            ];
            for (offset, length, piece) in reads {
                let read = Job::read(&store, offset as u64, length, piece).run(&engine).unwrap();
                assert_eq!(read, written[offset..(offset + length).min(5_000)], "{engine:?}");
            }
            for offset in [u64::MAX, u64::MAX - 1] {
                assert!(Job::write(&store, offset, vec![1; 2]).run(&engine).is_err());
            }
        }
    }
}

#[test]
fn a_stores_error_reaches_the_transfer() {
    for engine in CHOICES.map(engine) {
        let disk = FaultDisk::new(0);
        disk.inject(Fault::next(Call::Write).disk_full());
        let named = tempfile::NamedTempFile::new().unwrap();
        let read_only = OpenOptions::new().read_only(true).open(named.path()).unwrap();
        let kind =
            |store: Arc<dyn Store>| Job::write(&store, 0, vec![1]).run(&engine).unwrap_err().kind();
        assert_eq!(kind(Arc::new(disk.open("data"))), ErrorKind::StorageFull);
        assert_eq!(kind(Arc::new(read_only)), ErrorKind::PermissionDenied);
    }
}

#[test]
fn threads_start_lazily_on_the_transfers_node() {
    for choice in CHOICES {
        let started = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&started);
        let on_start =
            move |node: NodeRank| log.lock().unwrap().push((node.get(), thread::current()));
        let engine = FileEngine::new(choice, 4, on_start).unwrap();
        let (sender, receiver) = mpsc::channel();
        let job =
            Job::read(&file(), 0, 9, 9).then(move |_| sender.send(thread::current().id()).unwrap());
        engine.submit(NodeRank::new(2), job);
        let finisher = receiver.recv_timeout(PATIENCE).unwrap();
        engine.shutdown();

        let started = started.lock().unwrap();
        let [(2, thread)] = &started[..] else { panic!("started {started:?}") };
        assert_eq!(thread.id(), finisher);
        let on_ring = thread.name() == Some("numapool-ring2");
        assert_eq!(engine.kind() == EngineKind::Uring, on_ring);
        assert_eq!(engine.fallback().is_some(), choice == EngineChoice::Auto && !on_ring);
    }
}

#[test]
fn threads_reach_a_depth_of_64() {
    let (engine, store) = (engine(EngineChoice::Threads), file());
    let (barrier, (sender, receiver)) = (Arc::new(Barrier::new(64)), mpsc::channel());
    for _ in 0..64 {
        let (barrier, sender) = (Arc::clone(&barrier), sender.clone());
        engine.submit(
            NODE,
            Job::read(&store, 0, 9, 9).then(move |_| sender.send(barrier.wait()).unwrap()),
        );
    }
    // A failure must not wait for the threads.
    std::mem::forget(engine);
    assert!((0..64).all(|_| receiver.recv_timeout(PATIENCE).is_ok()));
}

#[test]
fn shutdown_finishes_more_than_fits_in_flight_from_threads_that_are_gone() {
    for engine in CHOICES.map(engine) {
        let (store, pattern) = (file(), pattern());
        let submit = || {
            (4_000..5_000)
                .map(|at| (at, Job::read(&store, at as u64, 9, 4).start(&engine)))
                .collect()
        };
        let started: [Vec<_>; 3] = thread::scope(|scope| {
            [(); 3].map(|()| scope.spawn(submit)).map(|thread| thread.join().unwrap())
        });
        engine.shutdown();
        for (at, receiver) in started.into_iter().flatten() {
            assert_eq!(receiver.try_recv().unwrap().unwrap(), pattern[at..(at + 9).min(5_000)]);
        }
        let inline = Job::read(&store, 1, 2, 2).start(&engine);
        assert_eq!(inline.try_recv().unwrap().unwrap(), [1, 2]);
    }
}

#[test]
fn no_wake_up_is_lost_between_transfers() {
    for engine in CHOICES.map(engine) {
        let store = file();
        for round in 0..2_000 {
            assert_eq!(
                Job::read(&store, round % 251, 1, 1).run(&engine).unwrap(),
                [(round % 251) as u8]
            );
        }
    }
}

#[test]
fn panics_do_not_stop_the_engine() {
    for choice in CHOICES {
        let (engine, store) =
            (FileEngine::new(choice, 1, |_| panic!("in the hook")).unwrap(), file());
        for _ in 0..100 {
            engine.submit(
                NODE,
                Job::read(&store, 0, 9, 9).then(|_| std::panic::resume_unwind(Box::new(()))),
            );
        }
        let error = Job::read(&store, 0, 9, 0).run(&engine).unwrap_err();
        assert!(error.to_string().ends_with("a transfer that panics"), "{error}");
        assert_eq!(Job::read(&store, 1, 2, 2).run(&engine).unwrap(), [1, 2]);
    }
}

#[test]
fn a_transfer_may_submit_more_and_then_drop_the_engine() {
    for engine in CHOICES.map(engine) {
        let (store, (give, take), (sender, receiver)) = (file(), mpsc::channel(), mpsc::channel());
        let job = Job::read(&store, 0, 9, 9).then(move |_| {
            let engine: FileEngine = take.recv().unwrap();
            let next = Job::read(&store, 1, 2, 2).start(&engine);
            drop(engine);
            sender.send(next).unwrap();
        });
        engine.submit(NODE, job);
        give.send(engine).unwrap();
        let next = receiver.recv_timeout(PATIENCE).unwrap();
        assert_eq!(next.recv_timeout(PATIENCE).unwrap().unwrap(), [1, 2]);
    }
}
