//! What a pool says that it would miss at other sizes.

use numapool::{PageFile, Pool};

use crate::executor::at_once;
use crate::support::{PAGE, numbered, small};

fn estimates(pool: &Pool) -> Vec<(u64, f64)> {
    pool.stats().estimates.iter().map(|it| (it.frames, it.miss_ratio)).collect()
}

/// Uniform requests for `pages`, each made by `get`, which are counted once the pool is warm.
fn run(pool: &Pool, pages: u64, get: impl Fn(u64)) {
    let mut random = fastrand::Rng::with_seed(20);
    for _ in 0..2 {
        pool.reset_counters();
        (0..60_000).for_each(|_| get(random.u64(..pages)));
    }
}

#[track_caller]
fn assert_near(pool: &Pool, expected: [(u64, f64); 4]) {
    let found = estimates(pool);
    let is_near = |(a, b): (&(u64, f64), (u64, f64))| a.0 == b.0 && (a.1 - b.1).abs() < 0.03;
    assert!(found.len() == 4 && found.iter().zip(expected).all(is_near), "{found:?}");
}

#[test]
fn the_estimates_follow_the_size_and_the_switch() {
    let pool = small(2048).estimate(true).build().unwrap();
    let (file, _) = numbered(&pool, 5120);
    assert_eq!(estimates(&pool), []);
    run(&pool, 5120, |page| drop(file.read(page).unwrap()));
    assert_near(&pool, [(512, 0.9), (1024, 0.8), (4096, 0.2), (8192, 0.0)]);
    assert!(pool.stats().to_string().contains("% at 4 MiB"));

    pool.resize(1024 * PAGE as u64).unwrap();
    run(&pool, 5120, |page| drop(file.read(page).unwrap()));
    assert_near(&pool, [(256, 0.95), (512, 0.9), (2048, 0.6), (4096, 0.2)]);
    pool.set_estimate(false);
    assert_eq!(estimates(&pool), []);
}

#[test]
fn every_kind_of_hit_is_seen_however_hot_its_page_was_before() {
    let ways: [fn(&PageFile, u64); 9] = [
        |file, page| drop(file.read(page).unwrap()),
        |file, page| drop(file.write(page).unwrap()),
        |file, page| drop(file.pin(page).unwrap()),
        |file, page| drop(file.try_read(page).unwrap()),
        |file, page| drop(file.read_cached(page).unwrap()),
        |file, page| drop(file.read_owned(page).unwrap()),
        |file, page| at_once(file.update(page, |_| ())).unwrap(),
        |file, page| file.read_batch(&[page], |_, _| ()).unwrap(),
        |file, page| {
            let hint = file.read(0).unwrap().hint();
            drop(file.read_hinted(page, hint).unwrap());
        },
    ];
    for (index, get) in ways.into_iter().enumerate() {
        let pool = small(2048).build().unwrap();
        let (file, _) = numbered(&pool, 2000);
        (0..10).for_each(|_| (0..2000).for_each(|page| drop(file.read(page).unwrap())));
        pool.set_estimate(true);
        run(&pool, 2000, |page| get(&file, page));
        let part = if index == 8 { 0.5 } else { 1.0 };
        assert_near(&pool, [(512, 0.744 * part), (1024, 0.488 * part), (4096, 0.0), (8192, 0.0)]);
    }
}
