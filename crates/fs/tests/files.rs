//! Real files as stores.

use std::fs::{self, File};
use std::io::{ErrorKind, IoSliceMut};
use std::os::fd::AsRawFd;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use numapool_fs::{FileIdentity, FileStore, OpenError, OpenOptions};
use numapool_store::{Store, read_fully, write_fully};
use rustix::fs::{CWD, MemfdFlags, Mode, OFlags, fcntl_getfl, memfd_create, mkfifoat};
use tempfile::TempDir;

/// Under the build's own directory, since /tmp may be a file system without direct I/O.
fn scratch() -> (TempDir, PathBuf) {
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let path = directory.path().join("tablé 1.db");
    (directory, path)
}

fn is_locked(result: Result<FileStore, OpenError>) -> bool {
    matches!(result, Err(OpenError::Locked))
}

#[test]
fn more_buffers_than_one_call_takes_are_all_filled() {
    let (_directory, path) = scratch();
    let store = OpenOptions::new().create(&path).unwrap();
    let bytes: Vec<u8> = (0..3_000).map(|index| (index % 251) as u8).collect();
    write_fully(&store, &bytes, 0).unwrap();
    store.set_size(3_001).unwrap();
    store.sync().unwrap();

    let mut read = vec![9; 4_000];
    let empty = (0..2_000).map(|_| IoSliceMut::new(&mut []));
    let mut buffers: Vec<_> = empty.chain(read.chunks_mut(2).map(IoSliceMut::new)).collect();
    assert_eq!(read_fully(&store, &mut buffers, 0).unwrap(), 3_001);
    assert_eq!(read[..3_002], [&bytes[..], &[0, 9]].concat());

    // Whether the kernel will read without waiting depends on the file system and on its cache.
    match store.try_read_vectored_at(&mut [IoSliceMut::new(&mut read[..2])], 5) {
        Ok(count) => assert_eq!(read[..count], [5, 6]),
        Err(error) => assert_eq!(error.kind(), ErrorKind::WouldBlock),
    }
}

#[test]
fn a_file_in_tmpfs_is_read_without_waiting() {
    // The kernel keeps these in a tmpfs of its own, whatever is mounted.
    let file = memfd_create("pages", MemfdFlags::CLOEXEC).unwrap();
    let store = OpenOptions::new().open(format!("/proc/self/fd/{}", file.as_raw_fd())).unwrap();
    write_fully(&store, b"in memory", 0).unwrap();
    let mut read = [0; 6];
    assert_eq!(store.try_read_vectored_at(&mut [IoSliceMut::new(&mut read)], 3).unwrap(), 6);
    assert_eq!(&read, b"memory");

    drop(store);
    let direct =
        OpenOptions::new().direct(4096).open(format!("/proc/self/fd/{}", file.as_raw_fd()));
    assert!(matches!(direct, Err(OpenError::DirectRefused)));
}

#[test]
fn a_writer_excludes_everyone_and_readers_exclude_writers() {
    let (_directory, path) = scratch();
    let (writing, reading) = (OpenOptions::new(), OpenOptions::new().read_only(true));
    let writer = writing.create(&path).unwrap();
    assert!(is_locked(writing.open(&path)) && is_locked(reading.open(&path)));
    // As a forked child would hold it.
    let _inherited = writer.descriptor().unwrap().try_clone_to_owned().unwrap();
    drop(writer);

    let readers = [reading.open(&path).unwrap(), reading.open(&path).unwrap()];
    assert!(is_locked(writing.open(&path)));
    for refused in [readers[0].set_size(1), write_fully(&readers[0], b"x", 0), readers[0].remove()]
    {
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::PermissionDenied);
    }
    drop(readers);
    let writer = writing.open(&path).unwrap();
    assert!(!fcntl_getfl(writer.descriptor().unwrap()).unwrap().contains(OFlags::NONBLOCK));
}

#[test]
fn every_name_of_a_locked_file_has_its_identity() {
    let (directory, path) = scratch();
    let store = OpenOptions::new().create(&path).unwrap();
    let [hard, soft, other] = ["hard", "soft", "other"].map(|name| directory.path().join(name));
    fs::hard_link(&path, &hard).unwrap();
    symlink(&path, &soft).unwrap();
    File::create(&other).unwrap();
    let same =
        [path, hard, soft, other].map(|path| FileIdentity::of(path).unwrap() == store.identity());
    assert_eq!(same, [true, true, true, false]);
}

