//! The write-ahead log. It knows nothing of pages, and never calls the pool.
//!
//! The first sector holds the redo position, where recovery starts. Records follow, each behind
//! its length and checksum. A record's position is the offset at which it ends.

use std::io::{self, IoSliceMut};
use std::sync::Mutex;

use numapool::Store;
use numapool::store::{read_fully, write_fully};

/// The disk writes a sector whole or not at all, so the redo position cannot be torn.
const FIRST_RECORD: u64 = 512;
const FRAME: usize = 8;

pub(crate) struct Log {
    store: Box<dyn Store>,
    tail: Mutex<Tail>,
    /// Where the durable part ends, or `None` after a failure. It is held while the store works,
    /// so those who wait meanwhile share the next flush.
    durable: Mutex<Option<u64>>,
}

/// What has yet to be written.
struct Tail {
    bytes: Vec<u8>,
    end: u64,
}

impl Log {
    /// Opens a log, which may be empty, and gives its records from the redo position on.
    pub(crate) fn open(store: impl Store) -> io::Result<(Self, Vec<Vec<u8>>)> {
        let mut redo = [0; 8];
        read_fully(&store, &mut [IoSliceMut::new(&mut redo)], 0)?;
        let redo = u64::from_le_bytes(redo).max(FIRST_RECORD);
        let mut bytes = vec![0; store.size()?.saturating_sub(redo) as usize];
        read_fully(&store, &mut [IoSliceMut::new(&mut bytes)], redo)?;

        let (mut records, mut length) = (Vec::new(), 0);
        while let Some(record) = first_record(&bytes[length..]) {
            records.push(record.to_vec());
            length += FRAME + record.len();
        }
        // Whole records may lie beyond a torn one, and must never be taken for new ones. The sync
        // also makes the rest durable, before recovery writes pages that depend on it.
        let end = redo + length as u64;
        store.set_size(end)?;
        store.sync()?;
        let tail = Mutex::new(Tail { bytes: Vec::new(), end });
        Ok((Self { store: Box::new(store), tail, durable: Mutex::new(Some(end)) }, records))
    }

    /// Adds a record, in memory, and gives its position.
    pub(crate) fn append(&self, record: &[u8]) -> u64 {
        let frame = [record.len() as u32, crc32c::crc32c(record)].map(u32::to_le_bytes);
        let mut tail = self.tail.lock().unwrap();
        tail.bytes.extend_from_slice(frame.as_flattened());
        tail.bytes.extend_from_slice(record);
        tail.end += (FRAME + record.len()) as u64;
        tail.end
    }

    /// The position of the last record.
    pub(crate) fn end(&self) -> u64 {
        self.tail.lock().unwrap().end
    }

    /// Makes the log durable up to `position`. A failure is final: after a failed sync, a later one
    /// proves nothing.
    pub(crate) fn flush(&self, position: u64) -> io::Result<()> {
        let mut durable = self.durable.lock().unwrap();
        let start = durable.ok_or_else(|| io::Error::other("the log failed earlier"))?;
        if start < position {
            let bytes = std::mem::take(&mut self.tail.lock().unwrap().bytes);
            self.write_durably(&bytes, start, &mut durable)?;
            *durable = Some(start + bytes.len() as u64);
        }
        Ok(())
    }

    /// Makes the next recovery start after `position`.
    pub(crate) fn set_redo(&self, position: u64) -> io::Result<()> {
        self.flush(position)?;
        self.write_durably(&position.to_le_bytes(), 0, &mut self.durable.lock().unwrap())
    }

    fn write_durably(&self, bytes: &[u8], at: u64, durable: &mut Option<u64>) -> io::Result<()> {
        let written = write_fully(&*self.store, bytes, at).and_then(|()| self.store.sync());
        written.inspect_err(|_| *durable = None)
    }
}

/// The record at the start of `bytes`, if it is whole.
fn first_record(bytes: &[u8]) -> Option<&[u8]> {
    let (length, bytes) = bytes.split_first_chunk()?;
    let (checksum, bytes) = bytes.split_first_chunk()?;
    let record = bytes.get(..u32::from_le_bytes(*length) as usize)?;
    // Zeros would pass for an empty record.
    (!record.is_empty() && crc32c::crc32c(record) == u32::from_le_bytes(*checksum))
        .then_some(record)
}
