//! SQLite through the pool, against its stock VFS with and without `mmap_size`.

use std::path::Path;
use std::sync::Mutex;
use std::time::Instant;

use anyhow::{Result, ensure};
use fastrand::Rng;
use rusqlite::Connection;

use crate::bench::Bench;
use crate::threads::time_each;

const CONNECTIONS: usize = 8;
const BODY: usize = 200;
/// So many such rows fill one of SQLite's 4 KiB pages.
const ROWS_PER_PAGE: u64 = 19;
const LOOKUPS_PER_TRANSACTION: usize = 500;
const INSERTS_PER_TRANSACTION: usize = 100;

/// Each one's name, VFS, and whether it sets `mmap_size`. All keep SQLite's default cache.
const CONTENDERS: [(&str, &str, bool); 4] = [
    ("numapool", "numapool", false),
    ("numapool, mmap_size", "numapool", true),
    ("stock", "unix", false),
    ("stock, mmap_size", "unix", true),
];

pub fn run(bench: &mut Bench) -> Result<()> {
    numapool_sqlite::register()?;
    let bytes = bench.options.bytes();
    let pool = format!("pool_size={}", bytes + bytes / 4);
    let connect = |path: &Path, who: usize| -> Result<Connection> {
        let (_, vfs, maps) = CONTENDERS[who];
        // SQLite reads `%`, `?` and `#` in a URI's path.
        let path =
            path.to_string_lossy().replace('%', "%25").replace('?', "%3f").replace('#', "%23");
        let db = Connection::open(format!("file:{path}?vfs={vfs}&{pool}"))?;
        db.pragma_update(None, "mmap_size", if maps { 2 * bytes } else { 0 })?;
        db.pragma_update(None, "synchronous", "NORMAL")?;
        Ok(db)
    };
    bench.notice(format!("SQLite {}, in WAL mode with 4 KiB pages", rusqlite::version()));
    lookups(bench, &connect)?;
    inserts(bench, &connect)
}

type Connect<'a> = &'a dyn Fn(&Path, usize) -> Result<Connection>;

fn body(id: u64) -> [u8; BODY] {
    let mut body = [id as u8; BODY];
    body[..8].copy_from_slice(&id.to_le_bytes());
    body
}

fn insert(db: &Connection, ids: impl IntoIterator<Item = u64>) -> Result<()> {
    db.execute_batch("BEGIN")?;
    let mut statement = db.prepare_cached("INSERT INTO t VALUES (?, ?)")?;
    for id in ids {
        statement.execute((id, body(id)))?;
    }
    Ok(db.execute_batch("COMMIT")?)
}

fn create(path: &Path, ids: impl IntoIterator<Item = u64>) -> Result<()> {
    let db = Connection::open(path)?;
    db.execute_batch("PRAGMA page_size = 4096; CREATE TABLE t(id INTEGER PRIMARY KEY, body BLOB)")?;
    insert(&db, ids)?;
    Ok(db.pragma_update(None, "journal_mode", "WAL")?)
}

/// Reads every row and checks it. Gives their number.
fn scan(db: &Connection) -> Result<u64> {
    let mut statement = db.prepare("SELECT id, body FROM t")?;
    let (mut rows, mut count) = (statement.query([])?, 0);
    while let Some(row) = rows.next()? {
        ensure!(row.get_ref(1)?.as_blob()? == body(row.get(0)?), "a row has the wrong body");
        count += 1;
    }
    Ok(count)
}

fn look_up(db: &Connection, ids: &[u64], together: bool) -> Result<()> {
    db.execute_batch(if together { "BEGIN" } else { "" })?;
    let mut statement = db.prepare_cached("SELECT body FROM t WHERE id = ?")?;
    for &id in ids {
        let is_right =
            statement.query_row([id], |row| Ok(row.get_ref(0)?.as_blob()? == body(id)))?;
        ensure!(is_right, "row {id} has the wrong body");
    }
    Ok(db.execute_batch(if together { "COMMIT" } else { "" })?)
}

