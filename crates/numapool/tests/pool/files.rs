//! Real files: their format, their locks, and their size.

use std::fs;

use numapool::store::MemoryStore;
use numapool::{ErrorKind, FileOptions, Pool, Store};

use crate::support::*;

#[test]
fn the_core_api_leaves_a_plain_file_of_pages() -> numapool::Result<()> {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("table.db");
    let pool = Pool::builder().size(4 << 20).page_size(8192).build()?;
    let file = pool.create(&path)?;
    let first: u64 = file.extend(16)?;
    file.write(first + 2)?[..5].copy_from_slice(b"hello");
    assert_eq!(&file.read(first + 2)?[..5], b"hello");
    file.truncate(8)?;
    assert_eq!(file.pages(), 8);
    pool.checkpoint()?;
    pool.close()?;

    let mut expected = vec![0; 8 * 8192];
    expected[2 * 8192..][..5].copy_from_slice(b"hello");
    assert!(fs::read(path).unwrap() == expected);
    Ok(())
}

#[test]
fn every_page_size_works_through_a_pool_smaller_than_the_file() {
    let dir = tempfile::tempdir().unwrap();
    for page_size in [512, 4096, 65536, 2 << 20] {
        let pool =
            Pool::builder().size(16 * page_size as u64 + 7).page_size(page_size).build().unwrap();
        assert_eq!(pool.frames(), 16);
        let file = pool.create(dir.path().join(page_size.to_string())).unwrap();
        file.extend(20).unwrap();
        (0..20).for_each(|page| file.write(page).unwrap()[page_size - 1] = page as u8);
        (0..20).for_each(|page| assert_eq!(file.read(page).unwrap()[page_size - 1], page as u8));
        file.remove().unwrap();
    }
}

#[test]
fn a_trailing_partial_page_reads_padded_and_is_not_written_unasked() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("odd");
    fs::write(&path, [7; PAGE + 3]).unwrap();
    let pool = small(16).build().unwrap();
    // Frames that held other bytes.
    let (other, _) = numbered(&pool, 16);
    (0..16).for_each(|page| other.write(page).unwrap().fill(0xff));

    let file = pool.open(&path).unwrap();
    assert_eq!(file.pages(), 2);
    let padded = [[7; 3].as_slice(), &[0; PAGE - 3]].concat();
    assert_eq!(*file.read(1).unwrap(), padded);
    file.discard(1).unwrap();
    assert_eq!(*file.scan(1..2).next_page().unwrap().unwrap(), padded);
    pool.checkpoint().unwrap();
    assert_eq!(fs::metadata(&path).unwrap().len(), PAGE as u64 + 3);

    file.write(1).unwrap()[PAGE - 1] = 9;
    pool.close().unwrap();
    assert_eq!(fs::read(&path).unwrap()[PAGE..], [&padded[..PAGE - 1], &[9]].concat());
}

#[test]
fn one_file_under_two_names_has_the_same_pages_and_keeps_other_pools_out() {
    let dir = tempfile::tempdir().unwrap();
    let (path, link) = (dir.path().join("a"), dir.path().join("b"));
    let (pool, second) = (small(16).build().unwrap(), small(16).build().unwrap());
    let file = pool.create(&path).unwrap();
    file.extend(1).unwrap();
    fs::hard_link(&path, &link).unwrap();
    stamp(&mut pool.open(&link).unwrap().write(0).unwrap(), 5);
    assert_eq!(stamp_of(&file.read(0).unwrap()), 5);

    assert_eq!(kind(second.open(&path)), ErrorKind::Locked);
    assert_eq!(kind(pool.open_with(&path, &FileOptions::new().checksums(true))), ErrorKind::Config);
    file.close().unwrap();
    // `file` is still alive, and must not keep the lock.
    assert_eq!(stamp_of(&second.open(&path).unwrap().read(0).unwrap()), 5);
}

