//! Starting all the misses of a list of pages together, for a caller that is about to use each.

use std::ops::{Deref, Range};
use std::sync::Arc;

use numapool_descriptor::Touch;

use super::loader::{Loader, Request};
use super::read_ahead::RUN_PAGES;
use super::strategy::AccessStrategy;
use crate::error::Result;
use crate::file::{Errand, FileState};
use crate::worker::Worker;

/// Enough to keep a device busy, and few enough to be copied in one poll.
const WINDOW_BYTES: usize = 4 << 20;
/// A window is at most this part of the pool, lest it evict its own pages.
const POOL_PART: usize = 8;

/// The missing pages of a list. Nothing is pinned, and a page that fails is left to whoever asks
/// for it, who then gets the error.
pub(crate) struct Window(Vec<Run>);

/// Pages that are adjacent in the file and in the list.
struct Run {
    index: usize,
    pages: Range<u64>,
    /// A bit for each that was loaded for this window.
    ours: u32,
}

impl Loader {
    /// The most pages in a window.
    pub(crate) fn window_len(&self) -> usize {
        let pages = WINDOW_BYTES / self.buffers.frames.page_size();
        pages.min(self.buffers.frame_count() / POOL_PART).max(1)
    }

    pub(crate) fn load_window(
        &self,
        worker: &Worker,
        file: &Arc<FileState>,
        numbers: impl Iterator<Item = u64>,
    ) -> Window {
        let mut runs = self.missing_runs(file, numbers);
        for run in &mut runs {
            let request = Request { worker, file, strategy: AccessStrategy::normal() };
            run.ours = self.read_ahead(request, run.pages.clone()).ours;
        }
        Window(runs)
    }

    /// As [`load_window`](Self::load_window). I/O threads take the runs that lack clean frames.
    pub(crate) async fn load_window_async<W: Deref<Target = Worker>>(
        self: &Arc<Self>,
        worker: &impl Fn() -> Result<W>,
        file: &Arc<FileState>,
        numbers: impl Iterator<Item = u64>,
    ) -> Result<Window> {
        let (mut runs, mut errands) = (self.missing_runs(file, numbers), Vec::new());
        for (index, run) in runs.iter_mut().enumerate() {
            file.transfers.room(Errand::Read(1)).await;
            if file.extent.is_closed() {
                break;
            }
            let worker = &*worker()?;
            let request = || Request { worker, file, strategy: AccessStrategy::normal() };
            // Without an engine, reading ahead is reading.
            let started = self
                .flusher
                .engine
                .as_ref()
                .and_then(|_| self.start_at_once(request(), run.pages.clone()));
            run.ours = started.map_or(0, |started| started.ours);
            if !started.is_some_and(|started| started.is_whole) {
                let (pages, frames) = (run.pages.clone(), run.pages.clone().count());
                let load = self.delegate(&request(), frames, |loader, request, _| {
                    Ok(loader.read_ahead(request, pages).ours)
                });
                errands.push((index, load));
            }
        }
        for (index, load) in errands {
            runs[index].ours |= file.unless_abandoned(load).await?;
        }
        Ok(Window(runs))
    }

    fn missing_runs(&self, file: &FileState, numbers: impl Iterator<Item = u64>) -> Vec<Run> {
        let pages = numbers.map_while(|number| file.check_bounds(number).ok()).enumerate();
        let mut runs = Vec::<Run>::new();
        for (index, page) in pages.filter(|&(_, page)| self.buffers.find(page).is_none()) {
            let number = page.number();
            match runs.last_mut() {
                Some(run) if run.continues_with(index, number) => run.pages.end += 1,
                _ => runs.push(Run { index, pages: number..number + 1, ours: 0 }),
            }
        }
        // A single page is read fastest by the call that wants it.
        if matches!(&runs[..], [only] if only.pages.end - only.pages.start == 1) {
            runs.clear();
        }
        runs
    }
}

impl Run {
    fn continues_with(&self, index: usize, number: u64) -> bool {
        let len = self.pages.end - self.pages.start;
        len < RUN_PAGES && number == self.pages.end && index == self.index + len as usize
    }
}

impl Window {
    /// The index after that of the last page that it loads.
    pub(crate) fn end(&self) -> usize {
        self.0.last().map_or(0, |run| run.index + (run.pages.end - run.pages.start) as usize)
    }

    /// How much the use of the list's page at `index` counts. A load was its first use already.
    pub(crate) fn touch(&self, index: usize) -> Touch {
        let run = self.0[..self.0.partition_point(|run| run.index <= index)].last();
        let bits = run.map_or(0, |run| run.ours.unbounded_shr((index - run.index) as u32));
        if bits & 1 == 1 { Touch::None } else { Touch::Use }
    }
}
