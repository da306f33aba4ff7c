//! The files that the benchmark makes for itself.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use numapool::placement::Size;

use super::index::Index;
use super::table::{ROW, Table};
use crate::output::progress;
use crate::output::scratch::Scratch;

const NAME_ANOTHER_DIR: &str = "the data needs another folder (--dir)";

const BUFFER: usize = 2 << 20;

/// What to make.
#[derive(Clone, Debug)]
pub(crate) struct Shape {
    page_size: usize,
    pub(crate) tables: Vec<Table>,
    table_pages: u64,
    pub(crate) index: Option<Index>,
}

impl Shape {
    /// Tables that hold `bytes` together, in whole pages, and perhaps an index on the first.
    pub(crate) fn new(bytes: u64, page_size: usize, tables: usize, indexed: bool) -> Self {
        let table_pages = bytes.div_ceil((tables * page_size) as u64);
        let rows = table_pages * (page_size / ROW) as u64;
        Self {
            page_size,
            tables: (0..tables).map(|number| Table::new(number, page_size)).collect(),
            table_pages,
            index: indexed.then(|| Index::new(rows, page_size)),
        }
    }

    pub(crate) fn bytes(&self) -> u64 {
        let index_pages = self.index.as_ref().map_or(0, Index::pages);
        (self.tables.len() as u64 * self.table_pages + index_pages) * self.page_size as u64
    }

    /// Refuses at once what would fill the disk.
    pub(crate) fn check_room(&self, dir: &Path) -> Result<()> {
        let disk = rustix::fs::statvfs(dir).map_err(io::Error::from);
        let disk = disk.with_context(|| format!("{NAME_ANOTHER_DIR}: cannot use {dir:?}"))?;
        let (needed, free) =
            (Size(self.bytes()), Size(disk.f_bavail.saturating_mul(disk.f_frsize)));
        // Some file systems have no size to tell.
        ensure!(
            needed <= free || disk.f_blocks == 0,
            "the data needs {needed}, and {dir:?} has {free} of disk space free; \
             give a smaller --data-size or another --dir"
        );
        Ok(())
    }
}

#[derive(Debug)]
pub(crate) struct MadeFiles {
    pub(crate) shape: Shape,
    /// The tables, and then the index.
    pub(super) paths: Vec<PathBuf>,
    _folder: Scratch,
}

impl MadeFiles {
    pub(crate) fn make(shape: Shape, dir: &Path) -> Result<Self> {
        let folder = Scratch::new_in(dir).context(NAME_ANOTHER_DIR)?;
        let (bar, mut paths) = (progress("making data", shape.bytes()), Vec::new());
        let mut write = |name: String, pages, fill: &dyn Fn(u64, &mut [u8])| {
            let path = folder.path().join(name);
            let outcome = write_pages(&path, pages, shape.page_size, fill, &bar);
            paths.push(path);
            outcome.with_context(|| {
                format!(
                    "cannot write the data in {dir:?}; try a smaller --data-size or another --dir"
                )
            })
        };
        for (number, table) in shape.tables.iter().enumerate() {
            write(format!("table-{number}"), shape.table_pages, &|page, to| table.fill(page, to))?;
        }
        if let Some(index) = &shape.index {
            write("index".into(), index.pages(), &|page, to| index.fill(page, to))?;
        }
        Ok(Self { shape, paths, _folder: folder })
    }

    /// Reads the first table past the pool, and fails unless it holds just so many updates.
    pub(crate) fn check_updates(&self, made: u64) -> Result<()> {
        let Shape { page_size, table_pages, .. } = self.shape;
        let (table, path) = (self.shape.tables[0], &self.paths[0]);
        let unreadable = || format!("cannot read {path:?}");
        let mut file = BufReader::with_capacity(BUFFER, File::open(path).with_context(unreadable)?);
        let (mut bytes, mut found) = (vec![0; page_size], 0u64);
        for page in progress("counting updates", table_pages).wrap_iter(0..table_pages) {
            file.read_exact(&mut bytes).with_context(unreadable)?;
            for row in 0..page_size / ROW {
                let updates = table.updates(page, row, &bytes);
                let updates =
                    updates.with_context(|| format!("{path:?}: page {page} is damaged"))?;
                found = found.wrapping_add(updates);
            }
        }
        ensure!(found == made, "{made} updates were made, but {path:?} holds {found}");
        Ok(())
    }
}

fn write_pages(
    path: &Path,
    pages: u64,
    page_size: usize,
    fill: &dyn Fn(u64, &mut [u8]),
    bar: &ProgressBar,
) -> io::Result<()> {
    let mut file = BufWriter::with_capacity(BUFFER, File::create_new(path)?);
    let mut bytes = vec![0; page_size];
    for page in 0..pages {
        fill(page, &mut bytes);
        file.write_all(&bytes)?;
        bar.inc(page_size as u64);
    }
    // Or the kernel would be writing it during the run.
    file.into_inner()?.sync_data()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_update_is_noticed() {
        let made = MadeFiles::make(Shape::new(2048, 512, 1, false), &std::env::temp_dir()).unwrap();
        let mut bytes = std::fs::read(&made.paths[0]).unwrap();
        Table::update(9, &mut bytes);
        std::fs::write(&made.paths[0], bytes).unwrap();
        made.check_updates(1).unwrap();
        assert!(made.check_updates(2).unwrap_err().to_string().starts_with("2 updates were made"));
    }
}
