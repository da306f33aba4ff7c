//! One connection that inserts and updates at random.

use std::time::Instant;

use anyhow::{Result, ensure};
use fastrand::Rng;

use super::table::{NAMES, ROWS_PER_PAGE, Table, insert, record, scan, update};
use crate::bench::Bench;

const ROWS_PER_TRANSACTION: usize = 100;

/// Odd keys go in at random between the even ones, or even ones are updated.
///
/// What a write costs the kernel differs by a tenth from one file to the next, with the sizes of its
/// folios. So each turn has a new file.
pub fn run(bench: &mut Bench) -> Result<()> {
    let rows = bench.options.bytes() / 16 / 4096 * ROWS_PER_PAGE;
    let count = (bench.options.ops() / 15).min(rows as usize);
    for (journal, inserts) in [("WAL", true), ("WAL", false), ("DELETE", true), ("DELETE", false)] {
        let prepare = |round| {
            let mut ids: Vec<_> = (0..rows).map(|row| 2 * row + u64::from(inserts)).collect();
            Rng::with_seed(round).shuffle(&mut ids);
            ids
        };
        let name = if inserts { "inserts" } else { "updates" };
        let title = format!("random {name} in {rows} rows, journal_mode = {journal}");
        let mut case = bench.interleave(title, "ns", &NAMES, prepare, |ids, who| {
            let table = Table::create(bench, who, journal, (0..rows).map(|row| 2 * row))?;
            let db = table.connect()?;
            scan(&db)?;
            let start = Instant::now();
            for ids in ids[..count].chunks(ROWS_PER_TRANSACTION) {
                let ids = ids.iter().copied();
                if inserts { insert(&db, ids)? } else { update(&db, ids)? }
            }
            let spent = start.elapsed();
            ensure!(scan(&db)? == rows + count as u64 * u64::from(inserts), "rows are missing");
            Ok(spent.as_nanos() as f64 / count as f64)
        })?;
        case.notes.push(format!(
            "{ROWS_PER_TRANSACTION} to a transaction, synchronous = NORMAL, checkpoints included"
        ));
        record(bench, case, 1.0);
    }
    Ok(())
}
