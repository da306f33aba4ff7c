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

use crate::frame::Frame;
use crate::latch::{ReadLatch, WriteLatch};
use crate::reader::Reader;
use crate::state::*;

/// Sleeps after which a thread counts as starving.
pub(crate) const STARVING_AFTER: u32 = if cfg!(loom) { 1 } else { 3 };

/// How long a waiter gives way to others, where tasks or owned latches are in use.
pub const PATIENCE: Duration = Duration::from_millis(100);

pub(crate) const ANNOUNCEMENTS: u64 = WRITER_WAITING | STARVING;

/// A slot's holder can miss a sleeper that has only just come, so that one looks again by itself.
const SECOND_LOOK: Duration = Duration::from_millis(1);
const DOUBLINGS: u32 = 5;

/// Why a page could not be had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LatchError {
    /// The frame does not hold the page. Look it up again.
    Gone,
    /// Others held it until the deadline.
    Busy,
    /// The calling thread holds a latch on it, and would wait for itself.
    HeldByCaller,
    /// A thread panicked under its write latch.
    Poisoned,
    /// It has as many latches or pins as can be counted.
    TooManyHolders,
}

/// Which other users of the page a writer waits for, besides the holders of latches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PinPolicy {
    /// Waits for nobody else: the page may be pinned, and may be being written back.
    Any,
    /// Waits until no write-back of the page is in flight.
    NoWrite,
    /// Waits until the caller's one pin is the only pin.
    OwnPin,
    /// Waits until the page has no pin.
    NoPins,
    /// Waits until there is no pin and no write-back, as removing the page requires. Until the
    /// latch is released, the frame counts as in transfer and new pins wait.
    Nobody,
}

impl PinPolicy {
    fn objects_to(self, state: State) -> bool {
        match self {
            Self::Any => false,
            Self::NoWrite => state.any(WRITING),
            Self::OwnPin => state.count(PINS) > 1,
            Self::NoPins => state.any(PINS.mask()),
            Self::Nobody => state.any(PINS.mask() | WRITING),
        }
    }
}

/// What a waiter makes of the state that it sees.
pub(crate) enum Step {
    Take(State),
    Wait { announce: u64 },
    Revoke,
    Refuse(LatchError),
}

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

    /// The rule for a reader that has no latch on the page yet.
    pub(crate) fn reader_step(self, state: State, touch: Touch, starving: bool) -> Step {
        if state.any(EXCLUSIVE) || (state.any(ANNOUNCEMENTS) && !starving) {
            Step::Wait { announce: if starving { STARVING } else { 0 } }
        } else {
            self.with_reader(state, touch).map_or_else(Step::Refuse, Step::Take)
        }
    }

    fn with_reader(self, state: State, touch: Touch) -> Result<State, LatchError> {
        if state.any(POISONED) {
            Err(LatchError::Poisoned)
        } else if !state.has_room_for_reader() {
            Err(LatchError::TooManyHolders)
        } else {
            Ok(state.read_latched(touch, &self.common.scale))
        }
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

    pub(crate) fn writer_step(
        self,
        state: State,
        policy: PinPolicy,
        touch: Touch,
        starving: bool,
    ) -> Step {
        let may_revoke = state.any(SLOTTED) && !state.any(BIAS_LOCK);
        if policy.objects_to(state) {
            // A pinner may need a latch before it can let go, so hold nobody back.
            Step::Wait { announce: 0 }
        } else if may_revoke && (state.is_biased() || !self.is_latched_in_a_slot()) {
            Step::Revoke
        } else if !state.is_unlatched() || (state.any(STARVING) && !starving) {
            let against_readers =
                if state.any(READERS.mask() | SLOTTED) { WRITER_WAITING } else { 0 };
            Step::Wait { announce: against_readers | if starving { STARVING } else { 0 } }
        } else {
            let hidden = if policy == PinPolicy::Nobody { VALID } else { 0 };
            Step::Take(state.write_latched(touch, &self.common.scale).without(hidden))
        }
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
                    let grace = grace.get_or_insert_with(|| Deadline::after(PATIENCE));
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
