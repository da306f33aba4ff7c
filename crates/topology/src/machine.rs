//! A whole machine.

use std::collections::BTreeMap;
use std::fmt;

use numapool_ids::{CpuId, NodeId};

use crate::ids::holds;
use crate::node::Node;

/// A machine's nodes, and which of them a process may use, as they were when it was read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topology {
    nodes: Vec<Node>,
    cpus: Vec<CpuId>,
    node_of_cpu: Vec<Option<NodeId>>,
    allowed_cpus: Vec<CpuId>,
    allowed_nodes: Vec<NodeId>,
    pub(crate) isolated_cpus: Vec<CpuId>,
    /// Both of these are counts by page size.
    pub(crate) reserved_huge_pages: BTreeMap<u64, u64>,
    pub(crate) surplus_huge_pages: BTreeMap<u64, u64>,
    pub(crate) base_page_size: Option<u64>,
    pub(crate) thp_mode: Option<ThpMode>,
    pub(crate) thp_size: Option<u64>,
}

/// When the kernel backs anonymous memory with transparent huge pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ThpMode {
    /// Wherever it can.
    Always,
    /// Where `MADV_HUGEPAGE` asks for them.
    Madvise,
    /// Nowhere, although `MADV_HUGEPAGE` succeeds.
    Never,
}

impl fmt::Display for ThpMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Always => "always",
            Self::Madvise => "madvise",
            Self::Never => "never",
        })
    }
}

impl Topology {
    /// A machine of these nodes, which ascend by id, with everything allowed.
    pub(crate) fn new(nodes: Vec<Node>) -> Self {
        let last_cpu = nodes.iter().filter_map(|node| node.cpus.last()).max();
        let mut node_of_cpu = vec![None; last_cpu.map_or(0, |cpu| cpu.index() + 1)];
        for node in &nodes {
            for cpu in &node.cpus {
                node_of_cpu[cpu.index()].get_or_insert(node.id);
            }
        }
        let online = (0..node_of_cpu.len()).filter(|&cpu| node_of_cpu[cpu].is_some());
        let cpus: Vec<_> = online.map(CpuId::from_index).collect();
        Self {
            allowed_cpus: cpus.clone(),
            allowed_nodes: nodes.iter().filter(|node| node.has_memory()).map(Node::id).collect(),
            nodes,
            cpus,
            node_of_cpu,
            isolated_cpus: Vec::new(),
            reserved_huge_pages: BTreeMap::new(),
            surplus_huge_pages: BTreeMap::new(),
            base_page_size: None,
            thp_mode: None,
            thp_size: None,
        }
    }

    /// Every node, by ascending id. There is at least one.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The node with this id.
    pub fn node(&self, id: NodeId) -> Option<&Node> {
        self.nodes.binary_search_by_key(&id, Node::id).ok().map(|index| &self.nodes[index])
    }

    /// Every online CPU, ascending.
    pub fn cpus(&self) -> &[CpuId] {
        &self.cpus
    }

    /// The node that holds `cpu`; the first, if faulty firmware gives it to several.
    #[inline]
    pub fn node_of(&self, cpu: CpuId) -> Option<NodeId> {
        *self.node_of_cpu.get(cpu.index())?
    }

    /// The firmware's distance from one node to another; 10 means local.
    pub fn distance(&self, from: NodeId, to: NodeId) -> Option<u32> {
        self.node(from)?.distance_to(to)
    }

    /// The online CPUs within the process's cpuset and its main thread's affinity, ascending.
    pub fn allowed_cpus(&self) -> &[CpuId] {
        &self.allowed_cpus
    }

    /// The nodes with memory within the cpuset and any inherited `--membind`, ascending.
    pub fn allowed_nodes(&self) -> &[NodeId] {
        &self.allowed_nodes
    }

    /// This machine as a process sees it that may run only on `cpus`.
    #[must_use]
    pub fn restrict_cpus(mut self, cpus: &[CpuId]) -> Self {
        let mut cpus = cpus.to_vec();
        cpus.sort_unstable();
        self.allowed_cpus.retain(|&cpu| holds(&cpus, cpu));
        self
    }

    /// This machine as a process sees it that may take memory only from `nodes`.
    #[must_use]
    pub fn restrict_nodes(mut self, nodes: &[NodeId]) -> Self {
        self.allowed_nodes.retain(|node| nodes.contains(node));
        self
    }

    /// The bytes in an ordinary page. Captures and pastes do not tell.
    pub fn base_page_size(&self) -> Option<u64> {
        self.base_page_size
    }

    /// The sizes of explicit huge pages that any node offers, ascending, even if it holds none.
    pub fn huge_page_sizes(&self) -> Vec<u64> {
        let pages = self.nodes.iter().flat_map(Node::huge_pages);
        let mut sizes: Vec<_> = pages.map(|pages| pages.page_size).collect();
        sizes.sort_unstable();
        sizes.dedup();
        sizes
    }

    /// How many of the nodes' free huge pages of `page_size` bytes are promised to mappings.
    pub fn reserved_huge_pages(&self, page_size: u64) -> Option<u64> {
        self.reserved_huge_pages.get(&page_size).copied()
    }

    /// How many more huge pages of `page_size` bytes the kernel may make on demand, on any node.
    /// `nr_overcommit_hugepages` allows these surplus pages.
    pub fn surplus_huge_pages_left(&self, page_size: u64) -> Option<u64> {
        self.surplus_huge_pages.get(&page_size).copied()
    }

    /// The mode for transparent huge pages of [`thp_size`](Self::thp_size).
    /// `None` if the kernel has none, or the source does not tell.
    pub fn thp_mode(&self) -> Option<ThpMode> {
        self.thp_mode
    }

    /// The bytes in a transparent huge page.
    pub fn thp_size(&self) -> Option<u64> {
        self.thp_size
    }
}
