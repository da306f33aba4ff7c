//! No pool at all: the kernel's page cache, by `mmap` and by `pread`.

use std::cell::RefCell;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use anyhow::Result;
use memmap2::{Advice, Mmap};

use super::Contender;
use crate::data::{DataFile, PAGE, word_at};

pub struct Mapped {
    map: Mmap,
    data: Arc<DataFile>,
}

impl Mapped {
    pub fn new(data: &Arc<DataFile>) -> Result<Self> {
        // SAFETY: the file is this run's own, and nothing changes it once it is written.
        let map = unsafe { Mmap::map(&data.file)? };
        map.advise(Advice::Random)?;
        Ok(Self { map, data: data.clone() })
    }
}

impl Contender for Mapped {
    #[inline(always)]
    fn word(&self, page: u64, offset: usize) -> u64 {
        word_at(&self.map, page as usize * PAGE + offset)
    }

    fn warm(&self, _loading: bool) -> Result<()> {
        self.data.warm()?;
        // No page fault is left for the timing.
        std::hint::black_box(self.map.iter().step_by(4096).fold(0, |all, byte| all ^ byte));
        Ok(())
    }
}

/// Reads the whole page, into one buffer for each thread.
pub struct Pread(pub Arc<DataFile>);

#[repr(align(4096))]
struct Buffer([u8; PAGE]);

thread_local! {
    static BUFFER: RefCell<Box<Buffer>> = RefCell::new(Box::new(Buffer([0; PAGE])));
}

impl Pread {
    #[inline(always)]
    pub fn with_page<R>(&self, page: u64, visit: impl FnOnce(&[u8]) -> R) -> R {
        BUFFER.with_borrow_mut(|buffer| {
            self.read_into(page, &mut buffer.0);
            visit(&buffer.0)
        })
    }

    #[inline(always)]
    pub fn read_into(&self, page: u64, bytes: &mut [u8]) {
        self.0.file.read_exact_at(bytes, page * PAGE as u64).expect("pread reads a page");
    }
}

impl Contender for Pread {
    #[inline(always)]
    fn word(&self, page: u64, offset: usize) -> u64 {
        self.with_page(page, |bytes| word_at(bytes, offset))
    }

    fn warm(&self, _loading: bool) -> Result<()> {
        self.0.warm()
    }
}
