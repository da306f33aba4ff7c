//! Failed I/O, a pool that cannot serve, and bad settings.

use std::sync::atomic::{AtomicI64, Ordering};

use numapool_sqlite::numapool::Pool;
use numapool_sqlite::numapool::store::MemoryStore;
use rusqlite::ffi;

use crate::ledger::{self, audit};
use crate::support::{Scratch, assert_intact, code, growth, open, replace_system_call, run, stat};

/// The transfer that finds this at zero fails.
static COUNTDOWN: AtomicI64 = AtomicI64::new(-1);

fn fails(errno: i32) -> bool {
    // SAFETY: it is this thread's `errno`.
    unsafe { *libc::__errno_location() = errno };
    COUNTDOWN.fetch_sub(1, Ordering::Relaxed) == 0
}

unsafe extern "C" fn read(fd: i32, bytes: *mut libc::c_void, len: usize, offset: i64) -> isize {
    // SAFETY: SQLite's own arguments.
    if fails(libc::ENOMEM) { -1 } else { unsafe { libc::pread(fd, bytes, len, offset) } }
}

unsafe extern "C" fn write(fd: i32, bytes: *mut libc::c_void, len: usize, offset: i64) -> isize {
    // SAFETY: SQLite's own arguments.
    if fails(libc::ENOSPC) { -1 } else { unsafe { libc::pwrite(fd, bytes, len, offset) } }
}

/// Fails transfer n of a commit and a checkpoint, for every n.
fn fail_each(expected: i32) {
    for (journal, mmap_size) in [("delete", 0), ("wal", 0), ("delete", 1 << 30)] {
        let (file, mut failures) = (Scratch::new(), 0);
        let db = file.pooled_with("pool_size=128KiB");
        ledger::create(&db, 4096, journal);
        run(&db, &format!("PRAGMA mmap_size = {mmap_size}; PRAGMA wal_checkpoint"));
        for countdown in 0.. {
            let before = audit(&db);
            COUNTDOWN.store(countdown, Ordering::Relaxed);
            let committed = db.execute_batch(&ledger::commit_sql());
            let checkpointed =
                db.is_autocommit().then(|| db.execute_batch("PRAGMA wal_checkpoint"));
            let was_reached = COUNTDOWN.swap(-1, Ordering::Relaxed) < 0;
            if !db.is_autocommit() {
                run(&db, "ROLLBACK");
            }
            let after = before + i64::from(committed.is_ok());
            let outcome = committed.and(checkpointed.unwrap_or(Ok(())));
            assert_eq!(outcome.is_err(), was_reached, "{journal}: transfer {countdown}");
            if was_reached {
                assert_eq!(code(outcome), expected);
                failures += 1;
            }
            assert_eq!((audit(&db), audit(&file.stock())), (after, after));
            if !was_reached {
                break;
            }
        }
        assert!(failures > 20, "{failures}");
        assert_intact(&db);
    }
}

