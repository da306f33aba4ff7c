//! Waiting for a page as a task: by the rules of `wait.rs`, with a waker in place of parking.
//!
//! A task may not be polled for a long time, so it holds no count while it waits. The frame can
//! therefore change pages under it, and it checks the page again after each step (rule 5).

use std::task::{Poll, Waker, ready};

use numapool_ids::PageId;
use numapool_sync::Watch;

use crate::admission::{ANNOUNCEMENTS, LatchError, PinPolicy, Step};
use crate::frame::Frame;
use crate::latch::WriteLatch;
use crate::owned::OwnedLatch;
use crate::reader::{Reader, ReaderRef};
use crate::state::*;
use crate::wait::STARVING_AFTER;

/// Most latches are held for less time than a task takes to sleep and wake.
const SPINS: u32 = if cfg!(loom) { 0 } else { 40 };

/// One task's wait for a latch. It may be dropped at any point, and is used up once it is ready.
///
/// The release of a latch in a reader's slot can, rarely, miss a writer that has only just come.
/// So poll a writer again after a while, even if it was not woken.
///
/// It never fails with [`LatchError::HeldByCaller`]: a latch that its thread holds is another task's.
#[derive(Debug)]
pub struct Waiter<'f> {
    frame: Frame<'f>,
    page: PageId,
    watch: Option<Watch>,
    announced: u64,
    sleeps: u32,
    /// The announcements of others that no longer hold it back.
    ignored: u64,
}

impl<'f> Frame<'f> {
    /// A wait for `page` that has not begun.
    #[inline]
    pub fn waiter(self, page: PageId) -> Waiter<'f> {
        Waiter { frame: self, page, watch: None, announced: 0, sleeps: 0, ignored: 0 }
    }
}

impl<'f> Waiter<'f> {
    /// The frame.
    pub fn frame(&self) -> Frame<'f> {
        self.frame
    }

    /// Stops giving way to other waiters. Call it after [`PATIENCE`](crate::PATIENCE): they may be
    /// waiting for a latch that this very task holds, or belong to a task that nobody polls.
    pub fn lose_patience(&mut self) {
        self.ignored = ANNOUNCEMENTS;
    }

    /// Takes a read latch, or has `waker` woken when that may succeed.
    pub fn poll_read(
        &mut self,
        reader: &Reader,
        touch: Touch,
        waker: &Waker,
    ) -> Poll<Result<OwnedLatch, LatchError>> {
        let Self { frame, page, .. } = *self;
        ready!(self.poll(waker, |state, starving| frame.reader_step(state, touch, starving)))?;
        let latch = OwnedLatch::counted(frame, Some(ReaderRef::from(reader).record));
        Poll::Ready(if frame.has(page) { Ok(latch) } else { Err(LatchError::Gone) })
    }

    /// Takes the write latch, or has `waker` woken when that may succeed. A poisoned page is
    /// latched too, as by [`Frame::write`].
    pub fn poll_write(
        &mut self,
        reader: &Reader,
        touch: Touch,
        waker: &Waker,
    ) -> Poll<Result<WriteLatch<'f>, LatchError>> {
        let Self { frame, page, .. } = *self;
        let step = |state, starving| frame.writer_step(state, PinPolicy::Any, touch, starving);
        let before = ready!(self.poll(waker, step))?;
        if !frame.has(page) {
            frame.give_back(before);
            return Poll::Ready(Err(LatchError::Gone));
        }
        Poll::Ready(Ok(WriteLatch::new(frame, reader.free_slot(frame), before)))
    }

    /// Follows `decide` as far as it can, and gives the state that it took from.
    fn poll(
        &mut self,
        waker: &Waker,
        decide: impl Fn(State, bool) -> Step,
    ) -> Poll<Result<State, LatchError>> {
        let (frame, mut spins) = (self.frame, SPINS);
        self.sleeps += u32::from(self.watch.take().is_some_and(|watch| watch.was_woken()));
        let refusal = loop {
            let state = frame.state();
            if state.any(VACANT) || !state.any(VALID | EXCLUSIVE) || !frame.has(self.page) {
                break LatchError::Gone;
            }
            // Whoever made an announcement that is taken down wakes and repeats it.
            let lowered = |next: State, flags: u64| {
                next.without(if state.any(flags) { flags | PARKED } else { 0 })
            };
            // Its own announcements do not hold a task back.
            let passed = self.ignored | self.announced;
            match decide(state.without(passed), self.sleeps >= STARVING_AFTER) {
                // The state may have been that of the frame's previous page.
                Step::Refuse(_) if frame.state() != state => {}
                Step::Refuse(refusal) => break refusal,
                Step::Revoke => {
                    self.announce(self.announced | WRITER_WAITING);
                    if let Err(refusal) = frame.revoke_for_writer() {
                        break refusal;
                    }
                }
                Step::Take(next) => {
                    if frame.replace(state, lowered(next, passed)).is_ok() {
                        self.announced = 0;
                        frame.list_if_just_biased(state, next);
                        return Poll::Ready(Ok(state));
                    }
                }
                Step::Wait { announce } => {
                    self.announce(self.announced | announce);
                    let sleeps = spins == 0 || !state.any(VALID);
                    let next = state.with(announce | if sleeps { PARKED } else { 0 });
                    if next != state && frame.replace(state, next).is_err() {
                        continue;
                    }
                    if !sleeps {
                        spins -= 1;
                        std::hint::spin_loop();
                        continue;
                    }
                    if next.awaits_slots(announce) && !frame.watch_slots() {
                        continue;
                    }
                    let watch = frame.common.parking.watch(&frame.hot.state, next.0, waker);
                    // From here on, a change of page wakes the task.
                    self.watch = watch.filter(|_| frame.has(self.page));
                    if self.watch.is_some() {
                        return Poll::Pending;
                    }
                }
            }
        };
        self.withdraw();
        Poll::Ready(Err(refusal))
    }

    fn announce(&mut self, flags: u64) {
        if flags != 0 {
            // Its existence tells threads that an announcement may be a task's.
            self.frame.common.anchor(None);
        }
        self.announced = flags;
    }

    fn withdraw(&mut self) {
        self.frame.take_down(std::mem::take(&mut self.announced));
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.watch = None;
        self.withdraw();
    }
}
