//! The pools that a matrix compares.

use numapool::{Builder, Placement, Policy, Replacement};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Configuration {
    /// The first baseline: one clock, with memory wherever it is first used
    FirstTouch,
    /// The second baseline: one clock, with memory interleaved
    Interleave,
    /// As first-touch, but threads claim 64 ticks at once
    Batched,
    /// Partitions under the local policy
    Local,
    /// Partitions under the proportional policy
    Proportional,
    /// Partitions under the threshold policy
    Threshold,
    /// Partitions under the adaptive policy, with pages left where they were loaded
    AdaptiveNoMoves,
    /// Partitions under the adaptive policy: the pool's default
    Adaptive,
}

impl Configuration {
    pub(super) const BASELINES: [Self; 2] = [Self::FirstTouch, Self::Interleave];

    pub(super) fn apply_to(self, builder: &Builder) -> Builder {
        let one_clock = |placement, ticks| {
            let clock = builder.clone().partitions(1).replacement(Replacement::Clock);
            clock.placement(placement).tick_batch(ticks)
        };
        match self {
            Self::FirstTouch => one_clock(Placement::FirstTouch, 1),
            Self::Interleave => one_clock(Placement::Interleave, 1),
            Self::Batched => one_clock(Placement::FirstTouch, 64),
            Self::Local => builder.clone().balance(Policy::Local),
            Self::Proportional => builder.clone().balance(Policy::Proportional),
            Self::Threshold => builder.clone().balance(Policy::Threshold),
            Self::AdaptiveNoMoves => builder.clone().balance(Policy::Adaptive).moves(false),
            Self::Adaptive => builder.clone().balance(Policy::Adaptive),
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;
    use numapool::Pool;
    use numapool::topology::Topology;

    use super::*;

    #[test]
    fn one_clock_is_one_partition_on_four_nodes_too() {
        let machine = Topology::synthetic(4).build().unwrap();
        let partitions = |configuration: &Configuration| {
            let plan = configuration.apply_to(&Pool::builder()).plan(&machine).unwrap();
            plan.layout().partitions().len()
        };
        let counts: Vec<_> = Configuration::value_variants().iter().map(partitions).collect();
        assert_eq!(counts, [1, 1, 1, 4, 4, 4, 4, 4]);
    }
}
