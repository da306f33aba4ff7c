//! The first step of planning and of acquiring: which nodes, and what goes on each.

use numapool_ids::{NodeId, counted};
use numapool_layout::Error::{FewerFramesThanNodes, FewerPartitionsThanNodes};
use numapool_layout::{Layout, NodeShare};
use numapool_topology::{Topology, describe_nodes};

use crate::options::is_huge_page_size;
use crate::{Error, ErrorKind, HugePages, Notice, Placement, Request, Size};

/// A request on its way to being met.
pub(crate) struct Draft<'a> {
    pub(crate) request: &'a Request,
    pub(crate) machine: &'a Topology,
    /// The nodes whose memory is used, ascending. The layout may have one logical node for all.
    pub(crate) nodes: Vec<NodeId>,
    pub(crate) layout: Layout,
    pub(crate) placement: Placement,
    pub(crate) notices: Vec<Notice>,
    /// The seccomp filters that the memory is acquired under.
    pub(crate) filters: u64,
}

impl<'a> Draft<'a> {
    pub(crate) fn new(request: &'a Request, machine: &'a Topology) -> Result<Self, Error> {
        let size = size(request)?;
        if let HugePages::Explicit(bytes) = request.huge_pages
            && !is_huge_page_size(bytes)
        {
            let bytes = counted(bytes, "byte");
            return Err(invalid(format!("no machine has huge pages of {bytes}")));
        }
        let nodes = nodes(request, machine)?;
        let (spec, placement) = (request.spec(machine), request.placement);
        let layout = match &request.node_sizes {
            Some(sizes) => spec.sized(sizes),
            None => spec.even(size, &nodes),
        };
        let (layout, undivided) = match layout {
            Err(cause @ (FewerFramesThanNodes { .. } | FewerPartitionsThanNodes { .. })) => {
                (spec.even(size, &nodes[..1])?, placement.binds().then_some(cause))
            }
            layout => (layout?, None),
        };
        let mut draft =
            Self { request, machine, nodes, layout, placement, notices: Vec::new(), filters: 0 };
        if let Some(cause) = undivided {
            let instead = format!("the pool is interleaved over {}", describe_nodes(&draft.nodes));
            draft.fall_back(cause.into(), &instead)?;
            draft.placement = Placement::Interleave;
        }
        Ok(draft)
    }

    /// Notes that `obstacle` is got round, or fails with it if the request is strict.
    pub(crate) fn fall_back(&mut self, obstacle: Error, instead: &str) -> Result<(), Error> {
        if self.placement == Placement::Strict {
            return Err(obstacle);
        }
        self.note(&obstacle, instead);
        Ok(())
    }

    pub(crate) fn note(&mut self, obstacle: &Error, instead: &str) {
        let message = format!("{instead}, because {obstacle}");
        self.notices.push(Notice { kind: obstacle.kind(), message });
    }

    /// The bytes asked for, and the metadata of far nodes.
    pub(crate) fn shared_bytes(&self) -> u64 {
        let far = self.layout.nodes().iter().filter(|share| self.is_far(share.node()));
        let pages = |share: &NodeShare| (share.capacity() * self.layout.page_size()) as u64;
        let metadata: u64 = far.map(|share| share.span() - pages(share)).sum();
        self.request.shared_bytes_of(&self.layout).saturating_add(metadata)
    }

    /// Whether `node` is a second tier of the pool: it has no CPUs, and is the home of none.
    pub(crate) fn is_far(&self, node: NodeId) -> bool {
        let mut with_cpus = self.machine.nodes().iter().filter(|node| !node.cpus().is_empty());
        self.placement.binds()
            && self.machine.node(node).is_some_and(|node| node.cpus().is_empty())
            && with_cpus.all(|other| self.machine.nearest(other.id(), &self.nodes) != Some(node))
    }

    /// The nodes that hold the shared segment. There is at least one.
    pub(crate) fn near_nodes(&self) -> Vec<NodeId> {
        self.nodes.iter().copied().filter(|&node| !self.is_far(node)).collect()
    }

    /// Whether the pool cannot be had as asked without `mbind` or pinned threads.
    pub(crate) fn needs_placing(&self) -> bool {
        self.machine.allowed_nodes().len() > 1 && self.placement != Placement::FirstTouch
    }

    /// A filter may kill for `mbind`, so under one it is called only where it is needed.
    pub(crate) fn calls_mbind(&self) -> bool {
        self.needs_placing() || (self.filters == 0 && !has_one_node(self.machine))
    }

    /// The nodes that hold the share of rank `index`.
    pub(crate) fn nodes_of(&self, index: usize) -> &[NodeId] {
        if self.placement.binds() { &self.nodes[index..=index] } else { &self.nodes }
    }
}

/// Whether all memory is on one node.
pub(crate) fn has_one_node(machine: &Topology) -> bool {
    machine.nodes().iter().filter(|node| node.has_memory()).count() == 1
}

/// Whether `bytes` fill a huge page, and enough of them to interleave evenly over `nodes`.
pub(crate) fn suits_huge_pages(bytes: u64, nodes: &[NodeId], page_size: u64) -> bool {
    const PAGES_PER_NODE: u64 = 8;
    bytes / page_size >= if nodes.len() == 1 { 1 } else { nodes.len() as u64 * PAGES_PER_NODE }
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::Request, message)
}

fn size(request: &Request) -> Result<u64, Error> {
    let Some(sizes) = &request.node_sizes else {
        return request.size.ok_or_else(|| invalid("the pool has no size".to_owned()));
    };
    let sum = sizes.iter().fold(0, |sum: u64, &(_, bytes)| sum.saturating_add(bytes));
    match request.size {
        Some(size) if size != sum => Err(invalid(format!(
            "the pool size is {:#}, but its nodes' sizes add up to {:#}: leave one out",
            Size(size),
            Size(sum)
        ))),
        _ => Ok(sum),
    }
}

fn nodes(request: &Request, machine: &Topology) -> Result<Vec<NodeId>, Error> {
    let allowed = machine.allowed_nodes();
    if allowed.is_empty() {
        return Err(Error::new(ErrorKind::Node, "this process may use no node that has memory"));
    }
    let sized = request.node_sizes.as_ref().map(|sizes| sizes.iter().map(|&(node, _)| node));
    let nodes = match (request.nodes.clone(), sized.map(Vec::from_iter)) {
        (Some(named), Some(sized)) if named != sized => {
            return Err(invalid(format!(
                "the pool is to be on {}, but its nodes' sizes are for {}: leave one out",
                describe_nodes(&named),
                describe_nodes(&sized)
            )));
        }
        (named, sized) => named.or(sized).unwrap_or_else(|| machine.usable_nodes()),
    };
    let Some(&node) = nodes.iter().find(|node| allowed.binary_search(node).is_err()) else {
        return Ok(nodes);
    };
    let fault = match machine.node(node) {
        None => "does not exist",
        Some(node) if !node.has_memory() => "has no memory",
        Some(_) => "is outside this process's cpuset or inherited memory binding",
    };
    let message = format!("node {node} {fault}: the pool can use {}", describe_nodes(allowed));
    Err(Error::new(ErrorKind::Node, message))
}
