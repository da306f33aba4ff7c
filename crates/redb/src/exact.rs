//! A store of any length, shown to the pool as whole pages.
//!
//! The pool resizes and writes by the page, while redb derives its layout from the file's exact
//! length. So the padding of the last page is made up when it is read, and left out when it is written.

use std::io::{self, ErrorKind, IoSliceMut};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use numapool::Store;
use numapool::store::{read_fully, write_fully};
use parking_lot::RwLock;

pub(crate) struct ExactStore {
    page_size: u64,
    /// Shared during a transfer, so that a write in flight cannot undo a shrink.
    state: RwLock<State>,
    /// The length that the next change of size stands for.
    target: AtomicU64,
    is_buffered: bool,
}

struct State {
    inner: Option<Box<dyn Store>>,
    len: u64,
}

impl State {
    fn inner(&self) -> io::Result<&dyn Store> {
        self.inner.as_deref().ok_or_else(|| io::Error::other("the backend is closed"))
    }
}

impl ExactStore {
    pub(crate) fn new(inner: impl Store, page_size: usize) -> io::Result<Self> {
        let len = uninterrupted(|| inner.size())?;
        Ok(Self {
            page_size: page_size as u64,
            is_buffered: inner.is_buffered(),
            state: RwLock::new(State { inner: Some(Box::new(inner)), len }),
            target: AtomicU64::new(len),
        })
    }

    pub(crate) fn len(&self) -> u64 {
        self.state.read().len
    }

    /// Says which length the pool's next change of size is for. The store then goes there in one
    /// step, and no power cut can leave it at a page boundary on the way.
    pub(crate) fn aim_at(&self, len: u64) {
        self.target.store(len, Relaxed);
    }

    pub(crate) fn resize(&self, len: u64) -> io::Result<()> {
        let mut state = self.state.write();
        let inner = state.inner()?;
        // Growing over a cut would turn the lost bytes into zeros.
        if uninterrupted(|| inner.size())? < state.len.min(len) {
            let message = "the file was cut short from outside";
            return Err(io::Error::new(ErrorKind::UnexpectedEof, message));
        }
        uninterrupted(|| inner.set_size(len))?;
        state.len = len;
        Ok(())
    }

    /// Drops the inner store, and with it a file's descriptor, whoever still has a handle on this.
    pub(crate) fn release(&self) {
        self.state.write().inner = None;
    }

    fn padded(&self, len: u64) -> u64 {
        len.div_ceil(self.page_size).saturating_mul(self.page_size)
    }
}

impl Store for ExactStore {
    fn size(&self) -> io::Result<u64> {
        let state = self.state.read();
        let size = state.inner()?.size()?;
        // A store that was cut short must look so.
        Ok(if size < state.len { size } else { self.padded(state.len) })
    }

    fn set_size(&self, bytes: u64) -> io::Result<()> {
        let target = self.target.load(Relaxed);
        debug_assert_eq!(bytes, self.padded(target));
        self.resize(target)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.read_vectored_at(&mut [IoSliceMut::new(buffer)], offset)
    }

    fn read_vectored_at(&self, buffers: &mut [IoSliceMut<'_>], offset: u64) -> io::Result<usize> {
        let state = self.state.read();
        let read = read_fully(state.inner()?, buffers, offset)?;
        let end = offset + read as u64;
        if end != state.len {
            return Ok(read);
        }
        let padding = (self.padded(end) - end) as usize;
        let (mut start, mut filled) = (0, read);
        for buffer in buffers {
            let inside = |at: usize| at.saturating_sub(start).min(buffer.len());
            let range = inside(read)..inside(read + padding);
            filled += range.len();
            buffer[range].fill(0);
            start += buffer.len();
        }
        Ok(filled)
    }

    fn write_at(&self, buffer: &[u8], offset: u64) -> io::Result<usize> {
        let state = self.state.read();
        let inside = state.len.saturating_sub(offset).min(buffer.len() as u64) as usize;
        write_fully(state.inner()?, &buffer[..inside], offset)?;
        Ok(buffer.len())
    }

    fn sync(&self) -> io::Result<()> {
        self.state.read().inner()?.sync()
    }

    fn is_buffered(&self) -> bool {
        self.is_buffered
    }
}

fn uninterrupted<T>(call: impl Fn() -> io::Result<T>) -> io::Result<T> {
    loop {
        match call() {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            outcome => return outcome,
        }
    }
}
