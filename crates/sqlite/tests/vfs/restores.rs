//! The file changes behind SQLite's back. Each story is told on the stock VFS too, as the control.

use std::os::fd::AsRawFd;
use std::path::Path;
use std::time::Duration;
use std::{fs, ptr, thread};

use rusqlite::Connection;

use crate::kernel;
use crate::support::{Scratch, command, growth, one, open, run, succeed};

/// Shell commands that put the backup `$1` in the place of the database `$2`.
const COPY: &str = "cp $1 $2";
const COPY_WITH_TIMES: &str = "touch -r $2 $1 && cp -p $1 $2";
const OVERWRITE: &str = "dd if=$1 of=$2 conv=notrunc status=none";
const RENAME: &str = "mv $1 $2";

const ROWS: usize = 200;
/// This row's page has left a connection's own cache by the end of a scan.
const PROBE: &str = "SELECT word FROM t WHERE id = 100";
const SCAN: &str = "SELECT sum(word = 'old') || ' old, ' || sum(word = 'new') || ' new' FROM t";

/// A database of old rows, and a backup of new ones with the same counters.
struct Site {
    file: Scratch,
    backup: Scratch,
    vfs: &'static str,
    method: &'static str,
}

impl Site {
    fn new(vfs: &'static str, journal: &str, method: &'static str, backup_rows: usize) -> Self {
        let [file, backup] = [("old", ROWS), ("new", backup_rows)].map(|(word, rows)| {
            let file = Scratch::new();
            let sql = format!(
                "PRAGMA journal_mode = {journal};
                 CREATE TABLE t(id INTEGER PRIMARY KEY, word, padding); CREATE TABLE notes(x);
                 WITH RECURSIVE n(id) AS (VALUES (1) UNION ALL SELECT id + 1 FROM n WHERE id < {rows})
                 INSERT INTO t SELECT id, '{word}', zeroblob(900) FROM n"
            );
            run(&file.stock(), &sql);
            file
        });
        Self { file, backup, vfs, method }
    }

    /// A connection that has read every row.
    fn warm(&self, parameters: &str, sql: &str) -> Connection {
        let db = self.connect(parameters);
        run(&db, sql);
        assert_eq!(one::<String>(&db, SCAN), "200 old, 0 new");
        db
    }

    fn connect(&self, parameters: &str) -> Connection {
        open(&self.file.path, &format!("vfs={}&{parameters}", self.vfs)).unwrap()
    }

    /// In another process, since closing the file in this one would drop its locks.
    fn restore(&self) {
        shell(self.method, [&self.backup.path, &self.file.path]);
    }

    /// What a new connection finds.
    fn scan(&self) -> String {
        one(&self.connect(""), SCAN)
    }
}

fn shell(script: &str, paths: [&Path; 2]) {
    succeed(command("sh").args(["-c", script, "sh"]).args(paths));
}

type Story = fn(&Site) -> String;

/// Each ends with what a connection reads after the restore.
const STORIES: [(&str, Story); 13] = [
    ("no connection is open", |site| {
        drop(site.warm("", ""));
        site.restore();
        site.scan()
    }),
    ("one idles, and a new one updates", |site| {
        let idle = site.warm("", "");
        site.restore();
        run(&site.connect(""), "UPDATE t SET padding = 0 WHERE id % 10 = 0");
        drop(idle);
        one(&site.file.stock(), SCAN)
    }),
    ("all are read-only", |site| {
        let _idle = site.warm("mode=ro", "");
        site.restore();
        one(&site.connect("mode=ro"), SCAN)
    }),
    ("all are immutable", |site| {
        let _idle = site.warm("immutable=1", "");
        site.restore();
        one(&site.connect("immutable=1"), SCAN)
    }),
    ("we have just committed", |site| {
        let _idle = site.warm("", "INSERT INTO notes VALUES (1)");
        site.restore();
        site.scan()
    }),
    ("we have just checkpointed", |site| {
        let idle = site.warm("", "");
        run(&idle, "INSERT INTO notes VALUES (1); PRAGMA wal_checkpoint(TRUNCATE)");
        site.restore();
        site.scan()
    }),
    ("our commit and checkpoint follow", |site| {
        let db = site.warm("", "");
        run(&db, "BEGIN; INSERT INTO notes VALUES (1)");
        site.restore();
        run(&db, "COMMIT; PRAGMA wal_checkpoint");
        one(&site.connect(""), PROBE)
    }),
    ("our checkpoint follows", |site| {
        let db = site.warm("", "INSERT INTO notes VALUES (1)");
        site.restore();
        run(&db, "PRAGMA wal_checkpoint");
        site.scan()
    }),
    ("an exclusive writer closes", |site| {
        let db = site.warm("", "PRAGMA locking_mode = exclusive; INSERT INTO notes VALUES (1)");
        site.restore();
        drop(db);
        site.scan()
    }),
    ("a new transaction begins", |site| probe_after_restore(site, "", "")),
    ("a transaction is open", |site| probe_after_restore(site, "", "BEGIN")),
    ("an immutable connection goes on", |site| probe_after_restore(site, "immutable=1", "")),
    ("an exclusive connection goes on", |site| {
        probe_after_restore(site, "", "PRAGMA locking_mode = exclusive; PRAGMA mmap_size = 9999999")
    }),
];

