//! Estimates for workloads whose miss ratios are known.

use numapool_estimator::{Estimator, FileId, PageId, Replacement, Request};

fn page(number: u64) -> PageId {
    PageId::new(FileId::new(1), number).unwrap()
}

fn ratios(estimator: &Estimator, requests: u64, misses: u64) -> [f64; 4] {
    estimator.estimates(requests, misses).unwrap().map(|estimate| estimate.miss_ratio)
}

#[test]
fn uniform_requests_miss_as_often_as_their_pages_do_not_fit() {
    for &replacement in Replacement::ALL {
        let (estimator, mut random) = (Estimator::new(), fastrand::Rng::with_seed(20));
        estimator.start(8000, replacement, []);
        for _ in 0..2 {
            estimator.reset();
            (0..400_000)
                .for_each(|_| estimator.record(page(random.u64(..40_000)), Request::Ordinary));
        }
        let found = ratios(&estimator, 400_000, 320_000);
        let mut errors = found.iter().zip([0.95, 0.9, 0.6, 0.2]).map(|(a, b)| (a - b).abs());
        assert!(errors.all(|error| error < 0.02), "{replacement}: {found:?}");
    }
}

#[test]
fn a_warm_cache_is_not_taken_for_a_cold_one_and_forgotten_pages_are() {
    let estimator = Estimator::new();
    estimator.start(8000, Replacement::default(), (0..1500).map(|number| (page(number), 2)));
    let lap = |request| (0..1500).for_each(|number| estimator.record(page(number), request));
    // Bulk work displaces nothing, and gains nothing from any size.
    (10_000..50_000).for_each(|number| estimator.record(page(number), Request::Bulk));
    lap(Request::Ordinary);
    assert_eq!(ratios(&estimator, 80_000, 40_000), [0.5; 4]);

    // Now every page is saturated, and must be seen again all the same.
    estimator.forget(|page| page.file() == FileId::new(1));
    (1500..4000).for_each(|number| estimator.record(page(number), Request::Ordinary));
    lap(Request::Ordinary);
    estimator.reset();
    (0..4000).for_each(|number| estimator.record(page(number), Request::Ordinary));
    let [quarter, _, twice, _] = ratios(&estimator, 4000, 0);
    assert!(quarter > 0.4 && twice == 0.0, "{quarter} {twice}");
}

#[test]
fn a_stopped_estimator_samples_nothing_and_says_nothing() {
    let estimator = Estimator::new();
    let sampled = || (0..1 << 20).filter(|&number| estimator.samples(page(number))).count();
    estimator.start(1 << 20, Replacement::default(), []);
    assert!((1020..1030).contains(&sampled()));
    assert_eq!(estimator.estimates(0, 0), None);
    estimator.stop();
    assert_eq!((sampled(), estimator.estimates(1, 1)), (0, None));
}
