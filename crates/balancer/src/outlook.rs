//! What one node's loads say about its need for memory.
//!
//! Requests cannot tell a node that needs memory from one that streams through it; regretted
//! evictions can. They give its memory a price: the misses a round that one more frame there would
//! save. Scanned or idle memory costs nothing, however busy it looks.

use crate::Load;

/// How far an average moves towards each new figure.
const SMOOTHING: f64 = 0.5;
/// The same for a lender's price on its way down. A lender that was hurt looks cheap again as soon
/// as the borrowing stops, so it is slow to forget.
const FORGIVENESS: f64 = 0.125;
/// Returns that a node may send out for each regret. One stray regret must not move a working set
/// that fits at home, since a page never moves back.
const RETURNS_PER_REGRET: f64 = 4.0;
/// An estimate of a working set may be twice too high while the first evictions are counted.
const DOUBT: f64 = 2.0;
/// Averages below this are zero, so that weights come home exactly.
const NEGLIGIBLE: f64 = 1e-3;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Outlook {
    frames: f64,
    pool_frames: f64,
    requests: f64,
    returns: f64,
    regrets: f64,
    /// The price, and the lender's price, of all its frames.
    worth: f64,
    lenders_worth: f64,
    /// Returns of the last pages to leave, whichever way they left, scaled to all its frames.
    echoes: f64,
    /// The part of a working set that fits the pool and does not fit this node.
    overflow: f64,
}

impl Outlook {
    pub(crate) fn new(frames: u64, pool_frames: u64) -> Self {
        Self { frames: frames.max(1) as f64, pool_frames: pool_frames as f64, ..Self::default() }
    }

    pub(crate) fn resize(&mut self, frames: u64, pool_frames: u64) {
        (self.frames, self.pool_frames) = (frames.max(1) as f64, pool_frames as f64);
    }

    pub(crate) fn learn(&mut self, load: Load) {
        let (regrets, soon) = (load.regretted as f64, load.regretted_soon as f64);
        // A loop shows no early regret until nearly all of it fits, so look a whole pool ahead too.
        let worth = (4.0 * soon).max(regrets * self.frames / self.pool_frames);
        follow(&mut self.requests, load.requested as f64, SMOOTHING);
        follow(&mut self.returns, load.returned as f64, SMOOTHING);
        follow(&mut self.regrets, regrets, SMOOTHING);
        follow(&mut self.echoes, 4.0 * (soon + load.misjudged as f64), SMOOTHING);
        follow(&mut self.worth, worth, SMOOTHING);
        follow(&mut self.lenders_worth, worth, FORGIVENESS);
        self.lenders_worth = self.lenders_worth.max(self.worth);
        // Ratios of fading averages do not fade, so an idle node is told to forget.
        if load.requested == 0 {
            (self.requests, self.returns, self.echoes) = (0.0, 0.0, 0.0);
        }
        self.overflow = self.estimate_overflow();
    }

    /// Mark and recapture: if all missing pages are asked for as often as those just evicted, the
    /// rate of misses tells how many there are. That shows a new working set in its first round,
    /// long before most of it has been evicted once and come back.
    fn estimate_overflow(&self) -> f64 {
        if self.echoes == 0.0 {
            return 0.0;
        }
        let pages_behind = |misses: f64| misses * self.frames / self.echoes;
        let (missing, unseen) =
            (pages_behind(self.requests), pages_behind(self.requests - self.returns));
        // It has arrived once nearly all misses are returns.
        let still_arriving = self.is_overflowing() && unseen > missing / 4.0;
        let outgrows_node = still_arriving || unseen > DOUBT * self.frames;
        if outgrows_node && missing < self.pool_frames {
            (1.0 - self.frames / missing).max(0.0)
        } else {
            0.0
        }
    }

    /// Takes back the estimate: a working set does not fit a pool that has no room for it.
    pub(crate) fn found_no_room(&mut self) {
        self.overflow = 0.0;
    }

    pub(crate) fn is_overflowing(&self) -> bool {
        self.overflow > 0.0
    }

    /// Returns in a round.
    pub(crate) fn returns(&self) -> f64 {
        self.returns
    }

    /// The fraction of its returns that it has no room for.
    pub(crate) fn surplus(&self) -> f64 {
        if self.returns == 0.0 {
            return 0.0;
        }
        (RETURNS_PER_REGRET * self.regrets / self.returns).clamp(self.overflow, 1.0)
    }

    /// What it would pay for a frame.
    pub(crate) fn bid(&self) -> f64 {
        let worth = if self.is_overflowing() { self.worth.max(self.echoes) } else { self.worth };
        worth / self.frames
    }

    /// What it asks for one.
    pub(crate) fn ask(&self) -> f64 {
        self.lenders_worth / self.frames
    }
}

fn follow(average: &mut f64, figure: f64, pace: f64) {
    *average += (figure - *average) * pace;
    if *average < NEGLIGIBLE {
        *average = 0.0;
    }
}
