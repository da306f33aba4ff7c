//! Plans for described machines.

use numapool_ids::{CpuId, NodeId, NodeRank};
use numapool_placement::{ErrorKind, HugePages, Placement, Plan, Request};
use numapool_topology::{Synthetic, Topology};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

fn machine(nodes: usize) -> Synthetic {
    Topology::synthetic(nodes).cpus_per_node(2).memory_per_node(64 * GIB)
}

fn request(size: u64) -> Request {
    Request::new().size(size).metadata(64, 4096)
}

fn node(id: u32) -> NodeId {
    NodeId::new(id)
}

fn frames(plan: &Plan) -> Vec<usize> {
    plan.layout().nodes().iter().map(|share| share.frames()).collect()
}

#[test]
fn only_nodes_with_cpus_and_memory_are_used_unless_named() {
    let distances = [[10, 30, 30, 11], [30, 10, 12, 30], [30, 12, 10, 30], [11, 30, 30, 10]];
    let odd = machine(4).node(node(1), 2, 0).node(node(3), 0, GIB).distances(distances);
    let odd = odd.build().unwrap();
    let plan = request(GIB).plan(&odd).unwrap();
    let ranks = plan.ranks();
    assert_eq!(ranks.nodes(), [node(0), node(2)]);
    assert_eq!(ranks.distances(), [[10, 30], [30, 10]]);
    assert_eq!(ranks.cpus(NodeRank::new(1)), [2, 3, 4, 5].map(CpuId::new));
    assert_eq!([1, 2, 5, u32::MAX].map(|cpu| ranks.home_of(CpuId::new(cpu)).get()), [0, 1, 1, 0]);

    let named = request(GIB).nodes([node(3), node(2)]).plan(&odd).unwrap();
    assert_eq!(named.ranks().rank_of(node(3)), Some(named.ranks().home_of(CpuId::new(0))));

    let confined = odd.restrict_nodes(&[node(2)]);
    assert_eq!(request(GIB).plan(&confined).unwrap().ranks().nodes(), [node(2)]);
    for (id, fault) in [(0, "cpuset"), (1, "no memory"), (9, "does not exist")] {
        let error = request(GIB).nodes([node(id)]).plan(&confined).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Node);
        assert!(error.to_string().contains(fault), "{error}");
    }
}

#[test]
fn sizes_for_nodes_must_agree_with_the_pool_size() {
    let two = machine(2).build().unwrap();
    let sized = Request::new().node_sizes([(node(1), MIB), (node(0), 3 * MIB)]);
    assert_eq!(frames(&sized.plan(&two).unwrap()), [384, 128]);
    assert!(sized.clone().size(4 * MIB).plan(&two).is_ok());
    let odd_pages = request(GIB).huge_pages(HugePages::Explicit(0));
    for wrong in [sized.size(5 * MIB), Request::new(), request(GIB).nodes([]), odd_pages] {
        assert_eq!(wrong.plan(&two).unwrap_err().kind(), ErrorKind::Request);
    }
}

#[test]
fn sizes_for_nodes_must_agree_with_the_named_nodes_in_either_order() {
    let two = machine(2).build().unwrap();
    let (sizes, request) = ([(node(1), MIB), (node(0), 3 * MIB)], Request::new);
    let both = |nodes: &[u32]| {
        let nodes = || nodes.iter().map(|&id| node(id));
        [request().nodes(nodes()).node_sizes(sizes), request().node_sizes(sizes).nodes(nodes())]
    };
    for agreeing in both(&[1, 0]) {
        assert_eq!(frames(&agreeing.plan(&two).unwrap()), [384, 128]);
    }
    for wrong in both(&[0]).into_iter().chain(both(&[])) {
        assert!(wrong.plan(&two).unwrap_err().to_string().ends_with("leave one out"));
    }
}

#[test]
fn huge_pages_cover_the_metadata_and_commands_appear_only_when_needed() {
    let plan = |free| request(GIB).plan(&machine(2).huge_pages(2 * MIB, free).build().unwrap());
    let short = plan(258).unwrap();
    assert_eq!((short.huge_page_size(), short.nodes()[1].huge_pages), (Some(2 * MIB), 259));
    let file = "/sys/devices/system/node/node1/hugepages/hugepages-2048kB/nr_hugepages";
    assert_eq!(short.nodes()[1].reserve_command, Some(format!("echo 259 | sudo tee {file}")));
    assert_eq!(plan(259).unwrap().nodes()[1].reserve_command, None);

    let off = request(GIB).huge_pages(HugePages::Off).plan(&machine(1).build().unwrap()).unwrap();
    assert_eq!((off.huge_page_size(), off.nodes()[0].huge_pages), (None, 0));
}

