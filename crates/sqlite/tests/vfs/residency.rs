//! Pages stay in the pool when they may.

use std::os::unix::fs::MetadataExt;
use std::time::Duration;
use std::{fs, thread};

use crate::contract::control;
use crate::kernel;
use crate::ledger::{self, audit, commit};
use crate::support::{Scratch, growth, one, run, stat};

/// Waits until the file's time of change can tell later changes apart.
fn settle(file: &Scratch) {
    let is_coarse = fs::metadata(&file.path).unwrap().ctime_nsec() == 0;
    thread::sleep(Duration::from_millis(if is_coarse { 3100 } else { 100 }));
}

isolated! {
    fn our_own_commits_and_checkpoints_cost_no_miss() {
        for journal in ["delete", "truncate", "memory", "wal"] {
            let file = Scratch::new();
            let connections = [file.pooled(), file.pooled(), file.pooled()];
            ledger::create(&connections[0], 4096, journal);
            run(&connections[0], "PRAGMA wal_checkpoint");
            assert_eq!(growth("misses", || _ = audit(&connections[1])), 0, "{journal}");
            for round in 0..12 {
                let [writer, checkpointer, reader] = [0, 1, 2].map(|role| &connections[(round + role) % 3]);
                commit(writer);
                run(checkpointer, ["PRAGMA wal_checkpoint", "PRAGMA wal_checkpoint(TRUNCATE)"][round % 2]);
                let misses = growth("misses", || assert_eq!(audit(reader), round as i64 + 1));
                assert_eq!(misses, 0, "{journal}, round {round}");
            }
        }
    }

    fn a_commit_that_grows_the_file_asks_the_watch_twice_and_nothing_for_each_page() {
        let [stock, pooled] = [Scratch::stock, Scratch::pooled].map(|connect| {
            let file = Scratch::new();
            let db = connect(&file);
            run(&db, "PRAGMA cache_size = 100; CREATE TABLE t(x); INSERT INTO t VALUES (1)");
            // A pause can bring on one more look at the file.
            let grow = || run(&db, "INSERT INTO t VALUES (zeroblob(200000))");
            (0..20).map(|_| kernel::calls(&kernel::QUESTIONS, grow)).min().unwrap()
        });
        assert_eq!(pooled, stock + 2);
    }

    fn growing_by_chunks_costs_no_miss() {
        let file = Scratch::new();
        let db = file.pooled();
        ledger::create(&db, 4096, "delete");
        control(&db, rusqlite::ffi::SQLITE_FCNTL_CHUNK_SIZE, 1i32 << 20);
        run(&db, "CREATE TABLE big AS SELECT zeroblob(9999)");
        assert_eq!(fs::metadata(&file.path).unwrap().len(), 1 << 20);
        assert_eq!(growth("misses", || _ = audit(&file.pooled())), 0);
    }

    fn pages_outlast_the_last_connection_unless_the_file_changes() {
        for (journal, parameters) in [("delete", ""), ("wal", ""), ("wal", "mode=ro"), ("wal", "immutable=1")] {
            let file = Scratch::new();
            ledger::create(&file.stock(), 4096, journal);
            for commits in 0..2 {
                settle(&file);
                let visit = || assert_eq!(audit(&file.pooled_with(parameters)), commits);
                assert!(growth("misses", visit) >= 60, "{journal} {parameters}");
                assert_eq!(growth("misses", visit), 0, "{journal} {parameters}");
                commit(&file.stock());
            }
        }
    }

    fn pages_outlast_a_connection_that_has_just_written() {
        kernel::coarsen_file_times();
        for journal in ["delete", "wal"] {
            let file = Scratch::new();
            ledger::create(&file.stock(), 4096, journal);
            audit(&file.pooled());
            commit(&file.pooled());
            assert_eq!(growth("misses", || assert_eq!(audit(&file.pooled()), 1)), 0, "{journal}");
        }
    }

    fn a_quiet_file_is_cached_without_inotify() {
        kernel::refuse_inotify();
        for journal in ["delete", "wal"] {
            let file = Scratch::new();
            ledger::create(&file.stock(), 4096, journal);
            settle(&file);
            assert!(growth("misses", || _ = audit(&file.pooled())) >= 60);
            assert_eq!(growth("misses", || _ = audit(&file.pooled())), 0);
        }
    }

    fn a_closed_file_holds_no_descriptor() {
        let file = Scratch::new();
        ledger::create(&file.pooled(), 4096, "wal");
        let path = file.path.canonicalize().unwrap();
        let mut targets = fs::read_dir("/proc/self/fd").unwrap().map(|entry| fs::read_link(entry.unwrap().path()));
        assert!(!targets.any(|target| target.is_ok_and(|target| target == path)));
    }

    fn exclusive_locking_is_cached_too() {
        for journal in ["delete", "wal"] {
            let file = Scratch::new();
            ledger::create(&file.stock(), 4096, journal);
            let db = rusqlite::Connection::open(format!("file:{}?vfs=numapool", file.path.display())).unwrap();
            run(&db, "PRAGMA locking_mode = exclusive; PRAGMA cache_size = 5");
            commit(&db);
            audit(&db);
            assert!(growth("hits", || assert_eq!(growth("misses", || _ = audit(&db)), 0)) > 40);
        }
    }

    fn only_so_many_closed_files_are_remembered() {
        let files = [(); 70].map(|()| Scratch::new());
        files.iter().for_each(|file| run(&file.stock(), "CREATE TABLE t(x)"));
        settle(&files[69]);
        files.iter().for_each(|file| drop(file.pooled()));
        assert_eq!(one::<u64>(&files[69].stock(), "SELECT count(*) FROM numapool_files"), 64);
    }

    fn the_tables_tell_of_local_hits_and_moves() {
        let file = Scratch::new();
        let db = file.pooled();
        assert_eq!(stat::<Option<f64>>("local_hit_ratio"), None);
        ledger::create(&db, 4096, "delete");
        (0..50).for_each(|_| _ = audit(&db));
        let stats = numapool_sqlite::pool().unwrap().stats();
        assert_eq!(Some(stat("local_hit_ratio")), stats.counters.local_hit_ratio());
        assert_eq!(["moves", "demotions"].map(stat::<u64>), [stats.counters.moves, stats.counters.demotions]);
        let asker = rusqlite::Connection::open_in_memory().unwrap();
        for node in stats.nodes {
            let sql = "SELECT local_hit_ratio, moves, demotions FROM numapool_nodes WHERE node = ?";
            let row = asker.query_row(sql, [u64::from(node.id)], |row| row.try_into());
            assert_eq!(row, Ok((node.local_hit_ratio(), node.moves, node.demotions)));
        }
    }

    fn the_tables_agree_with_each_other_and_with_the_file() {
        let file = Scratch::new();
        ledger::create(&file.stock(), 8192, "delete");
        assert_eq!(stat::<u64>("frames"), 0);
        let db = file.pooled_with("pool_size=2MiB");
        audit(&db);
        audit(&db);
        assert_eq!(["size", "page_size", "frames"].map(stat::<u64>), [2 << 20, 8192, 256]);
        let pages: u64 = one(&db, "PRAGMA page_count");
        let listed: String = one(&db, "SELECT name || ' ' || pages || ' ' || resident FROM numapool_files");
        assert_eq!(listed, format!("{} {pages} {pages}", file.path.canonicalize().unwrap().display()));
        assert_eq!(stat::<u64>("misses"), pages);
        assert_eq!(one::<u64>(&file.stock(), "SELECT sum(hits) FROM numapool_nodes"), stat::<u64>("hits"));
        assert!((0.3..0.7).contains(&stat::<f64>("hit_ratio")));

        run(&db, "CREATE VIEW spy AS SELECT name FROM numapool_files");
        assert!(db.prepare("SELECT * FROM spy").unwrap_err().to_string().contains("unsafe use"));
    }
}
