//! The guest's root file system, as the `newc` cpio archive that Linux unpacks at boot.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

const FOLDER: usize = 0o040_755;
const PROGRAM: usize = 0o100_755;

#[derive(Default)]
pub(super) struct Archive {
    bytes: Vec<u8>,
    paths: BTreeSet<PathBuf>,
}

impl Archive {
    pub(super) fn add_folder(&mut self, path: &Path) {
        self.add(path, FOLDER, &[]);
    }

    pub(super) fn add_script(&mut self, path: &Path, script: &str) {
        self.add(path, PROGRAM, script.as_bytes());
    }

    /// Adds this machine's program `source` as `path`, and the libraries that it loads.
    pub(super) fn add_program(&mut self, path: &Path, source: &Path) -> Result<()> {
        let read = |file: &Path| fs::read(file).with_context(|| format!("cannot read {file:?}"));
        self.add(path, PROGRAM, &read(source)?);
        // It fails for a static program, which needs nothing.
        let listing = Command::new("ldd").arg(source).output().context("cannot start ldd")?;
        let listing = String::from_utf8_lossy(&listing.stdout);
        for library in listing.split_whitespace().map(Path::new).filter(|word| word.is_absolute()) {
            self.add(library, PROGRAM, &read(library)?);
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Vec<u8> {
        self.record(b"TRAILER!!!", 0, &[]);
        self.bytes
    }

    fn add(&mut self, path: &Path, mode: usize, contents: &[u8]) {
        if let Some(parent) = path.parent()
            && self.paths.insert(path.to_owned())
        {
            self.add_folder(parent);
            self.record(path.as_os_str().as_encoded_bytes(), mode, contents);
        }
    }

    fn record(&mut self, name: &[u8], mode: usize, contents: &[u8]) {
        // Inode, mode, owner, group, links, time, size, four device numbers, name size, checksum.
        let fields = [0, mode, 0, 0, 1, 0, contents.len(), 0, 0, 0, 0, name.len() + 1, 0];
        let header = fields.iter().fold("070701".to_owned(), |h, field| format!("{h}{field:08x}"));
        for part in [&[header.as_bytes(), name, b"\0"].concat(), contents] {
            self.bytes.extend_from_slice(part);
            self.bytes.resize(self.bytes.len().next_multiple_of(4), 0);
        }
    }
}
