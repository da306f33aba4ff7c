//! The bytes that are read. Every word follows from its place, so every read can be checked.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

pub const PAGE: usize = 8192;

/// Some machines drop idle page cache within seconds.
const STAYS_WARM: Duration = Duration::from_secs(1);

/// The word that belongs at a byte offset of a page.
#[inline(always)]
pub fn expected(page: u64, offset: usize) -> u64 {
    !(page * PAGE as u64 + offset as u64)
}

#[inline(always)]
pub fn word_at(bytes: &[u8], offset: usize) -> u64 {
    u64::from_le_bytes(bytes[offset..offset + 8].try_into().expect("eight bytes"))
}

#[inline(always)]
pub fn set_word(bytes: &mut [u8], offset: usize, word: u64) {
    bytes[offset..offset + 8].copy_from_slice(&word.to_le_bytes());
}

pub fn fill(page: u64, bytes: &mut [u8]) {
    for (index, word) in bytes.chunks_exact_mut(8).enumerate() {
        word.copy_from_slice(&expected(page, index * 8).to_le_bytes());
    }
}

/// A written and synced file.
pub struct DataFile {
    pub path: PathBuf,
    pub file: File,
    pub pages: u64,
    warmed: Mutex<Option<Instant>>,
}

impl DataFile {
    pub fn create(path: PathBuf, pages: u64) -> Result<Self> {
        let write = || {
            let mut file = File::create_new(&path)?;
            let mut bytes = [0; PAGE];
            (0..pages).try_for_each(|page| {
                fill(page, &mut bytes);
                file.write_all(&bytes)
            })
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
        Self::adopt(path, pages)
    }

    /// Takes over a file that was just written.
    pub fn adopt(path: PathBuf, pages: u64) -> Result<Self> {
        let file = File::open(&path)?;
        file.sync_all()?;
        Ok(Self { path, file, pages, warmed: Mutex::new(None) })
    }

    /// Reads the file into the page cache, unless that was done a moment ago.
    pub fn warm(&self) -> Result<()> {
        let mut warmed = self.warmed.lock().expect("warming does not panic");
        if warmed.is_none_or(|when| when.elapsed() > STAYS_WARM) {
            let (mut buffer, mut offset) = (vec![0; 128 << 10], 0);
            while let count @ 1.. = self.file.read_at(&mut buffer, offset)? {
                offset += count as u64;
            }
            *warmed = Some(Instant::now());
        }
        Ok(())
    }
}
