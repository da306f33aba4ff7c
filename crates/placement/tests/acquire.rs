//! Real memory, on whatever machine runs the tests.

use numapool_ids::{NodeId, NodeRank};
use numapool_placement::{Binding, ErrorKind, HugePages, Memory, Placement, Request};
use numapool_topology::Topology;

const MIB: u64 = 1 << 20;

fn here() -> Topology {
    Topology::detect().unwrap()
}

fn request(size: u64) -> Request {
    Request::new().size(size).metadata(24, 256).shared_bytes(|layout| layout.frames() * 4)
}

/// Takes from the arenas all that `request` asks for, as a cache would.
fn fill(memory: &Memory) {
    let (layout, page_size) = (memory.layout(), memory.layout().page_size());
    for partition in layout.partitions() {
        let arena = memory.arena(partition.rank());
        arena.bytes(partition.frames() * page_size, page_size.min(4096)).unwrap();
    }
    for partition in layout.partitions() {
        let arena = memory.arena(partition.rank());
        arena.slice(partition.frames(), |_| [1u64; 3]).unwrap();
        arena.value([1u8; 256]).unwrap();
    }
    memory.shared_arena().slice(layout.frames(), |_| 1u32).unwrap();
}

fn kinds(memory: &Memory) -> Vec<ErrorKind> {
    memory.report().notices.iter().map(|notice| notice.kind).collect()
}

#[test]
fn every_byte_is_populated_and_the_arenas_hold_what_was_asked() {
    for (size, page_size) in [(16 * 512, 512), (7 * MIB + 12_345, 512), (34 * MIB, 2 << 20)] {
        for placement in [Placement::Auto, Placement::Interleave] {
            let request = request(size).page_size(page_size).placement(placement);
            let memory = request.acquire(&here()).unwrap();
            assert_eq!(memory.layout().frames() as u64, size / page_size as u64);
            for (audit, got) in memory.audit().unwrap().regions.iter().zip(&memory.report().regions)
            {
                assert_eq!(audit.resident.iter().map(|on| on.bytes).sum::<u64>(), got.bytes);
                assert!(got.binding != Binding::Bound || audit.placed_bytes() == got.bytes);
            }
            fill(&memory);
        }
    }
}

#[test]
fn a_tiny_pool_takes_no_huge_page() {
    let memory = request(16 * 8192).acquire(&here()).unwrap();
    assert!(memory.report().regions.iter().all(|region| region.huge_pages == HugePages::Off));
}

#[test]
fn first_touch_leaves_the_frames_untouched() {
    let memory = request(8 * MIB).placement(Placement::FirstTouch).acquire(&here()).unwrap();
    assert_eq!(memory.audit().unwrap().regions[0].resident, []);
    fill(&memory);
    assert_ne!(memory.audit().unwrap().regions[0].resident, []);
}

#[test]
fn missing_huge_pages_are_one_notice_or_an_error() {
    let request = request(8 * MIB).huge_pages(HugePages::Explicit(1 << 39));
    let memory = request.acquire(&here()).unwrap();
    assert_eq!(kinds(&memory).iter().filter(|&&kind| kind == ErrorKind::HugePages).count(), 1);
    fill(&memory);
    let error = request.placement(Placement::Strict).acquire(&here()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::HugePages);
}

#[test]
fn a_short_node_is_named_with_its_mend() {
    let short = Topology::synthetic(2).huge_pages(2 * MIB, 3).build().unwrap();
    let request = request(16 * MIB).huge_pages(HugePages::Explicit(2 * MIB));
    let error = request.placement(Placement::Strict).acquire(&short).unwrap_err().to_string();
    let wanted = "node 1 has 3 free huge pages of 2 MiB and needs 5: run `echo 5 | sudo tee ";
    assert!(error.contains(wanted), "{error}");
}

#[test]
fn a_node_that_cannot_be_bound_to_is_one_notice_or_an_error() {
    let imagined = Topology::synthetic(1024).cpus_per_node(1).build().unwrap();
    let request = request(8 * MIB).nodes([1022, 1023].map(NodeId::new));
    let memory = request.acquire(&imagined).unwrap();
    assert_eq!(kinds(&memory), [ErrorKind::Binding]);
    fill(&memory);
    let error = request.placement(Placement::Strict).acquire(&imagined).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Binding);
}

#[test]
fn a_pool_larger_than_any_machine_is_refused() {
    let vast = request(1 << 50).page_size(2 << 20);
    let vast_table = request(MIB).shared_bytes(|_| usize::MAX);
    for request in [vast, vast_table] {
        for placement in [Placement::Auto, Placement::Interleave, Placement::FirstTouch] {
            let error = request.clone().placement(placement).acquire(&here()).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Room, "{error}");
        }
    }
}

#[test]
fn local_arenas_are_apart_share_few_mappings_and_outlive_the_pool() {
    let memory = request(64 * MIB).acquire(&here()).unwrap();
    let rank = NodeRank::new(0);
    let record = |i| memory.local_arena(rank, 200).value([i; 25]).unwrap();
    let records: Vec<_> = (0..2000u64).map(record).collect();
    assert!(memory.local_arena(rank, usize::MAX).value(1).is_ok());
    drop(memory);
    assert!((0..).zip(&records).all(|(i, r)| **r == [i; 25] && r.as_ptr().addr() % 128 == 0));
    let apart = |a: &[u64], b: &[u64]| a.as_ptr().addr() + 256 != b.as_ptr().addr();
    assert!(records.windows(2).filter(|pair| apart(&*pair[0], &*pair[1])).count() < 10);
}

#[test]
fn memory_grows_and_shrinks_in_place() {
    for huge_pages in [HugePages::Off, HugePages::Auto] {
        // SAFETY: nothing is taken from the arenas.
        let request = unsafe { request(32 * MIB).huge_pages(huge_pages).max_size(1024 * MIB) };
        let memory = request.nodes([here().usable_nodes()[0]]).acquire(&here()).unwrap();
        for size in [32 * MIB, 300 * MIB, 16 * MIB, 40 * MIB] {
            let wanted =
                memory.current_layout().resized(size, |rank| memory.granule(rank)).unwrap();
            memory.grow(&wanted).unwrap();
            // SAFETY: as above.
            unsafe { memory.shrink(&wanted) }.unwrap();
            assert_eq!(*memory.current_layout(), wanted);
            let found = &memory.audit().unwrap().regions[0];
            assert_eq!(found.placed_bytes(), found.bytes);
            assert!((wanted.bytes()..wanted.bytes() + 4 * MIB).contains(&found.bytes), "{found}");
        }
    }
}

#[test]
fn growth_beyond_the_machine_is_refused_and_changes_nothing() {
    // SAFETY: nothing is taken from the arenas.
    let request = unsafe { Request::new().size(32 * MIB).page_size(2 << 20).max_size(1 << 44) };
    let memory = request.huge_pages(HugePages::Off).acquire(&here()).unwrap();
    let before = memory.audit().unwrap();
    let wanted = memory.layout().resized(1 << 44, |rank| memory.granule(rank)).unwrap();
    let error = memory.grow(&wanted).unwrap_err();
    assert!(error.kind() == ErrorKind::Room && error.to_string().contains("room for"), "{error}");
    assert_eq!((&*memory.current_layout(), memory.audit().unwrap()), (memory.layout(), before));
}
