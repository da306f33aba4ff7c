//! A file as an array of bytes: what its guards show, page after page.

use std::future::poll_fn;
use std::ops::{Deref, Range};
use std::task::Poll;

use numapool_descriptor::{PinPolicy, Touch};
use numapool_sync::Deadline;

use super::file::File;
use super::guard::WriteGuard;
use crate::error::{ErrorKind, Result};
use crate::miss::Exclusive;
use crate::worker::Worker;

/// A range of a file's bytes that is not empty.
#[derive(Clone, Copy)]
struct Span {
    start: u64,
    end: u64,
    page_len: u64,
}

/// The part of a span that lies in one page.
struct Piece {
    in_page: Range<usize>,
    in_buffer: Range<usize>,
}

impl Span {
    fn pages(self) -> Range<u64> {
        self.start / self.page_len..self.end.div_ceil(self.page_len)
    }

    fn windows(self, len: usize) -> impl Iterator<Item = Range<u64>> {
        let end = self.pages().end;
        self.pages().step_by(len).map(move |first| first..end.min(first + len as u64))
    }

    fn piece(self, page: u64) -> Piece {
        let base = page * self.page_len;
        let (start, end) = (self.start.max(base), self.end.min(base + self.page_len));
        let from = |origin: u64| (start - origin) as usize..(end - origin) as usize;
        Piece { in_page: from(base), in_buffer: from(self.start) }
    }

    fn covers(self, page: u64) -> bool {
        self.piece(page).in_page.len() as u64 == self.page_len
    }

    /// The pages that a write must read: the first and the last, unless it covers them.
    fn partial_pages(self) -> impl Iterator<Item = u64> {
        let mut pages = self.pages();
        [pages.next(), pages.next_back()].into_iter().flatten().filter(move |&at| !self.covers(at))
    }

    fn copy_out(self, page: u64, bytes: &[u8], buffer: &mut [u8]) {
        let Piece { in_page, in_buffer } = self.piece(page);
        buffer[in_buffer].copy_from_slice(&bytes[in_page]);
    }

    fn copy_in(self, guard: &mut WriteGuard<'_>, bytes: &[u8]) {
        let Piece { in_page, in_buffer } = self.piece(guard.page());
        guard[in_page].copy_from_slice(&bytes[in_buffer]);
        // Another thread may have given the file its first log position since the check.
        guard.mark_unlogged();
    }

    fn len(self) -> usize {
        (self.end - self.start) as usize
    }
}

impl File {
    /// How many bytes [`read_at`](Self::read_at) can reach: the size, less what a codec reserves.
    pub fn len(&self) -> u64 {
        match self.0.state.storage.has_codec() {
            true => self.pages() * self.0.page_len as u64,
            false => self.size(),
        }
    }

    /// Whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Fills `buffer` from `offset` on, and gives how many bytes: fewer only at the end of the file.
    pub fn read_at(&self, worker: &Worker, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        let Some(span) = self.span_to_read(offset, buffer.len())? else { return Ok(0) };
        for pages in span.windows(self.0.loader().window_len()) {
            let first = pages.start;
            if pages.end - first == 1 {
                span.copy_out(first, &self.read(worker, first)?, buffer);
            } else {
                let copy =
                    |at: usize, bytes: &[u8]| span.copy_out(first + at as u64, bytes, buffer);
                self.read_batch(worker, &Vec::from_iter(pages), copy)?;
            }
        }
        Ok(span.len())
    }

    /// As [`read_at`](Self::read_at), in polls of which none blocks.
    pub async fn read_at_async<W: Deref<Target = Worker>>(
        &self,
        worker: impl Fn() -> Result<W>,
        offset: u64,
        buffer: &mut [u8],
    ) -> Result<usize> {
        let Some(span) = self.span_to_read(offset, buffer.len())? else { return Ok(0) };
        let loader = self.0.loader();
        for pages in span.windows(loader.window_len()) {
            yield_if(pages.start != span.pages().start).await;
            let window = loader.load_window_async(&worker, &self.0.state, pages.clone()).await?;
            for (index, page) in pages.enumerate() {
                let guard = self.read_as(&worker, page, window.touch(index)).await?;
                span.copy_out(page, &guard, buffer);
            }
        }
        Ok(span.len())
    }