isolated! {
    fn a_failed_read_is_an_io_error() {
        replace_system_call([c"pread", c"pread64"], read);
        fail_each(ffi::SQLITE_IOERR_READ);
        assert!(stat::<u64>("errors") > 20);
    }

    fn a_scan_reads_ahead_and_reports_every_failed_read() {
        replace_system_call([c"pread", c"pread64"], read);
        for countdown in 0.. {
            let file = Scratch::new();
            ledger::create(&file.stock(), 4096, "delete");
            COUNTDOWN.store(countdown, Ordering::Relaxed);
            let scanned = open(&file.path, "vfs=numapool&pool_size=1MiB")
                .and_then(|db| db.execute_batch("CREATE TEMP TABLE total AS SELECT sum(stamp) FROM ledger"));
            if COUNTDOWN.swap(-1, Ordering::Relaxed) >= 0 {
                assert!((5..25).contains(&countdown), "{countdown} reads for 60 pages");
                return scanned.unwrap();
            }
            assert_eq!(code(scanned) & 0xff, ffi::SQLITE_IOERR);
            assert_eq!(audit(&file.pooled()), 0);
        }
    }

    fn a_full_disk_is_sqlite_full() {
        replace_system_call([c"pwrite", c"pwrite64"], write);
        fail_each(ffi::SQLITE_FULL);
    }

    fn a_full_or_closed_pool_is_read_past() {
        let pool = Pool::builder().size(64 << 10).page_size(4096).set("full-timeout", "0s");
        let pool = pool.unwrap().build().unwrap();
        numapool_sqlite::use_pool(pool.clone()).unwrap();
        assert!(numapool_sqlite::use_pool(pool.clone()).is_err());
        let file = Scratch::new();
        let db = file.pooled();
        ledger::create(&db, 4096, "delete");
        run(&db, "PRAGMA mmap_size = 100000000");

        let ours = pool.attach("ours", MemoryStore::with_size(64 << 10)).unwrap();
        let pins: Vec<_> = (0..16).map(|page| ours.pin(page).unwrap()).collect();
        assert!(growth("fallbacks", || assert_eq!(audit(&db), 0)) > 50);
        drop(pins);
        assert_eq!(growth("fallbacks", || assert_eq!(audit(&db), 0)), 0);

        pool.close().unwrap();
        assert!(growth("fallbacks", || assert_eq!(audit(&db), 0)) > 50);
        ledger::commit(&db);
        assert_eq!((audit(&db), audit(&file.pooled())), (1, 1));
    }

    fn a_bad_setting_is_named_and_leaves_the_next_open_free() {
        let file = Scratch::new();
        for (parameter, words) in [
            ("pool_size=lots", "pool_size: pool-size cannot be \"lots\""),
            ("pool_size=", "pool_size"),
            ("pool_size=-1", "pool_size"),
            ("pool_page_size=3000", "power of two"),
            ("mode=rwc&Pool-Size=lots", "Pool-Size: pool-size cannot be \"lots\""),
            ("pool_sise=1MiB", "no parameter \"pool_sise\"; the pool's are pool_size, "),
            ("pool_balance=%25s%25n", "\"%s%n\""),
            ("pool_size=1KiB", "16"),
            ("pool_size=900TiB", "cannot build the pool"),
        ] {
            assert!(parameter.ends_with("TiB") || !file.path.exists());
            assert_eq!(code(open(&file.path, &format!("vfs=numapool&{parameter}"))), ffi::SQLITE_CANTOPEN);
            let said: String = stat("last_error");
            assert!(said.contains(words), "{said}");
        }
        drop(file.pooled_with("pool_size=1MiB"));
        drop(file.pooled_with("pool_size=2MiB"));
        assert_eq!(stat::<u64>("size"), 1 << 20);
    }

    fn what_is_no_database_is_refused_as_by_the_stock_vfs() {
        let file = Scratch::new();
        let outcomes = |parameters: &str| {
            ["unix", "numapool"].map(|vfs| {
                let db = open(&file.path, &format!("vfs={vfs}&{parameters}"));
                code(db.and_then(|db| db.execute_batch("CREATE TABLE u(x); SELECT count(*) FROM ledger")))
            })
        };
        assert_eq!(outcomes("mode=rw"), [ffi::SQLITE_CANTOPEN; 2]);
        ledger::create(&file.stock(), 4096, "delete");
        assert_eq!(outcomes("mode=ro"), [ffi::SQLITE_READONLY; 2]);
        let whole = std::fs::read(&file.path).unwrap();
        std::fs::write(&file.path, &whole[..10_000]).unwrap();
        assert_eq!(outcomes(""), [ffi::SQLITE_CORRUPT; 2]);
        std::fs::write(&file.path, "text ".repeat(2000)).unwrap();
        assert_eq!(outcomes(""), [ffi::SQLITE_NOTADB; 2]);
    }
}
