//! The real cache, over files that hold nothing.

use std::io;
use std::sync::Arc;

use numapool_cache::{Affinity, Cache, File, FileSettings, Memory, Settings, Worker};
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

pub(crate) struct Rig(Arc<Cache>);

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
    ) -> Result<Self> {
        let memory = Memory::heap(partitions, machine.distances().to_vec());
        let settings = Settings::new(PAGE_SIZE).allocator(allocator);
        Cache::new(settings, memory).map(Self).map_err(Error::cache)
    }

    pub(crate) fn cache(&self) -> &Cache {
        &self.0
    }

    pub(crate) fn file(&self, affinity: Affinity) -> Result<File> {
        let settings = FileSettings::default().read_only(true).affinity(affinity);
        self.0.open("modelled", Hollow, settings).map_err(Error::cache)
    }

    pub(crate) fn worker(&self, node: NodeRank) -> Result<Worker> {
        self.0.worker(node).map_err(Error::cache)
    }
}

#[inline]
pub(crate) fn access(file: &File, worker: &Worker, page: u64) -> Result<Access> {
    let before = worker.allocations();
    let address = file.read(worker, page).map_err(Error::cache)?.as_ptr().addr();
    Ok(Access { missed: worker.allocations() != before, address })
}
