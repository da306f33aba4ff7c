//! Who asks for which pages, on what machine.

mod built_in;
mod file;

use std::ops::Range;

use fastrand::Rng;
use numapool_ids::NodeRank;

use crate::error::{Error, Result};
use crate::machine::Machine;
use crate::rig;

/// A machine, a pool and its clients.
#[derive(Clone, Debug, PartialEq)]
pub struct Scenario {
    name: String,
    pub(crate) machine: Machine,
    pub(crate) partitions: Option<usize>,
    pub(crate) frames: u64,
    accesses: u64,
    pub(crate) warmup: u64,
    pub(crate) clients: Vec<Client>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Client {
    pub(crate) node: NodeRank,
    share: f64,
    pub(crate) pattern: Pattern,
    /// Its pages, as a multiple of the pool.
    size: f64,
    /// Clients that name the same data share pages.
    pub(crate) data: Option<String>,
    /// The part of the run in which it is active.
    active: Range<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pattern {
    Uniform,
    Loop,
    Zipf,
}

/// A stretch of a run with the same active clients, at least one.
pub(crate) struct Phase {
    pub(crate) steps: Range<u64>,
    /// Each one's index, and the sum of the shares up to and with its own.
    clients: Vec<(usize, f64)>,
}

impl Scenario {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The machine that it runs on.
    pub fn machine(&self) -> &Machine {
        &self.machine
    }

    /// The accesses of one run, with those of the warm-up.
    pub fn accesses(&self) -> u64 {
        self.accesses
    }

    /// The same clients on another machine. If that has another number of nodes, the pool gets
    /// the usual partitions for it.
    pub fn on(mut self, machine: &Machine) -> Result<Self> {
        let nodes = machine.nodes();
        if let Some(client) = self.clients.iter().find(|client| client.node.index() >= nodes) {
            return Err(Error::config(format!(
                "a client is on node {}, and the machine's last usable node counts as {}",
                client.node,
                nodes - 1
            )));
        }
        let partitions = self.partitions.filter(|_| nodes == self.machine.nodes());
        self.machine = machine.clone();
        self.in_partitions(partitions)
    }

    /// The same with so many partitions, or with the usual ones.
    pub fn in_partitions(self, partitions: Option<usize>) -> Result<Self> {
        rig::lay_out(self.machine.nodes(), self.frames, partitions)?;
        Ok(Self { partitions, ..self })
    }

    pub(crate) fn phases(&self) -> impl Iterator<Item = Phase> {
        let step = |part: f64| (part * self.accesses as f64).round() as u64;
        let spans: Vec<_> = self
            .clients
            .iter()
            .map(|client| step(client.active.start)..step(client.active.end))
            .collect();
        let mut edges: Vec<u64> = spans.iter().flat_map(|span| [span.start, span.end]).collect();
        edges.sort_unstable();
        edges.dedup();
        (1..edges.len()).filter_map(move |edge| {
            let steps = edges[edge - 1]..edges[edge];
            let active = (0..spans.len()).filter(|&index| spans[index].contains(&steps.start));
            let sum_shares = |sum: &mut f64, index: usize| {
                *sum += self.clients[index].share;
                Some((index, *sum))
            };
            let clients: Vec<_> = active.scan(0.0, sum_shares).collect();
            (!clients.is_empty()).then_some(Phase { steps, clients })
        })
    }
}

impl Client {
    pub(crate) fn pages(&self, frames: u64) -> u64 {
        ((self.size * frames as f64) as u64).clamp(1, numapool_ids::PageId::PAGES_PER_FILE)
    }
}

impl Phase {
    /// The client that makes the next access.
    #[inline]
    pub(crate) fn draw(&self, rng: &mut Rng) -> usize {
        let (&(_, total), others) = self.clients.split_last().expect("a phase has a client");
        let point = rng.f64() * total;
        self.clients[others.partition_point(|&(_, sum)| sum <= point)].0
    }
}
