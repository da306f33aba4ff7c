//! Who may take a latch in a given state, who must wait, and who is refused.

use crate::frame::Frame;
use crate::state::*;

pub(crate) const ANNOUNCEMENTS: u64 = WRITER_WAITING | STARVING;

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

impl Frame<'_> {
    /// The rule for a reader that has no latch on the page yet.
    pub(crate) fn reader_step(self, state: State, touch: Touch, starving: bool) -> Step {
        if state.any(EXCLUSIVE) || (state.any(ANNOUNCEMENTS) && !starving) {
            Step::Wait { announce: if starving { STARVING } else { 0 } }
        } else {
            self.with_reader(state, touch).map_or_else(Step::Refuse, Step::Take)
        }
    }

    pub(crate) fn with_reader(self, state: State, touch: Touch) -> Result<State, LatchError> {
        if state.any(POISONED) {
            Err(LatchError::Poisoned)
        } else if !state.has_room_for_reader() {
            Err(LatchError::TooManyHolders)
        } else {
            Ok(state.read_latched(touch, &self.common.scale))
        }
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
}
