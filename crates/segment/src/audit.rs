//! Asking the kernel where memory is.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::io::ErrorKind;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;
use std::{ptr, slice, thread};

use numapool_ids::NodeId;

use crate::error::{Error, check};
use crate::mapping::Mapping;
use crate::{Pages, pagemap, procfs};

/// How much of some memory is resident on each node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Residency {
    nodes: BTreeMap<NodeId, u64>,
    huge_bytes: u64,
}

impl Residency {
    /// The resident memory of a process, with the files and memory that it shares.
    pub fn of_process(pid: u32) -> Result<Self, Error> {
        Ok(Accounts::read(&pid.to_string())?.within(0..usize::MAX))
    }

    /// That of this process's mappings that start in `addresses`.
    pub(crate) fn at(addresses: Range<usize>) -> Result<Self, Error> {
        Ok(Accounts::at_rest(slice::from_ref(&addresses))?.within(addresses))
    }

    /// Each node that holds any of the memory, with its bytes, by rising id.
    pub fn nodes(&self) -> impl Iterator<Item = (NodeId, u64)> {
        self.nodes.iter().map(|(&node, &bytes)| (node, bytes))
    }

    /// The bytes on one node.
    pub fn bytes_on(&self, node: NodeId) -> u64 {
        self.nodes.get(&node).copied().unwrap_or(0)
    }

    /// The bytes on all nodes.
    pub fn bytes(&self) -> u64 {
        self.nodes.values().sum()
    }

    /// The bytes that are mapped as huge pages, explicit or transparent.
    pub fn huge_bytes(&self) -> u64 {
        self.huge_bytes
    }

    /// Adds other memory to this.
    pub fn add(&mut self, other: &Self) {
        other.nodes().for_each(|(node, bytes)| self.count(node, bytes));
        self.huge_bytes += other.huge_bytes;
    }

    fn count(&mut self, node: NodeId, bytes: u64) {
        if bytes > 0 {
            *self.nodes.entry(node).or_default() += bytes;
        }
    }
}

/// The kernel's accounts of every mapping in a process.
struct Accounts {
    usage: BTreeMap<usize, procfs::Usage>,
    /// `None` on a kernel without NUMA, where everything is on node 0.
    nodes: Option<BTreeMap<usize, Vec<(NodeId, u64)>>>,
}

impl Accounts {
    fn read(process: &str) -> Result<Self, Error> {
        // In this order, pages that are first touched meanwhile do not pass for migrating ones.
        let usage = procfs::smaps(&procfs::read(format!("/proc/{process}/smaps"))?);
        let nodes = match procfs::read(format!("/proc/{process}/numa_maps")) {
            Err(Error::Read { cause, .. }) if cause.kind() == ErrorKind::NotFound => None,
            text => Some(procfs::numa_maps(&text?)),
        };
        Ok(Self { usage, nodes })
    }

    /// This process's accounts at a moment when no page in `ranges` is migrating, as pages do under
    /// compaction. After pauses of a second in all, it gives up and leaves such pages out.
    fn at_rest(ranges: &[Range<usize>]) -> Result<Self, Error> {
        let mut pauses = (0..10).map(|doublings| Duration::from_millis(1 << doublings));
        loop {
            let accounts = Self::read("self")?;
            match pauses.next() {
                Some(pause) if ranges.iter().any(|range| accounts.is_migrating(range.clone())) => {
                    thread::sleep(pause);
                }
                _ => return Ok(accounts),
            }
        }
    }

    /// A migrating page is in `smaps`, but not in `numa_maps`.
    fn is_migrating(&self, addresses: Range<usize>) -> bool {
        let resident = self.usage.range(addresses.clone()).map(|(_, usage)| usage.resident).sum();
        self.within(addresses).bytes() < resident
    }

    /// The sum over the mappings that start in `addresses`.
    fn within(&self, addresses: Range<usize>) -> Residency {
        let usage = || self.usage.range(addresses.clone()).map(|(_, usage)| usage);
        let mut total = Residency { huge_bytes: usage().map(|u| u.huge).sum(), ..<_>::default() };
        match &self.nodes {
            Some(nodes) => (nodes.range(addresses.clone()).flat_map(|(_, nodes)| nodes))
                .for_each(|&(node, bytes)| total.count(node, bytes)),
            None => total.count(NodeId::new(0), usage().map(|u| u.resident).sum()),
        }
        total
    }
}

/// How much of a segment is in memory, on whichever nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Presence {
    /// The bytes that are resident.
    pub bytes: u64,
    /// Those in huge pages. Of transparent ones, only Linux 6.7 and later tell.
    pub huge_bytes: Option<u64>,
}

