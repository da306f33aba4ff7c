//! Detection and pinning under real multi-node kernels: `cargo xtask guest`.

use std::process::Command;

use numapool_topology::{CpuId, NodeId, Topology, affinity, current_cpu};

fn numbers(nodes: &[NodeId]) -> Vec<u32> {
    nodes.iter().map(|node| node.get()).collect()
}

/// Detects the machine, and holds it against `numactl` and against where pinned threads run.
fn checked_machine(nodes: usize, usable: &[u32]) -> Topology {
    let machine = Topology::detect().unwrap();
    assert_eq!(machine.nodes().len(), nodes);
    assert_eq!(numbers(&machine.usable_nodes()), usable);
    assert_eq!(machine.base_page_size(), Some(4096));

    let output = Command::new("numactl").arg("--hardware").output().unwrap();
    let printed = Topology::read_numactl(&output.stdout[..], "numactl").unwrap();
    assert_eq!(printed.nodes().len(), nodes);
    for (node, printed) in machine.nodes().iter().zip(printed.nodes()) {
        assert_eq!(node.distances(), printed.distances());
        assert_eq!(node.memory_bytes().map(|bytes| bytes >> 20 << 20), printed.memory_bytes());
        if node.cpus().is_empty() {
            assert!(machine.pin_to_node(node.id()).is_err());
        } else {
            assert_eq!(node.cpus(), printed.cpus());
            machine.pin_to_node(node.id()).unwrap();
            assert_eq!(affinity().unwrap(), node.cpus());
            // Each node has one CPU, with the node's own number.
            assert_eq!(current_cpu(), Some(CpuId::new(node.id().get())));
            assert_eq!(machine.current_node(), Some(node.id()));
        }
    }
    machine
}

mod four_nodes {
    use super::*;

    /// Runs the test `name` again through `launcher`, and there checks the usable nodes.
    fn usable_under(launcher: &str, name: &str, usable: &[u32]) {
        if std::env::var_os("LAUNCHED").is_some() {
            return assert_eq!(numbers(&Topology::detect().unwrap().usable_nodes()), usable);
        }
        assert!(std::env::var_os("NUMAPOOL_GUEST").is_some(), "this is for a guest only");
        let script = format!("{launcher} \"$0\" --ignored --exact four_nodes::{name}");
        let mut shell = Command::new("sh");
        shell.args(["-ec", &script]).arg(std::env::current_exe().unwrap()).env("LAUNCHED", "1");
        let output = shell.output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"), "{output:?}");
    }

    #[test]
    #[ignore = "needs a guest"]
    fn every_node_is_found() {
        let machine = checked_machine(4, &[0, 1, 2, 3]);
        assert_eq!(machine.thp_size(), Some(2 << 20));
        assert!(machine.huge_page_sizes().contains(&(2 << 20)));
    }

    #[test]
    #[ignore = "needs a guest"]
    fn membind_narrows() {
        usable_under("numactl --membind=1,3", "membind_narrows", &[1, 3]);
    }

    #[test]
    #[ignore = "needs a guest"]
    fn affinity_does_not_narrow() {
        usable_under("numactl --cpunodebind=1", "affinity_does_not_narrow", &[0, 1, 2, 3]);
    }

    #[test]
    #[ignore = "needs a guest"]
    fn a_cpuset_narrows() {
        let enter = "cd /sys/fs/cgroup; echo +cpuset >cgroup.subtree_control; mkdir topology
            trap 'echo $$ >cgroup.procs; rmdir topology' EXIT
            echo 0 >topology/cpuset.cpus; echo 2-3 >topology/cpuset.mems
            echo $$ >topology/cgroup.procs;";
        usable_under(enter, "a_cpuset_narrows", &[2, 3]);
    }
}

mod cpuless {
    #[test]
    #[ignore = "needs a guest"]
    fn memory_alone_is_allowed_but_not_used() {
        assert_eq!(super::numbers(super::checked_machine(3, &[0, 1]).allowed_nodes()), [0, 1, 2]);
    }
}

mod memoryless {
    use super::*;

    #[test]
    #[ignore = "needs a guest"]
    fn its_cpu_is_at_home_next_door() {
        let machine = checked_machine(3, &[0, 2]);
        assert_eq!(machine.home_of(CpuId::new(1), &machine.usable_nodes()), Some(NodeId::new(0)));
    }
}

mod seventy_two_nodes {
    #[test]
    #[ignore = "needs a guest"]
    fn nodes_whose_cpus_are_offline_are_not_used() {
        assert_eq!(super::checked_machine(72, &[0, 1, 2, 71]).allowed_nodes().len(), 72);
    }
}
