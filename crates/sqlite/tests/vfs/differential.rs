//! Seeded random SQL through a pool far smaller than the database, against the stock VFS.

use std::fs;
use std::time::Duration;

use fastrand::Rng;
use rusqlite::Connection;
use rusqlite::backup::Backup;
use rusqlite::types::Value;

use crate::support::{Scratch, assert_intact, one, run, stat};

const JOURNALS: [&str; 6] = ["delete", "truncate", "persist", "memory", "off", "wal"];

fn insert(rng: &mut Rng, rows: u32) -> String {
    let (seed, width) = (rng.u32(..1 << 20), [40, 700, 3000][rng.usize(..3)]);
    format!(
        "WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < {rows})
         INSERT OR REPLACE INTO t SELECT ({seed} + i * 7919) % 4000, ({seed} * i) % 997,
             printf('%d%.*c', i + {seed}, {width} + i % 50, char(97 + i % 26)) FROM n"
    )
}

fn statement(rng: &mut Rng) -> String {
    let (id, key) = (rng.u32(..4000), rng.u32(..997));
    match rng.u32(..10) {
        0..3 => insert(rng, 30),
        3 => format!("DELETE FROM t WHERE id BETWEEN {id} AND {id} + 300"),
        4 => format!(
            "UPDATE t SET body = body || id, key = key + 1 WHERE key BETWEEN {key} AND {key} + 40"
        ),
        5 => format!(
            "INSERT OR IGNORE INTO t SELECT id + 1, key, body FROM t WHERE key > {key} LIMIT 20"
        ),
        6 | 7 => format!("SELECT * FROM t WHERE key BETWEEN {key} AND {key} + 60 ORDER BY key, id"),
        _ => format!("SELECT * FROM t WHERE id > {id} LIMIT 40"),
    }
}

fn step(rng: &mut Rng, journal: &str) -> Vec<String> {
    match rng.u32(..24) {
        0 => vec!["VACUUM".into()],
        1 | 2 => vec!["PRAGMA incremental_vacuum".into()],
        3..6 => vec![format!(
            "PRAGMA wal_checkpoint({})",
            ["PASSIVE", "RESTART", "TRUNCATE"][rng.usize(..3)]
        )],
        6..12 => {
            // Without a journal, what a rollback does is undefined.
            let mut undo = |sql: &str, keep: &str| {
                if journal != "off" && rng.bool() { sql.into() } else { keep.into() }
            };
            let (inner, outer) = (undo("ROLLBACK TO s", "RELEASE s"), undo("ROLLBACK", "COMMIT"));
            let [a, b, c] = [(); 3].map(|()| statement(rng));
            vec!["BEGIN".into(), a, "SAVEPOINT s".into(), b, inner, c, outer]
        }
        _ => vec![statement(rng)],
    }
}

fn rows(db: &Connection, sql: &str) -> Vec<Vec<Value>> {
    let mut statement = db.prepare(sql).unwrap();
    let columns = statement.column_count();
    let rows = statement.query_map([], |row| (0..columns).map(|index| row.get(index)).collect());
    rows.unwrap().collect::<Result<_, _>>().unwrap_or_else(|error| panic!("{sql}: {error}"))
}

fn compare(pool: &str, page_size: usize, journal: &str, seed: u64) {
    println!("{pool}, pages of {page_size}, {journal}, seed {seed}");
    let (rng, ours, theirs) = (&mut Rng::with_seed(seed), Scratch::new(), Scratch::new());
    let pairs = [(); 2].map(|()| [ours.pooled_with(pool), theirs.stock()]);
    let both = |pair: usize, sql: &str| {
        assert!(rows(&pairs[pair][0], sql) == rows(&pairs[pair][1], sql), "{sql}");
    };
    both(0, &format!("PRAGMA page_size = {page_size}"));
    both(0, &format!("PRAGMA auto_vacuum = {}", seed % 3));
    both(0, "CREATE TABLE t(id INTEGER PRIMARY KEY, key, body)");
    both(0, "CREATE INDEX by_key ON t(key)");
    for pair in 0..2 {
        both(pair, &format!("PRAGMA journal_mode = {journal}"));
        both(pair, "PRAGMA wal_autocheckpoint = 50");
    }
    both(1, "PRAGMA mmap_size = 100000000");
    both(0, "INSERT INTO t VALUES (-1, -1, zeroblob(500000))");
    both(0, &insert(rng, 300));
    for _ in 0..30 {
        let pair = rng.usize(..2);
        step(rng, journal).iter().for_each(|sql| both(pair, sql));
    }
    both(0, "SELECT * FROM t");
    pairs.iter().for_each(|[ours, _]| assert_intact(ours));
    drop(pairs);
    let [ours, theirs] = [ours, theirs].map(|file| fs::read(&file.path).unwrap());
    assert!(ours == theirs, "the files differ");
    assert!(ours.len() as u64 > 3 * stat::<u64>("size"));
}

fn compare_all(pool: &str, page_sizes: &[usize], journals: &[&str]) {
    for (seed, (page_size, journal)) in
        page_sizes.iter().flat_map(|&size| journals.iter().map(move |j| (size, j))).enumerate()
    {
        compare(pool, page_size, journal, (seed + page_size) as u64);
    }
    assert!(stat::<u64>("hits") > 1000 && stat::<u64>("misses") > 1000);
    assert_eq!(stat::<u64>("errors"), 0);
}

const SMALL: &str = "pool_size=128KiB&pool_page_size=4096";

isolated! {
    fn small_pages_in_every_journal_mode() {
        compare_all(SMALL, &[512, 1024, 2048, 4096], &JOURNALS);
    }

    fn large_pages_in_every_journal_mode() {
        compare_all(SMALL, &[8192, 16384, 32768, 65536], &JOURNALS);
    }

    fn the_smallest_pool() {
        compare_all("pool_size=8KiB&pool_page_size=512", &[512, 4096], &["delete", "wal"]);
    }

    fn backups_go_both_ways_and_vacuum_changes_the_page_size() {
        let (source, copy) = (Scratch::new(), Scratch::new());
        let (from, mut to) = (source.pooled(), copy.pooled());
        run(&from, "CREATE TABLE t(id INTEGER PRIMARY KEY, key, body)");
        let rng = &mut Rng::with_seed(1);
        for page_size in [65536, 512, 8192, 1024, 4096] {
            run(&from, &format!("DELETE FROM t WHERE id % 2; {}", insert(rng, 200)));
            run(&from, &format!("PRAGMA page_size = {page_size}; VACUUM"));
            Backup::new(&from, &mut to).unwrap().run_to_completion(7, Duration::ZERO, None).unwrap();
            for (file, db) in [(&source, &from), (&copy, &to)] {
                assert_intact(db);
                assert!(rows(db, "SELECT * FROM t") == rows(&source.stock(), "SELECT * FROM t"));
                let pages: u64 = one(db, "PRAGMA page_count");
                assert_eq!(fs::metadata(&file.path).unwrap().len(), pages * page_size);
            }
        }
        let third = Scratch::new();
        run(&to, &format!("VACUUM INTO '{0}'; ATTACH '{0}' AS third", third.path.display()));
        assert!(rows(&to, "SELECT * FROM third.t") == rows(&from, "SELECT * FROM t"));
        assert_eq!(one::<u64>(&to, "SELECT count(*) FROM numapool_files WHERE resident > 0"), 3);
    }
}
