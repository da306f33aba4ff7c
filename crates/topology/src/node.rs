//! One node.

use numapool_ids::{CpuId, NodeId};

/// A NUMA node. It may lack CPUs, memory or both.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    pub(crate) id: NodeId,
    pub(crate) cpus: Vec<CpuId>,
    pub(crate) memory: Option<u64>,
    pub(crate) free: Option<u64>,
    pub(crate) distances: Vec<(NodeId, u32)>,
    pub(crate) huge_pages: Vec<HugePagePool>,
    pub(crate) device: DeviceMemory,
}

/// What the memory of a node without CPUs is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeviceMemory {
    /// CXL or persistent memory: the kernel ranks it below ordinary memory, or it is a DAX device's.
    Slow,
    /// A GPU's own memory.
    Gpu,
    /// The source does not tell.
    Unknown,
}

impl Node {
    pub(crate) fn new(id: NodeId) -> Self {
        Self {
            id,
            cpus: Vec::new(),
            memory: None,
            free: None,
            distances: Vec::new(),
            huge_pages: Vec::new(),
            device: DeviceMemory::Unknown,
        }
    }

    /// The kernel's number for it.
    pub fn id(&self) -> NodeId {
        self.id
    }

    /// Its online CPUs, ascending, before any cpuset.
    pub fn cpus(&self) -> &[CpuId] {
        &self.cpus
    }

    /// Its memory, huge pages included. `None` is unknown; a node without memory has `Some(0)`.
    pub fn memory_bytes(&self) -> Option<u64> {
        self.memory
    }

    /// False only if it is known to have no memory.
    pub fn has_memory(&self) -> bool {
        self.memory != Some(0)
    }

    /// What its memory is, if it has memory and no CPUs.
    pub fn device_memory(&self) -> Option<DeviceMemory> {
        self.is_device().then_some(self.device)
    }

    pub(crate) fn is_device(&self) -> bool {
        self.cpus.is_empty() && self.has_memory()
    }

    /// The memory that was unused when the node was read, explicit huge pages aside.
    pub fn free_bytes(&self) -> Option<u64> {
        self.free
    }

    /// The firmware's distance to each node, by ascending id; 10 means local. Empty if unknown.
    pub fn distances(&self) -> &[(NodeId, u32)] {
        &self.distances
    }

    /// The firmware's distance to `other`.
    pub fn distance_to(&self, other: NodeId) -> Option<u32> {
        let found = self.distances.binary_search_by_key(&other, |&(id, _)| id);
        found.ok().map(|index| self.distances[index].1)
    }

    /// Its explicit huge pages, by ascending size. Empty if there is no such size, or if unknown.
    pub fn huge_pages(&self) -> &[HugePagePool] {
        &self.huge_pages
    }

    /// Its explicit huge pages of `page_size` bytes.
    pub fn huge_pages_of(&self, page_size: u64) -> Option<HugePagePool> {
        self.huge_pages.iter().copied().find(|pages| pages.page_size == page_size)
    }
}

/// A node's explicit huge pages of one size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HugePagePool {
    pub(crate) page_size: u64,
    pub(crate) total: u64,
    pub(crate) free: Option<u64>,
}

impl HugePagePool {
    /// The bytes in one page.
    pub fn page_size(self) -> u64 {
        self.page_size
    }

    /// How many the node has: `nr_hugepages`.
    pub fn total(self) -> u64 {
        self.total
    }

    /// How many were untouched. Other processes may have reserved them, so this is advice only.
    pub fn free(self) -> Option<u64> {
        self.free
    }
}