#[test]
fn a_partial_last_page_keeps_its_length_when_it_is_changed() {
    let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let pool = small(16).page_size(8192).size(1 << 20).build().unwrap();
    for direct in [false, true] {
        let path = dir.path().join(direct.to_string());
        let mut expected = vec![7; 13_000];
        fs::write(&path, &expected).unwrap();
        let file = match pool.open_with(&path, &FileOptions::new().direct(direct)) {
            Err(error) if error.to_string().contains("refuses direct I/O") => continue,
            file => file.unwrap(),
        };
        for at in [0, 8192, 12_999] {
            file.write(at as u64 / 8192).unwrap()[at % 8192] = 8;
            expected[at] = 8;
        }
        file.checkpoint().unwrap();
        fs::File::open(&path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        file.checkpoint().unwrap();
        assert!(fs::read(&path).unwrap() == expected && file.size() == 13_000);
    }
}

#[test]
fn one_store_is_attached_twice_only_for_reading() {
    let (pool, store) = (small(16).build().unwrap(), MemoryStore::new());
    let attach = |reads| pool.attach_with("", store.clone(), &FileOptions::new().read_only(reads));
    let readers = [true, true].map(|reads| attach(reads).unwrap());
    assert_eq!(kind(attach(false)), ErrorKind::Locked);
    drop(readers);
    let _writer = attach(false).unwrap();
    assert_eq!([kind(attach(true)), kind(attach(false))], [ErrorKind::Locked; 2]);
}

#[test]
fn a_store_is_handed_only_zeros_to_read_into() {
    let pool = small(64).build().unwrap();
    let (first, _) = numbered(&pool, 64);
    (0..64).for_each(|page| first.write(page).unwrap().fill(b'A'));
    // The spy checks each buffer.
    let (second, _) = numbered(&pool, 200);
    (0..100).for_each(|page| drop(second.read(page).unwrap()));
    let mut scan = second.scan(100..200).ring(false);
    while scan.next_page().unwrap().is_some() {}
    assert_eq!(pool.counters().errors, 0);
}

#[test]
fn turning_checksums_off_removes_them() {
    let options = FileOptions::new().checksums(true).checksums(false);
    let file = small(16).build().unwrap().attach_with("", MemoryStore::new(), &options).unwrap();
    assert_eq!(file.page_len(), PAGE);
}

#[test]
fn a_read_only_file_is_not_removed() {
    let (pool, stored) = (small(16).build().unwrap(), tempfile::NamedTempFile::new().unwrap());
    let file = pool.open_with(stored.path(), &FileOptions::new().read_only(true)).unwrap();
    assert_eq!(kind(file.remove()), ErrorKind::ReadOnly);
    assert!(stored.path().exists());
}

#[test]
fn open_or_create_keeps_what_is_there() {
    let dir = tempfile::tempdir().unwrap();
    let (pool, path) = (small(16).build().unwrap(), dir.path().join("table"));
    let reading = FileOptions::new().read_only(true);
    assert_eq!(kind(pool.open_or_create_with(&path, &reading)), ErrorKind::Io);
    let extend = || pool.open_or_create(&path).unwrap().extend(3).unwrap();
    assert_eq!([extend(), extend()], [0, 3]);
}

#[test]
fn opening_names_the_file_and_the_cause() {
    let dir = tempfile::tempdir().unwrap();
    let (pool, path) = (small(16).build().unwrap(), dir.path().join("evil\x1b[2J"));
    let missing = pool.open(&path).unwrap_err();
    assert_eq!(missing.file(), Some(&*path));
    assert_eq!(missing.io_error().unwrap().kind(), std::io::ErrorKind::NotFound);
    assert!(!missing.to_string().contains('\x1b') && missing.to_string().contains("No such file"));
    assert!(std::error::Error::source(&missing).is_none(), "a report would print it twice");

    fs::write(&path, b"precious").unwrap();
    assert_eq!(
        pool.create(&path).unwrap_err().io_error().unwrap().kind(),
        std::io::ErrorKind::AlreadyExists
    );
    assert_eq!(fs::read(&path).unwrap(), b"precious");
    assert!(pool.open(dir.path()).unwrap_err().to_string().contains("directory"));
}

#[test]
fn a_page_past_the_end_is_an_error_that_names_it() {
    let pool = small(16).build().unwrap();
    let (file, _) = numbered(&pool, 4);
    for page in [4, 1 << 40, u64::MAX] {
        let error = file.read(page).unwrap_err();
        assert_eq!((error.kind(), error.page()), (ErrorKind::PastEnd, Some(page)));
        assert_eq!(kind(file.overwrite(page)), ErrorKind::PastEnd);
    }
    assert_eq!(kind(file.truncate(5)), ErrorKind::PastEnd);
    assert_eq!(stamp_of(&file.read(3).unwrap()), 3);
}

#[test]
fn a_file_grows_to_its_limit_and_no_further() {
    let pool = small(16).build().unwrap();
    let file = pool.attach("vast", MemoryStore::new()).unwrap();
    assert_eq!(file.extend(1 << 40).unwrap(), 0);
    stamp(&mut file.write((1 << 40) - 1).unwrap(), 1);
    assert_eq!(
        (kind(file.extend(1)), kind(file.extend(u64::MAX))),
        (ErrorKind::Limit, ErrorKind::Limit)
    );
    file.truncate(1).unwrap();
    assert!(file.resident_pages().is_empty());
    assert_eq!(kind(pool.attach("vaster", MemoryStore::with_size(1 << 60))), ErrorKind::Limit);
}

#[test]
fn a_file_cut_from_outside_is_an_error_and_is_never_padded_over() {
    let pool = small(16).build().unwrap();
    let (file, spy) = numbered(&pool, 8);
    stamp(&mut file.write(6).unwrap(), 60);
    spy.bytes.set_size(2 * PAGE as u64 + 100).unwrap();
    assert_eq!(
        (kind(file.read(2)), kind(file.read(3))),
        (ErrorKind::CutShort, ErrorKind::CutShort)
    );
    assert_eq!(kind(file.scan(3..5).next_page()), ErrorKind::CutShort);
    assert_eq!(
        (kind(file.extend(1)), kind(file.checkpoint())),
        (ErrorKind::CutShort, ErrorKind::CutShort)
    );
    assert_eq!(kind(file.read(3)), ErrorKind::CutShort);

    // Accepting the loss is the way on.
    file.truncate(2).unwrap();
    file.checkpoint().unwrap();
    assert_eq!(stamp_of(&file.read(1).unwrap()), 1);
}

#[test]
fn a_read_only_file_refuses_every_change_and_is_shared() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("shared");
    fs::write(&path, [1; 2 * PAGE]).unwrap();
    let open = || {
        small(16).build().unwrap().open_with(&path, &FileOptions::new().read_only(true)).unwrap()
    };
    let (file, _other) = (open(), open());
    assert!(file.read(0).unwrap().try_upgrade().is_err());
    let refusals = [
        kind(file.write(0)),
        kind(file.overwrite(1)),
        kind(file.extend(1)),
        kind(file.truncate(0)),
    ];
    assert_eq!(refusals, [ErrorKind::ReadOnly; 4]);
    assert!(file.remove().is_err() && path.exists());
    assert_eq!(file.read(1).unwrap()[0], 1);
}

