//! Loading many pages at once, spread over the nodes.

use std::thread;

use numapool_cache::Affinity;
use numapool_ids::NodeRank;
use numapool_sync::without_signals;

use crate::{PageFile, Result};

/// Pages that stay together, so that they make one read.
const STRIPE: usize = 16;

impl PageFile {
    /// Loads `pages` and gives how many that was. Only as many as the pool has frames are looked
    /// at, and those past the end are left out.
    ///
    /// They are dealt to the nodes by the nodes' sizes, and a thread on each node loads its share.
    pub fn prewarm(&self, pages: impl IntoIterator<Item = u64>) -> Result<u64> {
        let (end, layout) = (self.pages(), self.pool.memory.current_layout());
        let wanted: Vec<_> =
            pages.into_iter().take(layout.frames()).filter(|&page| page < end).collect();
        let shares =
            deal(&wanted, &layout.nodes().iter().map(|node| node.frames()).collect::<Vec<_>>());
        let use_threads = shares.len() > 1 && self.pool.background.is_running();
        thread::scope(|scope| {
            let start = |(rank, share): (usize, _)| {
                let rank = NodeRank::from_index(rank);
                let load = move || self.load_on(rank, share);
                let elsewhere = move || {
                    self.pool.memory.confine_thread(Some(rank));
                    load()
                };
                use_threads
                    .then(|| {
                        without_signals(|| thread::Builder::new().spawn_scoped(scope, elsewhere))
                            .ok()
                    })
                    .flatten()
                    .ok_or(load)
            };
            let loads: Vec<_> = shares.iter().map(Vec::as_slice).enumerate().map(start).collect();
            loads.into_iter().try_for_each(|load| match load {
                Ok(thread) => {
                    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                }
                Err(load_here) => load_here(),
            })
        })?;
        Ok(wanted.len() as u64)
    }

    fn load_on(&self, node: NodeRank, pages: &[u64]) -> Result<()> {
        let worker = self.worker()?;
        let mut scan =
            self.file.scan(pages.iter().copied()).ring(false).affinity(Affinity::StartOn(node));
        while scan.next_page(&worker)?.is_some() {}
        Ok(())
    }
}

/// Gives each stripe to the node that is least full. There are no more pages than frames.
fn deal(mut pages: &[u64], frames: &[usize]) -> Vec<Vec<u64>> {
    let mut shares = vec![Vec::new(); frames.len()];
    while !pages.is_empty() {
        let fullness = |&node: &usize| ((shares[node].len() as u64) << 32) / frames[node] as u64;
        let node = (0..frames.len()).min_by_key(fullness).expect("a pool has a node");
        let (stripe, rest) =
            pages.split_at(STRIPE.min(pages.len()).min(frames[node] - shares[node].len()));
        shares[node].extend(stripe);
        pages = rest;
    }
    shares
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_follow_the_sizes_and_never_exceed_them() {
        let sizes = |pages: u64, frames| {
            deal(&Vec::from_iter(0..pages), frames).iter().map(Vec::len).collect::<Vec<_>>()
        };
        assert_eq!(sizes(640, &[3000, 1000]), [480, 160]);
        assert_eq!(sizes(61, &[37, 3, 21]), [37, 3, 21]);
    }
}
