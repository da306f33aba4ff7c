//! The files that a workload runs on, and how their bytes are checked.

mod given;
mod index;
mod made;
mod table;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use numapool::store::SlowStore;
use numapool::{FileOptions, FormatCheck, PageFile, Pool};

pub(super) use given::GivenFile;
pub(super) use made::{MadeFiles, Shape};
pub(super) use table::{ROW, Table};

#[derive(Debug)]
pub(super) enum Data {
    Made(MadeFiles),
    Given(GivenFile),
}

/// How a pool reaches the files.
#[derive(Clone, Copy, Debug)]
pub(super) enum Access {
    Buffered,
    Direct,
    Slow { latency: Duration, depth: u32 },
}

impl Data {
    /// The tables, and then any index.
    pub(super) fn paths(&self) -> &[PathBuf] {
        match self {
            Self::Made(made) => &made.paths,
            Self::Given(given) => std::slice::from_ref(&given.path),
        }
    }

    pub(super) fn bytes(&self) -> u64 {
        match self {
            Self::Made(made) => made.shape.bytes(),
            Self::Given(given) => given.bytes,
        }
    }

    pub(super) fn open(&self, pool: &Pool, access: Access, writes: bool) -> Result<Vec<PageFile>> {
        let read_only = !writes || matches!(self, Self::Given(_));
        // The pages are only read or stamped, so any file will do at any page size.
        let options = FileOptions::new().read_only(read_only).format_check(FormatCheck::Skip);
        let open = |path: &PathBuf| match access {
            Access::Buffered => Ok(pool.open_with(path, &options)?),
            Access::Direct => Ok(pool.open_with(path, &options.clone().direct(true))?),
            Access::Slow { latency, depth } => {
                let file = numapool::fs::OpenOptions::new().read_only(read_only).open(path)?;
                Ok(pool.attach_with(
                    path,
                    SlowStore::new(file, latency, depth as usize),
                    &options,
                )?)
            }
        };
        self.paths().iter().map(open).collect()
    }
}