#[test]
fn auto_takes_the_largest_pages_that_waste_little() {
    let both = machine(1).huge_pages(2 * MIB, 10_000).huge_pages(GIB, 20).build().unwrap();
    let chosen = |size, machine| request(size).plan(machine).unwrap().huge_page_size();
    assert_eq!(chosen(16 * GIB, &both), Some(GIB));
    assert_eq!(chosen(GIB, &both), Some(2 * MIB));
    assert_eq!(chosen(MIB, &both), None);
    let only_large = machine(1).huge_pages(2 * MIB, 0).huge_pages(GIB, 2).build().unwrap();
    assert_eq!(chosen(GIB, &only_large), Some(GIB));
    assert_eq!(chosen(950 * MIB, &both), Some(GIB));
}

#[test]
fn a_pool_that_cannot_be_divided_has_one_logical_node() {
    let wide = machine(20).build().unwrap();
    for undividable in [request(GIB).partitions(1), request(16 * 8192)] {
        let plan = |placement| undividable.clone().placement(placement).plan(&wide);
        assert_eq!(plan(Placement::Strict).unwrap_err().kind(), ErrorKind::Request);
        for (asked, got, notices) in [
            (Placement::Auto, Placement::Interleave, 1),
            (Placement::Interleave, Placement::Interleave, 0),
            (Placement::FirstTouch, Placement::FirstTouch, 0),
        ] {
            let plan = plan(asked).unwrap();
            assert_eq!((plan.placement(), plan.notices().len()), (got, notices));
            assert_eq!((plan.layout().nodes().len(), plan.nodes().len()), (1, 20));
            assert_eq!(plan.ranks().cpus(NodeRank::new(0)).len(), 40);
        }
    }
}

#[test]
fn a_small_node_gives_frames_away_or_is_named_in_the_error() {
    let uneven = machine(3).node(node(1), 2, GIB).build().unwrap();
    let plan = request(12 * GIB).plan(&uneven).unwrap();
    let frames = frames(&plan);
    assert!(frames[0].abs_diff(frames[2]) <= 1 && plan.nodes()[1].bytes < GIB);
    assert_eq!(plan.notices().iter().map(|n| n.kind).collect::<Vec<_>>(), [ErrorKind::Room]);

    let error = request(12 * GIB).placement(Placement::Strict).plan(&uneven).unwrap_err();
    assert!(
        error.to_string().starts_with("node 1 has room for 1 GiB and needs 4.0 GiB"),
        "{error}"
    );
    assert_eq!(request(200 * GIB).plan(&uneven).unwrap_err().kind(), ErrorKind::Room);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..<_>::default() })]

    #[test]
    fn a_plan_has_every_frame_and_overfills_no_node(
        memory in proptest::collection::vec(MIB..4 * GIB, 1..10),
        percent in 20..120u64,
        partitions in 10..40usize,
    ) {
        let sized = |m: Synthetic, (&bytes, id)| m.node(node(id), 1, bytes);
        let machine = memory.iter().zip(0..).fold(machine(memory.len()), sized).build().unwrap();
        let size = memory.iter().sum::<u64>() * percent / 100;
        match request(size).partitions(partitions).plan(&machine) {
            Ok(plan) => {
                prop_assert_eq!(plan.layout().frames() as u64, size / 8192);
                prop_assert!(plan.nodes().iter().zip(memory).all(|(n, has)| n.bytes <= has));
            }
            Err(error) => prop_assert!(percent > 85 && error.kind() == ErrorKind::Room, "{error}"),
        }
    }
}

#[test]
fn the_metadata_of_a_far_node_is_in_the_shared_segment() {
    let tiered = machine(3).node(node(2), 0, 64 * GIB).build().unwrap();
    let shared = |nodes: &[u32]| {
        let named = request(GIB).nodes(nodes.iter().copied().map(node));
        named.partitions(nodes.len()).plan(&tiered).unwrap().shared_bytes()
    };
    assert_eq!(shared(&[0, 2]) - shared(&[0, 1]), GIB / 2 / 8192 * 64 + 4096);
    assert_eq!(shared(&[2]), shared(&[0]), "the only node is every CPU's home");
}
