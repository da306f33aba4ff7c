//! What one thread keeps between samples.

use numapool_ids::FrameId;

/// A thread votes once for a page in so many samples. Its further hits are likely one burst, which
/// the CPU's cache serves wherever the page lies.
const BURST: usize = 16;

/// Hits that samples stood for.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Traffic {
    pub(crate) samples: u64,
    pub(crate) hits: u64,
    pub(crate) remote_hits: u64,
}

/// One thread's private state.
#[derive(Clone, Debug)]
pub struct Sampler {
    random: u32,
    /// The hits that the next sample stands for.
    gap: u32,
    burst: [Option<FrameId>; BURST],
    in_burst: usize,
    /// What its node has not been told yet.
    pub(crate) unreported: Traffic,
}

impl Sampler {
    /// A sampler whose first sample is the next hit. Give each thread another `seed`.
    pub fn new(seed: u32) -> Self {
        let (burst, unreported) = ([None; BURST], Traffic::default());
        Self { random: seed.wrapping_mul(0x9e37_79b9), gap: 1, burst, in_burst: 0, unreported }
    }

    /// How many hits after the last sample the next is due.
    pub fn gap(&self) -> u32 {
        self.gap
    }

    /// A number below `bound`.
    pub fn draw(&mut self, bound: u32) -> u32 {
        self.random = self.random.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        ((u64::from(self.random) * u64::from(bound)) >> 32) as u32
    }

    /// Gaps vary, or a thread that walks a tree could always be sampled at the same level.
    pub(crate) fn choose_gap(&mut self, mean: u32) {
        self.gap = 1 + self.draw(2 * mean - 1);
    }

    pub(crate) fn may_vote(&mut self, frame: FrameId) -> bool {
        self.in_burst %= BURST;
        let is_new = !self.burst[..self.in_burst].contains(&Some(frame));
        self.burst[self.in_burst] = Some(frame);
        self.in_burst += 1;
        is_new
    }
}
