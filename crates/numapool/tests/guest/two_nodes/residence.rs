//! A built pool holds every byte, and keeps it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{ptr, thread};

use numapool::topology::Topology;
use numapool::{Builder, HugePages, NodeId, Placement, Pool};
use numapool_placement::Request;

use crate::support::kernel::{self, BASE_PAGE, HUGE_PAGE};
use crate::support::{Ballast, MIB, child, program, settings, workload};

const THP: &str = "/sys/kernel/mm/transparent_hugepage";

fn strict(size: u64) -> Builder {
    let builder = workload::builder().size(size).page_size(64 << 10).background(false);
    builder.placement(Placement::Strict).huge_pages(HugePages::Transparent)
}

/// Checks that so many mappings are bound, and wholly on their nodes. Gives their bytes in huge
/// pages. It touches no frame, which would bring a lost one back.
#[track_caller]
fn assert_whole(count: usize) -> usize {
    let bound = kernel::mappings_under("bind");
    assert_eq!(bound.len(), count);
    for mapping in &bound {
        let node = mapping.policy["bind:".len()..].parse().unwrap();
        assert_eq!(mapping.bytes_on, [(node, mapping.addresses.len())].into(), "{mapping:x?}");
    }
    bound.iter().map(|mapping| mapping.transparent_bytes).sum()
}

/// Pins a page in nearly every huge page's worth of node 1, for as long as the pipes live.
fn fragment_node_1() -> Vec<(io::PipeReader, io::PipeWriter)> {
    let ballast = Ballast::fill(1, 32 * MIB);
    let addresses = Vec::from_iter(ballast.addresses.clone().step_by(HUGE_PAGE / 4));
    let pin = |addresses: &[usize]| {
        let pipe = io::pipe().unwrap();
        let page = |&at| libc::iovec {
            iov_base: ptr::with_exposed_provenance_mut(at),
            iov_len: BASE_PAGE,
        };
        let pages: Vec<_> = addresses.iter().map(page).collect();
        // SAFETY: each item is a page of the mapping.
        let taken = unsafe { libc::vmsplice(pipe.1.as_raw_fd(), pages.as_ptr(), pages.len(), 0) };
        assert_eq!(taken as usize, pages.len() * BASE_PAGE);
        pipe
    };
    addresses.chunks(16).map(pin).collect()
}

/// Fills a node with clean page cache, which lasts while the disk is open.
fn fill_with_cache(node: u32) -> File {
    // After fragmentation, a boost would keep up to 80 MiB free.
    let _unboosted = settings::set("/proc/sys/vm/watermark_boost_factor", 0);
    let disk = File::open("/dev/nvme0n1").unwrap();
    let mut buffer = vec![0; MIB as usize];
    let least_free = workload::on_node(node, || {
        // Nothing spills, so this amount leaves only what the kernel insists on: about 30 MiB.
        kernel::bind_thread_memory_to(node);
        let read_a_mebibyte = |_| {
            (&disk).read_exact(&mut buffer).expect("the disk is larger than the node");
            kernel::free_bytes(node)
        };
        (0..kernel::free_bytes(node) / MIB).map(read_a_mebibyte).min().unwrap()
    });
    assert!(least_free < 64 * MIB, "node {node} kept {least_free} bytes free");
    disk
}

#[test]
#[ignore = "needs a guest"]
fn huge_pages_that_are_split_on_their_way_to_a_fragmented_node_arrive_whole() {
    let mut pins = Vec::new();
    // Compaction may still find huge pages, and then the node needs more pins.
    let mut on_a_fragmented_node = |huge_bytes: &dyn Fn() -> usize| {
        let is_fragmented = (0..3).any(|_| {
            fs::write("/proc/sys/vm/drop_caches", "3").unwrap();
            pins.push(fragment_node_1());
            huge_bytes() < 64 << 20
        });
        assert!(is_fragmented, "the node is not fragmented");
    };
    on_a_fragmented_node(&|| {
        let _pool = strict(96 * MIB).nodes([NodeId::new(1)]).build().unwrap();
        assert_whole(1)
    });
    // Memory that must stay zeros is what the kernel drops.
    on_a_fragmented_node(&|| {
        let request =
            Request::new().size(96 * MIB).nodes([NodeId::new(1)]).placement(Placement::Strict);
        let _memory = request.acquire(&Topology::detect().unwrap()).unwrap();
        assert_whole(1)
    });
}

