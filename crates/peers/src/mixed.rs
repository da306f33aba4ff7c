//! Reads and writes on a file that fits the pool.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Result, ensure};
use numapool::Builder;

use crate::contenders::pool::Resident;
use crate::data::{PAGE, expected, fill, set_word, word_at};
use crate::sequence::{Access, Pattern};
use crate::threads::on_threads;

/// Where a page counts its writes. No access reads this word.
const TALLY: usize = PAGE - 8;

#[derive(Clone, Copy)]
pub struct Step {
    access: Access,
    write: bool,
}

pub fn steps(pattern: &Pattern, percent_writes: u32, seed: u64, length: usize) -> Vec<Step> {
    let mut rng = fastrand::Rng::with_seed(!seed);
    let step = |access| Step { access, write: rng.u32(..100) < percent_writes };
    pattern.sequence(seed, length).into_iter().map(step).collect()
}

pub struct Mixed {
    pub resident: Resident,
    writes: AtomicU64,
}

impl Mixed {
    /// The calling thread does not become one of the pool's.
    pub fn new(builder: Builder, path: PathBuf) -> Result<Self> {
        let resident = on_threads(1, |_| Resident::new(builder.clone(), path.clone(), fill));
        Ok(Self { resident: { resident }.remove(0)?, writes: AtomicU64::new(0) })
    }

    /// A write checks its word like a read, and adds one to the page's tally. Gives their number,
    /// which is for [`count`](Self::count).
    pub fn run(&self, steps: &[Step]) -> u64 {
        let (file, mut writes) = (&self.resident.file, 0);
        for &Step { access, write } in steps {
            if write {
                let mut page = file.write(access.page()).expect("the pool writes a page");
                access.check(word_at(&page, access.offset()));
                let tally = word_at(&page, TALLY);
                set_word(&mut page, TALLY, tally.wrapping_add(1));
                writes += 1;
            } else {
                let page = file.read(access.page()).expect("the pool reads a page");
                access.check(word_at(&page, access.offset()));
            }
        }
        writes
    }

    pub fn count(&self, writes: u64) {
        self.writes.fetch_add(writes, Ordering::Relaxed);
    }

    /// Fails if a write was lost.
    pub fn verify(&self) -> Result<()> {
        let (file, mut found) = (&self.resident.file, 0);
        for page in 0..file.pages() {
            found += word_at(&file.read(page)?, TALLY).wrapping_sub(expected(page, TALLY));
        }
        let made = self.writes.load(Ordering::Relaxed);
        ensure!(found == made, "{made} writes were made, but the pages hold {found}");
        Ok(())
    }
}