    /// Writes `bytes` at `offset`, page by page, and grows the file first if they pass its end.
    /// A file with a log refuses it.
    pub fn write_at(&self, worker: &Worker, offset: u64, bytes: &[u8]) -> Result<()> {
        let Some(span) = self.span_to_write(offset, bytes.len())? else { return Ok(()) };
        if span.end > self.len() {
            self.grow_to(span)?;
        }
        let loader = self.0.loader();
        let window = loader.load_window(worker, &self.0.state, span.partial_pages());
        let mut touches = (0..).map(|index| window.touch(index));
        for page in span.pages() {
            let mut guard = if span.covers(page) {
                self.overwrite(worker, page)?
            } else {
                let (mut request, mode) = (self.0.request(worker), Exclusive(PinPolicy::Any));
                request.strategy.touch = touches.next().unwrap_or(Touch::Use);
                WriteGuard::new(&self.0, loader.fix(request, page, mode, Deadline::NEVER)?)
            };
            span.copy_in(&mut guard, bytes);
        }
        Ok(())
    }

    /// As [`write_at`](Self::write_at), in polls of which none blocks.
    pub async fn write_at_async<W: Deref<Target = Worker>>(
        &self,
        worker: impl Fn() -> Result<W>,
        offset: u64,
        bytes: &[u8],
    ) -> Result<()> {
        let Some(span) = self.span_to_write(offset, bytes.len())? else { return Ok(()) };
        if span.end > self.len() {
            let (file, node) = (self.clone(), worker()?.node_in(&self.0.buffers.frames));
            self.offload(node, move || file.grow_to(span)).await?;
        }
        let loader = self.0.loader();
        let window = loader.load_window_async(&worker, &self.0.state, span.partial_pages()).await?;
        let mut touches = (0..).map(|index| window.touch(index));
        for pages in span.windows(loader.window_len()) {
            yield_if(pages.start != span.pages().start).await;
            for page in pages {
                let replaces = span.covers(page);
                let touch = if replaces { None } else { touches.next() }.unwrap_or(Touch::Use);
                let copy = |guard: &mut WriteGuard<'_>| span.copy_in(guard, bytes);
                self.update_as(&worker, page, touch, replaces, copy).await?;
            }
        }
        Ok(())
    }

    fn span_to_read(&self, start: u64, count: usize) -> Result<Option<Span>> {
        self.0.state.check_open()?;
        Ok(self.span(start, start.saturating_add(count as u64).min(self.len())))
    }

    fn span_to_write(&self, start: u64, count: usize) -> Result<Option<Span>> {
        let file = &self.0.state;
        file.check_usable()?;
        if file.wal.log.is_some() || file.wal.has_lsns() {
            let message = "the file has a log, and `write_at` cannot give its pages a position";
            return Err(file.error(ErrorKind::Config, message));
        }
        let too_far =
            || file.error(ErrorKind::Limit, "the bytes would end past the largest offset");
        Ok(self.span(start, start.checked_add(count as u64).ok_or_else(too_far)?))
    }

    fn span(&self, start: u64, end: u64) -> Option<Span> {
        (start < end).then_some(Span { start, end, page_len: self.0.page_len as u64 })
    }

    /// A file with a codec has only whole pages.
    fn grow_to(&self, span: Span) -> Result<()> {
        let page_size = self.0.buffers.frames.page_size() as u64;
        let whole = span.pages().end.saturating_mul(page_size);
        let size = if self.0.state.storage.has_codec() { whole } else { span.end };
        self.0.layers.maintainer.grow_to(&self.0.state, size)
    }
}

/// Lets the thread's other tasks run, so that a long copy does not hold them up.
async fn yield_if(mut is_due: bool) {
    poll_fn(|context| match std::mem::take(&mut is_due) {
        true => {
            context.waker().wake_by_ref();
            Poll::Pending
        }
        false => Poll::Ready(()),
    })
    .await;
}
