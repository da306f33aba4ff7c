//! Small pools, recognisable pages, and a store that tells what it was asked.

use std::io::{self, IoSliceMut};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use numapool::store::MemoryStore;
use numapool::{Builder, ErrorKind, PageFile, Pool, Result, Store};

pub(crate) const PAGE: usize = 512;

/// A pool without threads that does not wait long for anything.
pub(crate) fn small(frames: u64) -> Builder {
    let builder = Pool::builder().size(frames * PAGE as u64).page_size(PAGE).background(false);
    builder.wait_timeout(Duration::from_millis(50)).full_timeout(Duration::ZERO)
}

/// A file whose page n starts with n, none of it in the pool.
pub(crate) fn numbered(pool: &Pool, pages: u64) -> (PageFile, Spy) {
    let spy = Spy::default();
    for page in 0..pages {
        let mut bytes = vec![0; pool.page_size()];
        stamp(&mut bytes, page);
        spy.bytes.write_at(&bytes, page * bytes.len() as u64).unwrap();
    }
    let file = pool.attach("numbered", spy.clone()).unwrap();
    // Attaching looks for checksums.
    spy.take_calls();
    (file, spy)
}

pub(crate) fn stamp(page: &mut [u8], value: u64) {
    page[..8].copy_from_slice(&value.to_le_bytes());
}

pub(crate) fn stamp_of(page: &[u8]) -> u64 {
    u64::from_le_bytes(page[..8].try_into().unwrap())
}

#[track_caller]
pub(crate) fn kind<T>(outcome: Result<T>) -> ErrorKind {
    outcome.err().expect("the call should have failed").kind()
}

pub(crate) fn on_another_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(work).join().unwrap())
}

/// Panics under the page's write guard, halfway through a change.
pub(crate) fn poison(file: &PageFile, page: u64) {
    let outcome = std::panic::catch_unwind(|| {
        let mut guard = file.write(page).unwrap();
        stamp(&mut guard, u64::MAX);
        std::panic::resume_unwind(Box::new("on purpose"));
    });
    assert!(outcome.is_err());
}

/// A call on a store: the first page and the number of pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Call {
    Read(u64, usize),
    Write(u64, usize),
    Resize,
    Sync,
}

type Hook = Arc<dyn Fn(Call) -> io::Result<()> + Send + Sync>;

#[derive(Clone, Default)]
pub(crate) struct Spy {
    pub(crate) bytes: MemoryStore,
    calls: Arc<Mutex<Vec<Call>>>,
    hook: Arc<Mutex<Option<Hook>>>,
}

impl Spy {
    /// Runs `hook` before each call, which fails if it does.
    pub(crate) fn before(&self, hook: impl Fn(Call) -> io::Result<()> + Send + Sync + 'static) {
        *self.hook.lock().unwrap() = Some(Arc::new(hook));
    }

    pub(crate) fn fail(&self, which: fn(Call) -> bool) {
        self.before(
            move |call| if which(call) { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) },
        );
    }

    pub(crate) fn heal(&self) {
        self.before(|_| Ok(()));
    }

    pub(crate) fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.calls.lock().unwrap())
    }

    pub(crate) fn stored(&self, page: u64) -> u64 {
        let mut bytes = [0; 8];
        assert_eq!(self.bytes.read_at(&mut bytes, page * PAGE as u64).unwrap(), 8);
        stamp_of(&bytes)
    }

    fn note(&self, call: Call) -> io::Result<()> {
        self.calls.lock().unwrap().push(call);
        let hook = self.hook.lock().unwrap().clone();
        hook.map_or(Ok(()), |hook| hook(call))
    }
}

impl Store for Spy {
    fn size(&self) -> io::Result<u64> {
        self.bytes.size()
    }

    fn set_size(&self, bytes: u64) -> io::Result<()> {
        self.note(Call::Resize)?;
        self.bytes.set_size(bytes)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.read_vectored_at(&mut [IoSliceMut::new(buffer)], offset)
    }

    fn read_vectored_at(&self, buffers: &mut [IoSliceMut<'_>], offset: u64) -> io::Result<usize> {
        assert!(buffers.iter().all(|buffer| buffer.iter().all(|&byte| byte == 0)));
        self.note(Call::Read(offset / PAGE as u64, buffers.len()))?;
        self.bytes.read_vectored_at(buffers, offset)
    }

    fn write_at(&self, buffer: &[u8], offset: u64) -> io::Result<usize> {
        self.note(Call::Write(offset / PAGE as u64, buffer.len() / PAGE))?;
        self.bytes.write_at(buffer, offset)
    }

    fn sync(&self) -> io::Result<()> {
        self.note(Call::Sync)
    }
}
