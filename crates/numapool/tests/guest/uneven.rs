//! Node 2 has 128 MiB, and the others 512.

use numapool::{Builder, ErrorKind, NodeId, Placement};

use crate::support::{MIB, Survey, assert_one_notice, child, kernel, refusal, workload};

const PAGE: u64 = 512 << 10;

fn builder() -> Builder {
    workload::builder().page_size(PAGE as usize)
}

#[test]
#[ignore = "needs a guest"]
fn strict_names_the_node_that_is_too_small() {
    let builder = builder().size(3 * 130 * MIB).placement(Placement::Strict);
    child::run(|| drop(refusal(&builder, &["node 2 has room for", "needs 130", "smaller pool"])));
}

#[test]
#[ignore = "needs a guest"]
fn auto_moves_its_frames_to_the_others() {
    child::run(|| {
        let pool = builder().size(3 * 130 * MIB).build().unwrap();
        assert_one_notice(&pool, &["node 2 has room for", "on other nodes"]);
        let frames = Survey::of(&pool).assert_bound().frames();
        assert_eq!(frames.values().sum::<usize>() as u64, 3 * 130 * MIB / PAGE);
        assert!(frames[&0].abs_diff(frames[&1]) <= 1, "{frames:?}");
        assert!((32 * MIB..128 * MIB).contains(&(frames[&2] as u64 * PAGE)), "{frames:?}");
    });
}

#[test]
#[ignore = "needs a guest"]
fn sizes_around_its_brim_work_or_are_refused() {
    for spare in [24, 8, 4, 2, 0] {
        child::run(|| {
            let size = kernel::free_bytes(2) - spare * MIB;
            let builder = builder().nodes([NodeId::new(2)]).size(size).placement(Placement::Strict);
            match builder.build() {
                Ok(pool) => drop(Survey::of(&pool).assert_even_over(&[2]).assert_bound().frames()),
                Err(error) => {
                    assert!(spare < 24 && error.kind() == ErrorKind::Memory, "{error}");
                    assert!(error.to_string().contains("node 2"), "{error}");
                }
            }
        });
    }
}

#[test]
#[ignore = "needs a guest"]
fn a_pool_larger_than_the_machine_is_refused_in_every_mode() {
    use Placement::{Auto, FirstTouch, Interleave, Strict};
    for placement in [Auto, Strict, Interleave, FirstTouch] {
        let builder = builder().size(1200 * MIB).placement(placement);
        child::run(|| drop(refusal(&builder, &["needs 1.2 GiB", "room for"])));
    }
}
