//! Which cells a matrix has, from the flags and the machine.

use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use numapool::topology::Topology;
use numapool::{Builder, Pool};

use super::super::Args;
use super::super::configuration::Configuration;
use super::super::pinning::{Pinning, cpus_by_node};
use super::super::workload::Workload;
use crate::flags::PoolFlags;

const DURATION: Duration = Duration::from_secs(2);
/// Far beyond a socket's caches, so that a hit goes to memory.
const POOL_PER_NODE: u64 = 1 << 30;
/// The pool and the page cache of its data must fit together, with room to spare.
const MEMORY_PER_POOL: u64 = 8;
/// `update` mostly measures the kernel's write-back, so it has to be asked for.
const WORKLOADS: [Workload; 5] =
    [Workload::Point, Workload::Range, Workload::Scans, Workload::SharedScan, Workload::Handover];

#[derive(Debug)]
pub(super) struct Design {
    pub(super) builder: Builder,
    pub(super) workloads: Vec<Workload>,
    /// Where threads run, and how many.
    crews: Vec<(Pinning, u32)>,
    handover_crews: Vec<(Pinning, u32)>,
    /// The baselines come first.
    pub(super) configurations: Vec<Configuration>,
    pub(super) repeats: u32,
    pub(super) duration: Duration,
}

impl Design {
    pub(super) fn new(args: &Args, machine: &Topology, cpus: u32) -> Result<Self> {
        let chosen = or(&args.matrix.configurations, Configuration::value_variants());
        Ok(Self {
            builder: builder(&args.pool, machine)?,
            workloads: or(&args.workload, &WORKLOADS),
            crews: crews(&args.pin, &args.threads, machine, cpus),
            // With threads on the nodes in turn, a neighbour's part is always another node's.
            handover_crews: crews(
                &or(&args.pin, &[Pinning::Nodes]),
                &or(&args.threads, &[cpus]),
                machine,
                cpus,
            ),
            configurations: distinct(Configuration::BASELINES.into_iter().chain(chosen)),
            repeats: args.matrix.repeats,
            duration: args.duration.unwrap_or(DURATION),
        })
    }

    pub(super) fn crews(&self, workload: Workload) -> &[(Pinning, u32)] {
        if workload == Workload::Handover { &self.handover_crews } else { &self.crews }
    }

    pub(super) fn runs(&self) -> u64 {
        let crews: usize = self.workloads.iter().map(|&workload| self.crews(workload).len()).sum();
        let cells = crews * self.configurations.len();
        cells as u64 * u64::from(self.repeats)
    }
}

fn builder(flags: &PoolFlags, machine: &Topology) -> Result<Builder> {
    let nodes = machine.usable_nodes();
    let memory = nodes.iter().filter_map(|&id| machine.node(id)?.memory_bytes()).min();
    let share = memory.map_or(POOL_PER_NODE, |bytes| POOL_PER_NODE.min(bytes / MEMORY_PER_POOL));
    // A power of two reads well in a table.
    let size = nodes.len() as u64 * (1 << share.max(1).ilog2());
    let sized = flags.apply_to(Pool::builder().size(size))?;
    // Sizes for each node contradict any other.
    if sized.plan(machine).is_ok() { Ok(sized) } else { flags.builder() }
}

/// By default one thread, a node's worth and the whole machine's, free; and a node's worth on one
/// node, which is the case that separates the balancers.
fn crews(pins: &[Pinning], threads: &[u32], machine: &Topology, cpus: u32) -> Vec<(Pinning, u32)> {
    let nodes = cpus_by_node(machine);
    let node_cpus = nodes.first().map_or(cpus, |first| cpus.min(first.len() as u32));
    let pins = match nodes.len() {
        0 | 1 => or(pins, &[Pinning::None]),
        _ => or(pins, &[Pinning::None, Pinning::OneNode]),
    };
    let counts = |pinning| match pinning {
        Pinning::OneNode => or(threads, &[node_cpus]),
        _ => or(threads, &[1, node_cpus, cpus]),
    };
    let with_counts = |pinning| counts(pinning).into_iter().map(move |count| (pinning, count));
    pins.into_iter().flat_map(with_counts).collect()
}

fn or<T: Copy + PartialEq>(given: &[T], default: &[T]) -> Vec<T> {
    distinct(if given.is_empty() { default } else { given }.iter().copied())
}

fn distinct<T: PartialEq>(values: impl Iterator<Item = T>) -> Vec<T> {
    values.fold(Vec::new(), |mut kept, value| {
        if !kept.contains(&value) {
            kept.push(value);
        }
        kept
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_defaults_follow_the_machine() {
        use Pinning::{None, OneNode};
        let machine = |nodes, memory| {
            Topology::synthetic(nodes).cpus_per_node(8).memory_per_node(memory).build().unwrap()
        };
        let (big, small) = (machine(4, 64 << 30), machine(1, 3 << 30));
        assert_eq!(crews(&[], &[], &big, 32), [(None, 1), (None, 8), (None, 32), (OneNode, 8)]);
        assert_eq!(crews(&[], &[], &small, 8), [(None, 1), (None, 8)]);
        assert_eq!(crews(&[OneNode], &[3, 3], &big, 32), [(OneNode, 3)]);
        let size = |machine| {
            builder(&PoolFlags::default(), machine)
                .unwrap()
                .plan(machine)
                .unwrap()
                .layout()
                .frames()
                * 8192
        };
        assert_eq!([size(&big), size(&small)], [4 << 30, 256 << 20]);
    }
}
