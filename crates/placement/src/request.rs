//! What a pool asks for.

use std::fmt;
use std::sync::Arc;

use numapool_ids::NodeId;
use numapool_layout::{Layout, Spec};
use numapool_topology::Topology;

use crate::{HugePages, Placement};

/// The memory that a pool wants. Nothing is checked until it is planned or acquired.
#[derive(Clone, Debug)]
#[must_use]
pub struct Request {
    pub(crate) size: Option<u64>,
    max_size: Option<u64>,
    pub(crate) page_size: usize,
    /// Both of these are in ascending order.
    pub(crate) nodes: Option<Vec<NodeId>>,
    pub(crate) node_sizes: Option<Vec<(NodeId, u64)>>,
    pub(crate) huge_pages: HugePages,
    pub(crate) placement: Placement,
    pub(crate) core_dump: bool,
    pub(crate) zeroed: bool,
    pub(crate) per_frame: usize,
    pub(crate) per_partition: usize,
    pub(crate) partitions: Option<usize>,
    shared: SharedBytes,
}

#[derive(Clone)]
struct SharedBytes(Arc<dyn Fn(&Layout) -> usize + Send + Sync>);

impl fmt::Debug for SharedBytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("fn(&Layout) -> usize")
    }
}

impl Default for Request {
    fn default() -> Self {
        Self::new()
    }
}

impl Request {
    /// Pages of 8 KiB on the machine's usable nodes, with no metadata and no size yet.
    pub fn new() -> Self {
        Self {
            size: None,
            max_size: None,
            page_size: 8192,
            nodes: None,
            node_sizes: None,
            huge_pages: HugePages::Auto,
            placement: Placement::Auto,
            core_dump: false,
            zeroed: true,
            per_frame: 0,
            per_partition: 0,
            partitions: None,
            shared: SharedBytes(Arc::new(|_| 0)),
        }
    }

    /// Sets the bytes of frames. With [`node_sizes`](Self::node_sizes) it may be left out, and
    /// must otherwise be their sum.
    pub fn size(self, bytes: u64) -> Self {
        Self { size: Some(bytes), ..self }
    }

    /// Sets the bytes of frames that the memory can [grow](crate::Memory::grow) to. Addresses and
    /// metadata are taken for all of them, and each partition has room for its capacity.
    ///
    /// # Safety
    /// The arenas then cover frames that have no memory. Nothing may read, write or borrow a frame
    /// beyond those that its partition has in the [current layout](crate::Memory::current_layout).
    pub unsafe fn max_size(self, bytes: u64) -> Self {
        Self { max_size: Some(bytes), ..self }
    }

    /// Sets the bytes in one frame.
    pub fn page_size(self, bytes: usize) -> Self {
        Self { page_size: bytes, ..self }
    }

    /// Sets the partitions in the whole pool, instead of ⌈4/N⌉ for each of N nodes, or one for each
    /// 16 CPUs of a node if that is more.
    pub fn partitions(self, total: usize) -> Self {
        Self { partitions: Some(total), ..self }
    }

    /// Spreads the pool evenly over these nodes, which need no CPUs. With
    /// [`node_sizes`](Self::node_sizes) it may be left out, and must otherwise name the same nodes.
    pub fn nodes(self, nodes: impl IntoIterator<Item = NodeId>) -> Self {
        let mut nodes: Vec<_> = nodes.into_iter().collect();
        nodes.sort_unstable();
        Self { nodes: Some(nodes), ..self }
    }

    /// Names the nodes and the bytes of frames on each.
    pub fn node_sizes(self, sizes: impl IntoIterator<Item = (NodeId, u64)>) -> Self {
        let mut sizes: Vec<_> = sizes.into_iter().collect();
        sizes.sort_unstable();
        Self { node_sizes: Some(sizes), ..self }
    }

    /// Sets the kind of operating-system pages.
    pub fn huge_pages(self, huge_pages: HugePages) -> Self {
        Self { huge_pages, ..self }
    }

    /// Sets how memory is put on nodes, and whether falling back is allowed.
    pub fn placement(self, placement: Placement) -> Self {
        Self { placement, ..self }
    }

    /// Sets whether a core dump holds the memory. By default it does not.
    pub fn core_dump(self, core_dump: bool) -> Self {
        Self { core_dump, ..self }
    }

    /// Sets whether the arenas must start as zeros, as they do by default. Since Linux 6.12, the
    /// kernel can take pages of zeros out of a transparent huge page, so say no if you can.
    pub fn zeroed(self, zeroed: bool) -> Self {
        Self { zeroed, ..self }
    }

    /// Sets the bytes that follow a node's frames, for each partition and each frame of its capacity.
    /// They must cover any padding for alignment.
    pub fn metadata(self, per_frame: usize, per_partition: usize) -> Self {
        Self { per_frame, per_partition, ..self }
    }

    /// Sets the bytes of the [shared arena](crate::Memory::shared_arena), given the final layout.
    pub fn shared_bytes(self, bytes: impl Fn(&Layout) -> usize + Send + Sync + 'static) -> Self {
        Self { shared: SharedBytes(Arc::new(bytes)), ..self }
    }

    pub(crate) fn spec(&self, machine: &Topology) -> Spec {
        let cpus = machine.nodes().iter().map(|node| node.cpus().len()).max().unwrap_or(1);
        let spec = Spec::new(self.page_size)
            .cpus_per_node(cpus)
            .metadata(self.per_frame, self.per_partition);
        let spec = self.max_size.map_or(spec, |bytes| spec.max_size(bytes));
        self.partitions.map_or(spec, |total| spec.partitions(total))
    }

    pub(crate) fn shared_bytes_of(&self, layout: &Layout) -> u64 {
        (self.shared.0)(layout) as u64
    }
}
