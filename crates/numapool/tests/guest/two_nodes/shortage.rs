//! Too little of something: a clear error or a working pool, and never a signal.

use std::fs;

use numapool::{ErrorKind, HugePages, Placement};

use super::{EXPLICIT, builder};
use crate::support::kernel::{self, HUGE_PAGE};
use crate::support::settings::{self, Cgroup};
use crate::support::{
    MIB, Pages, Survey, assert_mentions, assert_one_notice, child, program, refusal,
};

/// Checks that `auto` gives a whole, bound pool with a notice that holds `parts`.
fn falls_back(huge_pages: HugePages, parts: &[&str]) -> Survey {
    let pool = builder().huge_pages(huge_pages).placement(Placement::Auto).build().unwrap();
    assert_one_notice(&pool, parts);
    let survey = Survey::of(&pool);
    survey.assert_even_over(&[0, 1]).assert_bound();
    survey
}

fn gets_explicit_pages() {
    let pool = builder().huge_pages(EXPLICIT).build().unwrap();
    Survey::of(&pool).assert_bound().assert_pages(|_| Pages::Explicit);
}

#[test]
#[ignore = "needs a guest"]
fn one_node_is_short_of_huge_pages() {
    // The machine has enough, so mapping them would succeed.
    let _reserved = settings::huge_pages([(0, 10), (1, 2)]);
    child::run(|| {
        let facts = ["node 1 has 2 free huge pages", "needs 3", "node1/hugepages"];
        let message = refusal(&builder().huge_pages(EXPLICIT), &facts);
        assert_eq!([0, 1].map(kernel::free_huge_pages), [10, 2]);
        for asked in [EXPLICIT, HugePages::Auto] {
            let kinds = [Pages::Explicit, Pages::Transparent];
            falls_back(asked, &facts).assert_pages(|node| kinds[node as usize]);
        }
        program::follow_advice(&message);
        gets_explicit_pages();
    });
}

#[test]
#[ignore = "needs a guest"]
fn the_free_huge_pages_are_reserved_by_another_mapping() {
    let _reserved = settings::huge_pages([(0, 3), (1, 3)]);
    child::run(|| {
        kernel::map(4 * HUGE_PAGE, libc::MAP_PRIVATE | libc::MAP_HUGETLB);
        let message = refusal(&builder().huge_pages(EXPLICIT), &["another mapping"]);
        falls_back(EXPLICIT, &["another mapping"]);
        program::follow_advice(&message);
        gets_explicit_pages();
    });
}

#[test]
#[ignore = "needs a guest"]
fn a_hugetlb_cgroup_allows_too_few() {
    let _reserved = settings::huge_pages([(0, 10), (1, 10)]);
    for file in ["hugetlb.2MB.max", "hugetlb.2MB.rsvd.max"] {
        Cgroup::new(&[(file, "8M")]).run(|| {
            let facts = [file, "needs 12 MiB", "room for 8 MiB"];
            let message = refusal(&builder().huge_pages(EXPLICIT), &facts);
            falls_back(EXPLICIT, &facts).assert_pages(|_| Pages::Transparent);
            program::follow_advice(&message);
            gets_explicit_pages();
        });
    }
}

#[test]
#[ignore = "needs a guest"]
fn a_memory_cgroup_is_too_small() {
    use Placement::{Auto, FirstTouch, Interleave, Strict};
    Cgroup::new(&[("memory.max", "24M")]).run(|| {
        let builder = builder().page_size(256 << 10).size(48 * MIB);
        let refused = [Auto, Interleave, FirstTouch, Strict]
            .map(|mode| refusal(&builder.clone().placement(mode), &["memory.max", "room for"]));
        program::follow_advice(&refused[3]);
        Survey::of(&builder.build().unwrap()).assert_bound();
    });
}

#[test]
#[ignore = "needs a guest"]
fn sizes_around_a_memory_limit_work_or_are_refused() {
    // The last is a pool that is too small to be checked unless it is strict.
    let cases = (12..=24).step_by(2).map(|size| (24, size)).chain([(3, 3)]);
    for (limit, size) in cases {
        Cgroup::new(&[("memory.max", &format!("{limit}M"))]).run(|| {
            match builder().page_size(64 << 10).size(size * MIB).build() {
                Ok(pool) => drop(Survey::of(&pool).assert_bound().frames()),
                Err(error) => {
                    assert!(size != 12 && error.kind() == ErrorKind::Memory, "{error}");
                    assert!(error.to_string().contains("memory.max"), "{error}");
                }
            }
        });
    }
}

