//! How often a node samples: much more while its moves pay, and ever less while they do not.

use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, AtomicU32, Ordering::Relaxed};

use crossbeam_utils::CachePadded;

use crate::sampler::Traffic;

/// The bounds of the mean gap, in hits from one sample to the next.
const SHORTEST_GAP: u32 = 2;
pub(crate) const LONGEST_GAP: u32 = 256;
/// The gap shrinks by this factor after moves that paid. Otherwise it doubles.
const HASTE: u32 = 8;
/// A review comes after so many hits for each of the node's frames, since a larger node needs
/// more samples before any page has had several.
const HITS_PER_FRAME: u64 = 2;
const MIN_HITS_PER_REVIEW: u64 = 4096;
/// What is left after a review of the losses that later gains must first make up for. Without
/// them, each run of luck on shared data would set off a wave of moves.
const MEMORY_OF_LOSSES: f64 = 0.875;
/// One move that pays is worth so many samples.
const SAMPLES_PER_MOVE: f64 = 128.0;
/// The least rise in the share of remote hits that says that work has changed nodes.
const MIN_JUMP: f64 = 0.125;

#[derive(Debug)]
pub(crate) struct Pace {
    gap: AtomicU32,
    /// The sum of the verdicts since the last review.
    verdicts: CachePadded<AtomicI64>,
    window: CachePadded<Mutex<Window>>,
}

/// What the next sample of a moved page showed, and its weight in quarters of a move.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Verdict {
    /// The node that fetched it used it.
    Paid = 4,
    /// Another node used it. Of two equal sharers, half the moves pay by chance.
    Shared = -8,
    /// The node where it gave way used it. That a little more than cancels the move that paid.
    Missed = -5,
}

#[derive(Debug, Default)]
struct Window {
    traffic: Traffic,
    /// The share of remote hits in earlier windows.
    usual_remote: f64,
    /// In moves, and at most 0.
    losses: f64,
}

impl Pace {
    pub(crate) fn new() -> Self {
        Self { gap: LONGEST_GAP.into(), verdicts: Default::default(), window: Default::default() }
    }

    pub(crate) fn gap(&self) -> u32 {
        self.gap.load(Relaxed)
    }

    pub(crate) fn judge(&self, verdict: Verdict) {
        self.verdicts.fetch_add(verdict as i64, Relaxed);
    }

    /// Takes in one thread's traffic, on a node of `frames` frames. It never waits: a report that
    /// meets another is dropped.
    pub(crate) fn report(&self, traffic: Traffic, frames: u64) {
        let Ok(mut window) = self.window.try_lock() else { return };
        window.traffic.samples += traffic.samples;
        window.traffic.hits += traffic.hits;
        window.traffic.remote_hits += traffic.remote_hits;
        if window.traffic.hits >= (frames * HITS_PER_FRAME).max(MIN_HITS_PER_REVIEW) {
            self.review(&mut window);
        }
    }

    fn review(&self, window: &mut Window) {
        let Traffic { samples, hits, remote_hits } = std::mem::take(&mut window.traffic);
        let verdicts = self.verdicts.swap(0, Relaxed) as f64 / f64::from(Verdict::Paid as i32);
        let gain = verdicts + window.losses;
        window.losses = gain.min(0.0) * MEMORY_OF_LOSSES;
        let remote = remote_hits as f64 / hits as f64;
        // Four standard deviations, at the most.
        let noise = 2.0 / (samples as f64).sqrt();
        let gap = if remote > window.usual_remote + noise.max(MIN_JUMP) {
            (window.usual_remote, window.losses) = (remote, 0.0);
            SHORTEST_GAP
        } else if gain * SAMPLES_PER_MOVE > samples as f64 {
            self.gap() / HASTE
        } else {
            self.gap() * 2
        };
        window.usual_remote += (remote - window.usual_remote) / 4.0;
        self.gap.store(gap.clamp(SHORTEST_GAP, LONGEST_GAP), Relaxed);
    }
}
