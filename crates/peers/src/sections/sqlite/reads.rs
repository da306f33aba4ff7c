//! Reading a large database in WAL mode, alone and beside writers.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use numapool::Pool;
use rusqlite::Connection;

use super::table::{NAMES, ROWS_PER_PAGE, Table, UPDATE, look_up, record, scan, update};
use crate::bench::Bench;
use crate::threads::time_each;

const CONNECTIONS: usize = 8;
const LOOKUPS_PER_TRANSACTION: usize = 500;
const LOOKUPS_PER_CHECKPOINT: usize = 10_000;
const REQUESTS_PER_WRITE: usize = 20;
const MANNERS: [(bool, &str); 2] =
    [(true, "inside read transactions"), (false, "each its own transaction")];

struct Reads {
    tables: Vec<Table>,
    rows: u64,
}

pub fn run(bench: &mut Bench) -> Result<()> {
    let rows = bench.options.bytes() / 4096 * ROWS_PER_PAGE;
    let tables = (0..NAMES.len()).map(|who| Table::create(bench, who, "WAL", 0..rows));
    let reads = Reads { tables: tables.collect::<Result<_>>()?, rows };
    reads.scans(bench)?;
    // A process that has made many commits of its own loses its cache to the first from outside, once.
    reads.outside_writer(bench)?;
    reads.lookups(bench)?;
    reads.requests(bench)
}

fn pool() -> Pool {
    numapool_sqlite::pool().expect("a database is open through it")
}

impl Reads {
    fn ids(&self, rng: &mut Rng, count: usize) -> Vec<u64> {
        (0..count).map(|_| rng.u64(..self.rows)).collect()
    }

    /// A connection that has read every page, so that a mapping's first faults are not timed.
    fn warm(&self, who: usize) -> Result<Connection> {
        let db = self.tables[who].connect()?;
        ensure!(db.query_row("SELECT count(*) FROM t", [], |row| row.get(0)) == Ok(self.rows));
        Ok(db)
    }

    fn warm_each(&self) -> Result<Vec<Connection>> {
        (0..NAMES.len()).map(|who| self.warm(who)).collect()
    }

    fn scans(&self, bench: &mut Bench) -> Result<()> {
        let connections = self.warm_each()?;
        let title = format!("a full scan of {} rows", self.rows);
        let case = bench.interleave(title, "ns", &NAMES, drop, |(), who| {
            let start = Instant::now();
            ensure!(scan(&connections[who])? == self.rows, "rows are missing");
            Ok(start.elapsed().as_nanos() as f64 / self.rows as f64)
        })?;
        record(bench, case, 1.0);
        Ok(())
    }

    fn lookups(&self, bench: &mut Bench) -> Result<()> {
        let crew = |who| (0..=CONNECTIONS).map(|_| self.warm(who).map(Mutex::new)).collect();
        let crews: Vec<Vec<_>> = (0..NAMES.len()).map(crew).collect::<Result<_>>()?;
        let pool = pool();
        let batches = (bench.options.ops() / 10 / LOOKUPS_PER_TRANSACTION).max(8);
        let prepare = |round| {
            let rng = &mut Rng::with_seed(round);
            let mut batch = |connection| (connection, self.ids(rng, LOOKUPS_PER_TRANSACTION));
            let work = |connection| (0..batches).map(|_| batch(connection)).collect::<Vec<_>>();
            (0..CONNECTIONS).map(work).collect::<Vec<_>>()
        };
        for (has_writer, (together, manner)) in
            [false, true].into_iter().flat_map(|has_writer| MANNERS.map(|it| (has_writer, it)))
        {
            let beside = if has_writer { ", beside one that commits all the time" } else { "" };
            let title = format!("point look-ups, {CONNECTIONS} connections, {manner}{beside}");
            let (before, mut rng) = (pool.counters(), Rng::with_seed(0));
            let mut commits = [(0, 0.0); NAMES.len()];
            let mut case = bench.interleave(title, "ns", &NAMES, prepare, |work, who| {
                let (crew, writes) = (&crews[who], AtomicBool::new(has_writer));
                let start = Instant::now();
                let per_batch = thread::scope(|scope| {
                    scope.spawn(|| {
                        while writes.load(Ordering::Relaxed) {
                            let db = crew[CONNECTIONS].lock().unwrap();
                            update(&db, [rng.u64(..self.rows)]).unwrap();
                            commits[who].0 += 1;
                        }
                    });
                    let readers = scope.spawn(|| {
                        time_each(work, |batches| {
                            for (connection, ids) in batches {
                                look_up(&crew[*connection].lock().unwrap(), ids, together).unwrap();
                            }
                        })
                    });
                    let outcome = readers.join();
                    writes.store(false, Ordering::Relaxed);
                    outcome.ok().context("a reader failed")
                })?;
                commits[who].1 += start.elapsed().as_secs_f64();
                crew[0].lock().unwrap().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
                Ok(per_batch / (LOOKUPS_PER_TRANSACTION * CONNECTIONS) as f64)
            })?;
            let after = pool.counters();
            ensure!(after.hits > before.hits, "the pool served nothing");
            case.notes.push(format!(
                "wall time over all connections' look-ups; the pool loaded {} pages",
                after.misses - before.misses
            ));
            let rates = commits.map(|(count, seconds)| (f64::from(count) / seconds) as u64);
            case.notes.extend(has_writer.then(|| format!("commits a second, in order: {rates:?}")));
            record(bench, case, 1.05);
        }
        Ok(())
    }

