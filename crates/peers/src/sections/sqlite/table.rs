//! A contender's database: one table whose rows can be checked.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use rusqlite::Connection;

use crate::bench::Bench;
use crate::case::Case;

pub const NAMES: [&str; 3] = ["numapool", "stock", "stock, mmap_size"];

const BODY: usize = 200;
/// So many rows fill one of SQLite's 4 KiB pages.
pub const ROWS_PER_PAGE: u64 = 19;

/// Each contender has a file of its own, or the others would be outside writers to it.
pub struct Table {
    pub path: PathBuf,
    uri: String,
    pragmas: String,
}

impl Table {
    /// For this one of [`NAMES`], with these keys.
    pub fn create(
        bench: &Bench,
        who: usize,
        journal: &str,
        ids: impl Iterator<Item = u64>,
    ) -> Result<Self> {
        let bytes = bench.options.bytes();
        let path = bench.scratch(&format!("sqlite-{who}.db"));
        let db = Connection::open(&path)?;
        db.execute_batch(
            "PRAGMA page_size = 4096; CREATE TABLE t(id INTEGER PRIMARY KEY, body BLOB, n)",
        )?;
        insert(&db, ids)?;
        db.pragma_update(None, "journal_mode", journal)?;
        // SQLite reads `%`, `?` and `#` in a URI's path.
        let name =
            path.to_string_lossy().replace('%', "%25").replace('?', "%3f").replace('#', "%23");
        let vfs = if who == 0 { "numapool" } else { "unix" };
        let uri = format!("file:{name}?vfs={vfs}&mapped_writers=0&pool_size={}", bytes + bytes / 4);
        let mut pragmas = "PRAGMA synchronous = NORMAL;".to_owned();
        pragmas.extend((who == 2).then(|| format!("PRAGMA mmap_size = {}", 2 * bytes)));
        Ok(Self { path, uri, pragmas })
    }

    pub fn connect(&self) -> Result<Connection> {
        let db = Connection::open(&self.uri)?;
        db.execute_batch(&self.pragmas)?;
        Ok(db)
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

fn body(id: u64) -> [u8; BODY] {
    let mut body = [id as u8; BODY];
    body[..8].copy_from_slice(&id.to_le_bytes());
    body
}

pub fn insert(db: &Connection, ids: impl IntoIterator<Item = u64>) -> Result<()> {
    db.execute_batch("BEGIN")?;
    let mut statement = db.prepare_cached("INSERT INTO t VALUES (?, ?, 2)")?;
    for id in ids {
        statement.execute((id, body(id)))?;
    }
    Ok(db.execute_batch("COMMIT")?)
}

/// Changes a row without changing its length.
pub const UPDATE: &str = "UPDATE t SET n = n % 100 + 2 WHERE id = ";

pub fn update(db: &Connection, ids: impl IntoIterator<Item = u64>) -> Result<()> {
    db.execute_batch("BEGIN IMMEDIATE")?;
    let mut statement = db.prepare_cached(&format!("{UPDATE}?"))?;
    for id in ids {
        ensure!(statement.execute([id])? == 1, "row {id} is missing");
    }
    Ok(db.execute_batch("COMMIT")?)
}

/// Reads every row and checks it. Gives their number.
pub fn scan(db: &Connection) -> Result<u64> {
    let mut statement = db.prepare("SELECT id, body FROM t")?;
    let (mut rows, mut count) = (statement.query([])?, 0);
    while let Some(row) = rows.next()? {
        ensure!(row.get_ref(1)?.as_blob()? == body(row.get(0)?), "a row has the wrong body");
        count += 1;
    }
    Ok(count)
}

/// Reads and checks these rows, in one transaction or each in its own.
pub fn look_up(db: &Connection, ids: &[u64], together: bool) -> Result<()> {
    db.execute_batch(if together { "BEGIN" } else { "" })?;
    let mut statement = db.prepare_cached("SELECT body FROM t WHERE id = ?")?;
    for &id in ids {
        let is_right =
            statement.query_row([id], |row| Ok(row.get_ref(0)?.as_blob()? == body(id)))?;
        ensure!(is_right, "row {id} has the wrong body");
    }
    Ok(db.execute_batch(if together { "COMMIT" } else { "" })?)
}

/// The pool should be `times` as fast as the better of the two stock contenders.
pub fn record(bench: &mut Bench, mut case: Case, times: f64) {
    NAMES[1..].iter().for_each(|peer| case.speed_target(peer, times));
    bench.record(case);
}
