//! The default balancer, with all the load on one node.
//!
//! Each pool starts full, so that only the balancer can send a page to another node.

use std::thread;
use std::time::{Duration, Instant};

use numapool::{Affinity, Builder, PageFile, Policy, Pool};

use super::{FRAMES, FRAMES_PER_NODE, NODES, builder};
use crate::support::{kernel, workload};

const BUSY: u32 = 2;
const THREADS: u64 = 2;

fn full(builder: Builder) -> (Pool, PageFile) {
    let pool = builder.build().unwrap();
    let filler = workload::fill(&pool);
    (pool, filler)
}

/// Has the busy node's threads read `pages` between them, and gives the pages' addresses.
fn read_on_busy_node(file: &PageFile, pages: &[u64]) -> Vec<usize> {
    thread::scope(|scope| {
        let start = |part: &[u64]| {
            let part = part.to_vec();
            scope.spawn(move || {
                kernel::move_thread_to(BUSY);
                workload::read(file, part)
            })
        };
        let threads: Vec<_> =
            pages.chunks(pages.len().div_ceil(THREADS as usize)).map(start).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    })
}

/// The percentage of a stream of `pools` times the pool that was loaded on the busy node.
fn percent_of_a_stream_at_home(policy: Policy, pools: u64) -> usize {
    // By the clock, a slow machine's rounds would be too quiet for any balancer to go wrong.
    let (pool, _filler) = full(builder().balance(policy).background(false));
    let file = workload::file(&pool, pools * FRAMES, Affinity::Auto);
    let pages = Vec::from_iter(0..file.pages());
    let mut addresses = Vec::new();
    for part in pages.chunks(FRAMES as usize / 2) {
        addresses.extend(read_on_busy_node(&file, part));
        pool.step_balancer();
    }
    100 * kernel::tally(addresses).get(&BUSY).unwrap_or(&0) / pages.len()
}

#[test]
#[ignore = "needs a guest"]
fn a_stream_stays_at_home() {
    let at_home = percent_of_a_stream_at_home(Policy::Adaptive, 10);
    assert!(at_home >= 95, "only {at_home}% of the stream was at home");
    let control = percent_of_a_stream_at_home(Policy::Proportional, 4);
    assert!(control < 80, "a balancer that counts allocations kept {control}% at home");
}

#[test]
#[ignore = "needs a guest"]
fn a_working_set_spreads_until_it_stops_missing() {
    let (pool, _filler) = full(builder().balance_period(Duration::from_millis(50)));
    let file = workload::file(&pool, FRAMES * 8 / 10, Affinity::Auto);
    let (mut pages, mut random) = (Vec::from_iter(0..file.pages()), fastrand::Rng::with_seed(5));
    let (mut misses, deadline) = (Vec::new(), Instant::now() + Duration::from_secs(90));
    let addresses = loop {
        assert!(misses.len() < 200 && Instant::now() < deadline, "misses by pass: {misses:?}");
        random.shuffle(&mut pages);
        pool.reset_counters();
        let addresses = read_on_busy_node(&file, &pages);
        misses.push(pool.counters().misses);
        if misses.ends_with(&[0]) {
            break addresses;
        }
    };
    let counts = kernel::tally(addresses);
    println!("misses by pass: {misses:?}; pages by node: {counts:?}");
    assert!(counts.keys().eq(&NODES), "{counts:?}");
    assert!(counts[&BUSY] as u64 >= FRAMES_PER_NODE * 9 / 10, "home goes first: {counts:?}");
}
