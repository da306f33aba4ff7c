//! Writing a list of one file's pages, in as many lanes as its store can use.
//!
//! A lane is a thread that takes pages from the list and writes them, over and over, without regard
//! to the other lanes. So the device never runs dry between batches, and each node copies and
//! checksums its own pages. A lane waits for no latch: it leaves such pages to the caller.

use std::collections::VecDeque;
use std::sync::Arc;

use numapool_ids::{FrameId, NodeRank, PageId};
use numapool_sync::Mutex;

use super::batch::{Batch, Origin, RUN_BYTES};
use super::flusher::Flusher;
use super::jobs::Jobs;
use crate::error::{Error, ErrorKind, Result};
use crate::file::{FileState, Transfers};
use crate::worker::{Tally, Worker};

const MAX_LANES: usize = 32;
/// A store that writes to memory gets a lane for so many bytes, since a thread costs more than less.
const BYTES_PER_BUFFERED_LANE: usize = 4 << 20;

type Pages = Vec<(PageId, FrameId)>;

pub(crate) struct WriteBack {
    flusher: Arc<Flusher>,
    pub(crate) file: Arc<FileState>,
    origin: Origin,
    lanes: Jobs,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Runs of adjacent pages in file order, by the node of their first frame.
    waiting: Vec<VecDeque<Pages>>,
    /// Lanes that may still be started, and the node of the last.
    lanes_left: usize,
    last_node: usize,
    /// Pages that lanes have taken and not yet answered for.
    taken: usize,
    /// Pages that were latched, or being written by somebody else.
    busy: Pages,
    first_failure: Option<Error>,
    /// The caller has stopped waiting, so failures are for the lanes to report.
    is_unattended: bool,
}

impl WriteBack {
    /// Starts to write `pages`, which are in file order. `here` makes the calling thread a lane,
    /// which is faster but hangs with the store. Without an engine it is one anyway.
    pub(crate) fn start(
        flusher: &Arc<Flusher>,
        worker: &Worker,
        file: &Arc<FileState>,
        pages: &[(PageId, FrameId)],
        (origin, here): (Origin, bool),
    ) -> Arc<Self> {
        let buffers = &*flusher.buffers;
        let (page_size, nodes) = (buffers.frames.page_size(), buffers.nodes());
        let mut waiting = vec![VecDeque::new(); nodes];
        let adjacent = pages.chunk_by(|a, b| a.0.number() + 1 == b.0.number());
        for run in adjacent.flat_map(|run| run.chunks(RUN_BYTES.div_ceil(page_size))) {
            waiting[buffers.node_of(buffers.frame(run[0].1)).index()].push_back(run.to_vec());
        }
        let lanes_left = match file.storage.is_buffered {
            true => (pages.len() * page_size / BYTES_PER_BUFFERED_LANE).min(2 * nodes - 1),
            false => MAX_LANES - 1,
        };
        let node = worker.node_in(&buffers.frames);
        let state = State { waiting, lanes_left, last_node: node.index(), ..State::default() };
        let (flusher, file, lanes) = (flusher.clone(), file.clone(), Jobs::default());
        let this = Arc::new(Self { flusher, file, origin, lanes, state: Mutex::new(state) });

        let first = this.clone();
        let elsewhere = move |tally: Tally<'_>| first.first_lane(tally, node);
        if here || !this.lanes.spawn(&this.flusher, &this.file, node, elsewhere) {
            // Only a checkpoint cannot do without these pages.
            if here || this.flusher.engine.is_none() || origin == Origin::Checkpoint {
                this.first_lane(Tally::Own(worker), node);
            } else if origin == Origin::Shrink {
                let busy = this.file.error(ErrorKind::Timeout, "no I/O thread is free to write");
                this.answer(0, Vec::new(), Err(busy));
            }
        }
        this
    }

    /// Waits for the lanes, unless the store is slow.
    pub(crate) fn pause(&self) -> bool {
        self.file.transfers.wait_unless(Transfers::is_slow, |deadline| self.lanes.wait(deadline))
    }

