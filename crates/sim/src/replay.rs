//! Streaming one trace through several pools.

use std::collections::HashMap;

use numapool_allocator::{Policy, Replacement, Settings};
use numapool_cache::{Affinity, File, Worker};
use numapool_ids::{NodeRank, PageId};

use crate::error::{Error, Result};
use crate::machine::usual_distance;
use crate::rig::{self, BALANCE_PERIOD, MAX_FRAMES, Rig};
use crate::{Machine, Run};

/// Requests that each pool plays in turn, while its tables are in the processor's cache.
const CHUNK: usize = 1 << 18;

/// One pool to try.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Trial {
    /// Its size.
    pub frames: u64,
    /// Its replacement rule.
    pub replacement: Replacement,
    /// Its balancing policy, which matters only on several nodes.
    pub policy: Policy,
}

impl Trial {
    /// A pool with these settings.
    pub fn new(frames: u64, replacement: Replacement, policy: Policy) -> Self {
        Self { frames, replacement, policy }
    }
}

/// What a trace met in one pool, from a cold start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Replayed {
    /// The pool.
    pub trial: Trial,
    /// Requests for a page.
    pub requests: u64,
    /// Those that missed.
    pub misses: u64,
    /// Those served from another node's memory.
    pub remote: u64,
}

/// Plays a trace on one thread of a machine's first node. Writes count as reads.
#[derive(Clone, Debug)]
#[must_use]
pub struct Replay {
    machine: Machine,
    partitions: Option<usize>,
}

impl Default for Replay {
    fn default() -> Self {
        Self { machine: Machine::by(1, usual_distance), partitions: None }
    }
}

impl Replay {
    /// The machine. Default: one node.
    pub fn machine(self, machine: Machine) -> Self {
        Self { machine, ..self }
    }

    /// The partitions of every pool. Default: the usual ones.
    pub fn partitions(self, partitions: Option<usize>) -> Self {
        Self { partitions, ..self }
    }

    /// Reads `trace` once, and plays it in every one of `trials`.
    pub fn run(
        &self,
        trace: impl IntoIterator<Item = Result<Run>>,
        trials: &[Trial],
    ) -> Result<Vec<Replayed>> {
        let frames = trials.iter().fold(0, |sum: u64, trial| sum.saturating_add(trial.frames));
        if frames > MAX_FRAMES {
            return Err(Error::config(format!(
                "the pools have {frames} frames together, and one replay holds {MAX_FRAMES}: try fewer or smaller ones"
            )));
        }
        let mut pools = trials.iter().map(|&trial| self.pool(trial)).collect::<Result<Vec<_>>>()?;
        let (mut names, mut chunk, mut is_empty) = (Names::default(), Vec::new(), true);
        for run in trace {
            let Run { volume, pages } = run?;
            for page in pages {
                chunk.push(names.of(volume, page));
                is_empty = false;
                if chunk.len() == CHUNK {
                    pools.iter_mut().try_for_each(|pool| pool.play(&chunk))?;
                    chunk.clear();
                }
            }
        }
        if is_empty {
            return Err(Error::input("the trace has no requests"));
        }
        pools.into_iter().map(|mut pool| pool.play(&chunk).map(|()| pool.tally)).collect()
    }

    fn pool(&self, trial: Trial) -> Result<Pool> {
        let partitions = rig::lay_out(self.machine.nodes(), trial.frames, self.partitions)?;
        let settings = Settings::default().replacement(trial.replacement).policy(trial.policy);
        let rig = Rig::new(&self.machine, &partitions, settings)?;
        Ok(Pool {
            files: [rig.file(Affinity::Balanced)?, rig.file(Affinity::Balanced)?],
            worker: rig.worker(NodeRank::new(0))?,
            has_other_nodes: self.machine.nodes() > 1,
            tally: Replayed { trial, requests: 0, misses: 0, remote: 0 },
            rig,
        })
    }
}

/// Gives each page of a trace a number within two files. One that fits the first file keeps its
/// own, so that the usual trace takes no memory here; the others are numbered as they come.
#[derive(Default)]
struct Names(HashMap<(u32, u64), u64>);

impl Names {
    fn of(&mut self, volume: u32, page: u64) -> u64 {
        if volume == 0 && page < PageId::PAGES_PER_FILE {
            return page;
        }
        let next = PageId::PAGES_PER_FILE + self.0.len() as u64;
        *self.0.entry((volume, page)).or_insert(next)
    }
}

struct Pool {
    files: [File; 2],
    worker: Worker,
    rig: Rig,
    has_other_nodes: bool,
    tally: Replayed,
}

impl Pool {
    fn play(&mut self, names: &[u64]) -> Result<()> {
        for name in names {
            let file = &self.files[(name / PageId::PAGES_PER_FILE) as usize];
            let page = name % PageId::PAGES_PER_FILE;
            self.tally.misses += u64::from(rig::access(file, &self.worker, page)?.missed);
            self.tally.requests += 1;
            if self.has_other_nodes {
                self.tally.remote += u64::from(file.node_of(page) != Some(self.worker.node()));
                if self.tally.requests.is_multiple_of(BALANCE_PERIOD) {
                    self.rig.cache().balance();
                }
            }
        }
        Ok(())
    }
}
