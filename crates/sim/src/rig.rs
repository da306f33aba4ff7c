//! The real cache, over files that hold nothing.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use numapool_cache::{Cache, File, FileSettings, Host, Memory, Settings, Worker};
use numapool_ids::{NodeId, NodeRank, PageId};
use numapool_layout::Spec;
use numapool_store::Store;

use crate::error::{Error, Result};
use crate::machine::Machine;

/// Nobody looks at the bytes, so a modelled frame is tiny whatever it stands for.
pub(crate) const PAGE_SIZE: usize = 8;
/// The most frames in one model, whose bookkeeping is real: several gigabytes.
pub(crate) const MAX_FRAMES: u64 = 1 << 27;
/// The accesses between two balancing rounds.
pub(crate) const BALANCE_PERIOD: u64 = 5000;

/// What a read takes unless a run says otherwise: one from the kernel's cache.
pub(crate) const USUAL_READ_TIME: Duration = Duration::from_nanos(2500);

/// The nodes between which pages were copied, since somebody last took them.
#[derive(Default)]
struct Copies(Mutex<Vec<(NodeRank, NodeRank)>>);

impl Host for Copies {
    fn page_moved(&self, from: NodeRank, to: NodeRank) {
        self.0.lock().expect("no holder panics").push((from, to));
    }
}

/// A store of the greatest size, whose reads cost nothing.
struct Hollow;

impl Store for Hollow {
    fn size(&self) -> io::Result<u64> {
        Ok(PageId::PAGES_PER_FILE * PAGE_SIZE as u64)
    }

    fn set_size(&self, _: u64) -> io::Result<()> {
        Err(io::ErrorKind::ReadOnlyFilesystem.into())
    }

    fn read_at(&self, buffer: &mut [u8], _: u64) -> io::Result<usize> {
        Ok(buffer.len())
    }

    fn write_at(&self, _: &[u8], _: u64) -> io::Result<usize> {
        Err(io::ErrorKind::ReadOnlyFilesystem.into())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}

/// The partitions that a real pool of `frames` frames would have on `nodes` nodes.
pub(crate) fn lay_out(
    nodes: usize,
    frames: u64,
    partitions: Option<usize>,
) -> Result<Vec<(NodeRank, u32)>> {
    const ANY_PAGE_SIZE: u64 = 8192;
    if !(16..=MAX_FRAMES).contains(&frames) {
        return Err(Error::config(format!(
            "a modelled pool has 16 to {MAX_FRAMES} frames, not {frames}"
        )));
    }
    let spec = Spec::new(ANY_PAGE_SIZE as usize);
    let spec = partitions.map_or(spec, |count| spec.partitions(count));
    let nodes: Vec<_> = (0..nodes).map(NodeId::from_index).collect();
    let layout = spec.even(frames * ANY_PAGE_SIZE, &nodes).map_err(Error::config)?;
    Ok(layout.partitions().iter().map(|part| (part.rank(), part.frames() as u32)).collect())
}

pub(crate) struct Rig {
    cache: Arc<Cache>,
    copies: Arc<Copies>,
}

/// What one access met.
pub(crate) struct Access {
    pub(crate) missed: bool,
    /// Where the frame's bytes are.
    pub(crate) address: usize,
}

impl Rig {
    pub(crate) fn new(
        machine: &Machine,
        partitions: &[(NodeRank, u32)],
        allocator: numapool_allocator::Settings,
        read_time: Duration,
    ) -> Result<Self> {
        let memory = Memory::heap(partitions, machine.distances().to_vec());
        let copies = Arc::new(Copies::default());
        let settings =
            Settings::new(PAGE_SIZE).allocator(allocator).read_time(read_time).host(copies.clone());
        Ok(Self { cache: Cache::new(settings, memory).map_err(Error::cache)?, copies })
    }

    /// The old and the new node of each page that has moved since the last call.
    pub(crate) fn take_copies(&self) -> Vec<(NodeRank, NodeRank)> {
        std::mem::take(&mut self.copies.0.lock().expect("no holder panics"))
    }

    pub(crate) fn cache(&self) -> &Cache {
        &self.cache
    }

    pub(crate) fn file(&self) -> Result<File> {
        let settings = FileSettings::default().read_only(true);
        self.cache.open("modelled", Hollow, settings).map_err(Error::cache)
    }

    pub(crate) fn worker(&self, node: NodeRank) -> Result<Worker> {
        self.cache.worker(node).map_err(Error::cache)
    }
}

#[inline]
pub(crate) fn access(file: &File, worker: &Worker, page: u64) -> Result<Access> {
    let before = worker.allocations();
    let address = file.read(worker, page).map_err(Error::cache)?.as_ptr().addr();
    Ok(Access { missed: worker.allocations() != before, address })
}