#[test]
#[ignore = "needs a guest"]
fn transparent_huge_pages_are_off() {
    let _off = settings::set(settings::THP_MODE, "never");
    let asked = builder().huge_pages(HugePages::Transparent);
    let message = refusal(&asked, &["transparent huge pages are off"]);
    falls_back(HugePages::Transparent, &["are off"]).assert_pages(|_| Pages::Ordinary);
    program::follow_advice(&message);
    Survey::of(&asked.build().unwrap()).assert_pages(|_| Pages::Transparent);
}

#[test]
#[ignore = "needs a guest"]
fn surplus_huge_pages_count_and_are_made_on_their_nodes() {
    const OVERCOMMIT: &str = "/proc/sys/vm/nr_overcommit_hugepages";
    let _reserved = settings::huge_pages([(0, 1)]);
    let _just_enough = settings::set(OVERCOMMIT, 5);
    gets_explicit_pages();
    let report = program::json("doctor --json --no-matrix --pool-size 8MiB --huge-pages 2MiB");
    assert_eq!(program::check(&report, "huge-pages").0, "ok");
    let _one_short = settings::set(OVERCOMMIT, 4);
    refusal(&builder().huge_pages(EXPLICIT), &["node 1 has 0 free huge pages", "needs 3"]);
}

#[test]
#[ignore = "needs a guest"]
fn a_limit_above_the_cgroup_namespace_is_not_taken_for_a_shortage() {
    let _reserved = settings::huge_pages([(0, 10), (1, 10)]);
    for file in ["hugetlb.2MB.max", "hugetlb.2MB.rsvd.max"] {
        Cgroup::new(&[(file, "2M")]).run(|| {
            child::unshare_mounts();
            // SAFETY: it takes no pointer.
            assert_eq!(unsafe { libc::unshare(libc::CLONE_NEWCGROUP) }, 0);
            program::shell("umount /sys/fs/cgroup && mount -t cgroup2 none /sys/fs/cgroup");
            let facts = ["cgroup limit that this process cannot see"];
            let message = refusal(&builder().huge_pages(EXPLICIT), &facts);
            assert!(!message.contains("nr_hugepages"), "{message}");
            falls_back(EXPLICIT, &facts).assert_pages(|_| Pages::Transparent);
            let report = program::json("doctor --json --no-matrix --pool-size 1MiB");
            assert_mentions(program::check(&report, "cgroup").1, &["hidden"]);
        });
    }
}

#[test]
#[ignore = "needs a guest"]
fn what_zfs_would_give_back_is_room() {
    child::run(|| {
        // A mock of a machine whose memory is nearly all in the ARC, by its own and the nodes' files.
        child::unshare_mounts();
        program::shell(
            "mkdir -p /tmp/real && mount -t tmpfs none /tmp/real && cd /tmp/real && mkdir proc \
             && mount --move /proc proc && mount -t tmpfs none /proc && ln -s $PWD/proc/self /proc/ \
             && mkdir -p /proc/spl/kstat/zfs && short='s/(MemAvailable|MemFree):.*/\\1: 12000 kB/' \
             && sed -E \"$short\" proc/meminfo >/proc/meminfo && for node in node0 node1; do \
             file=/sys/devices/system/node/$node/meminfo; sed -E \"$short\" $file >$node; \
             mount --bind $node $file; done",
        );
        let builder = builder().page_size(256 << 10).size(96 * MIB);
        let set_arc = |least: u64| {
            let text = format!("name type data\nc_min 4 {least}\nsize 4 {}\n", 600 * MIB);
            fs::write("/proc/spl/kstat/zfs/arcstats", text).unwrap();
        };
        set_arc(590 * MIB);
        refusal(&builder, &["room for"]);
        set_arc(32 * MIB);
        Survey::of(&builder.build().unwrap()).assert_even_over(&[0, 1]).assert_bound();
    });
}
