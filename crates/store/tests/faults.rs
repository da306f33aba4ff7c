//! The simulated disk does all the harm that it promises, and no more.

use std::collections::BTreeSet;
use std::io::{ErrorKind, IoSliceMut};

use numapool_store::{Call, Fault, FaultDisk, FaultStore, Store, read_fully, write_fully};

fn contents(store: &FaultStore) -> Vec<u8> {
    let mut bytes = vec![0xff; store.size().unwrap() as usize];
    read_fully(store, &mut [IoSliceMut::new(&mut bytes)], 0).unwrap();
    bytes
}

/// The byte that fills each sector.
fn sectors(store: &FaultStore) -> Vec<u8> {
    let fill = |sector: &[u8]| {
        assert_eq!(sector, [sector[0]; 512], "a sector is written whole");
        sector[0]
    };
    contents(store).chunks(512).map(fill).collect()
}

fn fill(store: &FaultStore, first: u64, count: usize, byte: u8) {
    write_fully(store, &vec![byte; count * 512], first * 512).unwrap();
}

/// Everything that a power cut leaves of `work` on two synced sectors of ones, over many seeds.
fn survivors(work: impl Fn(&FaultDisk, &FaultStore)) -> Vec<Vec<u8>> {
    let survivor = |seed| {
        let disk = FaultDisk::new(seed);
        let store = disk.open("data");
        fill(&store, 0, 2, 1);
        store.sync().unwrap();
        work(&disk, &store);
        disk.cut_power();
        sectors(&disk.open("data"))
    };
    assert!((0..20).map(survivor).eq((0..20).map(survivor)), "a seed decides the outcome");
    (0..500).map(survivor).collect::<BTreeSet<_>>().into_iter().collect()
}

#[test]
fn a_cut_loses_tears_and_reorders_unsynced_writes() {
    assert_eq!(survivors(|_, store| fill(store, 0, 2, 2)), [[1, 1], [1, 2], [2, 1], [2, 2]]);
    let twice = survivors(|disk, store| {
        disk.set_partial_transfers(true);
        fill(store, 0, 2, 2);
        fill(store, 1, 1, 3);
    });
    assert_eq!(twice, [[1, 1], [1, 2], [1, 3], [2, 1], [2, 2], [2, 3]]);
}

#[test]
fn a_cut_loses_unsynced_changes_of_size() {
    assert_eq!(survivors(|_, store| fill(store, 2, 1, 2)), [&[1, 1][..], &[1, 1, 0], &[1, 1, 2]]);
    let cut_and_grown = survivors(|_, store| {
        store.set_size(512).unwrap();
        store.set_size(1536).unwrap();
    });
    assert_eq!(cut_and_grown, [&[1][..], &[1, 0, 0], &[1, 1], &[1, 1, 0]]);
}

#[test]
fn a_sync_protects_its_own_store_only() {
    let synced = survivors(|_, store| {
        store.set_size(512).unwrap();
        fill(store, 2, 1, 2);
        store.sync().unwrap();
    });
    assert_eq!(synced, [[1, 0, 2]]);
    let other_synced = survivors(|disk, store| {
        fill(store, 0, 1, 2);
        disk.open("log").sync().unwrap();
    });
    assert_eq!(other_synced, [[1, 1], [2, 1]]);
}

#[test]
fn a_sync_after_a_failed_one_proves_nothing() {
    let retried = survivors(|disk, store| {
        fill(store, 0, 1, 2);
        disk.inject(Fault::next(Call::Sync));
        store.sync().unwrap_err();
        fill(store, 1, 1, 3);
        store.sync().unwrap();
    });
    assert_eq!(retried, [[1, 3], [2, 3]]);
}

#[test]
fn a_small_write_never_harms_synced_bytes_of_its_sector() {
    for seed in 0..100 {
        let disk = FaultDisk::new(seed);
        let log = disk.open("log");
        write_fully(&log, b"first", 0).unwrap();
        log.sync().unwrap();
        write_fully(&log, b"second", 5).unwrap();
        disk.cut_power();
        let left = contents(&disk.open("log"));
        assert!(
            [&b"first"[..], b"first\0\0\0\0\0\0", b"firstsecond"].contains(&&*left),
            "seed {seed}"
        );
    }
}

/// Whether each of six operations on two stores fails.
fn failures(disk: &FaultDisk) -> [bool; 6] {
    let (log, data) = (disk.open("log"), disk.open("data"));
    [
        log.write_at(b"x", 0).is_err(),
        log.sync().is_err(),
        data.set_size(9).is_err(),
        data.write_at(b"x", 0).is_err(),
        data.read_at(&mut [0], 0).is_err(),
        data.size().is_err(),
    ]
}

#[test]
fn operation_n_fails_once_for_good_or_by_a_cut() {
    for n in 0..6 {
        let [once, lasting, cut] = [0; 3].map(FaultDisk::new);
        once.inject(Fault::at(n));
        lasting.inject(Fault::at(n).for_good());
        cut.cut_power_at(n);
        let numbers = [0, 1, 2, 3, 4, 5];
        assert_eq!(failures(&once), numbers.map(|number| number == n));
        assert_eq!(failures(&lasting), numbers.map(|number| number >= n));
        assert_eq!(failures(&cut), numbers.map(|number| number >= n));
        assert_eq!((once.failures(), lasting.failures()), (1, 6 - n));
        assert_eq!((once.operations(), cut.operations(), cut.power_cuts()), (6, n + 1, 1));
        lasting.heal();
        assert_eq!([once, lasting, cut].map(|disk| failures(&disk)), [[false; 6]; 3]);
    }
}

#[test]
fn a_fault_chooses_its_call_store_and_error() {
    let disk = FaultDisk::new(0);
    disk.inject(Fault::next(Call::Write).on("data").for_good().disk_full());
    assert_eq!(failures(&disk), [false, false, false, true, false, false]);
    let data = disk.open("data");
    assert_eq!(data.write_at(b"x", 0).unwrap_err().kind(), ErrorKind::StorageFull);
    assert_eq!(contents(&data), [0; 9]);
}

#[test]
fn partial_transfers_stop_short_and_are_interrupted() {
    let disk = FaultDisk::new(0);
    disk.set_partial_transfers(true);
    let store = disk.open("data");
    let outcomes: BTreeSet<_> =
        (0..200).map(|_| store.write_at(&[1; 1000], 100).map_err(|error| error.kind())).collect();
    assert_eq!(outcomes, [Ok(412), Ok(924), Ok(1000), Err(ErrorKind::Interrupted)].into());
    assert!((0..200).any(|_| store.read_at(&mut [0; 100], 0).is_ok_and(|count| count < 100)));
}
