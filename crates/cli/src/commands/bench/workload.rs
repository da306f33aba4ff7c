//! What one operation of each workload does.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Result, anyhow};
use fastrand::Rng;
use numapool::PageFile;
use numapool::placement::Layout;

use super::data::{Data, ROW, Shape, Table};

/// About 100,000 rows of a table like pgbench's.
const RANGE_PAGES: u64 = 1600;
const SCANNED_FILES: usize = 8;
/// How long a thread of `handover` keeps one part of the data.
const TURN: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Workload {
    /// Descend an index to a random row, and read it
    Point,
    /// Change a random row
    Update,
    /// Sum 1,600 consecutive pages from a random start
    Range,
    /// Sum one of eight files, each 0.23 of the pool, without a ring
    Scans,
    /// Sum the one large file that all threads share, without a ring
    SharedScan,
    /// Sum a random page of the thread's own part of data that fits; each second the parts change hands
    Handover,
}

/// Which of the threads does an operation, and when.
#[derive(Clone, Copy, Debug)]
pub(super) struct Seat {
    pub(super) thread: u32,
    pub(super) threads: u32,
    /// The time since the warm-up ended.
    pub(super) measured: Option<Duration>,
}

impl Seat {
    /// The thread's part of `pages`. It takes over its neighbour's when the warm-up ends, and after
    /// every turn. A part has a page even if it must then be shared.
    fn part(self, pages: u64) -> Range<u64> {
        let turn = self.measured.map_or(0, |time| 1 + time.as_nanos() / TURN.as_nanos());
        let part = (u128::from(self.thread) + turn) % u128::from(self.threads);
        let edge = |part: u128| (u128::from(pages) * part / u128::from(self.threads)) as u64;
        edge(part)..edge(part + 1).max(edge(part) + 1)
    }
}

impl Workload {
    pub(super) fn shape(self, data_size: Option<u64>, pool: &Layout) -> Shape {
        let pools = match self {
            Self::Point | Self::Range => 2.0,
            Self::Update => 4.0,
            Self::Handover => 0.75,
            Self::Scans | Self::SharedScan => SCANNED_FILES as f64 * 0.23,
        };
        let bytes = data_size.unwrap_or((frame_bytes(pool) as f64 * pools) as u64);
        let tables = if self == Self::Scans { SCANNED_FILES } else { 1 };
        Shape::new(bytes, pool.page_size(), tables, self == Self::Point)
    }
}

/// The pool's size as users give it, without its metadata.
pub(super) fn frame_bytes(pool: &Layout) -> u64 {
    pool.frames() as u64 * pool.page_size() as u64
}

/// A workload on open files.
///
/// Operations are counted in steps, of which a scan takes one for each page. So a run that ends in
/// the middle of long scans is still measured exactly.
pub(super) struct Work<'a> {
    pub(super) workload: Workload,
    pub(super) data: &'a Data,
    /// In the order of [`Data::paths`].
    pub(super) files: Vec<PageFile>,
}

impl Work<'_> {
    pub(super) fn steps_per_operation(&self) -> u64 {
        match self.workload {
            Workload::Point | Workload::Update | Workload::Handover => 1,
            Workload::Range => self.files[0].pages().min(RANGE_PAGES),
            Workload::Scans | Workload::SharedScan => self.files[0].pages(),
        }
    }

    /// Does one operation. It calls `step` after each step, and ends early if that says false.
    pub(super) fn operate(
        &self,
        seat: Seat,
        rng: &mut Rng,
        mut step: impl FnMut() -> bool,
    ) -> Result<()> {
        let (pages, length) = (self.files[0].pages(), self.steps_per_operation());
        match self.workload {
            Workload::Point => self.point(rng)?,
            Workload::Update => self.update(rng)?,
            Workload::Handover => {
                let page = rng.u64(seat.part(pages));
                self.check_page(0, page, &self.files[0].read(page)?)?;
            }
            Workload::Range => {
                let start = rng.u64(..=pages - length);
                return self.sum(0, self.files[0].scan(start..start + length), step);
            }
            Workload::Scans | Workload::SharedScan => {
                let table = rng.usize(..self.files.len());
                // Threads that all began at page 0 would travel together, on each other's misses.
                let start = if self.workload == Workload::Scans { 0 } else { rng.u64(..pages) };
                let scan = self.files[table].scan((start..pages).chain(0..start)).ring(false);
                return self.sum(table, scan, step);
            }
        }
        step();
        Ok(())
    }

    fn point(&self, rng: &mut Rng) -> Result<()> {
        let file = &self.files[0];
        let Data::Made(made) = self.data else {
            let page = rng.u64(..file.pages());
            return self.check_page(0, page, &file.read(page)?);
        };
        let index = made.shape.index.as_ref().expect("the point workload makes an index");
        let rows_per_page = (file.page_len() / ROW) as u64;
        let key = rng.u64(..file.pages() * rows_per_page);
        let row = index.find(&self.files[1], key)?.filter(|&row| row == key);
        let row =
            row.ok_or_else(|| anyhow!("the pool gave wrong bytes: the index lost row {key}"))?;
        let (page, row) = (row / rows_per_page, (row % rows_per_page) as usize);
        let updates = made.shape.tables[0].updates(page, row, &file.read(page)?);
        if updates == Some(0) { Ok(()) } else { Err(wrong_bytes(file, page)) }
    }

    fn update(&self, rng: &mut Rng) -> Result<()> {
        let Data::Made(made) = self.data else { unreachable!("a user's file is never updated") };
        let file = &self.files[0];
        let (page, row) = (rng.u64(..file.pages()), rng.usize(..file.page_len() / ROW));
        let mut bytes = file.write(page)?;
        made.shape.tables[0].updates(page, row, &bytes).ok_or_else(|| wrong_bytes(file, page))?;
        Table::update(row, &mut bytes);
        Ok(())
    }

    fn sum(
        &self,
        table: usize,
        mut scan: numapool::Scan<'_, impl Iterator<Item = u64>>,
        mut step: impl FnMut() -> bool,
    ) -> Result<()> {
        while let Some(page) = scan.next_page()? {
            self.check_page(table, page.page(), &page)?;
            if !step() {
                break;
            }
        }
        Ok(())
    }

    fn check_page(&self, table: usize, page: u64, bytes: &[u8]) -> Result<()> {
        let is_right = match self.data {
            Data::Made(made) => made.shape.tables[table].has_right_sum(page, bytes),
            Data::Given(given) => given.has(page, bytes)?,
        };
        if is_right { Ok(()) } else { Err(wrong_bytes(&self.files[table], page)) }
    }
}

#[cold]
fn wrong_bytes(file: &PageFile, page: u64) -> anyhow::Error {
    anyhow!(
        "{:?}, page {page}: the pool gave wrong bytes; unless something else changed the file, \
         the memory, the disk or the pool is at fault",
        file.name()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_cover_the_data_and_pass_to_a_neighbour_each_turn() {
        let parts = |pages, measured| {
            [0, 1, 2].map(|thread| Seat { thread, threads: 3, measured }.part(pages))
        };
        assert_eq!(parts(10, None), [0..3, 3..6, 6..10]);
        assert_eq!(parts(10, Some(TURN / 2)), [3..6, 6..10, 0..3]);
        assert_eq!(parts(10, Some(TURN)), [6..10, 0..3, 3..6]);
        assert_eq!(parts(1, None), [0..1, 0..1, 0..1]);
    }
}
