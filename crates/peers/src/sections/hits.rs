//! Hits: all the data is in every contender.

use anyhow::{Result, ensure};
use numapool_ids::counted;

use crate::bench::Bench;
use crate::case::Case;
use crate::contenders::pool::{BATCH, Pooled};
use crate::contenders::{self, Contender, PEERS, POOL};
use crate::data::PAGE;
use crate::sequence::{Access, Pattern};
use crate::threads::time_each;

type Field<'a> = Vec<(&'static str, &'a dyn Contender)>;

pub fn run(bench: &mut Bench) -> Result<()> {
    let (data, ops) = (bench.data()?, bench.options.ops());
    let pool = Pooled::new(&data, data.pages)?;
    // A sharded cache evicts before it is full, so the peers get room to spare.
    let peers = contenders::peers(bench, &PEERS, data.pages as usize / 4 * 5)?;
    let mut field: Field = vec![(POOL, &pool)];
    field.extend(peers.iter().map(|(name, peer)| (*name, &**peer)));

    let both_halves = |page| [Access::new(page, 0), Access::new(page, PAGE / 2)];
    let everything: Vec<_> = (0..data.pages).flat_map(both_halves).collect();
    for (_, contender) in &field {
        contender.warm(true)?;
        contender.read(&everything);
    }

    let spread_out =
        [("uniform", Pattern::Uniform(data.pages)), ("zipf", Pattern::zipf(data.pages))];
    for (name, pattern) in &spread_out {
        for threads in [1, 2] {
            let mut case = race(bench, name, &field, pattern, threads, ops, |a| pool.read(a))?;
            case.speed_target("quick_cache", 4.0);
            if matches!(pattern, Pattern::Uniform(_)) {
                case.speed_target("hyperclock", 7.0);
            }
            bench.record(case);
        }
    }

    // No peer has a call for batches, so two stand for the rest and read one page at a time.
    let mut few = field.clone();
    few.retain(|(name, _)| [POOL, "array", "quick_cache"].contains(name));
    for (name, pattern) in &spread_out {
        for threads in [1, 2] {
            let name = format!("{name} in batches of {BATCH}");
            let batched = |accesses: &[Access]| pool.read_in_batches(accesses);
            let mut case = race(bench, &name, &few, pattern, threads, ops, batched)?;
            case.speed_target("quick_cache", 6.0);
            bench.record(case);
        }
    }

    let hot = Pattern::OnePage(data.pages / 2);
    for threads in [1, 2] {
        let mut case =
            race(bench, "one hot page", &field, &hot, threads, 2 * ops, |a| pool.read(a))?;
        if threads == 2 {
            case.speed_target("quick_cache", 25.0);
        }
        bench.record(case);
    }
    Ok(())
}

/// The pool is first in `field`, and reads by `pool_reads`.
fn race(
    bench: &Bench,
    name: &str,
    field: &Field,
    pattern: &Pattern,
    threads: usize,
    ops: usize,
    pool_reads: impl Fn(&[Access]) + Sync,
) -> Result<Case> {
    let names: Vec<_> = field.iter().map(|(name, _)| *name).collect();
    let title = format!("{name}, {}", counted(threads, "thread"));
    let prepare = |round| pattern.sequences(round << 8 | threads as u64, threads, ops);
    bench.interleave(title, "ns/op", &names, prepare, |sequences, who| {
        let contender = field[who].1;
        contender.warm(false)?;
        let loads = contender.loads();
        let time = match who {
            0 => time_each(sequences, &pool_reads),
            _ => time_each(sequences, |accesses| contender.read(accesses)),
        };
        ensure!(contender.loads() == loads, "it missed, so these were not all hits");
        Ok(time)
    })
}
