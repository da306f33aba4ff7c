//! redb on the pool, against its own backend on the kernel's page cache.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use numapool::Pool;
use numapool_redb::Backend;
use numapool_redb::redb::{Database, ReadableDatabase, ReadableTable, TableDefinition};

use crate::bench::Bench;

const TABLE: TableDefinition<u64, &[u8]> = TableDefinition::new("values");
/// Each one's name, whether it is on the pool, and whether redb's own cache holds all the data
/// or a sixteenth of it.
const CONTENDERS: [(&str, bool, bool); 4] = [
    ("numapool, small cache", true, false),
    ("stock, small cache", false, false),
    ("numapool, whole cache", true, true),
    ("stock, whole cache", false, true),
];
const PUTS_PER_COMMIT: usize = 100;

pub fn run(bench: &mut Bench) -> Result<()> {
    [200, 60_000].into_iter().try_for_each(|len| compare(bench, len))
}

fn put(db: &Database, keys: impl IntoIterator<Item = u64>, len: usize) -> Result<()> {
    let transaction = db.begin_write()?;
    let (mut table, mut value) = (transaction.open_table(TABLE)?, vec![0; len]);
    for key in keys {
        value[len - 8..].copy_from_slice(&key.to_le_bytes());
        table.insert(key, &value[..])?;
    }
    drop(table);
    Ok(transaction.commit()?)
}

fn get(db: &Database, keys: impl IntoIterator<Item = u64>) -> Result<()> {
    let table = db.begin_read()?.open_table(TABLE)?;
    for key in keys {
        let value = table.get(key)?.context("a key is missing")?;
        ensure!(value.value().ends_with(&key.to_le_bytes()), "key {key} has the wrong value");
    }
    Ok(())
}

fn compare(bench: &mut Bench, len: usize) -> Result<()> {
    let bytes = bench.options.bytes() as usize / 4;
    let (keys, room) = ((bytes / len) as u64, 3 * bytes);
    let path = |who: usize| bench.scratch(&format!("{len}-{who}.redb"));
    let (paths, mut databases) = ([0, 1, 2, 3].map(path), Vec::new());
    for ((_, is_pooled, is_whole), path) in CONTENDERS.into_iter().zip(&paths) {
        let mut builder = Database::builder();
        builder.set_cache_size(if is_whole { room } else { bytes / 16 });
        let db = if is_pooled {
            let pool = Pool::builder().size(room as u64).page_size(4096).build()?;
            builder.create_with_backend(Backend::create(&pool, path)?)?
        } else {
            builder.create(path)?
        };
        put(&db, 0..keys, len)?;
        get(&db, 0..keys)?;
        databases.push(db);
    }

    let gets = bench.options.ops() / (3 + len / 1000);
    for (name, count) in [("gets", gets), ("durable puts", gets.div_ceil(10))] {
        let prepare = |round| {
            let mut rng = Rng::with_seed(round);
            (0..count).map(|_| rng.u64(..keys)).collect::<Vec<_>>()
        };
        let title = format!("random {name} of {len}-byte values in {} MiB", bytes >> 20);
        let names = CONTENDERS.map(|(name, ..)| name);
        let mut case = bench.interleave(title, "ns", &names, prepare, |keys, who| {
            let (db, start) = (&databases[who], Instant::now());
            if name == "gets" {
                get(db, keys.iter().copied())?;
            } else {
                keys.chunks(PUTS_PER_COMMIT).try_for_each(|keys| put(db, keys.to_vec(), len))?;
            }
            Ok(start.elapsed().as_nanos() as f64 / count as f64)
        })?;
        case.speed_target(names[1], 1.0);
        bench.record(case);
    }
    drop(databases);
    Ok(paths.into_iter().try_for_each(std::fs::remove_file)?)
}
