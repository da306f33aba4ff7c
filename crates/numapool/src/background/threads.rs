//! A writer on each node, and the balancer.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use numapool_cache::{BackgroundWriter, Cache};
use numapool_ids::NodeRank;
use numapool_placement::Memory;
use numapool_sync::without_signals;
use parking_lot::Mutex;

use super::wakeup::{Call, Wakeup};
use crate::{Error, ErrorKind, Result};

/// How the threads are woken and stopped.
pub(crate) struct Wakeups {
    writers: Box<[Wakeup]>,
    balancer: Wakeup,
}

impl Wakeups {
    pub(crate) fn new(nodes: usize) -> Self {
        Self {
            writers: (0..nodes).map(|_| Wakeup::default()).collect(),
            balancer: Wakeup::default(),
        }
    }

    pub(crate) fn wake_writer(&self, node: NodeRank) {
        self.writers[node.index()].send(Call::Wake);
    }
}

pub(crate) struct Background {
    wakeups: Arc<Wakeups>,
    /// By rank. The threads and single steps take turns on them.
    pub(crate) writers: Arc<[Mutex<BackgroundWriter>]>,
    delay: Duration,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

impl Background {
    pub(crate) fn new(
        cache: &Arc<Cache>,
        wakeups: Arc<Wakeups>,
        pacing: numapool_pacer::Settings,
    ) -> Self {
        let writer = |rank| Mutex::new(cache.background_writer(NodeRank::from_index(rank), pacing));
        let writers = (0..wakeups.writers.len()).map(writer).collect();
        Self { wakeups, writers, delay: pacing.delay(), threads: Mutex::default() }
    }

    pub(crate) fn start(
        &self,
        cache: &Arc<Cache>,
        memory: &Arc<Memory>,
        with_writers: bool,
        period: Duration,
    ) -> Result<()> {
        for rank in (0..self.writers.len()).filter(|_| with_writers).map(NodeRank::from_index) {
            let (wakeups, writers, worker) =
                (self.wakeups.clone(), self.writers.clone(), cache.worker(rank)?);
            let name = format!("numapool-w{}", memory.ranks().nodes()[rank.index()]);
            let (memory, first_delay) = (memory.clone(), self.delay);
            self.spawn(name, move || {
                memory.confine_thread(Some(rank));
                let (mut last_round, mut elapsed) = (Instant::now(), first_delay);
                loop {
                    let pause = writers[rank.index()].lock().run(&worker, elapsed);
                    if !wakeups.writers[rank.index()]
                        .sleep(pause.saturating_sub(last_round.elapsed()))
                    {
                        return;
                    }
                    let now = Instant::now();
                    (elapsed, last_round) = (now - last_round, now);
                }
            })?;
        }
        let (wakeups, cache, memory) = (self.wakeups.clone(), cache.clone(), memory.clone());
        self.spawn("numapool-bal".into(), move || {
            memory.confine_thread(None);
            while wakeups.balancer.sleep(period) {
                cache.balance();
            }
        })
    }

    fn spawn(&self, name: String, work: impl FnOnce() + Send + 'static) -> Result<()> {
        let thread =
            without_signals(|| thread::Builder::new().name(name).spawn(work)).map_err(|cause| {
                Error::new(ErrorKind::Io, "cannot start a background thread").caused_by(cause)
            })?;
        self.threads.lock().push(thread);
        Ok(())
    }

    pub(crate) fn is_running(&self) -> bool {
        !self.threads.lock().is_empty()
    }

    /// For a forked child, which has none of the threads.
    pub(crate) fn disown(&mut self) {
        std::mem::forget(std::mem::take(self.threads.get_mut()));
    }

    pub(crate) fn stop(&self, waits: bool) {
        self.wakeups
            .writers
            .iter()
            .chain([&self.wakeups.balancer])
            .for_each(|wakeup| wakeup.send(Call::Stop));
        let threads = std::mem::take(&mut *self.threads.lock());
        // A user's callback may close or drop the pool on one of them.
        for thread in threads
            .into_iter()
            .filter(|other| waits && other.thread().id() != thread::current().id())
        {
            let _ = thread.join();
        }
    }
}
