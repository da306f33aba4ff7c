//! Real files, shared with stock redb.

use std::fs;

use fastrand::Rng;
use numapool_redb::{Backend, Options};
use redb::{
    CompactionMode, ConcurrencyMode, Database, DatabaseError, ReadOnlyDatabase, StorageError,
};

use crate::small_pool;
use crate::workload::{Model, commit, contents, database};

fn is_in_use<T>(outcome: Result<T, DatabaseError>) -> bool {
    matches!(outcome, Err(DatabaseError::DatabaseAlreadyOpen))
}

#[test]
fn files_pass_between_the_pool_and_the_stock_backend_without_repair() {
    for (page_size, direct) in [(512, false), (65536, false), (16384, true)] {
        let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let (pool, path) = (small_pool(16, page_size), dir.path().join("db"));
        let options = Options::new().direct(direct);
        if direct && pool.create_with(dir.path().join("probe"), &direct_io()).is_err() {
            eprintln!("skipped direct I/O, which this file system refuses");
            continue;
        }
        let (mut model, mut rng) = (Model::new(), Rng::with_seed(1));
        let mut odd_lengths = 0;
        for round in 0..4 {
            let mut db = match round % 2 {
                0 => database(options.create(&pool, &path).unwrap()).unwrap(),
                _ => Database::open(&path).unwrap(),
            };
            commit(&db, &mut model, &mut rng, 40);
            if round == 2 {
                db.compact(CompactionMode::Maximum).unwrap();
            }
            db.close().unwrap();
            odd_lengths += u32::from(fs::metadata(&path).unwrap().len() % page_size as u64 != 0);

            // A read-only open cannot repair, so it refuses a file whose length is not redb's own.
            let backend = options.read_only(true).open(&pool, &path).unwrap();
            let ours = Database::builder().open_read_only_with_backend(backend).unwrap();
            let stock = ReadOnlyDatabase::open(&path).unwrap();
            assert!(contents(&ours) == model && contents(&stock) == model);
        }
        assert!(page_size < 4096 || odd_lengths > 0);
    }
}

fn direct_io() -> numapool::FileOptions {
    numapool::FileOptions::new().direct(true)
}

#[test]
fn a_file_has_one_writer_whichever_backend_comes_first() {
    let dir = tempfile::tempdir().unwrap();
    let (pool, path) = (small_pool(16, 4096), dir.path().join("db"));
    let read_only = Options::new().read_only(true);
    let multi_writer =
        || Database::builder().set_concurrency_mode(ConcurrencyMode::MultiWriter).open(&path);

    let ours = database(Backend::create(&pool, &path).unwrap()).unwrap();
    assert!(is_in_use(Backend::open(&pool, &path)));
    assert!(is_in_use(read_only.open(&small_pool(16, 4096), &path)));
    assert!(is_in_use(Database::open(&path)));
    assert!(ReadOnlyDatabase::open(&path).is_err() && multi_writer().is_err());
    assert_eq!(pool.open(&path).unwrap_err().kind(), numapool::ErrorKind::Locked);
    drop(ours);

    for open_stock in [&|| Database::open(&path), &multi_writer as &dyn Fn() -> _] {
        let _stock = open_stock().unwrap();
        assert!(is_in_use(Backend::open(&pool, &path)));
        assert!(is_in_use(read_only.open(&pool, &path)));
    }

    let unused = read_only.open(&pool, &path).unwrap();
    assert!(is_in_use(Database::open(&path)) && multi_writer().is_err());
    drop(unused);
    assert!(pool.stats().files.is_empty());
    Database::open(&path).unwrap();
}

#[test]
fn sharing_a_file_with_other_writers_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let pool = small_pool(16, 4096);
    for mode in [ConcurrencyMode::SingleWriter, ConcurrencyMode::MultiWriter] {
        let backend = Backend::create(&pool, dir.path().join("db")).unwrap();
        let outcome = Database::builder().set_concurrency_mode(mode).create_with_backend(backend);
        assert!(matches!(outcome, Err(DatabaseError::Storage(StorageError::Unsupported))));
    }
}

#[test]
fn a_missing_file_is_named() {
    let dir = tempfile::tempdir().unwrap();
    let error = Backend::open(&small_pool(16, 4096), dir.path().join("absent")).unwrap_err();
    let DatabaseError::Storage(StorageError::Io(cause)) = error else { panic!("{error}") };
    assert_eq!(cause.kind(), std::io::ErrorKind::NotFound);
    assert!(cause.to_string().contains("absent"));
}

#[test]
fn closing_the_pool_first_loses_no_commit() {
    let dir = tempfile::tempdir().unwrap();
    let (pool, path) = (small_pool(16, 8192), dir.path().join("db"));
    let (db, mut model) = (database(Backend::create(&pool, &path).unwrap()).unwrap(), Model::new());
    commit(&db, &mut model, &mut Rng::with_seed(1), 20);
    pool.close().unwrap();
    assert!(db.close().is_err());
    assert!(contents(&Database::open(&path).unwrap()) == model);
}

/// On NFS both are byte-range locks, which conflict unless they have one owner.
#[test]
fn a_writers_two_locks_are_on_one_open_file() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().canonicalize().unwrap().join("db");
    let _backend = Backend::create(&small_pool(16, 4096), &path).unwrap();
    let descriptors = std::fs::read_dir("/proc/self/fd").unwrap().flatten();
    let locks: Vec<_> = descriptors
        .filter(|entry| std::fs::read_link(entry.path()).is_ok_and(|target| target == path))
        .map(|entry| std::path::Path::new("/proc/self/fdinfo").join(entry.file_name()))
        .map(|info| std::fs::read_to_string(info).unwrap())
        .map(|info| info.contains("FLOCK") && info.contains("OFDLCK"))
        .collect();
    assert_eq!(locks, [true, true]);
}
