//! Playing a scenario.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use fastrand::Rng;
use numapool_allocator::{Policy, Replacement, Settings};
use numapool_cache::{Counter, File, Worker};
use numapool_ids::NodeRank;

use crate::error::Result;
use crate::outcome::{Outcome, Priced};
use crate::pages::Pages;
use crate::rig::{self, BALANCE_PERIOD, PAGE_SIZE, Rig, USUAL_READ_TIME};
use crate::scenario::{Client, Pattern, Scenario};

/// A way to run the pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Contender {
    /// One partition over memory interleaved frame by frame: a pool that knows nothing of nodes.
    Global,
    /// Partitions on their nodes, under a balancing policy.
    Balanced(Policy),
    /// The `adaptive` policy with moves switched off, so that a page stays where it was loaded.
    NoMoves,
}

impl Contender {
    /// Every contender, the default last.
    pub const ALL: &[Self] = &[
        Self::Global,
        Self::Balanced(Policy::Local),
        Self::Balanced(Policy::Proportional),
        Self::Balanced(Policy::Threshold),
        Self::NoMoves,
        Self::Balanced(Policy::Adaptive),
    ];
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Global => f.pad("global"),
            Self::Balanced(policy) => policy.fmt(f),
            Self::NoMoves => f.pad("adaptive-no-moves"),
        }
    }
}

/// A scenario and the settings that all its contenders share.
///
/// The pool starts full of pages that nobody asks for again, the balancer runs every 5,000
/// accesses, and clients use neither rings nor affinity.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Simulation<'a> {
    scenario: &'a Scenario,
    settings: Settings,
    read_time: Duration,
    seed: u64,
}

/// A client at work.
struct Actor {
    worker: Worker,
    file: File,
    pages: Pages,
    whole_page: bool,
    latencies: Vec<f64>,
}

impl<'a> Simulation<'a> {
    /// `scenario` with the default replacement, reads of 2,500 ns and seed 0.
    pub fn new(scenario: &'a Scenario) -> Self {
        Self { scenario, settings: Settings::default(), read_time: USUAL_READ_TIME, seed: 0 }
    }

    /// The rule by which pages are evicted.
    pub fn replacement(self, replacement: Replacement) -> Self {
        Self { settings: self.settings.replacement(replacement), ..self }
    }

    /// How long the pool finds that a read takes. It moves victims to idle memory only where reads
    /// are slow, so give the time that you will give to [`Outcome::cost_ns`].
    pub fn read_time(self, read_time: Duration) -> Self {
        Self { read_time, ..self }
    }

    /// The seed of the accesses, which are the same for every contender.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Plays the scenario, and tells `progress` of every few thousand accesses.
    pub fn run(&self, contender: Contender, mut progress: impl FnMut(u64)) -> Result<Outcome> {
        let Scenario { machine, warmup, .. } = self.scenario;
        let (rig, first_frame) = self.full_rig(contender)?;
        let mut actors = self.actors(&rig)?;
        let (mut rng, mut outcome) = (Rng::with_seed(self.seed), Outcome::default());
        for phase in self.scenario.phases() {
            for step in phase.steps.clone() {
                let actor = &mut actors[phase.draw(&mut rng)];
                let page = actor.pages.next(&mut rng);
                let samples = actor.worker.count_of(Counter::Samples);
                let access = rig::access(&actor.file, &actor.worker, page)?;
                let samples = actor.worker.count_of(Counter::Samples) - samples;
                let copies = if access.missed || samples > 0 { rig.take_copies() } else { vec![] };
                if step >= *warmup {
                    // A pool that knows nothing of nodes takes no samples.
                    outcome.add_samples(if contender == Contender::Global { 0 } else { samples });
                    for (from, to) in copies {
                        outcome
                            .add_move(actor.latencies[from.index()], actor.latencies[to.index()]);
                    }
                    let node = match contender {
                        Contender::Global => {
                            (access.address - first_frame) / PAGE_SIZE % machine.nodes()
                        }
                        _ => actor.file.node_of(page).expect("nobody else evicts").index(),
                    };
                    outcome.add(Priced {
                        whole_page: actor.whole_page,
                        missed: access.missed,
                        remote: node != actor.worker.node().index(),
                        latency: actor.latencies[node],
                    });
                }
                if (step + 1).is_multiple_of(BALANCE_PERIOD) {
                    rig.cache().balance();
                    progress(BALANCE_PERIOD);
                }
            }
        }
        Ok(outcome)
    }

    /// The pool, and the address of its lowest frame.
    fn full_rig(&self, contender: Contender) -> Result<(Rig, usize)> {
        let Scenario { machine, frames, partitions, .. } = self.scenario;
        let (nodes, partitions, policy) = match contender {
            Contender::Global => (1, Some(1), Policy::Local),
            Contender::Balanced(policy) => (machine.nodes(), *partitions, policy),
            Contender::NoMoves => (machine.nodes(), *partitions, Policy::Adaptive),
        };
        let settings = self.settings.policy(policy).moves(contender != Contender::NoMoves);
        let partitions = rig::lay_out(nodes, *frames, partitions)?;
        let rig = Rig::new(machine, &partitions, settings, self.read_time)?;
        fill(&rig, &partitions).map(|lowest| (rig, lowest))
    }

    fn actors(&self, rig: &Rig) -> Result<Vec<Actor>> {
        let mut files = HashMap::new();
        let actor = |client: &'a Client| {
            let file = match client.data.as_deref().and_then(|name| files.get(name)) {
                Some(shared) => File::clone(shared),
                None => rig.file()?,
            };
            files.extend(client.data.as_deref().map(|name| (name, file.clone())));
            Ok(Actor {
                worker: rig.worker(client.node)?,
                file,
                pages: Pages::new(client.pattern, client.pages(self.scenario.frames)),
                whole_page: client.pattern == Pattern::Loop,
                latencies: self.scenario.machine.latencies(client.node),
            })
        };
        self.scenario.clients.iter().map(actor).collect()
    }
}

/// Fills every frame, unseen by the balancer, and gives the lowest frame's address.
fn fill(rig: &Rig, partitions: &[(NodeRank, u32)]) -> Result<usize> {
    let (file, mut pages, mut lowest) = (rig.file()?, 0.., usize::MAX);
    for on_node in partitions.chunk_by(|a, b| a.0 == b.0) {
        let worker = rig.worker(on_node[0].0)?;
        for page in pages.by_ref().take(on_node.iter().map(|&(_, frames)| frames as usize).sum()) {
            lowest = lowest.min(rig::access(&file, &worker, page)?.address);
        }
    }
    let allocator = rig.cache().allocator();
    allocator.set_recalculation(false);
    allocator.balance();
    allocator.set_recalculation(true);
    Ok(lowest)
}
