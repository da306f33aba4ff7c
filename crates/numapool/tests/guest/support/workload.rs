//! Pools, files and threads for the tests.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::{io, panic, thread};

use numapool::{Affinity, Builder, FileOptions, NodeId, PageFile, Pool, Store};

use super::{kernel, require_guest};

pub(crate) fn builder() -> Builder {
    require_guest();
    Pool::builder()
}

pub(crate) fn ids(nodes: impl IntoIterator<Item = u32>) -> impl Iterator<Item = NodeId> {
    nodes.into_iter().map(NodeId::new)
}

/// A transfer that a [`Numbered`] store carries out.
pub(crate) struct Transfer {
    pub(crate) is_write: bool,
    pub(crate) page: u64,
    pub(crate) address: usize,
}

/// Pages that start with their own number and take no memory. Writes are only shown to `watch`.
struct Numbered<W> {
    pages: u64,
    page_size: u64,
    watch: W,
}

impl<W: Fn(Transfer) + Send + Sync + 'static> Store for Numbered<W> {
    fn size(&self) -> io::Result<u64> {
        Ok(self.pages * self.page_size)
    }

    fn set_size(&self, _: u64) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let len = buffer.len().min(self.page_size as usize);
        let (page, buffer) = (offset / self.page_size, &mut buffer[..len]);
        // Touches every page of the frame, so that one without memory behind it is a signal.
        (0..buffer.len()).step_by(kernel::BASE_PAGE).for_each(|at| buffer[at] = 1);
        buffer[..8].copy_from_slice(&page.to_le_bytes());
        (self.watch)(Transfer { is_write: false, page, address: buffer.as_ptr().addr() });
        Ok(buffer.len())
    }

    fn write_at(&self, buffer: &[u8], offset: u64) -> io::Result<usize> {
        let (page, address) = (offset / self.page_size, buffer.as_ptr().addr());
        (self.watch)(Transfer { is_write: true, page, address });
        Ok(buffer.len())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) fn file(pool: &Pool, pages: u64, affinity: Affinity) -> PageFile {
    watched_file(pool, pages, affinity, |_| {})
}

pub(crate) fn watched_file(
    pool: &Pool,
    pages: u64,
    affinity: Affinity,
    watch: impl Fn(Transfer) + Send + Sync + 'static,
) -> PageFile {
    let store = Numbered { pages, page_size: pool.page_size() as u64, watch };
    pool.attach_with("numbered", store, &FileOptions::new().affinity(affinity)).unwrap()
}

/// The address of a guard's bytes, which must be those of `page`.
pub(crate) fn address_of(guard: &[u8], page: u64) -> usize {
    assert_eq!(guard[..8], page.to_le_bytes());
    guard.as_ptr().addr()
}

/// Reads `pages`, and gives the address at which each was.
pub(crate) fn read(file: &PageFile, pages: impl IntoIterator<Item = u64>) -> Vec<usize> {
    pages.into_iter().map(|page| address_of(&file.read(page).unwrap(), page)).collect()
}

/// Reads `pages`, and gives the nodes that they were on.
pub(crate) fn nodes_read(file: &PageFile, pages: Range<u64>) -> Vec<u32> {
    distinct_nodes(read(file, pages))
}

pub(crate) fn distinct_nodes(addresses: Vec<usize>) -> Vec<u32> {
    kernel::tally(addresses).into_keys().collect()
}

/// Leaves no frame empty, since empty frames are taken first wherever they are. The pages
/// stay for as long as the handle does.
#[must_use]
pub(crate) fn fill(pool: &Pool) -> PageFile {
    let filler = file(pool, pool.frames() as u64, Affinity::Balanced);
    read(&filler, 0..filler.pages());
    assert_eq!(filler.resident_pages().len(), pool.frames());
    filler
}

/// Runs `work` in a new thread on `node`, and waits until that thread is gone.
pub(crate) fn on_node<T: Send>(node: u32, work: impl FnOnce() -> T + Send) -> T {
    let moved = || {
        kernel::move_thread_to(node);
        work()
    };
    thread::scope(|scope| scope.spawn(moved).join()).unwrap_or_else(|p| panic::resume_unwind(p))
}

/// Checks that `counts` names exactly `nodes`, and that they differ by at most `slack`.
#[track_caller]
pub(crate) fn assert_even(counts: &BTreeMap<u32, usize>, nodes: &[u32], slack: usize) {
    assert!(counts.keys().eq(nodes), "{counts:?} is not over {nodes:?}");
    let spread = counts.values().max().unwrap() - counts.values().min().unwrap();
    assert!(spread <= slack, "{counts:?} differ by more than {slack}");
}

/// Runs `work` in a new thread on `cpus`.
pub(crate) fn on_cpus<T: Send>(cpus: &[usize], work: impl FnOnce() -> T + Send) -> T {
    let moved = || {
        kernel::set_affinity(0, cpus);
        work()
    };
    thread::scope(|scope| scope.spawn(moved).join()).unwrap_or_else(|p| panic::resume_unwind(p))
}

/// Has the pool start each kind of thread on each node, and gives their names and CPUs.
/// Those that prewarm have none, and are called `prewarm0` and so on.
pub(crate) fn start_every_thread(pool: &Pool) -> BTreeSet<(String, String)> {
    const PAGES: u64 = 32;
    let (loads, caller) = (Arc::new(Mutex::new(Vec::new())), thread::current().id());
    let log = loads.clone();
    let file = watched_file(pool, 10 * PAGES, Affinity::Auto, move |transfer| {
        if thread::current().id() != caller {
            let name = thread::current().name().map(str::to_owned);
            log.lock().unwrap().push((name, transfer.page, kernel::own_cpus()));
        }
    });
    file.prewarm(0..PAGES).unwrap();
    for (node, first) in pool.nodes().into_iter().zip((PAGES..).step_by(PAGES as usize)) {
        let mut scan = file.scan(first..first + PAGES).affinity(Affinity::Node(node)).unwrap();
        while scan.next_page().unwrap().is_some() {}
    }
    let named = |(name, page, cpus): (Option<String>, u64, String)| {
        (name.unwrap_or_else(|| format!("prewarm{}", file.node_of(page).unwrap())), cpus)
    };
    let loads = std::mem::take(&mut *loads.lock().unwrap());
    let mut seen: BTreeSet<_> = loads.into_iter().map(named).collect();
    seen.extend(kernel::settled_pool_threads());
    seen
}
