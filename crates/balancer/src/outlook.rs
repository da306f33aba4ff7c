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
/// Averages below this are zero, so that weights come home exactly.
const NEGLIGIBLE: f64 = 1e-3;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Outlook {
    frames: f64,
    pool_frames: f64,
    returns: f64,
    /// The price, and the lender's price, of all its frames.
    worth: f64,
    lenders_worth: f64,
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
        follow(&mut self.returns, load.returned as f64, SMOOTHING);
        follow(&mut self.worth, worth, SMOOTHING);
        follow(&mut self.lenders_worth, worth, FORGIVENESS);
        self.lenders_worth = self.lenders_worth.max(self.worth);
        // A node that has stopped missing starts again from home.
        if load.requested == 0 {
            self.returns = 0.0;
        }
    }

    /// Returns in a round.
    pub(crate) fn returns(&self) -> f64 {
        self.returns
    }

    /// What it would pay for a frame.
    pub(crate) fn bid(&self) -> f64 {
        self.worth / self.frames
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
