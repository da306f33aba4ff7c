//! Layouts of pools that grow and shrink.

use numapool_layout::{Error, Layout, NodeId, Spec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const MIB: u64 = 1 << 20;
const NODES: [NodeId; 2] = [NodeId::new(0), NodeId::new(8)];

fn frames(layout: &Layout) -> Vec<usize> {
    layout.nodes().iter().map(|share| share.frames()).collect()
}

#[test]
fn nodes_share_every_size_as_they_shared_the_first() {
    let sizes = [(NODES[0], 3 * MIB), (NODES[1], MIB)];
    let layout = Spec::new(8192).max_size(16 * MIB).sized(&sizes).unwrap();
    let resized = |layout: &Layout, size| layout.resized(size, |_| 4096).unwrap();
    assert_eq!(frames(&resized(&layout, 16 * MIB)), [1536, 512]);
    let lopsided = layout.resized_by_node(&[(NODES[1], 4 * MIB)], |_| 4096).unwrap();
    assert_eq!(frames(&lopsided), [384, 512]);
    assert_eq!(frames(&resized(&lopsided, 2 * MIB)), [192, 64]);
}

#[test]
fn sizes_out_of_bounds_are_refused_by_name() {
    let spec = Spec::new(8192).partitions(20);
    let small = spec.max_size(MIB).even(2 * MIB, &NODES);
    assert!(matches!(small, Err(Error::MaxSizeTooSmall { .. })));
    assert!(matches!(
        spec.max_size(u64::MAX).even(MIB, &NODES),
        Err(Error::MaxSizeTooLarge { .. })
    ));
    let layout = spec.even(2 * MIB, &NODES).unwrap();
    let whole = |size| layout.resized(size, |_| 4096).unwrap_err().to_string();
    assert!(whole(3 * MIB).contains("max-size of 2097152"));
    assert!(whole(19 * 8192).contains("least size of this pool is 163840"));
    let by_node = |sizes: &[_]| layout.resized_by_node(sizes, |_| 4096).unwrap_err();
    assert!(by_node(&[(NODES[1], 2 * MIB)]).to_string().contains("share of max-size"));
    assert!(matches!(by_node(&[(NODES[1], 8192)]), Error::NodeSize { .. }));
    assert_eq!(by_node(&[(NodeId::new(3), MIB)]), Error::UnknownNode(NodeId::new(3)));
    assert_eq!(by_node(&[(NODES[0], MIB); 2]), Error::RepeatedNode(NODES[0]));
}

#[test]
fn a_node_wastes_about_one_huge_page_however_many_partitions_it_has() {
    let layout = Spec::new(8192).partitions(16).even(1024 * MIB, &NODES[..1]).unwrap();
    for size in [100, 256, 333, 512].map(|size| size * MIB) {
        let pages = layout.resized(size, |_| 2 * MIB).unwrap().nodes()[0].huge_pages(2 * MIB);
        assert!(pages * 2 * MIB <= size + 2 * MIB, "{pages} pages for {size} bytes");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(20), ..ProptestConfig::default() })]

    #[test]
    fn any_size_is_met_exactly_and_moves_no_partition_the_wrong_way(
        start in 16..5000u64,
        growth in 0..20_000u64,
        partitions in 2..16usize,
        parts in prop::collection::vec(0.0..=1.0, 6),
    ) {
        let spec = Spec::new(8192).partitions(partitions).metadata(64, 512);
        let mut layout = spec.max_size((start + growth) * 8192).even(start * 8192, &NODES).unwrap();
        for part in parts {
            let wanted = 16 + (part * (start + growth - 16) as f64) as usize;
            let next = layout.resized(wanted as u64 * 8192, |_| MIB).unwrap();
            prop_assert_eq!((next.frames(), next.capacity()), (wanted, (start + growth) as usize));
            for (before, after) in layout.partitions().iter().zip(next.partitions()) {
                let grew = after.frames().cmp(&before.frames());
                prop_assert!(grew.is_eq() || grew == wanted.cmp(&layout.frames()));
            }
            for share in next.nodes() {
                prop_assert!(share.huge_pages(4096) * 4096 >= share.bytes());
            }
            layout = next;
        }
    }
}
