//! Bytes in memory that cost nothing until they are written.

use std::collections::BTreeMap;
use std::fmt;
use std::io::IoSliceMut;
use std::iter;
use std::ops::Range;
use std::sync::Arc;

const CHUNK: usize = 4096;

/// A sparse array of bytes. A clone shares chunks until either side writes to them.
#[derive(Clone, Default)]
pub(crate) struct SparseBytes {
    size: u64,
    /// Bytes at and past `size` are zero, so growth needs no work.
    chunks: BTreeMap<u64, Arc<[u8; CHUNK]>>,
}

impl SparseBytes {
    pub(crate) fn size(&self) -> u64 {
        self.size
    }

    pub(crate) fn set_size(&mut self, size: u64) {
        if size < self.size {
            self.chunks.split_off(&size.div_ceil(CHUNK as u64));
            if let Some(last) = self.chunks.get_mut(&(size / CHUNK as u64)) {
                Arc::make_mut(last)[(size % CHUNK as u64) as usize..].fill(0);
            }
        }
        self.size = size;
    }

    pub(crate) fn clear(&mut self, bytes: Range<u64>) {
        let touched = bytes.start / CHUNK as u64..bytes.end.max(bytes.start).div_ceil(CHUNK as u64);
        let becomes_empty = |&index: &u64, chunk: &mut Arc<[u8; CHUNK]>| {
            let within =
                |at: u64| at.saturating_sub(index * CHUNK as u64).min(CHUNK as u64) as usize;
            let part = within(bytes.start)..within(bytes.end.max(bytes.start));
            part.len() == CHUNK || {
                Arc::make_mut(chunk)[part].fill(0);
                false
            }
        };
        self.chunks.extract_if(touched, becomes_empty).for_each(drop);
    }

    pub(crate) fn read(&self, buffer: &mut [u8], offset: u64) -> usize {
        let count = self.size.saturating_sub(offset).min(buffer.len() as u64) as usize;
        for (index, start, part) in pieces(offset, count, CHUNK) {
            let part = &mut buffer[part];
            match self.chunks.get(&index) {
                Some(chunk) => part.copy_from_slice(&chunk[start..][..part.len()]),
                None => part.fill(0),
            }
        }
        count
    }

    /// Reads at most `limit` bytes into `buffers` in turn.
    pub(crate) fn scatter(
        &self,
        buffers: &mut [IoSliceMut<'_>],
        offset: u64,
        limit: usize,
    ) -> usize {
        buffers.iter_mut().fold(0, |done, buffer| {
            let room = buffer.len().min(limit - done);
            done + self.read(&mut buffer[..room], offset + done as u64)
        })
    }

    /// The end of the write must fit in 64 bits.
    pub(crate) fn write(&mut self, buffer: &[u8], offset: u64) {
        for (index, start, part) in pieces(offset, buffer.len(), CHUNK) {
            self.size = self.size.max(offset + part.end as u64);
            let chunk = self.chunks.entry(index).or_insert_with(|| Arc::new([0; CHUNK]));
            Arc::make_mut(chunk)[start..][..part.len()].copy_from_slice(&buffer[part]);
        }
    }
}

impl fmt::Debug for SparseBytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes, {} in memory", self.size, self.chunks.len() * CHUNK)
    }
}

/// Cuts `length` bytes at `offset` at the multiples of `block`.
/// Each piece is its block's number, its start in that block, and its range among the bytes.
fn pieces(
    offset: u64,
    length: usize,
    block: usize,
) -> impl Iterator<Item = (u64, usize, Range<usize>)> {
    let mut done = 0;
    iter::from_fn(move || {
        (done < length).then(|| {
            let position = offset + done as u64;
            let start = (position % block as u64) as usize;
            let range = done..length.min(done + block - start);
            done = range.end;
            (position / block as u64, start, range)
        })
    })
}
