//! Explicit huge pages: which size, how many on each node, and how to reserve them.

use std::cmp::Reverse;

use numapool_ids::{NodeId, counted};
use numapool_layout::NodeShare;
use numapool_segment::Headroom;

use crate::draft::{Draft, suits_huge_pages};
use crate::{Error, ErrorKind, HugePages, Placement, Size, text};

/// The huge pages of one size that a node needs, and those that it has.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Demand {
    pub(crate) node: NodeId,
    pub(crate) needed: u64,
    /// Those of them that the kernel is to make on demand.
    pub(crate) surplus: u64,
    size: u64,
    free: u64,
    total: u64,
}

impl Demand {
    pub(crate) fn is_met(&self) -> bool {
        self.needed <= self.free + self.surplus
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

    /// `hidden_limit` is whether a limit out of sight may be why the node's pages were refused.
    fn complaint(&self, hidden_limit: bool) -> String {
        const HIDDEN: &str =
            "a cgroup limit that this process cannot see, as one above its container";
        let Self { node, needed, .. } = self;
        let (free, size) = (counted(self.free, "free huge page"), Size(self.size));
        let state = format!("node {node} has {free} of {size} and needs {needed}");
        if let Some(command) = self.reserve_command() {
            format!("{state}: run `{command}`")
        } else if self.surplus > 0 {
            let or = if hidden_limit { format!(", or look for {HIDDEN}") } else { String::new() };
            let command = self.command(self.surplus);
            format!("{state}, and the kernel did not make the rest on demand: run `{command}`{or}")
        } else if hidden_limit {
            format!("{state}, but the kernel refused them: look for {HIDDEN}, and raise it")
        } else {
            let command = self.command(*needed);
            format!("{state}, but another mapping has reserved or taken them: run `{command}`")
        }
    }
}

impl Draft<'_> {
    /// The error for nodes that did not get their huge pages, which are all of one size.
    pub(crate) fn shortage(&self, short: &[Demand]) -> Error {
        let none_held = vec![false; self.layout.nodes().len()];
        let all = short.first().map(|first| self.demands(first.size, &none_held));
        self.shortage_among(short, &all.unwrap_or_default())
    }

    /// As [`shortage`](Self::shortage), where the pool counts on the pages of `all`.
    pub(crate) fn shortage_among(&self, short: &[Demand], all: &[Demand]) -> Error {
        let hidden_limit =
            short.first().is_some_and(|first| !self.is_promised_away(first.size, all))
                && !Headroom::sees_every_cgroup();
        let complaints = short.iter().map(|demand| demand.complaint(hidden_limit));
        Error::new(ErrorKind::HugePages, text::some_of(complaints))
    }

    /// Whether other mappings may have reserved free pages that the pool counts on.
    fn is_promised_away(&self, size: u64, demands: &[Demand]) -> bool {
        let pools = self.machine.nodes().iter().filter_map(|node| node.huge_pages_of(size));
        let free: u64 = pools.filter_map(|pool| pool.free()).sum();
        let counted_on: u64 = demands.iter().map(|demand| demand.needed.min(demand.free)).sum();
        self.machine.reserved_huge_pages(size).is_none_or(|reserved| reserved + counted_on > free)
    }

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
        self.demands_for(size, |index| match held[index] {
            true => 0,
            false => self.pages(&self.layout.nodes()[index], size),
        })
    }

    /// What each of the pool's nodes needs, so that each rank gets its `pages`.
    pub(crate) fn demands_for(&self, size: u64, pages: impl Fn(usize) -> u64) -> Vec<Demand> {
        let all: u64 = (0..self.layout.nodes().len()).map(&pages).sum();
        let even = all.div_ceil(self.nodes.len() as u64);
        let mut surplus_left = self.machine.surplus_huge_pages_left(size).unwrap_or(0);
        let demand = |(index, &node): (usize, &NodeId)| {
            let has = self.machine.node(node).and_then(|node| node.huge_pages_of(size));
            let total = has.map_or(0, |has| has.total());
            let free = has.and_then(|has| has.free()).unwrap_or(total);
            let needed = if self.placement.binds() { pages(index) } else { even };
            let missing = needed.saturating_sub(free);
            let surplus = if missing <= surplus_left { missing } else { 0 };
            surplus_left -= surplus;
            Demand { node, needed, surplus, size, free, total }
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
