//! Programs that have called `mlockall`, after which the kernel populates whatever they map.

use std::fs::{self, File};

use numapool::{HugePages, Placement};

use super::{EXPLICIT, builder};
use crate::support::kernel::{self, BASE_PAGE};
use crate::support::{MIB, Pages, Survey, child, refusal, settings, workload};

/// Runs `work` on node 0, in a child whose new mappings are locked.
fn locked(work: impl FnOnce()) {
    child::run(|| {
        kernel::move_thread_to(0);
        // SAFETY: it takes no pointer.
        assert_eq!(unsafe { libc::mlockall(libc::MCL_FUTURE) }, 0);
        work();
    });
}

#[test]
#[ignore = "needs a guest"]
fn every_kind_of_page_is_had_on_its_node_and_stays_locked() {
    // Node 0 could supply them all.
    let _reserved = settings::huge_pages([(0, 6), (1, 3)]);
    let _mode = settings::set(settings::THP_MODE, "madvise");
    locked(|| {
        for (asked, pages) in [
            (EXPLICIT, Pages::Explicit),
            (HugePages::Transparent, Pages::Transparent),
            (HugePages::Off, Pages::Ordinary),
        ] {
            let pool = builder().huge_pages(asked).build().unwrap();
            let survey = Survey::of(&pool);
            survey.assert_even_over(&[0, 1]).assert_bound().assert_pages(|_| pages);
            let is_locked = survey.0.values().all(|share| share.mapping.flags.contains(" lo"));
            assert!(is_locked || pages == Pages::Explicit);
        }
    });
}

#[test]
#[ignore = "needs a guest"]
fn an_interleaved_pool_alternates() {
    locked(|| {
        let builder = builder().placement(Placement::Interleave).huge_pages(HugePages::Off);
        for share in Survey::of(&builder.build().unwrap()).0.values() {
            workload::assert_even(&share.mapping.bytes_on, &[0, 1], BASE_PAGE);
        }
    });
}

#[test]
#[ignore = "needs a guest"]
fn the_limit_on_locked_memory_is_named() {
    locked(|| {
        let limit = libc::rlimit { rlim_cur: 8 * MIB, rlim_max: 8 * MIB };
        // SAFETY: the pointer is to a live local. Root would be exempt from the limit.
        let failed = unsafe { libc::setrlimit(libc::RLIMIT_MEMLOCK, &limit) | libc::setuid(65534) };
        assert_eq!(failed, 0);
        refusal(&builder().size(32 * MIB), &["RLIMIT_MEMLOCK"]);
    });
}

#[test]
#[ignore = "needs a guest"]
fn a_survey_of_a_file_reads_nothing_in() {
    File::create("/tmp/holes").unwrap().set_len(8 * MIB).unwrap();
    locked(|| assert_eq!(numapool_segment::Residency::of_file("/tmp/holes").unwrap().bytes(), 0));
    fs::remove_file("/tmp/holes").unwrap();
}
