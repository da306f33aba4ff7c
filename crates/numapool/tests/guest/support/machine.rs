//! The tests that every machine gets.

use numapool::{Affinity, Builder, HugePages, NodeId, Placement};

use super::kernel::{self, HUGE_PAGE};
use super::{Pages, Survey, settings, workload};

/// What the tests expect of a guest.
pub(crate) struct Machine {
    /// The nodes that a pool uses.
    nodes: Vec<u32>,
    /// Each node that has an online CPU, and the node that its threads allocate from.
    homes: Vec<(u32, u32)>,
    /// Whether the nodes must be named, as most have no online CPU.
    wide: bool,
}

impl Machine {
    pub(crate) fn usual(nodes: impl IntoIterator<Item = u32>) -> Self {
        let nodes: Vec<_> = nodes.into_iter().collect();
        Self { homes: nodes.iter().map(|&node| (node, node)).collect(), nodes, wide: false }
    }

    pub(crate) fn wide(count: u32) -> Self {
        Self { nodes: (0..count).collect(), wide: true, ..Self::usual([0, 1, 2, count - 1]) }
    }

    /// Adds a node with a CPU and no memory.
    pub(crate) fn with_lodger(mut self, node: u32, home: u32) -> Self {
        self.homes.push((node, home));
        self
    }

    /// A strict pool of a prime number of frames and some stray bytes: a little over one huge
    /// page for each node of a wide machine, and over two otherwise.
    pub(crate) fn builder(&self) -> Builder {
        let (page_size, per_node) = if self.wide { (128 << 10, 17) } else { (32 << 10, 140) };
        let is_prime = |&n: &u64| (2..n).all(|divisor| n % divisor != 0);
        let frames = (per_node * self.nodes.len() as u64..).find(is_prime).unwrap();
        let builder = workload::builder().size(frames * page_size + 1237);
        let builder = builder.page_size(page_size as usize).placement(Placement::Strict);
        if self.wide { builder.nodes(workload::ids(self.nodes.clone())) } else { builder }
    }

    pub(crate) fn check_placement(&self, pages: Pages) {
        let (asked, reserved) = match pages {
            Pages::Explicit => (HugePages::Explicit(HUGE_PAGE as u64), 3),
            Pages::Transparent => (HugePages::Transparent, 0),
            Pages::Ordinary => (HugePages::Off, 0),
        };
        let _reserved = settings::huge_pages(self.nodes.iter().map(|&node| (node, reserved)));
        // The mode in which each is hardest to get.
        let mode = if pages == Pages::Transparent { "madvise" } else { "always" };
        let _mode = settings::set(settings::THP_MODE, mode);

        let pool = self.builder().huge_pages(asked).build().unwrap();
        assert_eq!(pool.placement().notices, []);
        Survey::of(&pool).assert_even_over(&self.nodes).assert_bound().assert_pages(|_| pages);
        assert_eq!(kernel::mappings_under("bind").len(), self.nodes.len(), "mappings stay few");
    }

    pub(crate) fn check_homes(&self) {
        let frames = 16 * self.nodes.len() as u64;
        let pool = self.builder().page_size(4096).size(frames * 4096).recalculation(false);
        let pool = pool.build().unwrap();
        let _filler = workload::fill(&pool);
        // A file that is dropped leaves empty frames.
        let files = self.homes.iter().map(|_| workload::file(&pool, 100, Affinity::Balanced));
        for (&(node, home), file) in self.homes.iter().zip(&Vec::from_iter(files)) {
            workload::on_node(node, || {
                assert_eq!(pool.home_node().unwrap(), NodeId::new(home));
                assert_eq!(workload::nodes_read(file, 0..50), [home], "from node {node}");
                // The pool's own pinning must move both the thread and its home, at once.
                let other = self.nodes[usize::from(home == self.nodes[0])];
                pool.pin_thread_to_node(NodeId::new(other)).unwrap();
                assert!(self.homes.contains(&(kernel::current_node(), other)));
                assert_eq!(workload::nodes_read(file, 50..100), [other], "from node {node}");
            });
        }
    }
}

macro_rules! placement_tests {
    ($machine:expr) => {
        placement_tests!($machine, explicit_huge_pages_are_on_their_nodes, Explicit);
        placement_tests!($machine, transparent_huge_pages_are_on_their_nodes, Transparent);
        placement_tests!($machine, ordinary_pages_are_on_their_nodes, Ordinary);

        #[test]
        #[ignore = "needs a guest"]
        fn a_pinned_thread_allocates_at_home() {
            $machine.check_homes();
        }
    };
    ($machine:expr, $name:ident, $pages:ident) => {
        #[test]
        #[ignore = "needs a guest"]
        fn $name() {
            $machine.check_placement($crate::support::Pages::$pages);
        }
    };
}
