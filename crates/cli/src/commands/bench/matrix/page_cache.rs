//! Putting the kernel's cache of the benchmark's own files in a known state.
//!
//! A miss copies from the page cache, so the node that holds it decides what the miss costs.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::thread;

use anyhow::{Context, Result};
use numapool::CpuId;
use numapool::topology::pin_to_cpus;
use rustix::fs::{Advice, FsWord, fadvise, statfs};

const STRIPE: usize = 2 << 20;

/// Whether files in `dir` live in memory, from where they cannot be dropped.
pub(super) fn is_permanent(dir: &Path) -> bool {
    statfs(dir).is_ok_and(|disk| disk.f_type == libc::TMPFS_MAGIC as FsWord)
}

/// Drops the files from the page cache. Then a thread on each of `nodes`, given by their CPUs,
/// reads its stripes of them back, so that the nodes hold equal parts.
pub(super) fn reload(paths: &[PathBuf], nodes: &[Vec<CpuId>]) -> Result<()> {
    for path in paths {
        let reloaded = evict(path).and_then(|file| warm(&file, nodes));
        reloaded.with_context(|| format!("cannot reload the page cache of {path:?}"))?;
    }
    Ok(())
}

fn evict(path: &Path) -> io::Result<File> {
    let file = File::open(path)?;
    // Dirty pages would stay.
    file.sync_data()?;
    fadvise(&file, 0, None, Advice::DontNeed)?;
    // Read-ahead would take the next node's stripe.
    fadvise(&file, 0, None, Advice::Random)?;
    Ok(file)
}

fn warm(file: &File, nodes: &[Vec<CpuId>]) -> io::Result<()> {
    let bytes = file.metadata()?.len();
    let read_stripes = |rank: usize| {
        // Where pinning is forbidden the cache is as warm, only less even.
        let _ = pin_to_cpus(&nodes[rank]);
        let mut buffer = vec![0; STRIPE];
        ((rank * STRIPE) as u64..bytes).step_by(nodes.len() * STRIPE).try_for_each(|offset| {
            file.read_exact_at(&mut buffer[..(bytes - offset).min(STRIPE as u64) as usize], offset)
        })
    };
    thread::scope(|scope| {
        let start = |rank| thread::Builder::new().spawn_scoped(scope, move || read_stripes(rank));
        let readers = (0..nodes.len()).map(start).collect::<io::Result<Vec<_>>>()?;
        readers.into_iter().try_for_each(|reader| {
            reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    })
}
