//! Explicit huge pages: which size, how many on each node, and how to reserve them.

use std::cmp::Reverse;

use numapool_ids::NodeId;
use numapool_layout::NodeShare;

use crate::draft::{Draft, suits_huge_pages};
use crate::{Error, ErrorKind, HugePages, Placement, Size, text};

/// The huge pages of one size that a node needs, and those that it has.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Demand {
    pub(crate) node: NodeId,
    pub(crate) needed: u64,
    size: u64,
    free: u64,
    total: u64,
}

impl Demand {
    pub(crate) fn is_met(&self) -> bool {
        self.needed <= self.free
    }

    /// The command that adds `missing` pages to those that the node has.
    fn command(&self, missing: u64) -> String {
        let (node, kib, pages) = (self.node, self.size >> 10, self.total.saturating_add(missing));
        let folder = format!("/sys/devices/system/node/node{node}/hugepages/hugepages-{kib}kB");
        format!("echo {pages} | sudo tee {folder}/nr_hugepages")
    }

    pub(crate) fn reserve_command(&self) -> Option<String> {
        (!self.is_met()).then(|| self.command(self.needed - self.free))
    }

    fn complaint(&self) -> String {
        let Self { node, needed, free, .. } = self;
        let size = Size(self.size);
        let state = format!("node {node} has {free} free huge pages of {size} and needs {needed}");
        match self.reserve_command() {
            Some(command) => format!("{state}: run `{command}`"),
            None => format!(
                "{state}, but another mapping has reserved or taken them: run `{}`",
                self.command(*needed)
            ),
        }
    }
}

/// The error for nodes that did not get their huge pages.
pub(crate) fn shortage(demands: &[Demand]) -> Error {
    Error::new(ErrorKind::HugePages, text::some_of(demands.iter().map(Demand::complaint)))
}

impl Draft<'_> {
    /// The sizes worth trying, best first.
    pub(crate) fn explicit_sizes(&self) -> Vec<u64> {
        let mut sizes = match self.request.huge_pages {
            HugePages::Explicit(size) => return vec![size],
            _ if self.chooses_explicit() => self.machine.huge_page_sizes(),
            _ => Vec::new(),
        };
        sizes.retain(|&size| self.layout.nodes().iter().any(|share| self.pages(share, size) > 0));
        // Large pages, unless rounding up to them wastes much.
        let bytes = self.layout.bytes();
        let waste = |size: u64| {
            let rounded: u64 = self.layout.nodes().iter().map(|s| s.huge_pages(size) * size).sum();
            (rounded - bytes).saturating_sub(bytes / 8)
        };
        sizes.sort_by_key(|&size| (waste(size), Reverse(size)));
        sizes
    }

    /// Untouched explicit pages can still end in SIGBUS, so first-touch gets them only by name.
    pub(crate) fn chooses_explicit(&self) -> bool {
        self.request.huge_pages == HugePages::Auto && self.placement != Placement::FirstTouch
    }

    /// The pages of `size` that `share` would take; none if it is better off without.
    pub(crate) fn pages(&self, share: &NodeShare, size: u64) -> u64 {
        let nodes = self.nodes_of(share.rank().index());
        let named = self.request.huge_pages == HugePages::Explicit(size);
        // A share that nearly fills a page is worth one.
        let nearly = share.bytes() + share.bytes() / 8;
        if named || suits_huge_pages(nearly, nodes, size) { share.huge_pages(size) } else { 0 }
    }

    /// What each of the pool's nodes needs for the shares that are not yet `held`.
    pub(crate) fn demands(&self, size: u64, held: &[bool]) -> Vec<Demand> {
        let pages = |index: usize| match held[index] {
            true => 0,
            false => self.pages(&self.layout.nodes()[index], size),
        };
        let even = (0..held.len()).map(pages).sum::<u64>().div_ceil(self.nodes.len() as u64);
        let demand = |(index, &node): (usize, &NodeId)| {
            let has = self.machine.node(node).and_then(|node| node.huge_pages_of(size));
            let total = has.map_or(0, |has| has.total());
            let free = has.and_then(|has| has.free()).unwrap_or(total);
            let needed = if self.placement.binds() { pages(index) } else { even };
            Demand { node, needed, size, free, total }
        };
        self.nodes.iter().enumerate().map(demand).collect()
    }

    /// The error for a size that the kernel does not offer.
    pub(crate) fn unoffered(&self, size: u64) -> Option<Error> {
        let offered = self.machine.huge_page_sizes();
        let names: Vec<_> = offered.iter().map(|&size| Size(size).to_string()).collect();
        let others = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
        let message =
            format!("the kernel has no huge pages of {} (it offers {others})", Size(size));
        (!offered.contains(&size)).then(|| Error::new(ErrorKind::HugePages, message))
    }
}
