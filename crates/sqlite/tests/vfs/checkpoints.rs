//! Another process commits and checkpoints while the pool has the whole file.

use std::fs::File;
use std::os::unix::fs::FileExt;

use rusqlite::Connection;

use crate::ledger::{self, audit, commit};
use crate::support::{
    Scratch, assert_intact, code, command, growth, one, refuse_mappings, run, stat, succeed,
};

const MODES: [&str; 4] = ["PASSIVE", "FULL", "RESTART", "TRUNCATE"];

fn pooled(file: &Scratch) -> Connection {
    file.pooled_with("pool_size=8MiB&pool_page_size=4096&mapped_writers=0")
}

fn warm(page_size: usize) -> (Scratch, Connection) {
    let file = Scratch::new();
    ledger::create(&file.stock(), page_size, "wal");
    let db = pooled(&file);
    assert_eq!(audit(&db), 0);
    (file, db)
}

fn outside(file: &Scratch, sql: &str, mode: &str) {
    succeed(&mut file.shell(&format!("{sql} PRAGMA wal_checkpoint({mode})")));
}

isolated! {
    fn an_outside_checkpoint_costs_only_its_pages() {
        for (page_size, mode) in [1024, 4096].into_iter().flat_map(|size| MODES.map(|mode| (size, mode))) {
            let (file, db) = warm(page_size);
            for commits in 1..4 {
                outside(&file, &ledger::commit_sql(), mode);
                let misses = growth("misses", || assert_eq!(audit(&db), commits));
                assert!((1..20).contains(&misses), "{page_size}, {mode}, commit {commits}: {misses}");
            }
        }
    }

    fn the_file_may_grow_and_shrink_and_our_own_write_may_come_first() {
        for mode in ["PASSIVE", "TRUNCATE"] {
            let (file, db) = warm(4096);
            let before: u64 = stat("invalidations");
            outside(&file, "CREATE TABLE big AS SELECT zeroblob(99999);", mode);
            assert_eq!(one::<i64>(&db, "SELECT length(hex(\"zeroblob(99999)\")) FROM big"), 199_998);
            succeed(&mut file.shell(&ledger::commit_sql()));
            assert_eq!(audit(&db), 1);
            outside(&file, "", mode);
            commit(&db);
            assert_eq!((audit(&db), stat::<u64>("invalidations")), (2, before), "{mode}");
        }
        let (file, db) = warm(4096);
        outside(&file, "UPDATE ledger SET padding = 0; VACUUM;", "PASSIVE");
        assert_eq!(growth("invalidations", || assert_eq!(audit(&db), 0)), 0);
        assert_intact(&db);
    }

    fn a_wal_may_be_longer_than_the_first_region_of_its_index() {
        let (file, db) = warm(512);
        // Growing the index costs the pages, once.
        for (commits, invalidations) in [(1, 1), (2, 0)] {
            let big = format!("PRAGMA wal_autocheckpoint = 0; CREATE TABLE big{commits} AS SELECT zeroblob(2200000);");
            outside(&file, &(big + &ledger::commit_sql()), "PASSIVE");
            assert_eq!(growth("invalidations", || assert_eq!(audit(&db), commits)), invalidations);
        }
    }

    /// SQLite itself does not need the second region, since the WAL is all copied.
    fn a_failure_to_map_the_index_is_reported_once() {
        let (file, db) = warm(512);
        let big = |name| format!("PRAGMA wal_autocheckpoint = 0; CREATE TABLE {name} AS SELECT zeroblob(2200000);");
        outside(&file, &big("first"), "TRUNCATE");
        assert_eq!(audit(&db), 0);
        outside(&file, &(big("second") + &ledger::commit_sql()), "PASSIVE");
        refuse_mappings();
        assert_eq!(code(db.execute_batch("SELECT * FROM head")), rusqlite::ffi::SQLITE_IOERR_SHMMAP);
        assert_eq!(audit(&db), 1);
    }

    /// The one write is to a page that the checkpoint does not name, through a file that stays open.
    fn a_checkpoint_hides_no_other_write() {
        for (mode, comes_first) in MODES.into_iter().flat_map(|mode| [(mode, true), (mode, false)]) {
            let (file, db) = warm(4096);
            let raw = File::options().read(true).write(true).open(&file.path).unwrap();
            let last_byte = raw.metadata().unwrap().len() - 1;
            let write = || raw.write_all_at(&[1], last_byte).unwrap();
            comes_first.then(write);
            outside(&file, "UPDATE head SET commits = 7;", mode);
            (!comes_first).then(write);
            assert_eq!(one::<i64>(&db, "SELECT sum(padding != zeroblob(900)) FROM ledger"), 1, "{mode}");
        }
    }

    fn by_default_a_checkpoint_hides_no_store_through_a_mapping() {
        let file = Scratch::new();
        ledger::create(&file.stock(), 4096, "wal");
        let db = file.pooled();
        assert_eq!(audit(&db), 0);
        let store = "import mmap, sys; file = open(sys.argv[1], 'r+b'); mmap.mmap(file.fileno(), 0)[-1] = 1";
        succeed(command("/usr/bin/python3").args(["-c", store]).arg(&file.path));
        outside(&file, "UPDATE head SET commits = 7;", "PASSIVE");
        assert_eq!(one::<i64>(&db, "SELECT sum(padding != zeroblob(900)) FROM ledger"), 1);
    }

    /// The copy takes two calls, as did the checkpoint of one page that the backup's index tells of.
    fn a_backup_with_its_index_is_not_taken_for_a_checkpoint() {
        let ((file, db), (backup, keeps_its_wal)) = (warm(4096), warm(4096));
        outside(&backup, "UPDATE ledger SET stamp = 5;", "TRUNCATE");
        outside(&backup, "UPDATE head SET commits = 7;", "PASSIVE");
        let copy = "for end in '' -shm -wal; do dd if=$1$end of=$2$end bs=9M; done";
        succeed(command("sh").args(["-ec", copy, "sh"]).args([&backup.path, &file.path]));
        for db in [keeps_its_wal, file.stock(), db] {
            assert_eq!(one::<i64>(&db, "SELECT sum(stamp) FROM ledger"), 1200);
        }
    }

    fn pages_are_followed_again_after_the_index_was_made_anew() {
        let (file, db) = warm(4096);
        drop(db);
        let db = pooled(&file);
        assert_eq!(audit(&db), 0);
        outside(&file, &ledger::commit_sql(), "PASSIVE");
        assert_eq!((audit(&db), stat::<u64>("invalidations")), (1, 0));
    }

    fn a_checkpoint_hides_no_earlier_one() {
        for mode in MODES {
            let (file, db) = warm(4096);
            (0..2).for_each(|_| outside(&file, &ledger::commit_sql(), mode));
            assert_eq!(audit(&db), 2, "{mode}");
        }
    }

    /// The index is left with as many pages as the checkpoint wrote, but with others.
    fn pages_that_were_rolled_back_are_not_taken_for_the_checkpoints() {
        let (file, db) = warm(4096);
        let update = |id| format!("UPDATE ledger SET stamp = 5 WHERE id = {id};");
        outside(&file, &update(100), "TRUNCATE");
        let other = file.stock();
        run(&other, &format!("BEGIN; {}", update(200)));
        other.cache_flush().unwrap();
        run(&other, "ROLLBACK");
        assert_eq!(one::<i64>(&db, "SELECT sum(stamp) FROM ledger"), 5);
    }

    /// Our own checkpoint shows the pool only the start of the file, and the rest is not new for that.
    fn pages_past_what_the_pool_has_seen_are_not_taken_for_the_checkpoints() {
        let (file, db) = warm(4096);
        let update = |stamp, id| format!("UPDATE ledger SET stamp = {stamp} WHERE id = {id};");
        succeed(&mut file.shell(&format!("{} PRAGMA wal_checkpoint; {}", update(1, 1), update(2, 1))));
        run(&db, "PRAGMA wal_checkpoint");
        outside(&file, &update(3, 1), "TRUNCATE");
        let other = file.stock();
        run(&other, &format!("BEGIN; {} {}", update(9, 200), update(9, 220)));
        other.cache_flush().unwrap();
        run(&other, "ROLLBACK");
        assert_eq!(one::<i64>(&pooled(&file), "SELECT stamp FROM ledger WHERE id = 1"), 3);
    }

    fn an_open_cursor_keeps_no_later_statement_from_seeing_a_write() {
        let file = Scratch::new();
        ledger::create(&file.stock(), 4096, "delete");
        let db = file.pooled();
        assert_eq!(audit(&file.pooled()), 0);
        let mut cursor = db.prepare("SELECT id FROM ledger").unwrap();
        let mut rows = cursor.query([]).unwrap();
        rows.next().unwrap();
        let raw = File::options().write(true).open(&file.path).unwrap();
        raw.write_all_at(&[1], raw.metadata().unwrap().len() - 1).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(5));
        assert_eq!(one::<i64>(&db, "SELECT sum(padding != zeroblob(900)) FROM ledger"), 1);
    }

    /// The index still names the pages of the checkpoint before.
    fn emptying_a_backfilled_wal_hides_no_write() {
        for first_mode in ["PASSIVE", "TRUNCATE"] {
            let (file, db) = warm(4096);
            outside(&file, "UPDATE ledger SET stamp = 5 WHERE id = 238;", first_mode);
            assert_eq!(one::<i64>(&db, "SELECT sum(stamp) FROM ledger"), 5);
            outside(&file, "", "TRUNCATE");
            let raw = File::options().read(true).write(true).open(&file.path).unwrap();
            let end = raw.metadata().unwrap().len();
            [end - 1, end - 1 - 30 * 4096].into_iter().for_each(|at| raw.write_all_at(&[1], at).unwrap());
            assert_eq!(one::<i64>(&db, "SELECT sum(padding != zeroblob(900)) FROM ledger"), 2);
        }
    }
}
