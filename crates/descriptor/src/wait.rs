//! Waiting for a page: spin briefly, then park, and let nobody starve.
//!
//! A running thread may overtake a sleeping one, which keeps a latch busy when threads outnumber
//! cores. Two announcements limit that. A waiting writer holds back new readers. A thread that
//! has been woken a few times in vain holds back everybody who has not.
//!
//! With tasks and owned latches an announcement can close a circle that no slot shows: the writer
//! waits for a latch that the held-back reader owns, or is a task of the reader's own thread. So
//! once the frames have seen either, an announcement holds nobody back for more than [`PATIENCE`].

use std::time::Duration;

use numapool_ids::PageId;
use numapool_sync::{Deadline, Spin};

use crate::admission::{ANNOUNCEMENTS, LatchError, PinPolicy, Step};
use crate::frame::Frame;
use crate::latch::{ReadLatch, WriteLatch};
use crate::reader::Reader;
use crate::state::*;

/// Sleeps after which a thread counts as starving.
pub(crate) const STARVING_AFTER: u32 = if cfg!(loom) { 1 } else { 3 };

/// How long a waiter gives way to others, where tasks or owned latches are in use.
pub const PATIENCE: Duration = Duration::from_millis(100);

/// A slot's holder can miss a sleeper that has only just come, so that one looks again by itself.
const SECOND_LOOK: Duration = Duration::from_millis(1);
const DOUBLINGS: u32 = 5;

