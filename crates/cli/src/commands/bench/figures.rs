//! Measured figures, as they are saved and shown.

use std::fmt;
use std::time::Duration;

use hdrhistogram::Histogram;
use serde::Serialize;

use crate::output::grouped;

/// In nanoseconds, to 1%.
#[derive(Clone, Copy, Debug, Serialize)]
pub(super) struct Latency {
    pub(super) p50: u64,
    p90: u64,
    pub(super) p99: u64,
    p999: u64,
    max: u64,
}

impl Latency {
    /// `None` if no operation both began and ended in the measured time.
    pub(super) fn of(histogram: &Histogram<u64>) -> Option<Self> {
        let [p50, p90, p99, p999, max] =
            [0.5, 0.9, 0.99, 0.999, 1.0].map(|quantile| histogram.value_at_quantile(quantile));
        (!histogram.is_empty()).then_some(Self { p50, p90, p99, p999, max })
    }
}

impl fmt::Display for Latency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [p50, p90, p99, p999, max] =
            [self.p50, self.p90, self.p99, self.p999, self.max].map(time);
        write!(f, "p50 {p50}, p90 {p90}, p99 {p99}, p99.9 {p999}, max {max}")
    }
}

pub(super) fn time(nanoseconds: u64) -> String {
    let digits = usize::from(nanoseconds >= 1000);
    format!("{:.digits$?}", Duration::from_nanos(nanoseconds))
}

/// At least three digits of a rate.
pub(super) fn rate(per_second: f64) -> String {
    match per_second {
        100.0.. => grouped(per_second.round() as u64),
        10.0.. => format!("{per_second:.1}"),
        _ => format!("{per_second:.3}"),
    }
}

/// The word by which a flag takes `value`.
pub(super) fn name(value: impl clap::ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}
