//! Disk space and descriptors: reserving them, and giving them back.

use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::{fs, io};

use numapool::store::{Call, Fault, FaultDisk, MemoryStore};
use numapool::{ErrorKind, FileOptions, PageFile, Pool, Result, Store};

use crate::support::{kind, numbered, small, stamp, stamp_of};

fn bytes_on_disk(path: &Path) -> u64 {
    path.metadata().unwrap().blocks() * 512
}

fn descriptors_in(folder: &Path) -> usize {
    let links = fs::read_dir("/proc/self/fd")
        .unwrap()
        .flatten()
        .flat_map(|entry| fs::read_link(entry.path()));
    links.filter(|target| target.starts_with(folder)).count()
}

#[test]
fn closing_gives_back_the_descriptors_while_a_handle_lives() {
    let endings: [fn(&PageFile) -> Result<()>; 3] =
        [PageFile::close, PageFile::abandon, PageFile::remove];
    for (index, end) in endings.into_iter().enumerate() {
        let (dir, pool) = (tempfile::tempdir().unwrap(), small(16).build().unwrap());
        let folder = dir.path().canonicalize().unwrap();
        let options = FileOptions::new().checksums(true).double_write(true);
        let file = pool.create_with(folder.join("table"), &options).unwrap();
        file.overwrite(file.extend(1).unwrap()).unwrap()[0] = 1;
        assert_eq!(descriptors_in(&folder), 2);
        end(&file).unwrap();
        assert_eq!(descriptors_in(&folder), 0);
        assert_eq!(fs::read_dir(&folder).unwrap().count(), [2, 2, 0][index]);
        assert_eq!(kind(file.read(0)), ErrorKind::Closed);
    }
}

#[test]
fn a_file_can_reserve_its_space_and_give_some_back() {
    let (dir, pool) =
        (tempfile::tempdir().unwrap(), Pool::builder().size(1 << 20).build().unwrap());
    let path = dir.path().join("table");
    let options = FileOptions::new().checksums(true).reserve_space(true);
    let file = pool.create_with(&path, &options).unwrap();
    file.extend(512).unwrap();
    assert!(bytes_on_disk(&path) >= 4 << 20);

    (0..512).for_each(|page| stamp(&mut file.write(page).unwrap(), page + 1));
    file.deallocate(100..500).unwrap();
    file.close().unwrap();
    assert!(bytes_on_disk(&path) < 1 << 20);
    let file = pool.open_with(&path, &options).unwrap();
    assert_eq!(file.pages(), 512);
    for page in 0..512 {
        let expected = if (100..500).contains(&page) { 0 } else { page + 1 };
        assert_eq!(stamp_of(&file.read(page).unwrap()), expected);
    }
}

#[test]
fn a_full_disk_fails_the_growth_that_reserves() {
    let (disk, pool) = (FaultDisk::new(1), small(16).build().unwrap());
    let file = pool
        .attach_with("table", disk.open("table"), &FileOptions::new().reserve_space(true))
        .unwrap();
    file.extend(2).unwrap();
    disk.inject(Fault::next(Call::SetSize).disk_full());
    let error = file.extend(2).unwrap_err();
    assert!(error.to_string().contains("cannot reserve space"), "{error}");
    assert_eq!(error.io_error().unwrap().kind(), io::ErrorKind::StorageFull);
    assert_eq!((file.pages(), file.extend(1).unwrap()), (2, 2));
    file.close().unwrap();
}

#[test]
fn a_deallocation_follows_the_log_and_respects_guards_and_the_end() {
    let flushed = Arc::new(Mutex::new(Vec::new()));
    let log = flushed.clone();
    let pool = small(16)
        .flush_log(move |position| {
            log.lock().unwrap().push(position);
            Ok(())
        })
        .build()
        .unwrap();
    let file = pool.attach("table", MemoryStore::with_size(8 * 512)).unwrap();
    for page in 0..8 {
        let mut guard = file.write(page).unwrap();
        stamp(&mut guard, 1);
        guard.set_log_position(page);
    }
    assert_eq!(kind(file.deallocate(6..9)), ErrorKind::PastEnd);
    let pin = file.pin(3).unwrap();
    assert_eq!(kind(file.deallocate(2..5)), ErrorKind::Timeout);
    drop(pin);
    let stamps = || Vec::from_iter((0..8).map(|page| stamp_of(&file.read(page).unwrap())));
    assert_eq!(stamps(), [1; 8]);
    file.deallocate(2..5).unwrap();
    assert_eq!(
        (stamps(), flushed.lock().unwrap().clone()),
        (vec![1, 1, 0, 0, 0, 1, 1, 1], vec![7])
    );
}

#[test]
fn a_store_that_cannot_deallocate_says_so_and_keeps_its_pages() {
    let pool = small(16).build().unwrap();
    let (file, _spy) = numbered(&pool, 4);
    stamp(&mut file.write(1).unwrap(), 9);
    let error = file.deallocate(1..3).unwrap_err();
    assert_eq!(error.io_error().unwrap().kind(), io::ErrorKind::Unsupported);
    assert_eq!([1, 2].map(|page| stamp_of(&file.read(page).unwrap())), [9, 2]);
}

/// A store that, once its disk is full, can write only where it has space already.
#[derive(Clone, Default)]
struct Crowded {
    bytes: MemoryStore,
    space: Arc<AtomicU64>,
    is_full: Arc<AtomicBool>,
}

impl Store for Crowded {
    fn size(&self) -> io::Result<u64> {
        self.bytes.size()
    }

    fn set_size(&self, bytes: u64) -> io::Result<()> {
        self.space.fetch_min(bytes, SeqCst);
        self.bytes.set_size(bytes)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.bytes.read_at(buffer, offset)
    }

    fn write_at(&self, buffer: &[u8], offset: u64) -> io::Result<usize> {
        self.allocate(offset..offset + buffer.len() as u64)?;
        self.bytes.write_at(buffer, offset)
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn allocate(&self, bytes: Range<u64>) -> io::Result<()> {
        if self.is_full.load(SeqCst) && bytes.end > self.space.load(SeqCst) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.space.fetch_max(bytes.end, SeqCst);
        Ok(())
    }
}

#[test]
fn a_full_disk_fails_no_write_back_for_lack_of_room_for_copies() {
    let (pool, data, copies) = (small(64).build().unwrap(), MemoryStore::new(), Crowded::default());
    let options = FileOptions::new().checksums(true).reserve_space(true);
    let options = options.double_write_to(copies.clone());
    let attach = || pool.attach_with("table", data.clone(), &options).unwrap();
    attach().extend(200).unwrap();
    copies.is_full.store(true, SeqCst);
    for round in 1..3 {
        let file = attach();
        (0..200).for_each(|page| stamp(&mut file.write(page).unwrap(), round));
        assert_eq!(kind(file.extend(200)), ErrorKind::Io);
        file.close().unwrap();
    }
    let file = attach();
    assert!((0..file.pages()).all(|page| stamp_of(&file.read(page).unwrap()) == 2));
}

#[test]
fn a_file_on_disk_reserves_room_for_its_copies_and_keeps_it_when_it_is_closed() {
    let (dir, pool) = (tempfile::tempdir().unwrap(), small(16).build().unwrap());
    let options = FileOptions::new().checksums(true).double_write(true).reserve_space(true);
    let file = pool.create_with(dir.path().join("table"), &options).unwrap();
    file.extend(8192).and_then(|_| file.close()).unwrap();
    let reserved = bytes_on_disk(&numapool::fs::double_write_path(file.name()));
    assert!((2 << 20..3 << 20).contains(&reserved), "{reserved} bytes");
}