impl<'f> Frame<'f> {
    /// Waits for a read latch on `page`. A thread that has one already gets another at once.
    pub fn read(
        self,
        reader: &Reader,
        page: PageId,
        touch: Touch,
        deadline: Deadline,
    ) -> Result<ReadLatch<'f>, LatchError> {
        let latched = |state: State| {
            if !state.any(VALID | EXCLUSIVE) || !self.has(page) {
                Err(LatchError::Gone)
            } else if state.any(EXCLUSIVE) {
                Err(LatchError::HeldByCaller)
            } else {
                self.with_reader(state, touch)
            }
        };
        if reader.holds(self) {
            // The waiters may be waiting for this thread, so it must not need room among them.
            let mut state = self.state();
            while let Err(current) = self.replace(state, latched(state)?) {
                state = current;
            }
            self.list_if_just_biased(state, self.state());
        } else {
            self.wait_for(page, deadline, |state, starving| {
                self.reader_step(state, touch, starving)
            })?;
        }
        let latch = ReadLatch::counted(self, reader.free_slot(self));
        // A latch that was noted here may have been another thread's, and gone by now.
        if self.has(page) { Ok(latch) } else { Err(LatchError::Gone) }
    }

    /// Waits for the write latch on `page`, and for whatever else `policy` names.
    ///
    /// A poisoned page is latched too: the caller looks at its [`status`](Self::status).
    pub fn write(
        self,
        reader: &Reader,
        page: PageId,
        touch: Touch,
        policy: PinPolicy,
        deadline: Deadline,
    ) -> Result<WriteLatch<'f>, LatchError> {
        if reader.holds(self) {
            return Err(if self.has(page) { LatchError::HeldByCaller } else { LatchError::Gone });
        }
        let step = |state, starving| self.writer_step(state, policy, touch, starving);
        let before = self.wait_for(page, deadline, step)?;
        Ok(WriteLatch::new(self, reader.free_slot(self), before))
    }

    /// Waits until no copy of `page` is on its way to the store.
    pub fn await_write(self, page: PageId, deadline: Deadline) -> Result<(), LatchError> {
        let step = |state: State, _| {
            if state.any(WRITING) { Step::Wait { announce: 0 } } else { Step::Take(state) }
        };
        self.wait_for(page, deadline, step).map(drop)
    }

    /// Waits until `page` has been read into this frame.
    pub fn await_load(self, page: PageId, deadline: Deadline) -> Result<(), LatchError> {
        let step = |state: State, _| {
            if state.any(VALID) { Step::Take(state) } else { Step::Wait { announce: 0 } }
        };
        self.wait_for(page, deadline, step).map(drop)
    }

    /// Follows `decide` until it takes or refuses, and gives the state that it took from.
    /// `decide` also learns whether this thread is starving.
    #[cold]
    pub(crate) fn wait_for(
        self,
        page: PageId,
        deadline: Deadline,
        decide: impl Fn(State, bool) -> Step,
    ) -> Result<State, LatchError> {
        self.join_waiters(page, deadline)?;
        let (mut spin, mut sleeps, mut announced) = (Spin::new(), 0, 0);
        let mut grace = None;
        // Leaving takes our announcements down. Others who made the same wake and repeat them.
        let leave = |state: State, announced: u64| {
            let wake = if announced == 0 { 0 } else { PARKED };
            state.minus(WAITERS).without(announced | wake)
        };
        let refusal = loop {
            let state = self.state();
            // Our count keeps other pages out, so this cannot be another page's latch (rule 5).
            if !state.any(VALID | EXCLUSIVE) || !self.has(page) {
                break LatchError::Gone;
            }
            match decide(state, sleeps >= STARVING_AFTER) {
                Step::Refuse(refusal) => break refusal,
                Step::Revoke => {
                    // Unannounced, readers would earn the bias back while the slots are read.
                    announced |= WRITER_WAITING;
                    if let Err(refusal) = self.revoke_for_writer() {
                        break refusal;
                    }
                }
                Step::Take(next) => {
                    if self.replace(state, leave(next, announced)).is_ok() {
                        self.list_if_just_biased(state, next);
                        return Ok(state);
                    }
                }
                Step::Wait { .. } if deadline.has_passed() => {
                    // The owner of that lock may hold no latch, and it waits for nothing.
                    let grace = grace.get_or_insert_with(|| deadline.grace(PATIENCE));
                    if !state.any(BIAS_LOCK) || grace.has_passed() {
                        break LatchError::Busy;
                    }
                    spin.pause();
                }
                Step::Wait { announce } => {
                    let stale = announced & !announce;
                    let park = spin.is_spent() && stale == 0;
                    let next = state
                        .with(announce | if park { PARKED } else { 0 })
                        .without(if stale == 0 { 0 } else { stale | PARKED });
                    if next != state && self.replace(state, next).is_err() {
                        continue;
                    }
                    announced = announce;
                    if park {
                        self.sleep(next, announce, sleeps, deadline);
                        sleeps += 1;
                    } else {
                        spin.pause();
                    }
                }
            }
        };
        let _ = self.try_update(|state| Some(leave(state, announced)));
        Err(refusal)
    }

    /// Sleeps while the frame is in `state`, for a thread that has slept so many times before.
    fn sleep(self, state: State, announced: u64, sleeps: u32, deadline: Deadline) {
        let others = state.0 & ANNOUNCEMENTS & !announced;
        let may_close_circle = others != 0 && self.common.anchors.are_in_use();
        let patience = if may_close_circle { Deadline::after(PATIENCE) } else { Deadline::NEVER };
        let until = match state.awaits_slots(announced) {
            true if !self.watch_slots() => return,
            true => Deadline::after(SECOND_LOOK * (1 << sleeps.min(DOUBLINGS))),
            false => patience,
        };
        self.common.parking.wait(&self.hot.state, state.0, deadline.or_sooner(until));
        if patience.has_passed() {
            self.take_down(others);
        }
    }

    fn join_waiters(self, page: PageId, deadline: Deadline) -> Result<(), LatchError> {
        let mut spin = Spin::new();
        loop {
            let there = |state: State| !state.any(VACANT) && self.has(page);
            match self.try_update(|state| state.plus(WAITERS).filter(|_| there(state))) {
                Ok(_) => return Ok(()),
                Err(state) if !there(state) => return Err(LatchError::Gone),
                Err(_) if deadline.has_passed() => return Err(LatchError::Busy),
                Err(_) => spin.pause(),
            }
        }
    }
}
