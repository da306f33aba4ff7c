//! The sample, and what its miniatures say of the whole.

// Plain std atomics: a race miscounts one request, and breaks no protocol.
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use numapool_allocator::{PageId, Replacement};
use parking_lot::Mutex;

use crate::miniature::{Miniature, Request};

/// The sizes that are modelled, in quarters of the cache's. Its own comes first.
const QUARTERS: [u64; 5] = [4, 1, 2, 8, 16];
/// The sample is as large as gives the cache's own miniature so many frames,
const SAMPLED_FRAMES: u64 = 1024;
/// but has no more than one page in so many,
const DENSEST: u64 = 16;
/// unless that would leave fewer frames than this.
const FEWEST_FRAMES: u64 = 64;

const SATURATED_PAGES: usize = 256;
const NO_PAGE: u64 = u64::MAX;

/// How a cache of another size would have fared.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Estimate {
    /// That size.
    pub frames: u64,
    /// The part of all requests that it would have missed.
    pub miss_ratio: f64,
}

/// Estimates a cache's miss ratio at other sizes. It samples nothing until it is started.
#[derive(Debug)]
pub struct Estimator {
    /// The pages whose hash is below this are the sample.
    threshold: AtomicU64,
    shared: Box<Shared>,
}

#[derive(Debug)]
struct Shared {
    /// Some pages that have the highest usage in every miniature. Their requests write nothing, so
    /// the root of a tree does not bring every thread to the lock.
    saturated: [AtomicU64; SATURATED_PAGES],
    model: Mutex<Option<Model>>,
}

#[derive(Debug)]
struct Model {
    frames: u64,
    /// The pages that each sampled one stands for.
    scale: f64,
    miniatures: [Miniature; QUARTERS.len()],
}

impl Default for Estimator {
    fn default() -> Self {
        Self::new()
    }
}

impl Estimator {
    /// An estimator that is stopped.
    pub fn new() -> Self {
        let saturated = [const { AtomicU64::new(NO_PAGE) }; SATURATED_PAGES];
        Self {
            threshold: 0.into(),
            shared: Box::new(Shared { saturated, model: Mutex::new(None) }),
        }
    }

    /// Starts afresh, for a cache of `frames` frames that holds the `resident` pages, each with its
    /// usage count. The larger miniatures start with no more than those, and miss until they fill.
    ///
    /// The sample is in force by the time that `resident` is iterated.
    pub fn start(
        &self,
        frames: u64,
        replacement: Replacement,
        resident: impl IntoIterator<Item = (PageId, u8)>,
    ) {
        self.stop();
        let sampled = (frames / DENSEST).clamp(FEWEST_FRAMES, SAMPLED_FRAMES).min(frames).max(1);
        let scale = frames.max(1) as f64 / sampled as f64;
        self.threshold.store((u64::MAX as f64 / scale) as u64, Relaxed);
        let miniature =
            |quarters: u64| Miniature::new((sampled * quarters).div_ceil(4) as u32, replacement);
        let mut miniatures = QUARTERS.map(miniature);

        let mut seeds: Vec<_> =
            resident.into_iter().filter(|&(page, _)| self.samples(page)).collect();
        // The hottest come last, and so stay in the smaller miniatures.
        seeds.sort_by_key(|&(_, usage)| usage);
        for miniature in &mut miniatures {
            for &(page, usage) in &seeds {
                let uses = usage.saturating_sub(replacement.first_usage());
                (0..=uses).for_each(|_| _ = miniature.play(page, Request::Ordinary, |_| ()));
            }
            miniature.misses = 0;
        }
        *self.shared.model.lock() = Some(Model { frames, scale, miniatures });
    }

    /// Stops, and frees the miniatures.
    pub fn stop(&self) {
        self.threshold.store(0, Relaxed);
        let mut model = self.shared.model.lock();
        *model = None;
        self.shared.saturated.iter().for_each(|page| page.store(NO_PAGE, Relaxed));
    }

    /// Whether it has been started, and not stopped since.
    #[inline]
    pub fn is_running(&self) -> bool {
        self.threshold.load(Relaxed) != 0
    }

    /// Whether every request for `page` must be [recorded](Self::record).
    #[inline]
    pub fn samples(&self, page: PageId) -> bool {
        // While it is off, a hit does not pay for the hash.
        let threshold = self.threshold.load(Relaxed);
        threshold != 0 && {
            std::hint::cold_path();
            hash(page) < threshold
        }
    }

    /// Notes a request, whether the cache had the page or not.
    #[inline]
    pub fn record(&self, page: PageId, request: Request) {
        if self.samples(page) {
            self.shared.play(page, request);
        }
    }

    /// Drops the pages that no cache would have any longer, such as those of a closed file.
    pub fn forget(&self, is_gone: impl Fn(PageId) -> bool) {
        if let Some(model) = &mut *self.shared.model.lock() {
            model.miniatures.iter_mut().for_each(|miniature| miniature.forget(&is_gone));
            self.shared.saturated.iter().for_each(|page| page.store(NO_PAGE, Relaxed));
        }
    }

    /// Counts misses from zero again. The miniatures keep their pages.
    pub fn reset(&self) {
        if let Some(model) = &mut *self.shared.model.lock() {
            model.miniatures.iter_mut().for_each(|miniature| miniature.misses = 0);
        }
    }

    /// The estimates for a quarter, a half, twice and four times the size, given the cache's own
    /// `requests` and `misses` since the start or the last reset. `None` if it is stopped, or there
    /// were no requests.
    pub fn estimates(&self, requests: u64, misses: u64) -> Option<[Estimate; 4]> {
        let model = self.shared.model.lock();
        let Model { frames, scale, miniatures } = model.as_ref().filter(|_| requests > 0)?;
        let (own, misses) = (miniatures[0].misses as f64, misses as f64);
        let estimate = |index: usize| {
            let theirs = miniatures[index].misses as f64;
            // Misses that a larger cache spares are a part of the real ones. Those that a smaller
            // one adds are among the hits, of which the sample's share is unknown.
            let all =
                if theirs < own { misses * theirs / own } else { misses + (theirs - own) * scale };
            Estimate {
                frames: frames * QUARTERS[index] / 4,
                miss_ratio: (all / requests as f64).min(1.0),
            }
        };
        Some([1, 2, 3, 4].map(estimate))
    }
}

impl Shared {
    #[cold]
    #[inline(never)]
    fn play(&self, page: PageId, request: Request) {
        if self.place_of(page).load(Relaxed) == page.to_bits() {
            return;
        }
        let Some(model) = &mut *self.model.lock() else { return };
        let aged = |other: PageId| {
            if self.place_of(other).load(Relaxed) == other.to_bits() {
                self.place_of(other).store(NO_PAGE, Relaxed);
            }
        };
        let unsaturated = model.miniatures.iter_mut().map(|it| !it.play(page, request, aged));
        // The first to come keeps the place until it ages, so that the line is seldom written.
        if unsaturated.filter(|&it| it).count() == 0 && self.place_of(page).load(Relaxed) == NO_PAGE
        {
            self.place_of(page).store(page.to_bits(), Relaxed);
        }
    }

    fn place_of(&self, page: PageId) -> &AtomicU64 {
        &self.saturated[(hash(page) >> 24) as usize % SATURATED_PAGES]
    }
}

/// Multiples of the golden ratio spread most evenly, so every range of pages has its due share in
/// the sample. The offset keeps page 0, which is often the hottest, from being in every sample.
#[inline]
fn hash(page: PageId) -> u64 {
    page.to_bits().wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
