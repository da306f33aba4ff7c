//! Streaming one trace through several pools.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use numapool_allocator::{Policy, Replacement, Settings};
use numapool_cache::{Estimate, File, Worker};
use numapool_ids::{NodeRank, PageId};

use crate::error::{Error, Result};
use crate::machine::{Machine, usual_distance};
use crate::rig::{self, BALANCE_PERIOD, MAX_FRAMES, Rig};
use crate::trace::Run;

/// Requests that each pool plays in turn, while its tables are in the processor's cache.
const CHUNK: usize = 1 << 18;
/// The files of a trace that each get a file in the pool.
const EXACT_FILES: u64 = 256;
/// So many hashed pages stay neighbours, since the history of evictions treats neighbours alike.
const EXTENT: u64 = 32;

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

/// The result of replaying a trace in one pool, which starts empty.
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
    /// The misses that the pool estimated for a quarter, a half, twice and four times its size, if
    /// it was [asked to](Replay::estimate).
    pub estimated_misses: Option<[u64; 4]>,
}

/// Plays a trace on one thread of a machine's first node. Writes count as reads.
#[derive(Clone, Debug)]
#[must_use]
pub struct Replay {
    machine: Machine,
    partitions: Option<usize>,
    estimate: bool,
}

impl Default for Replay {
    fn default() -> Self {
        Self { machine: Machine::by(1, usual_distance), partitions: None, estimate: false }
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

    /// Whether each pool also estimates its misses at other sizes, as a running one can. Default: no.
    pub fn estimate(self, estimate: bool) -> Self {
        Self { estimate, ..self }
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
        let (mut chunk, mut is_empty) = (Vec::new(), true);
        for run in trace {
            let Run { volume, pages } = run?;
            for page in pages {
                chunk.push(place(volume, page));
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
        pools.into_iter().map(|mut pool| pool.play(&chunk).map(|()| pool.finish())).collect()
    }

    fn pool(&self, trial: Trial) -> Result<Pool> {
        let partitions = rig::lay_out(self.machine.nodes(), trial.frames, self.partitions)?;
        let settings = Settings::default().replacement(trial.replacement).policy(trial.policy);
        let rig = Rig::new(&self.machine, &partitions, settings, rig::USUAL_READ_TIME)?;
        rig.cache().set_estimating(self.estimate);
        Ok(Pool {
            files: vec![None; 2 * EXACT_FILES as usize],
            worker: rig.worker(NodeRank::new(0))?,
            has_other_nodes: self.machine.nodes() > 1,
            tally: Replayed { trial, requests: 0, misses: 0, remote: 0, estimated_misses: None },
            rig,
        })
    }
}

/// The page that stands for one of a trace, found without a table that would grow with the trace.
///
/// A page of the first files keeps its place. Any other is hashed into as many files again, which
/// hold 2^48 pages: under one miss in two million then meets another page in the largest pool.
fn place(volume: u32, page: u64) -> u64 {
    if u64::from(volume) < EXACT_FILES && page < PageId::PAGES_PER_FILE {
        return u64::from(volume) * PageId::PAGES_PER_FILE + page;
    }
    let room = EXACT_FILES * PageId::PAGES_PER_FILE;
    let extent = BuildHasherDefault::<DefaultHasher>::new().hash_one((volume, page / EXTENT));
    room + extent % (room / EXTENT) * EXTENT + page % EXTENT
}

struct Pool {
    /// Each is opened by its first request.
    files: Vec<Option<File>>,
    worker: Worker,
    rig: Rig,
    has_other_nodes: bool,
    tally: Replayed,
}

impl Pool {
    fn finish(&self) -> Replayed {
        let misses = |it: Estimate| (it.miss_ratio * self.tally.requests as f64) as u64;
        Replayed {
            estimated_misses: self.rig.cache().estimates().map(|all| all.map(misses)),
            ..self.tally
        }
    }

    fn play(&mut self, places: &[u64]) -> Result<()> {
        for place in places {
            let file = match &mut self.files[(place / PageId::PAGES_PER_FILE) as usize] {
                Some(file) => file,
                unopened => unopened.insert(self.rig.file()?),
            };
            let page = place % PageId::PAGES_PER_FILE;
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
