//! Layouts by example, and the properties that all of them have.

use numapool_ids::NodeId;
use numapool_layout::{Error, Layout, Spec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn nodes(count: usize) -> Vec<NodeId> {
    (0..count).map(|index| NodeId::from_index(index * 3 + 1)).collect()
}

fn counts(layout: &Layout) -> Vec<usize> {
    layout.nodes().iter().map(|share| layout.partitions_of(share.rank()).len()).collect()
}

fn spread(values: impl Iterator<Item = usize> + Clone) -> usize {
    values.clone().max().unwrap() - values.min().unwrap()
}

#[test]
fn the_usual_partitions_follow_the_rule() {
    let total = |n| Spec::new(8192).even(1 << 30, &nodes(n)).unwrap().partitions().len();
    assert_eq!([1, 2, 3, 4, 5, 6, 1024].map(total), [4, 4, 6, 4, 5, 6, 1024]);
}

#[test]
fn nodes_with_many_cpus_get_more_partitions_while_those_stay_large() {
    let on =
        |cpus, size| counts(&Spec::new(8192).cpus_per_node(cpus).even(size, &nodes(4)).unwrap());
    assert_eq!([16, 17, 56].map(|cpus| on(cpus, 4 << 30)), [[1; 4], [2; 4], [4; 4]]);
    assert_eq!([256 << 20, 1 << 20].map(|size| on(56, size)), [[2; 4], [1; 4]]);
}

#[test]
fn larger_nodes_get_more_of_the_configured_partitions() {
    let sizes: Vec<_> = nodes(3).into_iter().zip([600 << 20, 512, 200 << 20]).collect();
    assert_eq!(counts(&Spec::new(512).partitions(9).sized(&sizes).unwrap()), [6, 1, 2]);
    assert_eq!(counts(&Spec::new(512).sized(&sizes).unwrap()), [2, 1, 2]);
}

#[test]
fn every_limit_is_reachable_and_refused_one_step_further() {
    let (spec, one) = (Spec::new(512), nodes(1));
    assert_eq!(spec.even(8192, &one).unwrap().frames(), 16);
    assert!(matches!(
        spec.even(8191, &one),
        Err(Error::TooFewFrames { frames: 15, page_size: 512, .. })
    ));
    let largest = Spec::new(2 << 20).partitions(4096).even(1 << 51, &nodes(1024)).unwrap();
    assert_eq!((largest.frames(), counts(&largest)), (1 << 30, vec![4; 1024]));
    assert!(matches!(spec.even((512 << 30) + 512, &one), Err(Error::TooManyFrames { .. })));
    for size in [0, 256, 1000, 4 << 20] {
        assert_eq!(Spec::new(size).even(1 << 30, &one), Err(Error::PageSize(size)));
    }
    for count in [0, 4097] {
        assert_eq!(spec.partitions(count).even(1 << 30, &one), Err(Error::PartitionCount(count)));
    }
    for count in [0, 1025] {
        assert_eq!(spec.even(1 << 30, &nodes(count)), Err(Error::NodeCount(count)));
    }
    assert_eq!(spec.metadata(usize::MAX, usize::MAX).even(8192, &one), Err(Error::TooMuchMetadata));
    let endless: Vec<_> = nodes(2).into_iter().map(|node| (node, u64::MAX)).collect();
    assert!(matches!(spec.sized(&endless), Err(Error::TooManyFrames { .. })));
}

#[test]
fn nothing_is_left_empty() {
    let (spec, [a, b]) = (Spec::new(512), [1, 2].map(NodeId::new));
    assert!(matches!(spec.even(8192, &nodes(17)), Err(Error::FewerFramesThanNodes { .. })));
    assert!(matches!(
        spec.partitions(17).even(8192, &[a]),
        Err(Error::FewerFramesThanPartitions { .. })
    ));
    assert!(matches!(
        spec.partitions(1).even(8192, &[a, b]),
        Err(Error::FewerPartitionsThanNodes { .. })
    ));
    assert!(matches!(spec.sized(&[(a, 8192), (b, 511)]), Err(Error::NodeWithoutFrames { .. })));
    assert_eq!(spec.even(8192, &[a, b, a]), Err(Error::RepeatedNode(a)));
}

/// A spec with 40 bytes a frame and 300 a partition.
fn spec(page_size: usize, partitions: Option<usize>) -> Spec {
    let spec = Spec::new(page_size).metadata(40, 300);
    partitions.map_or(spec, |total| spec.partitions(total))
}

fn assert_sound(layout: &Layout, size: u64, partitions: Option<usize>) {
    let (mut next_frame, mut next_id) = (0, 0);
    for (rank, share) in layout.nodes().iter().enumerate() {
        let (own, first) = (layout.partitions_of(share.rank()), next_frame);
        for partition in own {
            assert_eq!((partition.rank().index(), partition.node()), (rank, share.node()));
            assert_eq!((partition.id().index(), partition.first_frame()), (next_id, next_frame));
            assert!(partition.frames() > 0);
            (next_frame, next_id) = (next_frame + partition.frames(), next_id + 1);
        }
        assert!(spread(own.iter().map(|partition| partition.frames())) <= 1);
        assert_eq!(share.frames(), next_frame - first);
        let bytes = (share.frames() * (layout.page_size() + 40) + own.len() * 300) as u64;
        assert_eq!(share.bytes(), bytes);
        assert!((bytes..bytes + (2 << 20)).contains(&(share.huge_pages(2 << 20) << 21)));
    }
    assert_eq!(next_frame as u64, size / layout.page_size() as u64);
    assert_eq!((layout.frames(), layout.partitions().len()), (next_frame, next_id));
    assert_eq!(partitions.unwrap_or(next_id), next_id);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..<_>::default() })]

    #[test]
    fn even_layouts_are_exact_and_even(
        shift in 9..=21u32,
        frames in prop_oneof![16..100usize, 16..=1usize << 30],
        odd_bytes in 0..512u64,
        count in 1..80usize,
        partitions in proptest::option::of(1..200usize),
    ) {
        let size = ((frames as u64) << shift) + odd_bytes;
        let layout = spec(1 << shift, partitions).even(size, &nodes(count));
        prop_assert_eq!(layout.is_ok(), (count..=frames).contains(&partitions.unwrap_or(count)));
        if let Ok(layout) = layout {
            assert_sound(&layout, size, partitions);
            prop_assert!(spread(layout.nodes().iter().map(|share| share.frames())) <= 1);
            prop_assert!(spread(counts(&layout).into_iter()) <= 1);
        }
    }

    #[test]
    fn sized_layouts_are_exact_and_within_a_page_of_each_size(
        bytes in proptest::collection::vec(prop_oneof![512..2000u64, 512..1u64 << 32], 1..20),
        partitions in proptest::option::of(1..60usize),
    ) {
        let sizes: Vec<_> = nodes(bytes.len()).into_iter().zip(bytes.iter().copied()).collect();
        let size: u64 = bytes.iter().sum();
        let (layout, frames) = (spec(512, partitions).sized(&sizes), size as usize / 512);
        let fits = (bytes.len()..=frames).contains(&partitions.unwrap_or(bytes.len()));
        prop_assert_eq!(layout.is_ok(), frames >= 16 && fits);
        if let Ok(layout) = layout {
            assert_sound(&layout, size, partitions);
            for (share, bytes) in layout.nodes().iter().zip(bytes) {
                prop_assert!(bytes.abs_diff(share.frames() as u64 * 512) < 512);
            }
        }
    }
}
