//! Long ranges under the default rule, against a single clock.
#![cfg(not(loom))]

use std::io::{self, IoSliceMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use numapool_allocator::Replacement;
use numapool_cache::{Cache, Counter, FileSettings, Memory, NodeRank, Settings, Store};

const FRAMES: u64 = 8192;
const PAGES: u64 = 2 * FRAMES;
const NODE: NodeRank = NodeRank::new(0);

/// Zeros, which count the calls that read them.
#[derive(Default)]
struct Zeros(AtomicU64);

impl Store for Zeros {
    fn size(&self) -> io::Result<u64> {
        Ok(PAGES * 512)
    }

    fn set_size(&self, _: u64) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.read_vectored_at(&mut [IoSliceMut::new(buffer)], offset)
    }

    fn read_vectored_at(&self, buffers: &mut [IoSliceMut<'_>], _: u64) -> io::Result<usize> {
        self.0.fetch_add(1, Relaxed);
        Ok(buffers.iter().map(|buffer| buffer.len()).sum())
    }

    fn write_at(&self, _: &[u8], _: u64) -> io::Result<usize> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}

/// The pages that missed and the reads that they took, in scans of `length` pages from anywhere.
fn cost(replacement: Replacement, partitions: usize, length: u64) -> (u64, u64) {
    let shares = vec![(NODE, FRAMES as u32 / partitions as u32); partitions];
    let allocator = numapool_allocator::Settings::default().replacement(replacement);
    let cache =
        Cache::new(Settings::new(512).allocator(allocator), Memory::heap(&shares, vec![vec![10]]))
            .unwrap();
    let (store, worker) = (Arc::new(Zeros::default()), cache.worker(NODE).unwrap());
    let file = cache.open("zeros", store.clone(), FileSettings::default()).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..16 * PAGES / length {
        let start = random.u64(..PAGES);
        let mut scan = file.scan((start..start + length).map(|page| page % PAGES)).ring(false);
        while scan.next_page(&worker).unwrap().is_some() {}
    }
    (worker.counts()[Counter::Misses], store.0.load(Relaxed))
}

/// If each page of a read has its own fate, probation takes about twice a clock's reads.
#[test]
fn probation_keeps_ranges_in_long_pieces() {
    let costs = [400, FRAMES / 4, PAGES].map(|length| {
        (cost(Replacement::Clock, 1, length), cost(Replacement::Probation, 4, length))
    });
    for ((clock_misses, clock_reads), (misses, reads)) in costs {
        assert!(misses * 100 <= clock_misses * 105 && reads * 10 <= clock_reads * 17, "{costs:?}");
    }
}
