//! Fixing a page for a task: the loader's steps, in polls of which none blocks.
//!
//! A poll takes a clean frame and copies from the kernel's cache by itself. For anything slower it
//! sends an I/O thread on an errand. Between polls a task holds no latch and no page that others
//! wait for, so one that is slow to be polled holds up no reader or writer.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use numapool_descriptor::{
    Frame, LatchError, Loading, OwnedLatch, PATIENCE, Touch, Waiter, WriteLatch,
};
use numapool_ids::PageId;
use numapool_sync::{Deadline, Spin, Watch};

use super::errand::Help;
use super::loader::{Loader, Request};
use super::strategy::AccessStrategy;
use super::victim::{VictimSearch, Victims};
use crate::buffers::{Mapping, OwnedVictim, PendingLoad};
use crate::error::Result;
use crate::file::{Errand, FileState, RoomWatch};
use crate::task::Answer;
use crate::worker::{Counter, Worker};

/// One task's way to one page. It may be dropped at any point.
pub(crate) struct TaskFix<'b> {
    loader: &'b Arc<Loader>,
    file: &'b Arc<FileState>,
    number: u64,
    touch: Touch,
    wait: Wait<'b>,
}

enum Wait<'b> {
    Nothing,
    /// For room among the file's reads in flight.
    Room(#[expect(dead_code, reason = "it is kept for its drop")] RoomWatch<'b>),
    /// For an I/O thread, or else for the file to be abandoned.
    Errand(Answer<Help>, Option<Watch>),
    Latch(LatchWait<'b>),
}

struct LatchWait<'b> {
    waiter: Waiter<'b>,
    patience: Deadline,
    /// When the read that it is waiting for counts as hung.
    stalled: Option<Deadline>,
    _tick: Option<Watch>,
}

/// A page that is held, or one that is the caller's to fill because it was not to be read.
pub(crate) enum Fixed<'b, H> {
    Held(H),
    Unread(PendingLoad<'b>),
}

impl<'b> TaskFix<'b> {
    pub(crate) fn new(
        loader: &'b Arc<Loader>,
        file: &'b Arc<FileState>,
        number: u64,
        touch: Touch,
    ) -> Self {
        Self { loader, file, number, touch, wait: Wait::Nothing }
    }

