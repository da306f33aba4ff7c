//! The balancer's state, and the settings that change while the pool runs.

use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use atomic::Atomic;
use numapool_balancer::{Balancer, Geometry, Load, Policy};
use numapool_sync::Mutex;

use crate::Settings;
use crate::idle::Evictions;

static_assertions::const_assert!(Atomic::<Policy>::is_lock_free());

#[derive(Debug)]
pub(crate) struct Steering {
    pub(crate) policy: Atomic<Policy>,
    pub(crate) search: AtomicBool,
    pub(crate) recalculation: AtomicBool,
    pub(crate) moves: AtomicBool,
    /// Whether the last round found a partition idle.
    pub(crate) has_idle: AtomicBool,
    /// The frames that all partitions use.
    pub(crate) frames: AtomicU64,
    /// Counts resizes and changes by hand, which cursors obey at once and not at the end of their run.
    pub(crate) version: AtomicU32,
    /// Held by whoever writes a row. Boxed, so that a round dirties no line that misses read.
    pub(crate) rounds: Box<Mutex<Rounds>>,
}

#[derive(Debug)]
pub(crate) struct Rounds {
    pub(crate) balancer: Balancer,
    /// By partition: the load up to the last round.
    pub(crate) seen: Vec<Load>,
    /// By partition.
    pub(crate) evictions: Vec<Evictions>,
}

impl Steering {
    pub(crate) fn new(settings: &Settings, geometry: &Geometry) -> Self {
        let balancer = Balancer::new(geometry.clone(), settings.policy);
        let seen = vec![Load::default(); geometry.partitions().len()];
        let evictions = vec![Evictions::default(); seen.len()];
        Self {
            policy: Atomic::new(settings.policy),
            search: settings.search.into(),
            recalculation: settings.recalculation.into(),
            moves: settings.moves.into(),
            has_idle: false.into(),
            frames: geometry.frames().into(),
            version: 0.into(),
            rounds: Box::new(Mutex::new(Rounds { balancer, seen, evictions })),
        }
    }

    #[inline]
    pub(crate) fn version(&self) -> u32 {
        self.version.load(Acquire)
    }
}
