//! Folders that go away when they are dropped, and on Ctrl-C.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};

static LIVE: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// A new, empty folder that only this process uses.
#[derive(Debug)]
pub(crate) struct Scratch(PathBuf);

impl Scratch {
    pub(crate) fn new_in(parent: &Path) -> Result<Self> {
        let mut live = live();
        let folder = tempfile::Builder::new().prefix("numapool-").tempdir_in(parent);
        // Its message would name the folder that was never made.
        let folder = folder.map_err(|error| std::io::Error::from(error.kind()));
        let path = folder.with_context(|| format!("cannot create files in {parent:?}"))?.keep();
        live.push(path.clone());
        Ok(Self(path))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let mut live = live();
        remove(&self.0);
        live.retain(|path| *path != self.0);
    }
}

/// Removes every scratch folder. None is made or dropped while the result lives.
pub(crate) fn remove_all() -> impl Sized {
    let live = live();
    live.iter().for_each(|path| remove(path));
    live
}

fn live() -> MutexGuard<'static, Vec<PathBuf>> {
    LIVE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn remove(folder: &Path) {
    // Another thread may still be adding files.
    if !(0..16).any(|_| fs::remove_dir_all(folder).is_ok() || !folder.exists()) {
        super::note(format!("warning: cannot remove {folder:?}"));
    }
}
