//! Playing a scenario.

use std::collections::HashMap;
use std::fmt;

use fastrand::Rng;
use numapool_allocator::{Policy, Replacement, Settings};
use numapool_cache::{Affinity, File, Worker};
use numapool_ids::NodeRank;

use crate::error::Result;
use crate::outcome::{Outcome, Priced};
use crate::pages::Pages;
use crate::rig::{self, BALANCE_PERIOD, PAGE_SIZE, Rig};
use crate::scenario::{Client, Pattern, Scenario};

/// A way to run the pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Contender {
    /// One partition over memory interleaved frame by frame: a pool that knows nothing of nodes.
    Global,
    /// Partitions on their nodes, under a balancing policy.
    Balanced(Policy),
}

impl Contender {
    /// `global` and the four policies, the default last.
    pub const ALL: &[Self] = &[
        Self::Global,
        Self::Balanced(Policy::Local),
        Self::Balanced(Policy::Proportional),
        Self::Balanced(Policy::Threshold),
        Self::Balanced(Policy::Adaptive),
    ];
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Global => f.pad("global"),
            Self::Balanced(policy) => policy.fmt(f),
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
    /// `scenario` with the default replacement and seed 0.
    pub fn new(scenario: &'a Scenario) -> Self {
        Self { scenario, settings: Settings::default(), seed: 0 }
    }

    /// The rule by which pages are evicted.
    pub fn replacement(self, replacement: Replacement) -> Self {
        Self { settings: self.settings.replacement(replacement), ..self }
    }

    /// The seed of the accesses, which are the same for every contender.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Plays the scenario, and tells `progress` of every few thousand accesses.
    pub fn run(&self, contender: Contender, mut progress: impl FnMut(u64)) -> Result<Outcome> {
        let Scenario { machine, warmup, .. } = self.scenario;
        let rig = self.rig(contender)?;
        let first_frame = fill(&rig)?;
        let mut actors = self.actors(&rig)?;
        let (mut rng, mut outcome) = (Rng::with_seed(self.seed), Outcome::default());
        for phase in self.scenario.phases() {
            for step in phase.steps.clone() {
                let actor = &mut actors[phase.draw(&mut rng)];
                let page = actor.pages.next(&mut rng);
                let access = rig::access(&actor.file, &actor.worker, page)?;
                if step >= *warmup {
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

    fn rig(&self, contender: Contender) -> Result<Rig> {
        let Scenario { machine, frames, partitions, .. } = self.scenario;
        let (nodes, partitions, policy) = match contender {
            Contender::Global => (1, Some(1), Policy::Local),
            Contender::Balanced(policy) => (machine.nodes(), *partitions, policy),
        };
        Rig::new(machine, &rig::lay_out(nodes, *frames, partitions)?, self.settings.policy(policy))
    }

    fn actors(&self, rig: &Rig) -> Result<Vec<Actor>> {
        let mut files = HashMap::new();
        let actor = |client: &'a Client| {
            let file = match client.data.as_deref().and_then(|name| files.get(name)) {
                Some(shared) => File::clone(shared),
                None => rig.file(Affinity::Balanced)?,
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
fn fill(rig: &Rig) -> Result<usize> {
    let (file, worker) = (rig.file(Affinity::Spread)?, rig.worker(NodeRank::new(0))?);
    let mut lowest = usize::MAX;
    for page in 0..rig.cache().frames() as u64 {
        lowest = lowest.min(rig::access(&file, &worker, page)?.address);
    }
    let allocator = rig.cache().allocator();
    allocator.set_recalculation(false);
    allocator.balance();
    allocator.set_recalculation(true);
    Ok(lowest)
}
