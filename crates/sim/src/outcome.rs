//! The cost model, and what a run adds up to.

/// The result of one run, over the accesses after the warm-up.
///
/// With L the latency to the frame's node, reading a whole page costs 8,800 + 12 L nanoseconds and
/// any other access 200 + 4 L. A miss adds the read and 8 L. A sampled hit adds 30, and
/// moving a page 500 + 4 L for each of its two nodes' L together. The constants are fitted to one
/// published pair of timings, so a cost compares placements and predicts no real machine.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Outcome {
    accesses: u64,
    misses: u64,
    remote: u64,
    moves: u64,
    /// Everything but the reads.
    nanoseconds: f64,
}

/// One access, as the cost model sees it.
pub(crate) struct Priced {
    pub(crate) whole_page: bool,
    pub(crate) missed: bool,
    pub(crate) remote: bool,
    pub(crate) latency: f64,
}

impl Outcome {
    #[inline]
    pub(crate) fn add(&mut self, Priced { whole_page, missed, remote, latency }: Priced) {
        let touch = if whole_page { 8800.0 + 12.0 * latency } else { 200.0 + 4.0 * latency };
        self.nanoseconds += if missed { touch + 8.0 * latency } else { touch };
        self.accesses += 1;
        self.misses += u64::from(missed);
        self.remote += u64::from(remote);
    }

    pub(crate) fn add_samples(&mut self, samples: u64) {
        self.nanoseconds += 30.0 * samples as f64;
    }

    /// A copy between frames at these latencies from the thread that makes it.
    pub(crate) fn add_move(&mut self, from: f64, to: f64) {
        self.nanoseconds += 500.0 + 4.0 * (from + to);
        self.moves += 1;
    }

    /// The pages that were moved to another node.
    pub fn moves(&self) -> u64 {
        self.moves
    }

    /// The accesses that were counted.
    pub fn accesses(&self) -> u64 {
        self.accesses
    }

    /// The modelled mean cost of an access, if reading a page takes `read_ns`.
    pub fn cost_ns(&self, read_ns: f64) -> f64 {
        self.nanoseconds / self.accesses as f64 + read_ns * self.miss_ratio()
    }

    /// The fraction of accesses that missed.
    pub fn miss_ratio(&self) -> f64 {
        self.misses as f64 / self.accesses as f64
    }

    /// The fraction of accesses to a frame on another node.
    pub fn remote_ratio(&self) -> f64 {
        self.remote as f64 / self.accesses as f64
    }
}
