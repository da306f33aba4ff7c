//! A scan of a cached file four times the size of a full pool, and what it leaves of a hot set.

use std::time::Instant;

use anyhow::{Result, ensure};

use crate::bench::Bench;
use crate::case::{Bound, Case};
use crate::contenders::POOL;
use crate::contenders::kernel::Pread;
use crate::contenders::pool::Pooled;
use crate::data::{DataFile, PAGE, expected, word_at};
use crate::machine::DiskWatch;
use crate::sequence::{Access, Pattern};

/// The floor reads so many pages at once, into one buffer, and keeps nothing.
const FLOOR_PAGES: usize = 32;

pub fn run(bench: &mut Bench) -> Result<()> {
    let data = bench.data()?;
    let frames = data.pages / 4;
    let (pooled, pread) = (Pooled::new(&data, frames)?, Pread(data.clone()));

    // Another file fills the pool, so the scan finds no empty frame.
    let other = pooled.pool.open(DataFile::create(bench.scratch("hot"), frames)?.path)?;
    let hot = frames * 7 / 10;
    for page in (0..frames).chain((0..3).flat_map(|_| 0..hot)) {
        Access::new(page, 0).check(word_at(&other.read(page)?, 0));
    }

    let one_word: fn(Access, &[u8]) = |at, bytes| at.check(word_at(bytes, at.offset()));
    for (title, visit) in [("reading 8 bytes a page", one_word), ("reading every byte", every_word)]
    {
        let prepare = |round| -> Vec<_> {
            let offsets = Pattern::OnePage(0).sequence(round, data.pages as usize);
            (0..).zip(offsets).map(|(page, at)| Access::new(page, at.offset())).collect()
        };
        let through_pool = |accesses: &[Access]| -> Result<()> {
            let (mut scan, mut seen) = (pooled.file.scan(0..data.pages), 0);
            while let Some(page) = scan.next_page()? {
                visit(accesses[seen], &page);
                seen += 1;
            }
            ensure!(seen == accesses.len(), "the scan ended after {seen} pages");
            Ok(())
        };
        let floor = |accesses: &[Access]| {
            let mut room = vec![0; (FLOOR_PAGES + 1) * PAGE];
            let start = room.as_ptr().align_offset(PAGE);
            for run in accesses.chunks(FLOOR_PAGES) {
                let bytes = &mut room[start..][..run.len() * PAGE];
                pread.read_into(run[0].page(), bytes);
                run.iter().zip(bytes.chunks(PAGE)).for_each(|(&at, page)| visit(at, page));
            }
        };
        let names = [POOL, "pread", "256 KiB preads"];
        let mut disk = DiskWatch::default();
        let mut case = bench.interleave(title, "ns/page", &names, prepare, |work, who| {
            data.warm()?;
            disk.during(|| {
                let start = Instant::now();
                match who {
                    0 => through_pool(work)?,
                    1 => work.iter().for_each(|&at| pread.with_page(at.page(), |b| visit(at, b))),
                    _ => floor(work),
                }
                Ok(start.elapsed().as_nanos() as f64 / data.pages as f64)
            })
        })?;
        case.notes.extend(disk.note());
        case.speed_target(names[2], 0.9);
        bench.record(case);
    }

    let kept = other.resident_pages().into_iter().filter(|&page| page < hot).count();
    let mut case = Case::new("a hot set of 70% of the pool, unused during all those scans");
    let kept = case.add("still cached", "%", vec![100.0 * kept as f64 / hot as f64]);
    case.target("the percentage still cached", kept, Bound::AtLeast(99.0));
    bench.record(case);
    Ok(other.remove()?)
}

/// Sums the page. Its words fall by 8 from each to the next, so the sum is known.
fn every_word(at: Access, bytes: &[u8]) {
    const WORDS: u64 = PAGE as u64 / 8;
    let sum = bytes.chunks_exact(8).fold(0, |sum: u64, word| sum.wrapping_add(word_at(word, 0)));
    let known = expected(at.page(), 0).wrapping_mul(WORDS).wrapping_sub(4 * WORDS * (WORDS - 1));
    assert_eq!(sum, known, "page {} has the wrong sum", at.page());
}
