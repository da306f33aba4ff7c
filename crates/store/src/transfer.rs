//! Transfers that outlive the call that starts them.

use std::fmt;
use std::io::{self, IoSliceMut};

use numapool_ids::NodeRank;

use crate::{Store, catch_panic, read_fully, write_fully};

/// The memory side of an [`Operation`].
#[non_exhaustive]
pub enum Buffers<'a> {
    /// To be filled in turn with consecutive bytes of the store.
    Read(Vec<IoSliceMut<'a>>),
    /// To be written.
    Write(&'a [u8]),
}

/// One read or write of a contiguous range of a store.
#[non_exhaustive]
pub struct Operation<'a> {
    /// The store to read or write.
    pub store: &'a dyn Store,
    /// Where the range starts, in bytes.
    pub offset: u64,
    /// Where the bytes go, or come from.
    pub buffers: Buffers<'a>,
}

impl<'a> Operation<'a> {
    /// A read of as many bytes as `buffers` hold.
    pub fn read(store: &'a dyn Store, offset: u64, buffers: Vec<IoSliceMut<'a>>) -> Self {
        Self { store, offset, buffers: Buffers::Read(buffers) }
    }

    /// A write of all of `buffer`.
    pub fn write(store: &'a dyn Store, offset: u64, buffer: &'a [u8]) -> Self {
        Self { store, offset, buffers: Buffers::Write(buffer) }
    }

    /// How many bytes it asks for.
    pub fn bytes(&self) -> usize {
        self.buffers.bytes()
    }

    fn run(self) -> io::Result<usize> {
        match self.buffers {
            Buffers::Read(mut buffers) => read_fully(self.store, &mut buffers, self.offset),
            Buffers::Write(buffer) => {
                write_fully(self.store, buffer, self.offset).map(|()| buffer.len())
            }
        }
    }
}

impl Buffers<'_> {
    fn bytes(&self) -> usize {
        match self {
            Self::Read(buffers) => buffers.iter().map(|buffer| buffer.len()).sum(),
            Self::Write(buffer) => buffer.len(),
        }
    }
}

// Sizes only: the bytes are many, and are someone's data.
impl fmt::Debug for Buffers<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = if matches!(self, Self::Read(_)) { "read" } else { "write" };
        write!(f, "{verb} of {} bytes", self.bytes())
    }
}

impl fmt::Debug for Operation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} at offset {}", self.buffers, self.offset)
    }
}

/// One contiguous read or write that owns its buffers, so that it can be handed to an [`Engine`].
pub trait Transfer: Send + 'static {
    /// What to do. An engine may ask more than once, and expects the same answer.
    fn operation(&mut self) -> Operation<'_>;

    /// Takes the outcome: the bytes transferred, which are fewer than asked only for a read that met the end of the store.
    ///
    /// It is called exactly once, on any thread, and never while the kernel may touch the buffers.
    /// Other transfers may be waiting behind it, so it should be brief and must not wait for one.
    fn finish(self: Box<Self>, result: io::Result<usize>);
}

/// Work for one of an [`Engine`]'s threads.
pub type Job = Box<dyn FnOnce() + Send>;

/// Carries out transfers in the background.
pub trait Engine: Send + Sync + 'static {
    /// Starts `transfer`, whose buffers lie on `node`. It finishes without further calls, possibly before this one returns.
    ///
    /// Transfers finish in any order. A panic in a store becomes that transfer's error,
    /// and a panic in [`Transfer::finish`] does not stop the engine.
    fn submit(&self, node: NodeRank, transfer: Box<dyn Transfer>);

    /// Runs `job`, which may block, on a thread of `node`. By default that is the caller's.
    fn spawn(&self, node: NodeRank, job: Job) {
        let _ = node;
        job();
    }
}

/// Carries out and finishes `transfer` on the calling thread.
///
/// A panic in the store becomes the transfer's error. A panic in [`Transfer::finish`] reaches the caller.
pub fn perform(mut transfer: Box<dyn Transfer>) {
    let result = catch_panic(|| transfer.operation().run());
    transfer.finish(result);
}
