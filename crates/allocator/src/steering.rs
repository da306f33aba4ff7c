//! The balancer's state, and the settings that change while the pool runs.

use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::{AtomicBool, AtomicU32};

use atomic::Atomic;
use numapool_balancer::{Balancer, Geometry, Load, Policy};
use numapool_sync::Mutex;

use crate::Settings;

static_assertions::const_assert!(Atomic::<Policy>::is_lock_free());

#[derive(Debug)]
pub(crate) struct Steering {
    pub(crate) policy: Atomic<Policy>,
    pub(crate) search: AtomicBool,
    pub(crate) recalculation: AtomicBool,
    /// Counts changes by hand, which cursors obey at once and not at the end of their run.
    pub(crate) version: AtomicU32,
    /// Held by whoever writes a row. Boxed, so that a round dirties no line that misses read.
    pub(crate) rounds: Box<Mutex<Rounds>>,
}

#[derive(Debug)]
pub(crate) struct Rounds {
    pub(crate) balancer: Balancer,
    /// By partition: the load up to the last round.
    pub(crate) seen: Vec<Load>,
}

impl Steering {
    pub(crate) fn new(settings: &Settings, geometry: &Geometry) -> Self {
        let balancer = Balancer::new(geometry.clone(), settings.policy);
        let seen = vec![Load::default(); geometry.partitions().len()];
        Self {
            policy: Atomic::new(settings.policy),
            search: settings.search.into(),
            recalculation: settings.recalculation.into(),
            version: 0.into(),
            rounds: Box::new(Mutex::new(Rounds { balancer, seen })),
        }
    }

    #[inline]
    pub(crate) fn version(&self) -> u32 {
        self.version.load(Acquire)
    }
}