    /// The writer is the `sqlite3` shell. Its own time is not counted.
    fn outside_writer(&self, bench: &mut Bench) -> Result<()> {
        let connections = self.warm_each()?;
        let cycles = (bench.options.ops() / 3 / LOOKUPS_PER_CHECKPOINT).max(2);
        let prepare = |round| self.ids(&mut Rng::with_seed(round), cycles * LOOKUPS_PER_CHECKPOINT);
        let title = format!(
            "look-ups, each its own transaction, with an outside commit and checkpoint for each \
             {LOOKUPS_PER_CHECKPOINT}"
        );
        let before = pool().counters().misses;
        let mut case = bench.interleave(title, "ns", &NAMES, prepare, |ids, who| {
            let mut shell = Command::new("sqlite3");
            shell.args(["-init", "/dev/null", "-batch", "-bail"]).arg(&self.tables[who].path);
            let shell = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
            let mut shell = shell.context("cannot start sqlite3")?;
            let mut answers = BufReader::new(shell.stdout.take().expect("it is piped")).lines();
            let mut spent = 0;
            for ids in ids.chunks(LOOKUPS_PER_CHECKPOINT) {
                let commands = shell.stdin.as_mut().expect("it is piped");
                writeln!(commands, "{UPDATE}{}; PRAGMA wal_checkpoint;", ids[0])?;
                let answer = answers.next().context("sqlite3 has failed")??;
                ensure!(answer.starts_with("0|"), "the checkpoint was blocked");
                let start = Instant::now();
                look_up(&connections[who], ids, false)?;
                spent += start.elapsed().as_nanos();
            }
            ensure!(shell.wait()?.success(), "sqlite3 has failed");
            Ok(spent as f64 / ids.len() as f64)
        })?;
        case.notes.push(format!("the pool loaded {} pages", pool().counters().misses - before));
        record(bench, case, 1.0);
        Ok(())
    }

    /// No other connection is open, so each request's close is the last.
    fn requests(&self, bench: &mut Bench) -> Result<()> {
        drop(self.warm_each()?);
        let requests = (bench.options.ops() / 500).max(REQUESTS_PER_WRITE);
        for lookups in [10, 100] {
            let prepare = |round| self.ids(&mut Rng::with_seed(round), requests * lookups);
            let title = format!("a connection for each request of {lookups} look-ups, 5% writes");
            let case = bench.interleave(title, "µs", &NAMES, prepare, |ids, who| {
                let start = Instant::now();
                for (request, ids) in ids.chunks(lookups).enumerate() {
                    let db = self.tables[who].connect()?;
                    look_up(&db, ids, false)?;
                    if request % REQUESTS_PER_WRITE == 0 {
                        update(&db, [ids[0]])?;
                    }
                }
                Ok(start.elapsed().as_micros() as f64 / requests as f64)
            })?;
            record(bench, case, 1.3);
        }
        Ok(())
    }
}
