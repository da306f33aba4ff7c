//! The emulated machines.

/// A machine, named as the module that holds its tests.
pub(super) struct Shape {
    pub(super) name: &'static str,
    nodes: Vec<Node>,
}

#[derive(Clone, Copy)]
struct Node {
    cpus: usize,
    mebibytes: u32,
}

const FULL: Node = Node { cpus: 1, mebibytes: 512 };
const DUAL: Node = Node { cpus: 2, ..FULL };

/// Dozens of emulated CPUs take too long to start, so a wide machine runs so many and its last.
const WIDE_FIRST_CPUS: usize = 3;

impl Shape {
    pub(super) fn all() -> Vec<Self> {
        let sized = |mebibytes| Node { mebibytes, ..FULL };
        let wide = |nodes: usize| [vec![FULL], vec![sized(32); nodes - 1]].concat();
        let shapes = [
            // A smaller machine starts with transparent huge pages off.
            ("one_node", vec![Node { mebibytes: 768, ..DUAL }]),
            ("two_nodes", vec![FULL; 2]),
            ("three_nodes", vec![FULL; 3]),
            ("four_nodes", vec![FULL; 4]),
            ("forty_nodes", wide(40)),
            ("seventy_two_nodes", wide(72)),
            ("cpuless", vec![FULL, FULL, Node { cpus: 0, ..FULL }]),
            ("memoryless", vec![FULL, sized(0), FULL]),
            ("uneven", vec![FULL, FULL, sized(128)]),
            ("isolated", vec![DUAL; 2]),
        ];
        shapes.into_iter().map(|(name, nodes)| Self { name, nodes }).collect()
    }

    pub(super) fn nodes(&self) -> usize {
        self.nodes.len()
    }

    /// The CPUs that are brought online only after the boot.
    ///
    /// The root file system is unpacked on the node of any running CPU, and would fill a small one.
    pub(super) fn late_cpus(&self) -> Vec<usize> {
        let is_small = |node: &Node| (1..FULL.mebibytes).contains(&node.mebibytes);
        let comes_online = |&cpu: &usize| cpu < WIDE_FIRST_CPUS || cpu == self.cpus() - 1;
        match self.nodes.iter().any(is_small) {
            true => (1..self.cpus()).filter(comes_online).collect(),
            false => Vec::new(),
        }
    }

    pub(super) fn kernel_args(&self) -> &'static str {
        match self.name {
            "isolated" => "isolcpus=3",
            _ if self.late_cpus().is_empty() => "",
            _ => "maxcpus=1",
        }
    }

    pub(super) fn qemu_args(&self) -> Vec<String> {
        let memory: u32 = self.nodes.iter().map(|node| node.mebibytes).sum();
        let mut args = format!("-m {memory}M -smp {0},sockets={0}", self.cpus());
        let mut next_cpu = 0;
        for (id, node) in self.nodes.iter().enumerate() {
            args += &format!(" -numa node,nodeid={id}");
            if node.cpus > 0 {
                args += &format!(",cpus={next_cpu}-{}", next_cpu + node.cpus - 1);
                next_cpu += node.cpus;
            }
            if let size @ 1.. = node.mebibytes {
                args +=
                    &format!(",memdev=ram{id} -object memory-backend-ram,id=ram{id},size={size}M");
            }
        }
        for to in 0..self.nodes.len() {
            for from in 0..to {
                args += &format!(" -numa dist,src={from},dst={to},val={}", self.distance(from, to));
            }
        }
        args.split(' ').map(String::from).collect()
    }

    fn cpus(&self) -> usize {
        self.nodes.iter().map(|node| node.cpus).sum()
    }

    /// Beyond two nodes, each pair shares a socket.
    fn distance(&self, from: usize, to: usize) -> u32 {
        if self.nodes.len() > 2 && from / 2 == to / 2 { 12 } else { 21 }
    }
}
