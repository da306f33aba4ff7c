//! Others change the file while the pool has all of it.

use std::fs;

use fastrand::Rng;
use rusqlite::{Connection, ffi};

use crate::ledger::{self, audit, commit};
use crate::support::{Scratch, assert_intact, command, growth, one, open, run, stat, succeed};

const CHECKPOINTS: [&str; 4] = ["PASSIVE", "FULL", "RESTART", "TRUNCATE"];

/// Three pooled connections and a stock one take turns. In WAL mode they also hold snapshots.
fn mingle(journal: &str, page_size: usize, seed: u64) {
    println!("{journal}, pages of {page_size}, seed {seed}");
    let (rng, file) = (&mut Rng::with_seed(seed), Scratch::new());
    ledger::create(&file.stock(), page_size, journal);
    let connect = |who: usize| {
        let db = if who == 0 { file.stock() } else { file.pooled() };
        run(&db, &format!("PRAGMA busy_timeout = 0; PRAGMA mmap_size = {}", (who / 3) << 30));
        db
    };
    let mut connections: [Option<(Connection, Option<i64>)>; 4] = Default::default();
    let mut commits = 0;
    for _ in 0..400 {
        let who = rng.usize(..4);
        let (db, snapshot) = connections[who].get_or_insert_with(|| (connect(who), None));
        match (rng.u32(..40), *snapshot) {
            (0, _) => connections = Default::default(),
            (1 | 2, _) => connections[who] = None,
            (3..20, Some(_)) => {
                run(db, "COMMIT");
                *snapshot = None;
            }
            (3..6, None) if journal == "wal" => {
                run(db, "BEGIN");
                *snapshot = Some(audit(db)).inspect(|&seen| assert_eq!(seen, commits));
            }
            (6..14, None) => {
                commit(db);
                commits += 1;
            }
            (14..22, None) => {
                run(db, &format!("PRAGMA wal_checkpoint({})", CHECKPOINTS[rng.usize(..4)]))
            }
            (22, None) => {
                run(db, &format!("BEGIN; {}", ledger::change()));
                assert_eq!(audit(db), commits + 1);
                run(db, "ROLLBACK");
            }
            (23, None) => run(db, "VACUUM"),
            _ => assert_eq!(audit(db), snapshot.unwrap_or(commits)),
        }
    }
    assert_intact(&file.pooled());
    assert!(stat::<u64>("hits") > 1000 && stat::<u64>("invalidations") > 0);
}

