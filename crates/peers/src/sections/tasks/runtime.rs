//! Timing work on tasks.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use tokio::runtime::{Builder, Runtime};

pub const WORKERS: usize = 2;
pub const TASKS: usize = 64;

pub struct Tasks(pub Runtime);

impl Tasks {
    pub fn new() -> Result<Self> {
        Ok(Self(Builder::new_multi_thread().worker_threads(WORKERS).enable_time().build()?))
    }

    /// Runs `work` on each sequence as a task, and gives the nanoseconds for one item of them all.
    pub fn time<T, F>(&self, sequences: &[Arc<[T]>], work: impl Fn(Arc<[T]>) -> F) -> f64
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let futures = Vec::from_iter(sequences.iter().cloned().map(work));
        let start = Instant::now();
        let tasks = Vec::from_iter(futures.into_iter().map(|future| self.0.spawn(future)));
        // The last first, so that this thread is seldom woken and leaves the cores to the workers.
        tasks.into_iter().rev().for_each(|task| self.0.block_on(task).expect("a task ends well"));
        let items: usize = sequences.iter().map(|sequence| sequence.len()).sum();
        start.elapsed().as_nanos() as f64 / items as f64
    }
}

pub fn shared<T>(sequences: Vec<Vec<T>>) -> Vec<Arc<[T]>> {
    sequences.into_iter().map(Arc::from).collect()
}
