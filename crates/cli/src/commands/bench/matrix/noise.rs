//! Telling a difference from noise.

use serde::Serialize;

/// Smaller differences come and go with a rebuild or a reboot, however steady the repeats are.
const FLOOR: f64 = 0.02;

/// Student's t for two-sided 95% confidence, by degrees of freedom from 1. The last serves for more.
const T: [f64; 15] = [
    12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228, 2.201, 2.179, 2.160,
    2.145, 2.131,
];

/// A cell's throughput against a baseline's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(super) struct Comparison {
    /// The geometric mean of the ratios of the repeats.
    pub(super) ratio: f64,
    /// Whether the ratio is within 2% of 1, or its 95% confidence interval holds 1.
    pub(super) within_noise: bool,
}

impl Comparison {
    /// Repeats of the same number ran side by side, so they are compared in pairs and a slow
    /// spell of the machine cancels. `None` if a run did no work.
    pub(super) fn new(runs: &[f64], baseline: &[f64]) -> Option<Self> {
        let logs: Vec<_> = runs.iter().zip(baseline).map(|(run, base)| (run / base).ln()).collect();
        let (mean, count) = (mean(&logs), logs.len());
        // One run proves nothing.
        let margin = deviation(&logs).map_or(f64::INFINITY, |deviation| {
            T[(count - 2).min(T.len() - 1)] * deviation / (count as f64).sqrt()
        });
        let ratio = mean.exp();
        let within_noise = mean.abs() <= margin || (ratio - 1.0).abs() <= FLOOR;
        mean.is_finite().then_some(Self { ratio, within_noise })
    }
}

pub(super) fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The sample standard deviation, which takes two values.
pub(super) fn deviation(values: &[f64]) -> Option<f64> {
    let mean = mean(values);
    let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    (values.len() > 1).then(|| (squares / (values.len() - 1) as f64).sqrt())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_steady_difference_above_the_floor_counts() {
        let noise = |runs: &[f64], base: &[f64]| Comparison::new(runs, base).unwrap().within_noise;
        assert!(!noise(&[109.0, 110.0, 111.0], &[100.0; 3]));
        assert!(!noise(&[45.0, 91.0, 179.0], &[50.0, 100.0, 200.0]), "drift cancels");
        assert!(noise(&[90.0, 110.0, 130.0], &[100.0; 3]));
        assert!(noise(&[101.0; 3], &[100.0; 3]));
        assert!(noise(&[200.0], &[100.0]));
        assert_eq!(Comparison::new(&[1.0, 1.0], &[0.0, 1.0]), None);
        let ratio = Comparison::new(&[2.0, 8.0], &[1.0, 1.0]).unwrap().ratio;
        assert!((ratio - 4.0).abs() < 1e-9);
        assert_eq!(deviation(&[1.0, 3.0, 5.0]), Some(2.0));
    }
}