    /// Waits for the lanes, and gives the pages that were busy and the first failure. A checkpoint
    /// waits until the store hangs, and others until it is slow. The lanes then go on alone.
    pub(crate) fn finish(&self) -> (Pages, Result<()>) {
        let has_ended = match self.origin {
            Origin::Checkpoint | Origin::Shrink => {
                self.file.transfers.wait_unless(Transfers::is_hung, |by| self.lanes.wait(by))
            }
            Origin::Foreground | Origin::Writer => self.pause(),
        };
        let mut state = self.state.lock();
        state.is_unattended = true;
        let (mut busy, failure) = (std::mem::take(&mut state.busy), state.first_failure.clone());
        busy.extend(state.waiting.iter_mut().flat_map(|runs| runs.drain(..)).flatten());
        let is_whole = state.taken == 0;
        drop(state);
        if let Some(error) = failure.as_ref().filter(|_| !self.origin.is_thorough()) {
            self.flusher.report(error);
        }
        let outcome = match failure {
            _ if !has_ended => Err(self.file.stalled()),
            None if !is_whole => {
                Err(self.file.error(ErrorKind::Io, "an I/O thread dropped a write"))
            }
            failure => failure.map_or(Ok(()), Err),
        };
        (busy, outcome)
    }

    /// Flushes the log once for all the pages, where the lanes would each ask for a little more.
    fn first_lane(self: &Arc<Self>, tally: Tally<'_>, node: NodeRank) {
        let (buffers, wal) = (&self.flusher.buffers, &self.file.wal);
        let state = self.state.lock();
        let runs = state.waiting.iter().flatten();
        let has_several = wal.log.is_some() && runs.clone().nth(1).is_some();
        let lsn = |&(page, frame): &(PageId, _)| Some((buffers.meta(frame).lsn.newest()?, page));
        let last_changed = has_several.then(|| runs.flatten().filter_map(lsn).max()).flatten();
        drop(state);
        if let Some((lsn, page)) = last_changed {
            // A frame may have gone to another file, whose positions mean nothing here.
            let newest = Some(lsn).min(wal.newest_unflushed());
            let flushed = self.file.flush_wal_for_writes(tally, newest);
            self.answer(0, Vec::new(), flushed.map_err(|error| error.at_page(page.number())));
        }
        self.lane(tally, node);
    }

    fn lane(self: &Arc<Self>, tally: Tally<'_>, node: NodeRank) {
        let mut batch = Batch::new(&self.flusher, &self.file, tally, self.origin);
        while let Some((mut pages, next_lane)) = self.take(node) {
            if let Some(node) = next_lane {
                let this = self.clone();
                self.lanes
                    .spawn(&self.flusher, &self.file, node, move |tally| this.lane(tally, node));
            }
            let taken = pages.len();
            pages.retain(|&(page, frame)| !batch.try_add(self.flusher.buffers.frame(frame), page));
            self.answer(taken, pages, batch.finish());
        }
    }

    /// The next pages for a lane on `node`, and the node for one more lane if that is worth it.
    fn take(&self, node: NodeRank) -> Option<(Pages, Option<NodeRank>)> {
        let storage = &self.file.storage;
        // With double-write, each batch costs a sync.
        let runs = match (storage.has_copies, storage.is_buffered) {
            (true, true) => 256,
            (true, false) | (false, true) => 32,
            (false, false) => 1,
        };
        let state = &mut *self.state.lock();
        let nodes = state.waiting.len();
        let next_with_runs = |waiting: &[VecDeque<Pages>], from: usize| {
            (from..from + nodes).map(|node| node % nodes).find(|&node| !waiting[node].is_empty())
        };
        let source = next_with_runs(&state.waiting, node.index())?;
        let source = &mut state.waiting[source];
        let mut pages: Pages = source.drain(..runs.min(source.len())).flatten().collect();
        if state.first_failure.as_ref().is_some_and(|error| error.kind() == ErrorKind::Log) {
            let newest = |frame| self.flusher.buffers.meta(frame).lsn.newest();
            pages.retain(|&(_, frame)| !self.file.wal.needs_flush(newest(frame)));
        }
        state.taken += pages.len();
        let next_lane =
            next_with_runs(&state.waiting, state.last_node + 1).filter(|_| state.lanes_left > 0);
        if let Some(node) = next_lane {
            (state.lanes_left, state.last_node) = (state.lanes_left - 1, node);
        }
        Some((pages, next_lane.map(NodeRank::from_index)))
    }

    fn answer(&self, taken: usize, busy: Pages, outcome: Result<()>) {
        let mut state = self.state.lock();
        state.taken -= taken;
        state.busy.extend(busy);
        let Err(error) = outcome else { return };
        if let Some(first) = &mut state.first_failure {
            *first = first.clone().or_earlier(error);
            return;
        }
        state.first_failure = Some(error.clone());
        if !self.origin.is_thorough() {
            state.waiting.iter_mut().for_each(VecDeque::clear);
        }
        let is_unattended = state.is_unattended;
        drop(state);
        if self.origin == Origin::Writer && !error.is_stalled() {
            self.file.sync.report_later(&error);
        }
        if is_unattended && !self.file.extent.is_abandoned() {
            self.flusher.report(&error);
        }
    }
}