#[test]
fn checksums_turn_flipped_and_misplaced_pages_into_errors() {
    let (pool, store) = (small(16).build().unwrap(), MemoryStore::new());
    let options = FileOptions::new().checksums(true);
    let file = pool.attach_with("sums", store.clone(), &options).unwrap();
    file.extend(4).unwrap();
    assert_eq!((file.page_len(), file.read(0).unwrap().len()), (PAGE - 8, PAGE - 8));
    (0..3).for_each(|page| file.write(page).unwrap().fill(1));
    file.close().unwrap();

    let mut first = [0; PAGE];
    store.read_at(&mut first, 0).unwrap();
    store.write_at(&first, PAGE as u64).unwrap();
    store.write_at(&[3], 2 * PAGE as u64 + 17).unwrap();
    let file = pool.attach_with("sums", store, &options).unwrap();
    let mut scan = file.scan(0..4);
    let outcomes: Vec<_> = (0..4)
        .map(|_| scan.next_page().map(|page| page.unwrap()[0]).map_err(|e| e.kind()))
        .collect();
    assert_eq!(outcomes, [Ok(1), Err(ErrorKind::Corrupt), Err(ErrorKind::Corrupt), Ok(0)]);
    file.overwrite(2).unwrap()[0] = 8;
    assert_eq!(file.read(2).unwrap()[0], 8);
}
