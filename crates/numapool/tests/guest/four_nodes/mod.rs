//! Threads, policies and the program.

mod balance;
mod bulk;
mod commands;
mod limits;
mod workers;

use numapool::{Affinity, Builder, HugePages, PageFile, Pool};

use crate::support::kernel::{self, BASE_PAGE};
use crate::support::{MIB, Machine, Survey, assert_one_notice, workload};

const NODES: [u32; 4] = [0, 1, 2, 3];
const FRAMES_PER_NODE: u64 = 256;
const FRAMES: u64 = 4 * FRAMES_PER_NODE;

/// One partition on each node.
fn builder() -> Builder {
    workload::builder().page_size(4096).size(FRAMES * 4096)
}

/// A full pool without threads, whose weights send every node's misses to `node`, and the
/// files that keep it full.
fn pool_weighted_to(node: u32) -> (Pool, Vec<PageFile>) {
    let pool = builder().background(false).recalculation(false).build().unwrap();
    let filler = workload::fill(&pool);
    let weights = NODES.map(|to| u32::from(to == node));
    (0..4).for_each(|partition| pool.set_weights(partition, &weights).unwrap());
    let control = workload::file(&pool, 8, Affinity::Balanced);
    assert_eq!(workload::on_node(3 - node, || workload::nodes_read(&control, 0..8)), [node]);
    (pool, vec![filler, control])
}

placement_tests!(Machine::usual(NODES));
handover_tests!(NODES);

#[test]
#[ignore = "needs a guest"]
fn the_page_table_is_interleaved() {
    let builder = workload::builder().page_size(512).size(8 * MIB).huge_pages(HugePages::Off);
    let pool = builder.background(false).build().unwrap();
    let [table] = &kernel::mappings_under("interleave")[..] else { panic!("not one mapping") };
    assert_eq!(table.policy, "interleave:0-3");
    assert_eq!(table.bytes_on.values().sum::<usize>(), table.addresses.len());
    workload::assert_even(&table.bytes_on, &NODES, BASE_PAGE);
    assert!(table.page_nodes().windows(2).all(|pair| pair[1] == (pair[0] + 1) % 4));

    // It is the table: scattered pages each change a word of it, but for a few that collide.
    let before = kernel::words_at(table.addresses.clone());
    let file = workload::file(&pool, 1 << 40, Affinity::Balanced);
    workload::read(&file, (0..200).map(|index| index * 1_000_003));
    let after = kernel::words_at(table.addresses.clone());
    let changed = table.addresses.clone().step_by(8).zip(before.iter().zip(&after));
    let changed: Vec<_> = changed.filter(|(_, (a, b))| a != b).map(|(at, _)| at).collect();
    assert!(changed.len() >= 190, "{} words changed", changed.len());
    assert_eq!(workload::distinct_nodes(changed), NODES);
}

#[test]
#[ignore = "needs a guest"]
fn several_partitions_share_their_nodes_mapping() {
    let pool = builder().size(1009 * 4096).partitions(11).build().unwrap();
    Survey::of(&pool).assert_even_over(&NODES).assert_bound();
}

#[test]
#[ignore = "needs a guest"]
fn one_partition_is_interleaved_with_a_notice() {
    let pool = builder().partitions(1).build().unwrap();
    assert_one_notice(&pool, &["interleaved over nodes 0-3"]);
    workload::assert_even(&kernel::tally(Survey::of(&pool).0[&0].frames.clone()), &NODES, 0);
}
