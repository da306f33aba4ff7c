//! Segments on whatever machine runs the tests, with or without the right to bind memory.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::process;

use numapool_ids::NodeId;
use numapool_segment::{
    Error, Headroom, Pages, Region, Residency, Segment, base_page_size, transparent_page_size,
};

fn resident(segment: &Segment) -> usize {
    segment.region().audit().unwrap().bytes() as usize
}

fn usable_node() -> NodeId {
    let probe = Segment::map(1, Pages::Ordinary).unwrap();
    probe.populate().unwrap();
    probe.region().audit().unwrap().nodes().next().unwrap().0
}

#[test]
fn neighbours_of_one_policy_are_audited_apart() {
    let (node, page) = (usable_node(), base_page_size());
    let segments: Vec<_> =
        (1..=8).map(|pages| Segment::map(pages * page - 1, Pages::Ordinary).unwrap()).collect();
    assert_eq!(resident(&segments[0]), 0);
    let mut bound = true;
    for segment in &segments {
        if let Err(error) = segment.place(node) {
            assert!(error.is_refusal(), "{error}");
            segment.populate().unwrap();
            bound = false;
        }
    }
    let regions: Vec<_> = segments.iter().map(Segment::region).collect();
    for (pages, audit) in (1..).zip(Region::audit_all(&regions).unwrap()) {
        let bytes = if bound { audit.bytes_on(node) } else { audit.bytes() };
        assert_eq!((bytes, audit.huge_bytes()), (pages * page as u64, 0));
    }
}

#[test]
fn parts_cover_the_segment_and_move_pages_agrees() {
    let page = base_page_size();
    let segment = Segment::map(2500 * page, Pages::Ordinary).unwrap();
    segment.populate_part(1, 3).unwrap();
    assert_eq!(resident(&segment), 833 * page);
    match segment.region().page_nodes() {
        Ok(nodes) => {
            assert_eq!(nodes.len(), 2500);
            assert!(nodes[..833].iter().chain(&nodes[1666..]).all(Option::is_none));
            assert!(nodes[833..1666].iter().any(Option::is_some));
        }
        Err(error) => assert!(error.is_refusal(), "{error}"),
    }
    [0, 2].into_iter().try_for_each(|part| segment.populate_part(part, 3)).unwrap();
    assert_eq!(resident(&segment), segment.size());
}

#[test]
fn transparent_segments_are_aligned_and_left_out_of_a_fork() {
    let region = Segment::map(1, Pages::Transparent).unwrap().region();
    let start = region.addresses().start;
    assert_eq!(start % transparent_page_size().unwrap_or(base_page_size()), 0);
    let smaps = fs::read_to_string("/proc/self/smaps").unwrap();
    let mut own = smaps.lines().skip_while(|line| !line.starts_with(&format!("{start:x}-")));
    assert!(own.find(|line| line.starts_with("VmFlags:")).unwrap().contains(" dc"));
}

#[test]
fn an_arena_has_every_byte_and_keeps_them_mapped() {
    let segment = Segment::map(1 << 16, Pages::Ordinary).unwrap();
    let (region, arena) = (segment.region(), segment.into_arena());
    let words = arena.slice(1 << 13, |index| index as u64).unwrap();
    assert_eq!(words.as_ptr().addr(), region.addresses().start);
    assert!(arena.value(0u8).is_err());
    drop((arena, region));
    assert_eq!(words[8191], 8191);
}

#[test]
fn impossible_requests_are_errors() {
    for len in [0, usize::MAX, isize::MAX as usize] {
        assert!(matches!(Segment::map(len, Pages::Ordinary), Err(Error::Length(_))));
    }
    assert!(matches!(Segment::map(1 << 60, Pages::Transparent), Err(Error::Call { .. })));
    for size in [0, 4096, 3 << 20, 1 << 40] {
        assert!(matches!(Segment::map(1, Pages::Explicit(size)), Err(Error::HugePageSize(_))));
    }
    let segment = Segment::map(1, Pages::Ordinary).unwrap();
    for node in [1023, 1024, u32::MAX] {
        assert!(segment.place(NodeId::new(node)).unwrap_err().is_refusal());
    }
    assert_eq!(resident(&segment), 0);
}

#[test]
fn a_survey_of_a_file_reads_nothing_in() {
    const WRITTEN: u64 = 2 << 20;
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("a N1=7 b");
    let file = File::create(&path).unwrap();
    assert_eq!(Residency::of_file(&path).unwrap().bytes(), 0);
    file.set_len(3 << 30).unwrap();
    for offset in [0, 2 << 30] {
        file.write_all_at(&vec![1; WRITTEN as usize], offset).unwrap();
    }
    for _ in 0..2 {
        assert_eq!(Residency::of_file(&path).unwrap().bytes(), 2 * WRITTEN);
    }
    let error = Residency::of_file(directory.path()).unwrap_err().to_string();
    assert!(error.contains("not a regular file"), "{error}");
}

#[test]
fn a_process_holds_its_segments_within_its_headroom() {
    let segment = Segment::map(32 << 20, Pages::Ordinary).unwrap();
    assert!(Headroom::memory().unwrap().bytes() > 32 << 20);
    segment.populate().unwrap();
    assert!(Residency::of_process(process::id()).unwrap().bytes() > 32 << 20);
    assert!(matches!(Residency::of_process(u32::MAX), Err(Error::Read { .. })));
}

#[test]
fn the_bytes_are_zeroed_writable_and_where_the_region_says() {
    let segment = Segment::map(1 << 20, Pages::Ordinary).unwrap();
    let region = segment.region();
    let mut bytes = segment.into_bytes();
    assert_eq!(bytes.as_ptr().addr()..bytes.as_ptr_range().end.addr(), region.addresses());
    assert!(bytes.iter().all(|&byte| byte == 0));
    bytes.fill(7);
    assert_eq!(region.audit().unwrap().bytes(), 1 << 20);
    drop(region);
    assert_eq!(bytes.last(), Some(&7));
}

#[test]
fn holes_cost_nothing_until_they_are_filled_and_after_they_are_given_back() {
    for pages in [Pages::Ordinary, Pages::Transparent] {
        const MIB: usize = 1 << 20;
        let (head, tail) = (0..4 * MIB, 60 * MIB..64 * MIB);
        // SAFETY: only the first byte is touched.
        let segment =
            unsafe { Segment::map_parts(64 * MIB, pages, &[head, tail.clone()]) }.unwrap();
        segment.populate().unwrap();
        let (region, memory) = (segment.region(), segment.into_arena().bytes(1, 1).unwrap());
        let mut first = memory.into_slice();
        first[0] = 7;
        let sizes = || (region.size(), region.audit().unwrap().bytes() as usize);
        assert_eq!(sizes(), (8 * MIB, 8 * MIB));

        let grow = || {
            let extension = region.extend(&[0..8 * MIB, 8 * MIB..20 * MIB - 1]).unwrap();
            assert_eq!(extension.size(), 16 * MIB);
            extension.populate().map(|()| extension).unwrap()
        };
        drop(grow());
        assert_eq!(sizes(), (8 * MIB, 8 * MIB));
        grow().keep();
        assert_eq!(sizes(), (24 * MIB, 24 * MIB));
        assert_eq!(region.presence().map_or(24 * MIB, |found| found.bytes as usize), 24 * MIB);

        // SAFETY: as above.
        unsafe { region.release_all_but(&[0..1, tail]) }.unwrap();
        assert_eq!(sizes(), (region.granule() + 4 * MIB, region.granule() + 4 * MIB));
        assert_eq!(first[0], 7);
    }
}