#[test]
fn what_is_not_a_regular_file_is_refused_by_name() {
    let (directory, fifo) = scratch();
    mkfifoat(CWD, &fifo, Mode::RWXU).unwrap();
    for (path, name) in [(directory.path(), "a directory"), (&fifo, "a FIFO")] {
        for read_only in [false, true] {
            let error = OpenOptions::new().read_only(read_only).open(path).unwrap_err();
            assert_eq!(error.to_string(), format!("it is {name}, not a regular file"));
        }
    }
}

#[test]
fn creating_never_overwrites_and_opening_never_creates() {
    let (_directory, path) = scratch();
    let kind =
        |result: Result<FileStore, OpenError>| std::io::Error::from(result.unwrap_err()).kind();
    assert_eq!(kind(OpenOptions::new().open(&path)), ErrorKind::NotFound);
    assert_eq!(kind(OpenOptions::new().read_only(true).create(&path)), ErrorKind::InvalidInput);
    fs::write(&path, "precious").unwrap();
    assert_eq!(kind(OpenOptions::new().create(&path)), ErrorKind::AlreadyExists);
    assert_eq!(fs::read(&path).unwrap(), b"precious");
}

/// The only test here that uses a relative path, so the working directory is its own.
#[test]
fn removal_follows_the_file_and_not_the_working_directory() {
    let ((first, _), (second, _)) = (scratch(), scratch());
    let original = std::env::current_dir().unwrap();
    let stores = [&first, &second].map(|directory| {
        std::env::set_current_dir(directory).unwrap();
        OpenOptions::new().create("a.db").unwrap()
    });
    stores[0].remove().unwrap();
    std::env::set_current_dir(original).unwrap();
    assert_eq!(
        [&first, &second].map(|directory| directory.path().join("a.db").exists()),
        [false, true]
    );

    fs::write(stores[0].path(), "a newcomer").unwrap();
    assert_eq!(stores[0].remove().unwrap_err().to_string(), "the path now names another file");
    assert!(stores[0].path().exists());
}

#[test]
fn offsets_past_the_kernels_limit_are_errors() {
    let (_directory, path) = scratch();
    let store = OpenOptions::new().create(&path).unwrap();
    for offset in [1 << 63, u64::MAX] {
        let results = [
            store.set_size(offset).map(|()| 0),
            store.write_at(b"x", offset),
            store.read_at(&mut [0], offset),
            store.try_read_vectored_at(&mut [IoSliceMut::new(&mut [0])], offset),
        ];
        assert_eq!(results.map(|result| result.unwrap_err().kind()), [ErrorKind::FileTooLarge; 4]);
    }
    assert_eq!(store.size().unwrap(), 0);
}

#[test]
fn a_direct_file_reads_its_unaligned_tail_and_explains_misalignment() {
    #[repr(align(4096))]
    struct Pages([u8; 8192]);

    let (_directory, path) = scratch();
    let unfit = OpenOptions::new().direct(100).create(&path).unwrap_err();
    assert!(!path.exists(), "a failed creation leaves nothing behind");
    if matches!(unfit, OpenError::DirectRefused) {
        return eprintln!("skipped: {unfit}");
    }
    assert!(matches!(unfit, OpenError::PageSize { page_size: 100, .. }), "{unfit}");

    fs::write(&path, [7; 5_000]).unwrap();
    let store = OpenOptions::new().direct(4096).open(&path).unwrap();
    assert!(fcntl_getfl(store.descriptor().unwrap()).unwrap().contains(OFlags::DIRECT));
    let mut pages = Pages([1; 8192]);
    write_fully(&store, &pages.0[..4096], 0).unwrap();
    assert_eq!(read_fully(&store, &mut [IoSliceMut::new(&mut pages.0)], 0).unwrap(), 5_000);
    assert_eq!(pages.0[..5_000], [&[1; 4096][..], &[7; 904]].concat());
    // Some file systems serve a misaligned transfer through the page cache.
    if let Err(error) = store.read_at(&mut pages.0[..100], 1) {
        assert!(error.to_string().contains("direct I/O on this file needs"), "{error}");
    }
}