    /// A read latch. A page of a file without a store may come back unread.
    pub(crate) fn poll_read(
        &mut self,
        worker: &Worker,
        waker: &Waker,
    ) -> Poll<Result<Fixed<'b, OwnedLatch>>> {
        let reads = self.file.storage.exists;
        self.poll(worker, waker, reads, |waiter, touch| {
            waiter.poll_read(worker.reader(), touch, waker)
        })
    }

    /// The write latch. For a caller that `replaces` every byte, the page may be poisoned or unread.
    pub(crate) fn poll_write(
        &mut self,
        worker: &Worker,
        waker: &Waker,
        replaces: bool,
    ) -> Poll<Result<WriteLatch<'b>>> {
        self.file.check_writable()?;
        let latch = |waiter: &mut Waiter<'b>, touch| {
            let mut latch = ready!(waiter.poll_write(worker.reader(), touch, waker))?;
            if !replaces && latch.frame().status().is_poisoned() {
                latch.leave_unchanged();
                return Poll::Ready(Err(LatchError::Poisoned));
            }
            Poll::Ready(Ok(latch))
        };
        self.poll(worker, waker, !replaces, latch).map_ok(|fixed| match fixed {
            Fixed::Held(latch) => latch,
            Fixed::Unread(load) => load.finish(|page| page.into_write(worker.reader())),
        })
    }

    fn poll<H>(
        &mut self,
        worker: &Worker,
        waker: &Waker,
        reads: bool,
        mut latch: impl FnMut(&mut Waiter<'b>, Touch) -> Poll<Result<H, LatchError>>,
    ) -> Poll<Result<Fixed<'b, H>>> {
        let (buffers, file, number) = (&*self.loader.buffers, self.file, self.number);
        let mut spin = Spin::new();
        loop {
            // 1. Take what the last poll was waiting for.
            let mut help = Help::Needless;
            if let Wait::Errand(answer, abandon) = &mut self.wait {
                let Poll::Ready(given) = Pin::new(answer).poll(&mut Context::from_waker(waker))
                else {
                    *abandon =
                        Some(file.watch_for_abandon(waker).map_err(|it| it.at_page(number))?);
                    return Poll::Pending;
                };
                help = given?;
            }
            let waited = std::mem::replace(&mut self.wait, Wait::Nothing);
            let page = file.check_bounds(number)?;

            // 2. Find the page's frame, or give it one and have it read.
            let (mut _delivered, mut _read_here) = (None, None);
            let frame = match (&waited, help) {
                (Wait::Latch(wait), _) => wait.waiter.frame(),
                (_, Help::Page(pin)) => {
                    self.touch = Touch::None;
                    _delivered.insert(pin).frame(buffers)
                }
                (_, help) => {
                    let reserved = if let Help::Frame(frame) = help { Some(frame) } else { None };
                    match ready!(self.map(worker, waker, page, reserved, reads))? {
                        None => continue,
                        Some(Mapping::Existing(frame)) => frame,
                        Some(Mapping::New(load)) if !reads => {
                            return Poll::Ready(Ok(Fixed::Unread(load)));
                        }
                        Some(Mapping::New(load)) => match self.read(load)? {
                            Some(pin) => _read_here.insert(pin).frame(),
                            None => continue,
                        },
                    }
                }
            };

            // 3. Latch it.
            let (mut waiter, deadlines) = match waited {
                Wait::Latch(wait) => (wait.waiter, Some((wait.patience, wait.stalled))),
                _ => (frame.waiter(page), None),
            };
            let is_impatient = deadlines.is_some_and(|(patience, _)| patience.has_passed());
            if is_impatient || !self.loader.helpers.has_clock() {
                waiter.lose_patience();
            }
            match latch(&mut waiter, self.touch) {
                Poll::Ready(Ok(hold)) => {
                    if self.touch != Touch::None {
                        worker.count(Counter::Hits, 1);
                        self.loader.buffers.note_request(frame.id(), page, self.touch);
                    }
                    return Poll::Ready(Ok(Fixed::Held(hold)));
                }
                // It is being evicted, or its load failed.
                Poll::Ready(Err(LatchError::Gone)) if !spin.is_spent() || cfg!(loom) => {
                    spin.pause()
                }
                Poll::Ready(Err(LatchError::Gone)) => {
                    waker.wake_by_ref();
                    return Poll::Pending;
                }
                Poll::Ready(Err(error)) => {
                    return Poll::Ready(Err(file.latch_error(error, number)));
                }
                Poll::Pending => {
                    worker.count(Counter::LatchWaits, u64::from(deadlines.is_none()));
                    let (patience, stalled) =
                        deadlines.unwrap_or_else(|| (Deadline::after(PATIENCE), None));
                    let stalled = self.stall_deadline(frame, stalled)?;
                    let _tick = self.loader.helpers.watch_clock(waker);
                    // Without a clock, a wake-up from a reader's slot that goes astray is lost.
                    if _tick.is_none() && frame.status().may_be_in_slots() && !cfg!(loom) {
                        waker.wake_by_ref();
                    }
                    self.wait = Wait::Latch(LatchWait { waiter, patience, stalled, _tick });
                    return Poll::Pending;
                }
            }
        }
    }

    /// Finds or maps the page. `None` if it is time to start again, as when a frame has been asked for.
    fn map(
        &mut self,
        worker: &Worker,
        waker: &Waker,
        page: PageId,
        reserved: Option<OwnedVictim>,
        reads: bool,
    ) -> Poll<Result<Option<Mapping<'b>>>> {
        let (loader, file) = (self.loader, self.file);
        let mut request = Request { worker, file, strategy: AccessStrategy::normal() };
        if let Some(victim) = reserved {
            let mapping = loader.map_to(&mut request, page, victim.attach(&loader.buffers));
            return Poll::Ready(mapping.map(Some));
        }
        if let Some(frame) = loader.buffers.find(page) {
            let may_have_moved = self.touch != Touch::None && loader.sample(&request, frame, page);
            return Poll::Ready(Ok((!may_have_moved).then_some(Mapping::Existing(frame))));
        }
        if reads {
            ready!(self.poll_room(waker));
        }
        if let Some(mapping) = loader.map_at_once(&mut request, page)? {
            return Poll::Ready(Ok(Some(mapping)));
        }
        ready!(self.poll_room(waker));
        self.wait = Wait::Errand(loader.ask_for_frame(&request, page), None);
        Poll::Ready(Ok(None))
    }

    fn poll_room(&mut self, waker: &Waker) -> Poll<()> {
        let Some(watch) = self.file.transfers.watch_for_room(Errand::Read(1), waker) else {
            return Poll::Ready(());
        };
        self.wait = Wait::Room(watch);
        Poll::Pending
    }

    /// Reads the page if that takes no waiting. `None` if the engine has been asked to.
    fn read(&mut self, mut load: PendingLoad<'b>) -> Result<Option<numapool_descriptor::Pin<'b>>> {
        let Some(outcome) = self.file.storage.try_read_page(self.number, load.bytes_mut()) else {
            self.wait = Wait::Errand(self.loader.ask_for_page(self.file, self.number, load)?, None);
            return Ok(None);
        };
        self.file.verify_read(self.number, outcome)?;
        self.touch = Touch::None;
        Ok(Some(load.finish(Loading::into_pin)))
    }

    /// A guard or a fill is waited for as long as its holder likes, but another's read may hang.
    fn stall_deadline(&self, frame: Frame<'_>, set: Option<Deadline>) -> Result<Option<Deadline>> {
        if frame.status().is_loaded() || !self.file.storage.exists {
            return Ok(None);
        }
        match set {
            Some(set) if set.has_passed() => Err(self.file.stalled().at_page(self.number)),
            set => Ok(set.or_else(|| Some(self.file.transfers.deadline()))),
        }
    }
}

impl Loader {
    /// Finds or maps `page`, unless that would take a write or a wait.
    pub(crate) fn map_at_once(
        &self,
        request: &mut Request<'_, '_>,
        page: PageId,
    ) -> Result<Option<Mapping<'_>>> {
        if request.file.extent.is_being_deallocated(page.number()) {
            return Ok(None);
        }
        let mut search =
            VictimSearch::new(&self.flusher, request.worker, page.file(), Victims::Clean);
        let mapping = self.try_map(request, page, &mut search)?;
        Ok(mapping.or_else(|| self.buffers.find_exact(page).map(Mapping::Existing)))
    }
}