/// A segment's addresses, without access to its bytes. It keeps them mapped.
#[derive(Clone, Debug)]
pub struct Region {
    pub(crate) mapping: Arc<Mapping>,
    pub(crate) pages: Pages,
}

impl Region {
    pub(crate) fn new(mapping: Arc<Mapping>, pages: Pages) -> Self {
        Self { mapping, pages }
    }

    /// The addresses that the segment occupies.
    pub fn addresses(&self) -> Range<usize> {
        self.mapping.addresses()
    }

    /// The kind of pages that was asked for.
    pub fn pages(&self) -> Pages {
        self.pages
    }

    /// Where the segment is now, from `numa_maps` and `smaps`, which containers leave readable.
    /// While the kernel is moving some of its pages, this waits for up to about a second.
    pub fn audit(&self) -> Result<Residency, Error> {
        Residency::at(self.addresses())
    }

    /// Audits several regions for the price of one, which is a walk of the process's page tables.
    pub fn audit_all<'a>(
        regions: impl IntoIterator<Item = &'a Self>,
    ) -> Result<Vec<Residency>, Error> {
        let ranges = Vec::from_iter(regions.into_iter().map(Self::addresses));
        let accounts = Accounts::at_rest(&ranges)?;
        Ok(ranges.into_iter().map(|range| accounts.within(range)).collect())
    }

    /// How much of the segment is in memory now. Unlike an audit, it looks at no other mapping.
    /// `None` if `/proc/self/pagemap` is closed to the process, as after a change of user.
    pub fn presence(&self) -> Option<Presence> {
        let mut count = pagemap::Count { huge: Some(0), ..<_>::default() };
        for part in self.mapping.parts().iter() {
            let found = pagemap::count(&self.mapping, &part)?;
            count.resident += found.resident;
            count.swapped += found.swapped;
            count.huge = count.huge.zip(found.huge).map(|(sum, more)| sum + more);
        }
        count.resident += migrating_bytes(count.swapped);
        let huge_bytes = match self.pages {
            Pages::Ordinary => Some(0),
            Pages::Transparent => count.huge,
            Pages::Explicit(_) => Some(count.resident),
        };
        Some(Presence { bytes: count.resident, huge_bytes })
    }

    /// The node of each explicit or base page in turn, from `move_pages`, which containers
    /// often forbid. An absent page gives `None`; so may one that the kernel is moving or sampling.
    pub fn page_nodes(&self) -> Result<Vec<Option<NodeId>>, Error> {
        self.nodes_every(self.mapping.page_size())
    }

    /// The bytes that are on none of `nodes`, from `move_pages`. It asks about every page of a
    /// small segment, and about one in every 2 MiB of a large one.
    pub fn estimate_bytes_outside(&self, nodes: &[NodeId]) -> Result<u64, Error> {
        const SAMPLES: usize = 4096;
        let len = self.mapping.len();
        let stride = (len / SAMPLES).next_power_of_two().min(2 << 20).max(self.mapping.page_size());
        let samples = self.nodes_every(stride)?.into_iter().zip((0..len).step_by(stride));
        let outside = samples.filter(|(node, _)| node.is_some_and(|node| !nodes.contains(&node)));
        Ok(outside.map(|(_, offset)| stride.min(len - offset) as u64).sum())
    }

    fn nodes_every(&self, stride: usize) -> Result<Vec<Option<NodeId>>, Error> {
        const BATCH: usize = 1024;
        let (len, mut nodes) = (self.mapping.len(), Vec::new());
        while nodes.len() * stride < len {
            let offsets = (nodes.len() * stride..len).step_by(stride).take(BATCH);
            let pages: Vec<_> = offsets.map(|offset| self.mapping.at(offset)).collect();
            let mut status: Vec<c_int> = vec![-1; pages.len()];
            let (count, targets, out) = (pages.len(), ptr::null::<c_int>(), status.as_mut_ptr());
            // SAFETY: both lists have `count` items, and without targets nothing is moved.
            let result = unsafe {
                libc::syscall(libc::SYS_move_pages, 0, count, pages.as_ptr(), targets, out, 0)
            };
            check("move_pages", len, result)?;
            nodes.extend(status.into_iter().map(|node| node.try_into().ok().map(NodeId::new)));
        }
        Ok(nodes)
    }
}

/// `pagemap` calls a migrating page swapped. Any beyond what the process has in swap are such.
fn migrating_bytes(called_swapped: u64) -> u64 {
    if called_swapped == 0 {
        return 0;
    }
    let status = procfs::read("/proc/self/status").unwrap_or_default();
    procfs::field(&status, "VmSwap:").map_or(0, |in_swap| called_swapped.saturating_sub(in_swap))
}
