//! Whole transfers on stores that are healthy, awkward or broken.

use std::io::{self, ErrorKind, IoSliceMut};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use numapool_store::{
    FaultDisk, MemoryStore, Operation, SlowStore, Store, Transfer, perform, read_fully, write_fully,
};

fn check_against_a_vector(store: &dyn Store, seed: u64) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut model = Vec::new();
    for _ in 0..100 {
        let offset = rng.usize(..20_000);
        match rng.u8(..5) {
            0 => {
                store.set_size(offset as u64).unwrap();
                model.resize(offset, 0);
            }
            1 | 2 => {
                let mut bytes = vec![0; rng.usize(1..9_000)];
                rng.fill(&mut bytes);
                write_fully(store, &bytes, offset as u64).unwrap();
                model.resize(model.len().max(offset + bytes.len()), 0);
                model[offset..][..bytes.len()].copy_from_slice(&bytes);
            }
            _ => {
                let mut parts: Vec<_> = (0..rng.u8(..6))
                    .map(|_| vec![0xff; [0, 1, 700, 4096][rng.usize(..4)]])
                    .collect();
                let room: usize = parts.iter().map(Vec::len).sum();
                let mut buffers: Vec<_> =
                    parts.iter_mut().map(|part| IoSliceMut::new(part)).collect();
                let count = read_fully(store, &mut buffers, offset as u64).unwrap();
                assert_eq!(buffers.iter().map(|buffer| buffer.len()).sum::<usize>(), room);
                let expected = &model[offset.min(model.len())..(offset + room).min(model.len())];
                assert!(parts.concat()[..count] == *expected, "seed {seed}");
            }
        }
        assert_eq!(store.size().unwrap(), model.len() as u64, "seed {seed}");
    }
}

#[test]
fn every_store_acts_like_a_vector() {
    for seed in 0..30 {
        let disk = FaultDisk::new(seed);
        disk.set_partial_transfers(true);
        check_against_a_vector(&Box::new(disk.open("data")), seed);
        check_against_a_vector(&Arc::new(MemoryStore::new()), seed);
        check_against_a_vector(&SlowStore::new(MemoryStore::new(), Duration::ZERO, 0), seed);
    }
}

#[test]
fn memory_is_sparse_and_shared_up_to_the_largest_offset() {
    let store = MemoryStore::with_size(1 << 40);
    write_fully(&store.clone(), b"end", u64::MAX - 3).unwrap();
    let mut bytes = [1; 8];
    assert_eq!(
        store.try_read_vectored_at(&mut [IoSliceMut::new(&mut bytes)], u64::MAX - 4).unwrap(),
        4
    );
    assert_eq!(&bytes[..4], b"\0end");
    assert_eq!(store.write_at(b"end", u64::MAX - 2).unwrap_err().kind(), ErrorKind::InvalidInput);
}

/// A store of 100 bytes whose transfers give what a function of the offset says.
struct Scripted(fn(u64) -> io::Result<usize>);

impl Store for Scripted {
    fn size(&self) -> io::Result<u64> {
        Ok(100)
    }

    fn set_size(&self, _: u64) -> io::Result<()> {
        unreachable!()
    }

    fn read_at(&self, _: &mut [u8], offset: u64) -> io::Result<usize> {
        self.0(offset)
    }

    fn write_at(&self, _: &[u8], offset: u64) -> io::Result<usize> {
        self.0(offset)
    }

    fn sync(&self) -> io::Result<()> {
        unreachable!()
    }
}

fn read(store: Scripted) -> Result<usize, ErrorKind> {
    let (first, second) = (&mut [0; 256], &mut [0; 256]);
    read_fully(&store, &mut [IoSliceMut::new(first), IoSliceMut::new(second)], 0)
        .map_err(|error| error.kind())
}

#[test]
fn impossible_counts_are_errors() {
    let write = |store: Scripted| write_fully(&store, &[0; 512], 0).unwrap_err().kind();
    assert_eq!(read(Scripted(|_| Ok(513))), Err(ErrorKind::InvalidData));
    // More than the one buffer that the default vectored read passes on, but less than both.
    assert_eq!(read(Scripted(|at| Ok(if at == 0 { 300 } else { 0 }))), Err(ErrorKind::InvalidData));
    assert_eq!(write(Scripted(|_| Ok(513))), ErrorKind::InvalidData);
    assert_eq!(write(Scripted(|_| Ok(0))), ErrorKind::WriteZero);
}

#[test]
fn a_refused_unaligned_read_is_the_end_only_at_the_end() {
    fn refused() -> io::Result<usize> {
        Err(ErrorKind::InvalidInput.into())
    }
    assert_eq!(read(Scripted(|at| if at == 0 { Ok(100) } else { refused() })), Ok(100));
    assert_eq!(
        read(Scripted(|at| if at == 0 { Ok(99) } else { refused() })),
        Err(ErrorKind::InvalidInput)
    );
}

#[test]
fn a_panic_in_a_store_becomes_the_transfers_error() {
    struct Write(Scripted, mpsc::Sender<io::Result<usize>>);
    impl Transfer for Write {
        fn operation(&mut self) -> Operation<'_> {
            Operation::write(&self.0, 7, b"x")
        }

        fn finish(self: Box<Self>, result: io::Result<usize>) {
            self.1.send(result).unwrap();
        }
    }
    let (sender, receiver) = mpsc::channel();
    perform(Box::new(Write(Scripted(|at| panic!("broken at {at}")), sender)));
    assert_eq!(receiver.recv().unwrap().unwrap_err().to_string(), "it panicked: broken at 7");
}

#[test]
fn a_slow_store_never_exceeds_its_capacity() {
    let latency = Duration::from_millis(10);
    let store = SlowStore::new(MemoryStore::new(), latency, 2);
    let start = Instant::now();
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| store.write_at(b"x", 0).unwrap());
        }
    });
    assert!(start.elapsed() >= 4 * latency);
}
