//! Checking every frame and descriptor of a pool against the kernel's accounts.

use std::collections::{BTreeMap, BTreeSet};

use numapool::topology::Topology;
use numapool::{Affinity, NodeId, Pool};

use super::kernel::{self, BASE_PAGE, HUGE_PAGE, Mapping};
use super::workload;

/// A descriptor's tag has the page number in its low bits. These numbers occur nowhere else.
const PAGE_BITS: u32 = 40;
const FIRST_PAGE: u64 = 0x5a_c3d2_0000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pages {
    Explicit,
    Transparent,
    Ordinary,
}

/// The frames that the pool says are on one node, and the mapping that their guards point into.
pub(crate) struct Share {
    pub(crate) frames: Vec<usize>,
    pub(crate) mapping: Mapping,
}

/// Every frame of a pool, found by loading a page into it.
pub(crate) struct Survey(pub(crate) BTreeMap<u32, Share>);

impl Survey {
    /// The pool must be empty, and is left so. Each node's frames must be in one mapping, and
    /// their descriptors with them. Those of a node without CPUs must be in the shared mapping.
    pub(crate) fn of(pool: &Pool) -> Self {
        let end = FIRST_PAGE + pool.frames() as u64;
        let file = workload::file(pool, end + 1, Affinity::Balanced);
        let addresses = workload::read(&file, FIRST_PAGE..end);
        assert_eq!(BTreeSet::from_iter(&addresses).len(), pool.frames(), "frames in use");
        let mut claims = BTreeMap::<u32, (Vec<u64>, Vec<usize>)>::new();
        for (page, address) in (FIRST_PAGE..).zip(addresses) {
            let (pages, frames) = claims.entry(file.node_of(page).unwrap().get()).or_default();
            pages.push(page);
            frames.push(address);
        }

        let (mappings, machine) = (kernel::mappings(), Topology::detect().unwrap());
        let is_far = |node| machine.node(NodeId::new(node)).unwrap().cpus().is_empty();
        let far = claims.iter().filter(|&(&node, _)| is_far(node));
        let far_pages: BTreeSet<_> = far.flat_map(|(_, (pages, _))| pages.clone()).collect();
        let share = |(node, (pages, frames)): (u32, (Vec<u64>, Vec<usize>))| {
            let first = frames.iter().min().unwrap();
            let frames_end = frames.iter().max().unwrap() + pool.page_size();
            let mapping = mappings.iter().find(|m| m.addresses.contains(first)).unwrap().clone();
            assert!(frames_end < mapping.addresses.end, "node {node} overflows {mapping:x?}");
            // A kibibyte for each frame is far more than its descriptor, and spares a huge page.
            let rest = frames_end..mapping.addresses.end.min(frames_end + 1024 * frames.len());
            let is_far = is_far(node);
            let shared = || mappings.iter().find(|m| m.policy.starts_with("interleave")).unwrap();
            let rest = if is_far { shared().addresses.clone() } else { rest };
            assert!(!is_far || !shared().bytes_on.contains_key(&node), "{:x?}", shared());
            let numbers = kernel::words_at(rest).into_iter().map(|word| word % (1 << PAGE_BITS));
            let tags: BTreeSet<_> = numbers.filter(|n| (FIRST_PAGE..end).contains(n)).collect();
            let expected = if is_far { far_pages.clone() } else { BTreeSet::from_iter(pages) };
            assert!(tags == expected, "node {node} lacks some of its own descriptors");
            (node, Share { frames, mapping })
        };
        let survey = Self(claims.into_iter().map(share).collect());
        // One eviction, to show that the pool goes on working when it is full.
        workload::read(&file, [end]);
        file.close().unwrap();
        survey
    }

    pub(crate) fn frames(&self) -> BTreeMap<u32, usize> {
        self.0.iter().map(|(&node, share)| (node, share.frames.len())).collect()
    }

    #[track_caller]
    pub(crate) fn assert_even_over(&self, nodes: &[u32]) -> &Self {
        workload::assert_even(&self.frames(), nodes, 1);
        self
    }

    /// By `numa_maps`, every byte of each mapping is present and on its node.
    #[track_caller]
    pub(crate) fn assert_resident(&self) -> &Self {
        for (&node, Share { mapping, .. }) in &self.0 {
            assert_eq!(mapping.bytes_on, [(node, mapping.addresses.len())].into(), "{mapping:x?}");
        }
        self
    }

    /// It is also bound there, and `move_pages` agrees on every page and every guard.
    #[track_caller]
    pub(crate) fn assert_bound(&self) -> &Self {
        for (&node, Share { frames, mapping }) in &self.assert_resident().0 {
            assert_eq!(mapping.policy, format!("bind:{node}"));
            assert!(mapping.page_nodes().iter().all(|&found| found == node), "{mapping:x?}");
            assert_eq!(kernel::tally(frames.iter().copied()), [(node, frames.len())].into());
        }
        self
    }

    #[track_caller]
    pub(crate) fn assert_pages(&self, expected: impl Fn(u32) -> Pages) -> &Self {
        for (&node, Share { mapping, .. }) in &self.0 {
            let whole_huge_pages = mapping.addresses.len() / HUGE_PAGE * HUGE_PAGE;
            let wanted = match expected(node) {
                Pages::Explicit => (HUGE_PAGE, 0),
                Pages::Transparent => (BASE_PAGE, whole_huge_pages.max(HUGE_PAGE)),
                Pages::Ordinary => (BASE_PAGE, 0),
            };
            assert_eq!((mapping.page_size, mapping.transparent_bytes), wanted, "node {node}");
        }
        self
    }
}