isolated! {
    fn stock_connections_mingle_with_a_rollback_journal() {
        [1024, 4096, 16384].into_iter().for_each(|size| mingle("delete", size, size as u64));
    }

    fn stock_connections_mingle_in_wal_mode() {
        for seed in 0..9 {
            mingle("wal", [1024, 4096, 16384][seed as usize % 3], seed);
        }
    }

    fn another_process_writes_between_transactions() {
        for journal in ["delete", "persist", "wal"] {
            let file = Scratch::new();
            let db = file.pooled();
            ledger::create(&db, 4096, journal);
            for (round, checkpoint) in (0..).zip(CHECKPOINTS.repeat(2)) {
                assert_eq!(audit(&db), 2 * round);
                assert_eq!(growth("misses", || _ = audit(&db)), 0);
                let sql = format!("{} PRAGMA wal_checkpoint({checkpoint})", ledger::commit_sql());
                succeed(&mut file.shell(&sql));
                assert_eq!(audit(&db), 2 * round + 1);
                commit(&db);
            }
            assert_eq!(succeed(&mut file.shell("SELECT * FROM head")), "16\n");
        }
    }

    /// Closing any descriptor of the file would drop the locks.
    fn another_process_stays_locked_out_while_connections_come_and_go() {
        for journal in ["delete", "wal"] {
            let file = Scratch::new();
            ledger::create(&file.stock(), 4096, journal);
            for holder in [file.pooled(), file.stock()] {
                run(&holder, "BEGIN IMMEDIATE");
                audit(&file.pooled());
                audit(&file.stock());
                let refused = file.shell("BEGIN IMMEDIATE").output().unwrap();
                assert!(String::from_utf8_lossy(&refused.stderr).contains("database is locked"));
                run(&holder, "COMMIT");
                succeed(&mut file.shell("BEGIN IMMEDIATE"));
            }
        }
    }

    fn journal_and_locking_modes_change_under_a_warm_pool() {
        let file = Scratch::new();
        ledger::create(&file.stock(), 4096, "delete");
        let (rng, mut commits) = (&mut Rng::with_seed(5), 0);
        for _ in 0..60 {
            let db = if rng.u32(..3) == 0 { file.stock() } else { file.pooled() };
            for _ in 0..4 {
                let pragmas = ["journal_mode = wal", "journal_mode = delete", "locking_mode = exclusive", "wal_checkpoint"];
                run(&db, &format!("PRAGMA {}", pragmas[rng.usize(..4)]));
                assert_eq!(audit(&db), commits);
                commit(&db);
                commits += 1;
            }
        }
    }

    fn a_file_is_replaced_by_one_with_the_same_counters() {
        let [file, other] = ["old", "new"].map(|word| {
            let file = Scratch::new();
            run(&file.stock(), &format!("CREATE TABLE t AS SELECT '{word}'"));
            file
        });
        assert_eq!(one::<String>(&file.pooled(), "SELECT * FROM t"), "old");
        fs::copy(&other.path, &file.path).unwrap();
        assert_eq!(one::<String>(&file.pooled(), "SELECT * FROM t"), "new");
    }

    fn symbolic_links_share_their_pages_and_an_unlinked_file_keeps_its_own() {
        let file = Scratch::new();
        let db = file.pooled();
        ledger::create(&db, 4096, "memory");
        audit(&file.pooled());
        let link = file.path.with_extension("link");
        std::os::unix::fs::symlink(&file.path, &link).unwrap();
        assert_eq!(growth("misses", || _ = audit(&open(&link, "vfs=numapool").unwrap())), 0);

        fs::remove_file(&file.path).unwrap();
        let successor = file.pooled();
        ledger::create(&successor, 4096, "memory");
        commit(&successor);
        assert_eq!((audit(&db), audit(&successor)), (0, 1));
    }

    fn a_fetched_page_outlasts_its_invalidation() {
        let file = Scratch::new();
        let (reader, other, stock) = (file.pooled(), file.pooled(), file.stock());
        ledger::create(&stock, 4096, "wal");
        run(&stock, "PRAGMA wal_checkpoint(TRUNCATE)");
        commit(&stock);
        run(&reader, "PRAGMA mmap_size = 100000000");
        let mut statement = reader.prepare("SELECT id FROM ledger").unwrap();
        let mut ids = statement.query_map([], |row| row.get::<_, i64>(0)).unwrap().map(Result::unwrap);
        assert_eq!(ids.next(), Some(0));

        commit(&stock);
        run(&stock, "PRAGMA wal_checkpoint");
        succeed(command("touch").arg(&file.path));
        assert_eq!(growth("invalidations", || assert_eq!(audit(&other), 2)), 1);
        assert_eq!(one::<u64>(&other, "SELECT count(*) FROM numapool_files"), 2);
        assert!(ids.eq(1..240));
        assert_eq!(one::<u64>(&other, "SELECT count(*) FROM numapool_files"), 1);
    }

    /// The same change counter then stands for two different commits.
    fn another_connection_undoes_our_commit_and_makes_its_own() {
        unsafe extern "C" fn refuse(_: *const libc::c_char) -> i32 {
            // SAFETY: it is this thread's `errno`.
            unsafe { *libc::__errno_location() = libc::EIO };
            -1
        }
        let replace_unlink = |hook: Option<unsafe extern "C" fn(*const libc::c_char) -> i32>| {
            // SAFETY: the hook has the call's signature, and no other thread uses SQLite.
            unsafe {
                let unix = ffi::sqlite3_vfs_find(c"unix".as_ptr());
                let hook: ffi::sqlite3_syscall_ptr = std::mem::transmute(hook);
                assert_eq!((*unix).xSetSystemCall.unwrap()(unix, c"unlink".as_ptr(), hook), 0);
            }
        };
        let file = Scratch::new();
        let db = file.pooled();
        ledger::create(&db, 4096, "delete");
        run(&db, "BEGIN; UPDATE ledger SET stamp = -1");
        assert_eq!(one::<i64>(&db, "SELECT sum(stamp) FROM ledger"), -240);
        replace_unlink(Some(refuse));
        assert!(db.execute_batch("COMMIT").is_err());
        replace_unlink(None);
        // The stamp would not show the change if it came within one tick of the clock.
        assert_eq!(stat::<u64>("invalidations"), 1);
        commit(&file.stock());
        assert_eq!(audit(&file.pooled()), 1);
    }
}
