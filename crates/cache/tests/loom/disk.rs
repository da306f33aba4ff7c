//! A store that tells what was written from what was synced.

use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};

use loom::sync::atomic::AtomicU8;
use numapool_store::Store;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Call {
    Read,
    Write,
    Resize,
    Sync,
}

#[derive(Default)]
pub(crate) struct Contents {
    pub(crate) written: Vec<u8>,
    pub(crate) synced: Vec<u8>,
    pub(crate) reads: usize,
    /// The next call of this kind fails.
    pub(crate) failing: Option<Call>,
    /// How far the log is durable.
    pub(crate) logged: u64,
    /// Each byte that was written, with how far the log was durable then.
    pub(crate) history: Vec<(u8, u64)>,
}

#[derive(Clone)]
pub(crate) struct Disk(Arc<(Mutex<Contents>, AtomicU8)>);

impl Disk {
    pub(crate) fn holding(bytes: &[u8]) -> Self {
        let contents =
            Contents { written: bytes.to_vec(), synced: bytes.to_vec(), ..Contents::default() };
        Self(Arc::new((Mutex::new(contents), AtomicU8::new(0))))
    }

    /// Loom tries every order of these calls, and they order no memory that the cache could lean on.
    pub(crate) fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.1.swap(0, Relaxed);
        self.0.0.lock().unwrap()
    }

    pub(crate) fn synced(&self) -> Vec<u8> {
        self.contents().synced.clone()
    }

    pub(crate) fn fail_next(&self, call: Call) {
        self.contents().failing = Some(call);
    }

    fn begin(&self, call: Call) -> io::Result<MutexGuard<'_, Contents>> {
        let mut contents = self.contents();
        match contents.failing.take_if(|failing| *failing == call) {
            Some(_) => Err(io::Error::other("as planned")),
            None => Ok(contents),
        }
    }
}

impl Store for Disk {
    fn size(&self) -> io::Result<u64> {
        Ok(self.contents().written.len() as u64)
    }

    fn set_size(&self, bytes: u64) -> io::Result<()> {
        self.begin(Call::Resize)?.written.resize(bytes as usize, 0);
        Ok(())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut contents = self.begin(Call::Read)?;
        contents.reads += 1;
        Ok(contents.written.get(offset as usize).map_or(0, |&byte| {
            buffer[0] = byte;
            1
        }))
    }

    fn write_at(&self, buffer: &[u8], offset: u64) -> io::Result<usize> {
        let Contents { written, history, logged, .. } = &mut *self.begin(Call::Write)?;
        written.resize(written.len().max(offset as usize + 1), 0);
        written[offset as usize] = buffer[0];
        history.push((buffer[0], *logged));
        Ok(1)
    }

    fn deallocate(&self, bytes: Range<u64>) -> io::Result<()> {
        self.begin(Call::Resize)?.written[bytes.start as usize..bytes.end as usize].fill(0);
        Ok(())
    }

    /// It covers only the writes that came before it began.
    fn sync(&self) -> io::Result<()> {
        let covered = self.contents().written.clone();
        self.begin(Call::Sync)?.synced = covered;
        Ok(())
    }
}