fn probe_after_restore(site: &Site, parameters: &str, sql: &str) -> String {
    let db = site.warm(parameters, sql);
    site.restore();
    one(&db, PROBE)
}

/// Tells a story on both VFSs, and gives the ending that they share.
#[track_caller]
fn compare(name: &str, journal: &str, method: &'static str, rows: usize, story: Story) -> String {
    let [stock, pooled] =
        ["unix", "numapool"].map(|vfs| story(&Site::new(vfs, journal, method, rows)));
    assert_eq!(pooled, stock, "{name}: {journal}, `{method}`, {rows} rows");
    stock
}

fn tell_every_story(methods: &[&'static str]) {
    for (name, story) in STORIES {
        for journal in ["delete", "wal"] {
            for method in methods {
                let ending = compare(name, journal, method, ROWS, story);
                assert!(ending == "new" || ending == "0 old, 200 new", "{name}: {ending}");
            }
        }
    }
}

/// Leaves the two copies of the index's header unequal, as a writer does that dies between them.
fn tear_index(site: &Site) {
    let tear = "dd if=$1 of=$2-shm bs=1 seek=88 count=8 conv=notrunc status=none";
    shell(tear, [Path::new("/dev/zero"), &site.file.path]);
}

isolated! {
    fn a_backup_is_copied_over() {
        tell_every_story(&[COPY, COPY_WITH_TIMES, OVERWRITE]);
    }

    fn a_backup_is_copied_over_within_one_tick() {
        kernel::coarsen_file_times();
        tell_every_story(&[COPY, COPY_WITH_TIMES, OVERWRITE]);
    }

    fn a_backup_is_copied_over_within_one_tick_without_inotify() {
        kernel::coarsen_file_times();
        kernel::refuse_inotify();
        tell_every_story(&[OVERWRITE]);
    }

    fn a_backup_has_another_size_or_journal_mode() {
        for (journal, other) in [("delete", "wal"), ("wal", "delete")] {
            for rows in [ROWS - 50, ROWS + 50] {
                for (name, story) in &STORIES[..4] {
                    assert_eq!(compare(name, journal, COPY, rows, *story), format!("0 old, {rows} new"));
                }
            }
            let [stock, pooled] = ["unix", "numapool"].map(|vfs| {
                let site = Site::new(vfs, journal, COPY, ROWS);
                run(&site.backup.stock(), &format!("PRAGMA journal_mode = {other}"));
                let idle = site.warm("", "");
                site.restore();
                [site.scan(), one(&idle, PROBE)]
            });
            assert_eq!(stock, ["0 old, 200 new", "new"]);
            assert_eq!(pooled, stock);
        }
    }

    fn a_backup_is_renamed_over_and_the_old_file_is_then_written() {
        for journal in ["delete", "wal"] {
            let ending = compare("renamed", journal, RENAME, ROWS, |site| {
                let idle = site.warm("", "");
                let link = site.file.path.with_extension("link");
                fs::hard_link(&site.file.path, &link).unwrap();
                site.restore();
                let before = [site.scan(), one(&idle, SCAN)].join("; ");
                shell(COPY, [&site.file.path, &link]);
                format!("{before}; {}", one::<String>(&idle, PROBE))
            });
            assert_eq!(ending, "0 old, 200 new; 200 old, 0 new; new");
        }
    }

    /// The order is that of `cp app.db* …`, so for a moment the index belongs to another WAL.
    fn a_backup_is_copied_over_with_its_wal_and_read_meanwhile() {
        fn story(site: &Site, shares_frames: bool) -> String {
            let [file, backup] = [&site.file.path, &site.backup.path].map(AsRef::as_ref);
            let copy = |suffix, paths| shell(&format!("dd if=$1{suffix} of=$2{suffix} conv=notrunc"), paths);
            let _idle = site.warm("", "UPDATE t SET padding = randomblob(900)");
            if shares_frames {
                ["", "-wal"].into_iter().for_each(|suffix| copy(suffix, [file, backup]));
            }
            succeed(&mut site.file.shell("UPDATE t SET word = 'bad'"));
            let keeps_its_wal = site.backup.stock();
            run(&keeps_its_wal, "UPDATE t SET word = 'new', padding = randomblob(900)");
            ["", "-shm"].into_iter().for_each(|suffix| copy(suffix, [backup, file]));
            let meanwhile = site.scan();
            copy("-wal", [backup, file]);
            format!("{meanwhile}; {}", site.scan())
        }
        let stories: [Story; 2] = [|site| story(site, false), |site| story(site, true)];
        for story in stories {
            assert!(compare("with its WAL", "wal", "", ROWS, story).ends_with("; 0 old, 200 new"));
        }
    }

    /// No event tells of these writes.
    fn a_backup_is_copied_through_a_mapping() {
        for journal in ["delete", "wal"] {
            let ending = compare("mapped", journal, "", ROWS, |site| {
                let idle = site.warm("", "");
                run(&idle, "INSERT INTO notes VALUES (1); PRAGMA wal_checkpoint(TRUNCATE)");
                thread::sleep(Duration::from_millis(20));
                let bytes = fs::read(&site.backup.path).unwrap();
                let file = fs::File::options().read(true).write(true).open(&site.file.path).unwrap();
                // SAFETY: the two files are equally long, and the mapping is ours alone.
                unsafe {
                    let (len, fd) = (bytes.len(), file.as_raw_fd());
                    let at = libc::mmap(ptr::null_mut(), len, libc::PROT_WRITE, libc::MAP_SHARED, fd, 0);
                    assert_ne!(at, libc::MAP_FAILED);
                    ptr::copy_nonoverlapping(bytes.as_ptr(), at.cast(), len);
                    libc::munmap(at, len);
                }
                site.scan()
            });
            assert_eq!(ending, "0 old, 200 new");
        }
    }

    /// The spill has taken the exclusive lock and written, so the commit is not our first write.
    fn a_backup_is_copied_over_between_two_of_our_writes() {
        kernel::coarsen_file_times();
        let ending = compare("spilled", "delete", OVERWRITE, ROWS, |site| {
            let db = site.warm("", "");
            run(&db, "BEGIN; UPDATE t SET word = 'own' WHERE id <= 80");
            site.restore();
            run(&db, "COMMIT");
            one(&site.connect(""), PROBE)
        });
        assert_eq!(ending, "new");
    }

    fn a_file_that_has_long_been_quiet_keeps_its_pages_until_it_is_copied_over() {
        let sites = ["delete", "wal"].map(|journal| Site::new("numapool", journal, OVERWRITE, ROWS));
        let _idle = sites.each_ref().map(|site| site.warm("", ""));
        thread::sleep(Duration::from_millis(3100));
        for site in &sites {
            assert_eq!(growth("misses", || assert_eq!(site.scan(), "200 old, 0 new")), 0);
            site.restore();
            assert_eq!(site.scan(), "0 old, 200 new");
        }
    }

    /// Recovery of an empty log gives the salt and the count that we saw at first.
    fn the_index_is_recovered_to_an_earlier_version() {
        const UPDATE: &str = "UPDATE t SET word = 'new'; PRAGMA wal_checkpoint(TRUNCATE)";
        kernel::coarsen_file_times();
        let by_another: Story = |site| {
            let _idle = site.warm("", "");
            succeed(&mut site.file.shell(UPDATE));
            tear_index(site);
            succeed(&mut site.file.shell(PROBE));
            site.scan()
        };
        let by_us: Story = |site| {
            let _idle = site.warm("", "");
            succeed(&mut site.file.shell(UPDATE));
            tear_index(site);
            site.scan()
        };
        for (name, story) in [("by another", by_another), ("by us", by_us)] {
            assert_eq!(compare(name, "wal", "", ROWS, story), "0 old, 200 new");
        }
    }
}
