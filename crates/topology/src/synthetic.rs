//! Machines made from a description, for tests, plans and simulations.

use numapool_ids::{CpuId, NodeId, counted};

use crate::ids::{MAX_CPUS, MAX_NODES};
use crate::{Error, HugePagePool, Node, Topology};

/// The description of a machine; see [`Topology::synthetic`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Synthetic {
    nodes: usize,
    cpus_per_node: usize,
    memory_per_node: Option<u64>,
    exceptions: Vec<(NodeId, usize, u64)>,
    distances: Option<Vec<Vec<u32>>>,
    huge_pages: Vec<HugePagePool>,
    base_page_size: u64,
}

impl Topology {
    /// Describes a machine with nodes `0..nodes`, whose CPUs are numbered node by node.
    ///
    /// Unless told otherwise each node has one CPU, memory of unknown size in 4 KiB pages, and
    /// the distance 20 to every other.
    ///
    /// ```
    /// use numapool_topology::{CpuId, NodeId, Topology};
    ///
    /// let machine = Topology::synthetic(3)
    ///     .cpus_per_node(8)
    ///     .node(NodeId::new(2), 8, 0) // a socket without memory
    ///     .distances([[10, 21, 32], [21, 10, 21], [32, 21, 10]])
    ///     .build()?;
    /// assert_eq!(machine.home_of(CpuId::new(16), &machine.usable_nodes()), Some(NodeId::new(1)));
    /// # Ok::<(), numapool_topology::Error>(())
    /// ```
    pub fn synthetic(nodes: usize) -> Synthetic {
        Synthetic {
            nodes,
            cpus_per_node: 1,
            memory_per_node: None,
            exceptions: Vec::new(),
            distances: None,
            huge_pages: Vec::new(),
            base_page_size: 4096,
        }
    }
}

impl Synthetic {
    /// Gives each node this many CPUs.
    pub fn cpus_per_node(self, cpus: usize) -> Self {
        Self { cpus_per_node: cpus, ..self }
    }

    /// Gives each node this much memory, all of it free but for its huge pages.
    pub fn memory_per_node(self, bytes: u64) -> Self {
        Self { memory_per_node: Some(bytes), ..self }
    }

    /// Gives one node its own number of CPUs and amount of memory. Either may be 0.
    pub fn node(mut self, id: NodeId, cpus: usize, memory_bytes: u64) -> Self {
        self.exceptions.push((id, cpus, memory_bytes));
        self
    }

    /// Sets the distances: one row for each node, with one column for each node.
    pub fn distances(self, rows: impl IntoIterator<Item = impl AsRef<[u32]>>) -> Self {
        let rows = rows.into_iter().map(|row| row.as_ref().to_vec());
        Self { distances: Some(rows.collect()), ..self }
    }

    /// Gives each node with memory `per_node` free explicit huge pages of `page_size` bytes.
    pub fn huge_pages(mut self, page_size: u64, per_node: u64) -> Self {
        self.huge_pages.retain(|pages| pages.page_size != page_size);
        self.huge_pages.push(HugePagePool { page_size, total: per_node, free: Some(per_node) });
        self.huge_pages.sort_unstable_by_key(|pages| pages.page_size);
        self
    }

    /// Sets the bytes in an ordinary page.
    pub fn base_page_size(self, bytes: u64) -> Self {
        Self { base_page_size: bytes, ..self }
    }

    /// The machine, or an error if the description is past a limit or at odds with itself.
    pub fn build(self) -> Result<Topology, Error> {
        self.check()?;
        let ids = || (0..self.nodes).map(NodeId::from_index);
        let in_huge_pages = self.huge_pages.iter().fold(0, |sum: u64, pages| {
            sum.saturating_add(pages.page_size.saturating_mul(pages.total))
        });
        let mut nodes = Vec::new();
        let mut next_cpu = 0;
        for id in ids() {
            let (cpus, memory) = match self.exceptions.iter().rfind(|node| node.0 == id) {
                Some(&(_, cpus, memory)) => (cpus, Some(memory)),
                None => (self.cpus_per_node, self.memory_per_node),
            };
            if cpus > MAX_CPUS - next_cpu {
                return Err(Error::invalid(format!("a machine has at most {MAX_CPUS} CPUs")));
            }
            nodes.push(Node {
                cpus: (next_cpu..next_cpu + cpus).map(CpuId::from_index).collect(),
                memory,
                free: memory.map(|bytes| bytes.saturating_sub(in_huge_pages)),
                distances: ids().map(|to| (to, self.distance(id, to))).collect(),
                huge_pages: if memory == Some(0) { Vec::new() } else { self.huge_pages.clone() },
                ..Node::new(id)
            });
            next_cpu += cpus;
        }
        if next_cpu == 0 {
            return Err(Error::invalid("a machine needs a CPU"));
        }
        let mut machine = Topology::new(nodes);
        machine.base_page_size = Some(self.base_page_size);
        Ok(machine)
    }

    fn distance(&self, from: NodeId, to: NodeId) -> u32 {
        match &self.distances {
            Some(rows) => rows[from.index()][to.index()],
            None if from == to => 10,
            None => 20,
        }
    }

    fn check(&self) -> Result<(), Error> {
        let nodes = self.nodes;
        let square =
            |rows: &Vec<Vec<u32>>| rows.len() == nodes && rows.iter().all(|row| row.len() == nodes);
        let huge_sizes = self.huge_pages.iter().map(|pages| pages.page_size);
        let mut sizes = huge_sizes.chain([self.base_page_size]);
        let problem = if !(1..=MAX_NODES).contains(&nodes) {
            format!("a machine has 1 to {MAX_NODES} nodes, not {nodes}")
        } else if let Some((id, ..)) = self.exceptions.iter().find(|node| node.0.index() >= nodes) {
            format!("a machine of {} has no node {id}", counted(nodes, "node"))
        } else if !self.distances.as_ref().is_none_or(square) {
            format!(
                "the distances of {} need {} of {nodes}",
                counted(nodes, "node"),
                counted(nodes, "row")
            )
        } else if let Some(size) = sizes.find(|size| !size.is_power_of_two()) {
            format!("a page size must be a power of two, not {size}")
        } else {
            return Ok(());
        };
        Err(Error::invalid(problem))
    }
}
