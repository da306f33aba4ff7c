//! A file system that is really full loses nothing, whichever way the writes take.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use numapool::store::MemoryStore;
use numapool::{Error, IoEngine, PageFile, Pool, Store};
use numapool_fs::FileStore;
use tempfile::TempDir;

use crate::support::{MIB, workload};

const PAGE: usize = 8192;
/// The pages that a checkpoint covers before the disk fills, and those that are added after.
const PROMISED: Range<u64> = 0..64;
const ADDED: Range<u64> = 64..256;
/// What the full disk has left: the write that takes it ends in the middle of a page.
const LEFT: u64 = 5 * PAGE as u64 / 2;

/// A small tmpfs.
struct Disk(TempDir);

impl Disk {
    fn mount() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let options = ["-t", "tmpfs", "-o", "size=4m,huge=never", "tmpfs"];
        let status = Command::new("mount").args(options).arg(directory.path()).status();
        assert!(status.unwrap().success());
        Self(directory)
    }

    fn fill(&self) {
        let mut ballast = File::create(self.0.path().join("ballast")).unwrap();
        let error = io::copy(&mut io::repeat(1), &mut ballast).unwrap_err();
        assert_eq!(error.raw_os_error(), Some(libc::ENOSPC));
        ballast.set_len(ballast.metadata().unwrap().len() - LEFT).unwrap();
    }

    fn make_room(&self) {
        fs::remove_file(self.0.path().join("ballast")).unwrap();
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("-l").arg(self.0.path()).status();
    }
}

/// A file that does not claim to be buffered, so that its writes go to the engine.
struct Unbuffered {
    file: FileStore,
    /// Whether each write that an I/O thread made through this store was whole.
    by_io_threads: Mutex<Vec<bool>>,
}

impl Store for Unbuffered {
    fn size(&self) -> io::Result<u64> {
        self.file.size()
    }

    fn set_size(&self, bytes: u64) -> io::Result<()> {
        self.file.set_size(bytes)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.file.read_at(buffer, offset)
    }

    fn write_at(&self, buffer: &[u8], offset: u64) -> io::Result<usize> {
        let result = self.file.write_at(buffer, offset);
        if is_on("numapool-io") {
            let is_whole = result.as_ref().is_ok_and(|&count| count == buffer.len());
            self.by_io_threads.lock().unwrap().push(is_whole);
        }
        result
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync()
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.file.descriptor()
    }
}

fn is_on(thread_name: &str) -> bool {
    thread::current().name().is_some_and(|name| name.starts_with(thread_name))
}

fn is_no_space(error: &Error) -> bool {
    error.io_error().and_then(io::Error::raw_os_error) == Some(libc::ENOSPC)
}

fn contents(page: u64, version: u64) -> Vec<u8> {
    (version << 32 | page).to_le_bytes().repeat(PAGE / 8)
}

fn write(file: &PageFile, pages: Range<u64>, version: u64) {
    for page in pages {
        file.write(page).unwrap().copy_from_slice(&contents(page, version));
    }
}

/// The pages that the file itself does not hold in this version.
fn unsaved(path: &Path, pages: Range<u64>, version: u64) -> Vec<u64> {
    let (file, mut bytes) = (File::open(path).unwrap(), vec![0; PAGE]);
    let differs = |&page: &u64| {
        file.read_exact_at(&mut bytes, page * PAGE as u64).unwrap();
        bytes != contents(page, version)
    };
    pages.filter(differs).collect()
}

fn dirty(pool: &Pool) -> u64 {
    pool.stats().partitions.iter().flat_map(|partition| &partition.dirty).sum()
}

fn survives(engine: IoEngine, create: impl FnOnce(&Pool, &Path) -> PageFile) {
    let (complain, complaints) = mpsc::channel();
    let builder = workload::builder().size(8 * MIB).page_size(PAGE).io_engine(engine);
    let builder = builder.on_error(move |error| {
        if is_on("numapool-w") {
            let _ = complain.send(error.clone());
        }
    });
    let (disk, pool) = (Disk::mount(), builder.build().unwrap());
    let path = disk.0.path().join("table.db");
    let file = create(&pool, &path);
    file.extend(PROMISED.end).unwrap();
    write(&file, PROMISED, 1);
    pool.checkpoint().unwrap();

    disk.fill();
    file.extend(ADDED.end - ADDED.start).unwrap();
    write(&file, ADDED, 2);
    // Reading another file drives the clock hands, and so the writer, over the dirty pages.
    let other = pool.attach("other", MemoryStore::new()).unwrap();
    other.extend(1 << 30).unwrap();
    let began = Instant::now();
    let mut pages = 0..;
    let complaint = loop {
        pages.by_ref().take(pool.frames() * 2).for_each(|page| drop(other.read(page).unwrap()));
        match complaints.recv_timeout(Duration::from_millis(100)) {
            Ok(complaint) => break complaint,
            Err(_) => assert!(began.elapsed().as_secs() < 90, "the writer never met the full disk"),
        }
    };
    assert!(is_no_space(&complaint), "{complaint}");

    for _ in 0..2 {
        let error = pool.checkpoint().unwrap_err();
        assert!(is_no_space(&error) && error.to_string().contains("table.db"), "{error}");
    }
    assert_eq!(unsaved(&path, PROMISED, 1), [0; 0]);
    let missing = unsaved(&path, ADDED, 2).len() as u64;
    assert!(missing >= ADDED.end - ADDED.start - LEFT / PAGE as u64, "{missing} are missing");
    assert!(dirty(&pool) >= missing, "{missing} are missing, and {} dirty", dirty(&pool));
    for page in ADDED {
        assert!(*file.read(page).unwrap() == *contents(page, 2), "page {page} has changed");
    }

    disk.make_room();
    pool.checkpoint().unwrap();
    assert_eq!(dirty(&pool), 0);
    assert_eq!([unsaved(&path, PROMISED, 1), unsaved(&path, ADDED, 2)].concat(), [0; 0]);
    assert_eq!(pool.io_engine(), engine);
    pool.close().unwrap();
}

/// For each write that the I/O threads made in turn, whether it was whole.
fn survives_unbuffered(engine: IoEngine) -> Vec<bool> {
    let mut kept = None;
    survives(engine, |pool, path| {
        let file = numapool_fs::OpenOptions::new().create(path).unwrap();
        let store = kept.insert(Arc::new(Unbuffered { file, by_io_threads: Mutex::default() }));
        pool.attach(path, store.clone()).unwrap()
    });
    kept.unwrap().by_io_threads.lock().unwrap().clone()
}

#[test]
#[ignore = "needs a guest"]
fn a_buffered_file_loses_nothing() {
    for engine in [IoEngine::Uring, IoEngine::Threads, IoEngine::Inline] {
        survives(engine, |pool, path| pool.create(path).unwrap());
    }
}

#[test]
#[ignore = "needs a guest"]
fn writes_through_threads_lose_nothing() {
    for engine in [IoEngine::Uring, IoEngine::Threads] {
        let whole = survives_unbuffered(engine);
        assert!(whole.contains(&true) && whole.contains(&false), "{engine} was idle: {whole:?}");
    }
}