#[test]
#[ignore = "needs a guest"]
fn unused_frames_outlast_the_shrinker_and_a_split() {
    let _eager = settings::set(format!("{THP}/khugepaged/max_ptes_none"), 0);
    let _pool = strict(32 * MIB).build().unwrap();
    fs::write("/proc/sys/vm/drop_caches", "2").unwrap();
    assert_eq!(assert_whole(2), 32 << 20);
    child::run(|| {
        child::unshare_mounts();
        program::shell("mount -t debugfs none /sys/kernel/debug");
        fs::write("/sys/kernel/debug/split_huge_pages", "1").unwrap();
    });
    assert!(assert_whole(2) < 32 << 20, "nothing was split");

    let has_shrinker = fs::exists(format!("{THP}/shrink_underused")).unwrap();
    let report = program::json("doctor --json --no-matrix --pool-size 8MiB");
    assert_eq!(program::check(&report, "transparent-huge-pages").0 == "warn", has_shrinker);
}

#[test]
#[ignore = "needs a guest"]
fn frames_are_not_offered_for_merging() {
    child::run(|| {
        // SAFETY: it takes no pointer. Linux has it since 6.4.
        let opted_in =
            unsafe { libc::prctl(libc::PR_SET_MEMORY_MERGE, 1usize, 0usize, 0usize, 0usize) };
        let _pool = strict(8 * MIB).build().unwrap();
        let mergeable = |mapping: &kernel::Mapping| mapping.flags.contains(" mg");
        assert_eq!(kernel::mappings().iter().any(mergeable), opted_in == 0);
        assert!(!kernel::mappings_under("bind").iter().any(mergeable));
    });
}

/// Keeps other threads off `cpu` until `is_over`. That may never come if the kernel places memory
/// another way, and they would crawl, so it gives up after a while.
fn hog(cpu: usize, is_over: impl Fn() -> bool) {
    kernel::set_affinity(0, &[cpu]);
    let priority = libc::sched_param { sched_priority: 1 };
    // SAFETY: the pointer is to a live local.
    assert_eq!(unsafe { libc::sched_setscheduler(0, libc::SCHED_FIFO, &priority) }, 0);
    let start = Instant::now();
    while !is_over() && start.elapsed() < Duration::from_secs(10) {}
}

#[test]
#[ignore = "needs a guest"]
fn a_node_full_of_page_cache_does_not_crowd_out_its_neighbours_share() {
    // Linux 6.1 can answer ESRCH for a path in /proc whose inode reclaim is just evicting.
    let _unreclaimable = File::open("/proc/self/task").unwrap();
    let share = kernel::free_bytes(0).min(kernel::free_bytes(1)) * 3 / 4;
    let left_beside_the_spill = kernel::free_bytes(0) - share * 3 / 4;
    let (_cache, built) = (fill_with_cache(1), AtomicBool::new(false));
    let placers =
        || kernel::threads().iter().filter(|(_, name, _)| name == "numapool-place").count();
    let pool = thread::scope(|scope| {
        // Node 1's share spills first. Then it waits, while node 0 tries to place its own.
        scope.spawn(|| {
            let is_built = || built.load(Ordering::Relaxed);
            hog(0, || is_built() || kernel::free_bytes(0) < left_beside_the_spill);
            hog(1, || is_built() || placers() < 2);
        });
        let pool = strict(2 * share).build();
        built.store(true, Ordering::Relaxed);
        pool
    });
    let _pool: Pool = pool.unwrap();
    assert_whole(2);
}

#[test]
#[ignore = "needs a guest"]
fn interleaved_memory_keeps_to_a_node_full_of_page_cache() {
    let _cache = fill_with_cache(1);
    let builder = strict(96 * MIB).nodes([NodeId::new(1)]).placement(Placement::Interleave);
    let _pool = builder.build().unwrap();
    let interleaved = kernel::mappings_under("interleave");
    assert_eq!(interleaved.len(), 2);
    for mapping in interleaved {
        assert_eq!(mapping.bytes_on, [(1, mapping.addresses.len())].into(), "{mapping:x?}");
    }
}

#[test]
#[ignore = "needs a guest"]
fn statistics_follow_frames_that_are_moved_or_first_touched() {
    let placed =
        |pool: &Pool| Vec::from_iter(pool.stats().nodes.iter().map(|n| n.placed_bytes.unwrap()));
    let pool = strict(64 * MIB).build().unwrap();
    let bytes = pool.stats().nodes[0].bytes;
    assert_eq!(placed(&pool), [bytes, bytes]);
    let (from, to) = (1u64 << 1, 1u64);
    // SAFETY: each mask has the 64 bits that are read, and moving pages keeps their bytes.
    assert!(unsafe { libc::syscall(libc::SYS_migrate_pages, 0, 65usize, &from, &to) } >= 0);
    assert_eq!(placed(&pool), [bytes, 0]);

    let lazy = strict(8 * MIB).huge_pages(HugePages::Off).placement(Placement::FirstTouch);
    let pool = lazy.build().unwrap();
    assert!(placed(&pool).iter().all(|&bytes| bytes < MIB));
    let _filler = workload::fill(&pool);
    assert!(placed(&pool).iter().all(|&bytes| bytes >= 4 * MIB));
}
