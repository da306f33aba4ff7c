//! The rule: which page a sample calls, and which gives way for it.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use numapool_ids::{FrameId, NodeRank};

use crate::pace::{LONGEST_GAP, Pace, Verdict};
use crate::sampler::Sampler;
use crate::votes::{Count, Mark, Votes};

/// A thread tells its node of its samples once they stand for so many hits.
const HITS_PER_REPORT: u64 = 1024;
/// Clocks whose speeds differ by less than this factor count as alike.
const LIKE_CHURN: f32 = 1.5;
/// A clock is as good as still if the average page has 64 hits in each of its laps.
const NEGLIGIBLE_CHURN: f32 = 1.0 / 64.0;
/// A round without hits counts as this much, so that it is soon forgotten.
const MAX_CHURN: f32 = 16.0;

/// Decides which pages move. Methods that take a node panic if there is no such node.
#[derive(Debug)]
pub struct Mover {
    nodes: Box<[Node]>,
}

#[derive(Debug)]
struct Node {
    distances: Box<[u32]>,
    pace: Pace,
    /// Whether no thread there had a hit in the last round.
    is_deserted: AtomicBool,
    /// The bits of an `f32`: the laps of its clock for each hit that the average page gets.
    churn: AtomicU32,
}

/// A sampled hit.
#[derive(Clone, Copy, Debug)]
pub struct Hit {
    /// The node of the thread.
    pub user: NodeRank,
    /// The frames on that node.
    pub users_frames: u64,
    /// The laps that the clock on that node has made.
    pub users_laps: u64,
    /// The frame that has the page.
    pub frame: FrameId,
    /// The node of that frame.
    pub node: NodeRank,
}

/// What happened on one node during one round.
#[derive(Clone, Copy, Debug, Default)]
pub struct Activity {
    /// Its frames.
    pub frames: u64,
    /// The hits of its threads.
    pub hits: u64,
    /// The steps of its clock hands.
    pub steps: u64,
}

impl Mover {
    /// A mover for nodes with these `distances[from][to]`.
    pub fn new(distances: &[Vec<u32>]) -> Self {
        let node = |row: &Vec<u32>| Node {
            distances: row.as_slice().into(),
            pace: Pace::new(),
            is_deserted: false.into(),
            churn: 0.into(),
        };
        Self { nodes: distances.iter().map(node).collect() }
    }

    /// Counts `hit` as a vote, and sets the sampler's next [gap](Sampler::gap). True if the page
    /// should move to the hit's user.
    pub fn sample(&self, sampler: &mut Sampler, hit: Hit, votes: &Votes) -> bool {
        let (pace, traffic) = (&self.node(hit.user).pace, u64::from(sampler.gap()));
        sampler.unreported.samples += 1;
        sampler.unreported.hits += traffic;
        sampler.unreported.remote_hits += if hit.node == hit.user { 0 } else { traffic };
        if sampler.unreported.hits >= HITS_PER_REPORT {
            pace.report(std::mem::take(&mut sampler.unreported), hit.users_frames);
        }
        sampler.choose_gap(pace.gap());

        let before = votes.get();
        if before.mark == Mark::Anchored || !sampler.may_vote(hit.frame) {
            return false;
        }
        self.judge(before, hit.user);
        let agrees = before.user.is_none_or(|last| last == hit.user || self.both_gain(last, hit));
        let count = before.with_vote(hit.user, agrees, hit.users_laps as u8);
        votes.replace(before, count);
        count.is_decided() && self.distance(hit.user, hit.user) < self.distance(hit.user, hit.node)
    }

    /// In place of [`sample`](Self::sample) while no page may move: it only sets a long gap.
    pub fn skip(&self, sampler: &mut Sampler) {
        sampler.choose_gap(LONGEST_GAP);
    }

    /// Whether a cold page would be as safe from eviction on `there` as it is on `here`.
    pub fn may_displace(&self, here: NodeRank, there: NodeRank) -> bool {
        let churn = |node| f32::from_bits(self.node(node).churn.load(Relaxed));
        churn(there) <= LIKE_CHURN * churn(here) + NEGLIGIBLE_CHURN
    }

    /// Whether a page on `here` should give its frame to one from `there`, and take that one's. Show
    /// it the frames in turn, as a clock does: each look wears a page's votes down.
    pub fn gives_way(&self, votes: &Votes, here: NodeRank, there: NodeRank) -> bool {
        let count = votes.get();
        let loses_nothing = |user| self.distance(user, there) <= self.distance(user, here);
        if count.mark == Mark::Anchored {
            return false;
        }
        if count.run == 0 || !count.is_shared() && count.user.is_some_and(loses_nothing) {
            return true;
        }
        let mut worn = count;
        worn.run -= 1;
        votes.replace(count, worn);
        false
    }

    /// Notes that a page was brought to `user`. Its next sample tells whether that paid.
    pub fn fetched(&self, votes: &Votes, user: NodeRank) {
        mark(votes, user, Mark::Fetched);
    }

    /// Notes that a page gave way on `node`. If that node still uses it, the move was wasted.
    pub fn displaced(&self, votes: &Votes, node: NodeRank) {
        if votes.get().user.is_none_or(|user| user == node) {
            mark(votes, node, Mark::Displaced);
        }
    }

    /// Takes in a round, with one entry for each node. Call it on a steady period.
    pub fn round(&self, activities: &[Activity]) {
        let sum = |part: fn(&Activity) -> u64| activities.iter().map(part).sum::<u64>().max(1);
        let hits_per_frame = sum(|node| node.hits) as f32 / sum(|node| node.frames) as f32;
        for (node, activity) in self.nodes.iter().zip(activities) {
            let laps = activity.steps as f32 / activity.frames.max(1) as f32;
            let before = f32::from_bits(node.churn.load(Relaxed));
            let churn = (laps / hits_per_frame).min(MAX_CHURN).midpoint(before);
            node.churn.store(churn.to_bits(), Relaxed);
            node.is_deserted.store(activity.hits == 0, Relaxed);
        }
    }

    fn judge(&self, count: Count, voter: NodeRank) {
        let Some(mover) = count.user else { return };
        self.node(mover).pace.judge(match (count.mark, voter == mover) {
            (Mark::Fetched, true) => Verdict::Paid,
            (Mark::Fetched, false) => Verdict::Shared,
            (Mark::Displaced, true) => Verdict::Missed,
            _ => return,
        });
    }

    /// Two nodes that share a page in memory where nobody runs are better off if either has it.
    fn both_gain(&self, other: NodeRank, hit: Hit) -> bool {
        let total = |node| self.distance(other, node) + self.distance(hit.user, node);
        self.node(hit.node).is_deserted.load(Relaxed)
            && other != hit.node
            && total(hit.user) < total(hit.node)
    }

    fn distance(&self, from: NodeRank, to: NodeRank) -> u64 {
        self.node(from).distances[to.index()].into()
    }

    fn node(&self, node: NodeRank) -> &Node {
        &self.nodes[node.index()]
    }
}

fn mark(votes: &Votes, user: NodeRank, mark: Mark) {
    let count = votes.get();
    let mut marked = count;
    (marked.user, marked.mark) = (Some(user), mark);
    if count.mark != Mark::Anchored {
        votes.replace(count, marked);
    }
}
