//! A concurrent B+tree with a write-ahead log, full-page images, checkpoints and recovery.
//!
//! `cargo run -p numapool --example btree` fills one from several threads in a temporary directory,
//! drops what the pool had not written, and recovers. `docs/embedding.md` explains it.

mod change;
mod log;
mod node;
mod recovery;
#[cfg(test)]
mod tests;
mod tree;

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use numapool::{BoxError, FileOptions, Pool};

use crate::log::Log;
use crate::node::{Key, LEAST_KEY};
use crate::tree::Tree;

type Result<T> = std::result::Result<T, BoxError>;

const WRITERS: u64 = 4;
const KEYS: u64 = 40_000;

fn main() -> Result<()> {
    let dir = tempfile::tempdir()?;
    for name in ["log", "tree"] {
        File::create_new(dir.path().join(name))?;
    }
    File::open(dir.path())?.sync_all()?;

    let (pool, tree) = open(dir.path())?;
    let checkpoints = fill(&tree)?;
    tree.remove(&key(0))?;
    tree.commit()?;
    println!("{WRITERS} threads wrote {KEYS} keys, beside {checkpoints} checkpoints");
    println!("the tree has {} pages, and the pool {} frames", tree.file.pages(), pool.frames());

    println!("crashing");
    tree.file.abandon()?;
    drop((pool, tree));

    let (pool, tree) = open(dir.path())?;
    let mut found = Vec::new();
    tree.scan(&LEAST_KEY, |key, value| found.push((key, value)))?;
    assert!(found.into_iter().eq((1..KEYS).map(|number| (key(number), number))));
    assert_eq!((tree.get(&key(0))?, tree.get(&key(1))?), (None, Some(1)));
    println!("every committed change is there");
    tree.checkpoint(|| Ok(()))?;
    Ok(pool.close()?)
}

/// Wires the log into a pool, and recovers the tree.
fn open(dir: &Path) -> Result<(Pool, Tree)> {
    let (log, records) = Log::open(numapool::fs::OpenOptions::new().open(dir.join("log"))?)?;
    let log = Arc::new(log);
    let flush = {
        let log = log.clone();
        move |position| Ok(log.flush(position)?)
    };
    let pool = Pool::builder().size(1 << 20).page_size(4096).flush_log(flush).build()?;
    let file = pool.open_with(dir.join("tree"), &FileOptions::new().checksums(true))?;
    println!("redoing {} log records", records.len());
    Ok((pool, Tree::recover(file, log, &records)?))
}

/// Inserts the keys from several threads, and gives the number of checkpoints taken meanwhile.
fn fill(tree: &Tree) -> Result<u32> {
    let write = |writer| -> Result<()> {
        for number in writer * KEYS / WRITERS..(writer + 1) * KEYS / WRITERS {
            tree.insert(&key(number), number)?;
            if number % 100 == 99 {
                tree.commit()?;
            }
        }
        Ok(())
    };
    thread::scope(|scope| {
        let writers: Vec<_> = (0..WRITERS).map(|id| scope.spawn(move || write(id))).collect();
        let mut checkpoints = 0;
        while !writers.iter().all(|writer| writer.is_finished()) {
            tree.checkpoint(|| {
                thread::sleep(Duration::from_millis(1));
                Ok(())
            })?;
            checkpoints += 1;
            thread::sleep(Duration::from_millis(50));
        }
        writers.into_iter().try_for_each(|writer| writer.join().expect("a writer panicked"))?;
        Ok(checkpoints)
    })
}

/// Keys sort as their numbers do.
fn key(number: u64) -> Key {
    let mut key = LEAST_KEY;
    key[..8].copy_from_slice(&number.to_be_bytes());
    key
}
