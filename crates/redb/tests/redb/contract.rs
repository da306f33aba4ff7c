//! `StorageBackend`, called directly.

use std::io::{self, ErrorKind};

use fastrand::Rng;
use numapool::Store;
use numapool::store::{Call, Fault, FaultDisk, MemoryStore};
use numapool_redb::{Backend, Options};
use redb::{BackendError, StorageBackend};

use crate::small_pool;

fn contents(backend: &Backend) -> Vec<u8> {
    let mut bytes = vec![0xee; backend.len().unwrap() as usize];
    backend.read(0, &mut bytes).unwrap();
    bytes
}

fn kind(outcome: Result<(), BackendError>) -> ErrorKind {
    io::Error::from(outcome.unwrap_err()).kind()
}

#[test]
fn any_ranges_and_lengths_match_a_vector() {
    for seed in 0..12 {
        let (mut rng, disk) = (Rng::with_seed(seed), FaultDisk::new(seed));
        disk.set_partial_transfers(seed % 2 == 0);
        let page = [512, 1024, 4096][seed as usize % 3];
        let pool = small_pool(16, page);
        let mut backend = Backend::attach(&pool, "bytes", disk.open("bytes")).unwrap();
        let mut model = Vec::new();
        for step in 0..400 {
            let start = rng.usize(..=model.len());
            let range = start..model.len().min(start + rng.usize(..4 * page));
            match rng.u8(..12) {
                0..5 => {
                    rng.fill(&mut model[range.clone()]);
                    backend.write(start as u64, &model[range]).unwrap();
                }
                5..8 => {
                    let mut out = vec![0xee; range.len()];
                    backend.read(start as u64, &mut out).unwrap();
                    assert!(out == model[range], "seed {seed}, step {step}");
                }
                8..11 => {
                    let near = (model.len() + rng.usize(..page)).saturating_sub(page / 2);
                    let choices = [near, near, rng.usize(..60) * page, rng.usize(..60 * page)];
                    model.resize(rng.choice(choices).unwrap(), 0);
                    backend.set_len(model.len() as u64).unwrap();
                    assert_eq!(disk.open("bytes").size().unwrap(), model.len() as u64);
                }
                _ => {
                    backend.sync_data().unwrap();
                    disk.cut_power();
                    backend = Backend::attach(&pool, "bytes", disk.open("bytes")).unwrap();
                    assert!(contents(&backend) == model, "seed {seed}, step {step}");
                }
            }
        }
    }
}

#[test]
fn a_change_of_length_within_a_page_is_synced_and_grows_as_zeros() {
    for seed in 0..20 {
        let (pool, disk) = (small_pool(16, 4096), FaultDisk::new(seed));
        let backend = Backend::attach(&pool, "bytes", disk.open("bytes")).unwrap();
        backend.set_len(300).unwrap();
        backend.write(0, &[7; 300]).unwrap();
        let expected = [[7; 100], [0; 100]].concat();
        for len in [300, 100, 200] {
            backend.set_len(len).unwrap();
            backend.sync_data().unwrap();
        }
        assert_eq!(contents(&backend), expected);
        disk.cut_power();
        assert_eq!(contents(&Backend::attach(&pool, "b", disk.open("bytes")).unwrap()), expected);
    }
}

#[test]
fn past_the_end_is_an_error_even_inside_the_last_page() {
    let pool = small_pool(16, 4096);
    let backend = Backend::attach(&pool, "bytes", MemoryStore::with_size(5000)).unwrap();
    for (offset, count) in [(4999, 2), (5000, 1), (5001, 0), (0, 5001), (u64::MAX, 2)] {
        assert_eq!(kind(backend.read(offset, &mut vec![0; count])), ErrorKind::UnexpectedEof);
        assert_eq!(kind(backend.write(offset, &vec![1; count])), ErrorKind::UnexpectedEof);
    }
    backend.read(5000, &mut []).unwrap();
    assert_eq!(kind(backend.set_len(u64::MAX)), ErrorKind::InvalidInput);
    assert_eq!(contents(&backend), [0; 5000]);
}

#[test]
fn whole_pages_are_written_without_a_read() {
    let (pool, disk) = (small_pool(16, 4096), FaultDisk::new(0));
    let backend = Backend::attach(&pool, "bytes", disk.open("bytes")).unwrap();
    backend.set_len(65 * 4096).unwrap();
    disk.inject(Fault::next(Call::Read).for_good());
    backend.write(0, &[1; 64 * 4096]).unwrap();
    backend.sync_data().unwrap();
    assert!(backend.write(64 * 4096, &[1]).is_err());
}

#[test]
fn a_sync_leaves_other_files_alone() {
    let (pool, disk) = (small_pool(16, 4096), FaultDisk::new(0));
    let [ours, theirs] = ["ours", "theirs"].map(|name| {
        let backend = Backend::attach(&pool, name, disk.open(name)).unwrap();
        backend.set_len(10).unwrap();
        backend.write(0, b"dirty").unwrap();
        backend
    });
    disk.inject(Fault::at(0).on("theirs").for_good());
    ours.sync_data().unwrap();
    assert_eq!(disk.failures(), 0);
    assert!(theirs.sync_data().is_err());
}

#[test]
fn a_failed_change_of_length_changes_nothing() {
    let (pool, disk) = (small_pool(16, 512), FaultDisk::new(0));
    let backend = Backend::attach(&pool, "bytes", disk.open("bytes")).unwrap();
    backend.set_len(1300).unwrap();
    backend.write(0, &[7; 1300]).unwrap();
    for len in [0, 100, 1200, 1400, 9000] {
        disk.inject(Fault::next(Call::SetSize).disk_full());
        assert_eq!(kind(backend.set_len(len)), ErrorKind::StorageFull);
        assert_eq!(contents(&backend), [7; 1300]);
    }
}

#[test]
fn a_file_cut_short_from_outside_is_an_error_and_not_zeros() {
    let (pool, store) = (small_pool(16, 4096), MemoryStore::with_size(5000));
    let backend = Backend::attach(&pool, "bytes", store.clone()).unwrap();
    store.set_size(4500).unwrap();
    assert_eq!(kind(backend.read(4900, &mut [0])), ErrorKind::UnexpectedEof);
    assert_eq!(kind(backend.set_len(6000)), ErrorKind::UnexpectedEof);
}

#[test]
fn a_failed_close_leaves_nothing_in_the_pool() {
    let (pool, disk) = (small_pool(16, 4096), FaultDisk::new(0));
    let backend = Backend::attach(&pool, "bytes", disk.open("bytes")).unwrap();
    backend.set_len(10).unwrap();
    backend.write(0, b"dirty").unwrap();
    disk.inject(Fault::next(Call::Write).disk_full().for_good());
    assert_eq!(kind(backend.close()), ErrorKind::StorageFull);
    assert!(pool.stats().files.is_empty());
    pool.close().unwrap();
}

#[test]
fn read_only_refuses_every_change() {
    let (pool, store) = (small_pool(16, 4096), MemoryStore::with_size(5000));
    let backend = Options::new().read_only(true).attach(&pool, "bytes", store.clone()).unwrap();
    assert_eq!(kind(backend.write(0, &[1])), ErrorKind::PermissionDenied);
    for len in [0, 4999, 5001, 9000] {
        assert_eq!(kind(backend.set_len(len)), ErrorKind::PermissionDenied);
    }
    assert_eq!(store.size().unwrap(), 5000);
}
