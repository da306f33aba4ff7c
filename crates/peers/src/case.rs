//! The results of one case: figures, paired ratios and targets.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Spread {
    pub median: f64,
    pub min: f64,
    pub max: f64,
}

impl Spread {
    /// There must be a sample.
    pub fn of(samples: impl IntoIterator<Item = f64>) -> Self {
        let mut sorted: Vec<_> = samples.into_iter().collect();
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len() - 1;
        let median = sorted[last / 2].midpoint(sorted[last.div_ceil(2)]);
        Self { median, min: sorted[0], max: sorted[last] }
    }

    /// Of the quotients, round by round.
    pub fn of_ratios(above: &[f64], below: &[f64]) -> Self {
        Self::of(above.iter().zip(below).map(|(above, below)| above / below))
    }
}

/// Three digits or so, and none after the point of a whole number.
pub fn figure(value: f64) -> String {
    let decimals = match value.abs() {
        size if size >= 100.0 || size.fract() == 0.0 => 0,
        size if size >= 10.0 => 1,
        size if size >= 1.0 => 2,
        _ => 3,
    };
    format!("{value:.decimals$}")
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [median, min, max] = [self.median, self.min, self.max].map(figure);
        f.pad(&if min == max { median } else { format!("{median} ({min}-{max})") })
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    AtLeast(f64),
    AtMost(f64),
}

#[derive(Serialize)]
pub struct Target {
    what: String,
    measured: Spread,
    bound: Bound,
    pub met: bool,
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (side, limit) = match self.bound {
            Bound::AtLeast(limit) => ("at least", figure(limit)),
            Bound::AtMost(limit) => ("at most", figure(limit)),
        };
        let verdict = if self.met { "met" } else { "MISSED" };
        write!(f, "{verdict}: {} is {}; the target is {side} {limit}", self.what, self.measured)
    }
}

#[derive(Serialize)]
pub struct Row {
    pub name: String,
    pub unit: &'static str,
    pub value: Spread,
    /// Its cost over the first row's.
    pub ratio: Option<Spread>,
    pub samples: Vec<f64>,
}

#[derive(Serialize)]
pub struct Case {
    pub title: String,
    pub rows: Vec<Row>,
    pub notes: Vec<String>,
    pub targets: Vec<Target>,
}

impl Case {
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), rows: vec![], notes: vec![], targets: vec![] }
    }

    /// Costs that were measured in the same rounds.
    pub fn paired(
        title: impl Into<String>,
        unit: &'static str,
        names: &[&str],
        samples: Vec<Vec<f64>>,
    ) -> Self {
        let mut case = Self::new(title);
        for (name, samples) in names.iter().zip(samples) {
            let ratio = case.rows.first().map(|first| Spread::of_ratios(&samples, &first.samples));
            case.add(*name, unit, samples);
            case.rows.last_mut().expect("it was just added").ratio = ratio;
        }
        case
    }

    /// Adds a figure that is paired with no other.
    pub fn add(
        &mut self,
        name: impl Into<String>,
        unit: &'static str,
        samples: Vec<f64>,
    ) -> Spread {
        let value = Spread::of(samples.iter().copied());
        self.rows.push(Row { name: name.into(), unit, value, ratio: None, samples });
        value
    }

    pub fn row(&self, name: &str) -> Option<&Row> {
        self.rows.iter().find(|row| row.name == name)
    }

    /// A target is judged by the median.
    pub fn target(&mut self, what: impl Into<String>, measured: Spread, bound: Bound) {
        let met = match bound {
            Bound::AtLeast(limit) => measured.median >= limit,
            Bound::AtMost(limit) => measured.median <= limit,
        };
        self.targets.push(Target { what: what.into(), measured, bound, met });
    }

    /// The first row should be at least `times` as fast as `peer`, if that ran.
    pub fn speed_target(&mut self, peer: &str, times: f64) {
        if let Some(ratio) = self.row(peer).and_then(|row| row.ratio) {
            self.target(format!("speed over {peer}"), ratio, Bound::AtLeast(times));
        }
    }

    /// The row `variant` should take at most `times` as long as the first.
    pub fn cost_target(&mut self, variant: &str, times: f64) {
        if let Some(ratio) = self.row(variant).and_then(|row| row.ratio) {
            self.target(format!("the cost of {variant}"), ratio, Bound::AtMost(times));
        }
    }

    /// The first row should take at most `times` as long as `peer`, if that ran.
    pub fn time_target(&mut self, peer: &str, times: f64) {
        if let Some(row) = self.row(peer) {
            let ratio = Spread::of_ratios(&self.rows[0].samples, &row.samples);
            self.target(format!("time over {peer}"), ratio, Bound::AtMost(times));
        }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.title)?;
        let width = self.rows.iter().map(|row| row.name.len()).fold(16, usize::max);
        for Row { name, unit, value, ratio, .. } in &self.rows {
            write!(f, "  {name:width$} {value:>24} {unit}")?;
            if let Some(ratio) = ratio {
                write!(f, " {ratio:>22} x {}", self.rows[0].name)?;
            }
            writeln!(f)?;
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "  {note}"))?;
        self.targets.iter().try_for_each(|target| writeln!(f, "  {target}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ratios_are_taken_within_rounds_and_judged_by_their_median() {
        let samples = vec![vec![1.0, 10.0, 2.0], vec![5.0, 30.0, 40.0]];
        let mut case = Case::paired("", "ns", &["pool", "peer"], samples);
        assert_eq!(case.rows[1].ratio, Some(Spread { median: 5.0, min: 3.0, max: 20.0 }));
        case.speed_target("peer", 5.0);
        case.speed_target("peer", 5.1);
        case.speed_target("absent", 1.0);
        case.time_target("peer", 0.2);
        case.time_target("peer", 0.19);
        let met: Vec<_> = case.targets.iter().map(|target| target.met).collect();
        assert_eq!(met, [true, false, true, false]);
    }

    #[test]
    fn an_even_count_has_its_median_between_two_samples() {
        assert_eq!(Spread::of([4.0, 1.0, 2.0, 9.0]).median, 3.0);
    }
}