fn lookups(bench: &mut Bench, connect: Connect) -> Result<()> {
    let (path, rows) = (bench.scratch("lookups.db"), bench.options.bytes() / 4096 * ROWS_PER_PAGE);
    create(&path, 0..rows)?;
    let mut crews = Vec::new();
    for (who, (_, vfs, maps)) in CONTENDERS.into_iter().enumerate() {
        let mut crew = Vec::new();
        for _ in 0..CONNECTIONS {
            let db = connect(&path, who)?;
            // Each connection has a mapping of its own, whose page faults should not be timed.
            let is_cold = crew.is_empty() || (vfs == "unix" && maps);
            ensure!(!is_cold || scan(&db)? == rows, "rows are missing");
            crew.push(Mutex::new(db));
        }
        crews.push(crew);
    }

    let pool = numapool_sqlite::pool().expect("a database is open through it");
    let mib = path.metadata()?.len() >> 20;
    let batches = (bench.options.ops() / 10 / LOOKUPS_PER_TRANSACTION).max(8);
    for (together, manner) in
        [(true, "inside read transactions"), (false, "each its own transaction")]
    {
        let prepare = |round| {
            let mut rng = Rng::with_seed(round);
            let mut ids =
                || (0..LOOKUPS_PER_TRANSACTION).map(|_| rng.u64(..rows)).collect::<Vec<_>>();
            let work = |connection| (0..batches).map(|_| (connection, ids())).collect::<Vec<_>>();
            (0..CONNECTIONS).map(work).collect::<Vec<_>>()
        };
        let title = format!("point look-ups in {mib} MiB, {CONNECTIONS} connections, {manner}");
        let before = pool.counters();
        let names = CONTENDERS.map(|(name, ..)| name);
        let mut case = bench.interleave(title, "ns", &names, prepare, |work, who| {
            let per_batch = time_each(work, |batches| {
                for (connection, ids) in batches {
                    look_up(&crews[who][*connection].lock().unwrap(), ids, together).unwrap();
                }
            });
            Ok(per_batch / (LOOKUPS_PER_TRANSACTION * CONNECTIONS) as f64)
        })?;
        let after = pool.counters();
        ensure!(after.hits > before.hits, "the pool served nothing");
        case.notes.push(format!(
            "wall time over all connections' look-ups; the pool missed {} times",
            after.misses - before.misses
        ));
        if together {
            case.speed_target("stock", 1.5);
        }
        bench.record(case);
    }
    drop(crews);
    Ok(std::fs::remove_file(path)?)
}

/// Each contender has its own file. Odd keys go in at random between the even ones.
fn inserts(bench: &mut Bench, connect: Connect) -> Result<()> {
    let rows = bench.options.bytes() / 16 / 4096 * ROWS_PER_PAGE;
    let mut writers = Vec::new();
    for who in 0..CONTENDERS.len() {
        let path = bench.scratch(&format!("inserts-{who}.db"));
        create(&path, (0..rows).map(|row| 2 * row))?;
        writers.push(connect(&path, who)?);
        scan(&writers[who])?;
    }
    let mut ids: Vec<_> = (0..rows).map(|row| 2 * row + 1).collect();
    Rng::with_seed(0).shuffle(&mut ids);
    let rounds = bench.options.rounds() + 1;
    let each = (bench.options.ops() / 30).min(ids.len() / rounds);

    let title =
        format!("random inserts into {rows} rows, {INSERTS_PER_TRANSACTION} to a transaction");
    let prepare = |round| &ids[round as usize * each..][..each];
    let names = CONTENDERS.map(|(name, ..)| name);
    let mut case = bench.interleave(title, "ns", &names, prepare, |ids, who| {
        let start = Instant::now();
        for ids in ids.chunks(INSERTS_PER_TRANSACTION) {
            insert(&writers[who], ids.iter().copied())?;
        }
        Ok(start.elapsed().as_nanos() as f64 / each as f64)
    })?;
    for db in &writers {
        ensure!(scan(db)? == rows + (rounds * each) as u64, "rows are missing");
    }
    case.notes.push("one connection, synchronous = NORMAL, automatic checkpoints included".into());
    bench.record(case);
    Ok(())
}
