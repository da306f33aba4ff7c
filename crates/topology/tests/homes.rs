//! Which nodes are used, and where threads run.

use numapool_topology::{CpuId, NodeId, Topology, affinity, current_cpu, pin_to_cpu, pin_to_cpus};

const N: [NodeId; 4] = [NodeId::new(0), NodeId::new(1), NodeId::new(2), NodeId::new(3)];

/// Two sockets; node 2, a GPU, is nearer to the second than the first socket is.
fn with_gpu(second_socket_memory: u64) -> Topology {
    let machine = Topology::synthetic(3).node(N[1], 1, second_socket_memory).node(N[2], 0, 1 << 30);
    machine.distances([[10, 21, 30], [21, 10, 15], [30, 15, 10]]).build().unwrap()
}

#[test]
fn a_node_without_cpus_is_used_only_as_a_home() {
    assert_eq!(with_gpu(1 << 30).usable_nodes(), [N[0], N[1]]);
    assert_eq!(with_gpu(0).usable_nodes(), [N[0], N[2]]);
}

#[test]
fn a_cpuset_narrows_and_affinity_alone_does_not() {
    let machine = with_gpu(1 << 30).restrict_cpus(&[CpuId::new(0)]);
    assert_eq!(machine.usable_nodes(), [N[0], N[1]]);
    assert_eq!(machine.restrict_nodes(&[N[0], N[2]]).usable_nodes(), [N[0]]);
}

#[test]
fn sockets_without_memory_share_equally_near_homes() {
    let machine = Topology::synthetic(4).node(N[0], 1, 0).node(N[3], 1, 0).build().unwrap();
    let homes = [0, 1, 2, 3].map(|cpu| machine.home_of(CpuId::new(cpu), &machine.usable_nodes()));
    assert_eq!(homes, [N[1], N[1], N[2], N[2]].map(Some));
}

#[test]
fn impossible_descriptions_are_refused() {
    let two = || Topology::synthetic(2);
    for description in [
        Topology::synthetic(0),
        Topology::synthetic(1025),
        two().cpus_per_node(4097),
        two().distances([[10, 20]]),
        two().node(N[2], 1, 1),
    ] {
        assert!(description.clone().build().is_err(), "{description:?}");
    }
}

#[test]
fn a_thread_runs_where_it_is_pinned() {
    let before = affinity().unwrap();
    for &cpu in &before {
        pin_to_cpu(cpu).unwrap();
        assert_eq!(current_cpu(), Some(cpu));
    }
    assert!(pin_to_cpu(CpuId::new(8192)).is_err() && pin_to_cpus(&[]).is_err());
    pin_to_cpus(&before).unwrap();
    assert_eq!(affinity().unwrap(), before);
}
