//! A table whose every row follows from the number of commits, so that any stale page shows.

use rusqlite::Connection;

use crate::support::{one, run};

const ROWS: i64 = 240;
/// Rows are dealt into so many stripes, ten at a time, and each commit rewrites the next stripe.
const STRIPES: i64 = 8;

pub(crate) fn create(db: &Connection, page_size: usize, journal: &str) {
    run(
        db,
        &format!(
            "PRAGMA page_size = {page_size}; PRAGMA journal_mode = {journal};
             CREATE TABLE head(commits); INSERT INTO head VALUES (0);
             CREATE TABLE ledger(id INTEGER PRIMARY KEY, stamp, padding);
             WITH RECURSIVE n(id) AS (VALUES (0) UNION ALL SELECT id + 1 FROM n WHERE id < {ROWS} - 1)
             INSERT INTO ledger SELECT id, 0, zeroblob(900) FROM n"
        ),
    );
}

/// One commit's changes, without `BEGIN` and `COMMIT`.
pub(crate) fn change() -> String {
    format!(
        "UPDATE head SET commits = commits + 1;
         UPDATE ledger SET stamp = (SELECT commits FROM head)
         WHERE id / 10 % {STRIPES} = (SELECT commits FROM head) % {STRIPES};"
    )
}

pub(crate) fn commit_sql() -> String {
    format!("BEGIN IMMEDIATE; {} COMMIT;", change())
}

#[track_caller]
pub(crate) fn commit(db: &Connection) {
    run(db, &commit_sql());
}

/// Reads every row in one statement, checks it, and gives the number of commits.
#[track_caller]
pub(crate) fn audit(db: &Connection) -> i64 {
    let right = format!(
        "stamp = max(0, commits - (commits + {STRIPES} - id / 10 % {STRIPES}) % {STRIPES})"
    );
    let found: String =
        one(db, &format!("SELECT commits || ' ' || sum({right}) FROM head, ledger"));
    let (commits, right) = found.split_once(' ').unwrap();
    assert_eq!(right.parse(), Ok(ROWS), "some rows are not those of commit {commits}");
    commits.parse().unwrap()
}
