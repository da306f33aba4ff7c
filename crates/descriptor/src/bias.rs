//! Giving a frame reader bias and a place in the directory, and taking both back.

use numapool_ids::FrameId;
use numapool_sync::seq_cst_pair;

use crate::admission::LatchError;
use crate::frame::Frame;
use crate::owned::Count;
use crate::readers::{Readers, ones};
use crate::slots::{Lasting, LastingSlot};
use crate::state::*;

/// An evictor revokes up to so many frames in one scan for each reader that it must look at.
const FRAMES_PER_READER: usize = 4;

impl Frame<'_> {
    /// For whoever changed the state from `before` to `after`.
    #[inline]
    pub(crate) fn list_if_just_biased(self, before: State, after: State) {
        if after.is_biased() && !before.is_biased() {
            self.list();
        }
    }

    /// Puts the page in the directory, if it is biased and nobody is changing that.
    #[cold]
    pub(crate) fn list(self) {
        let lock = |state: State| {
            (state.is_biased() && !state.any(BIAS_LOCK)).then(|| state.with(BIAS_LOCK))
        };
        if self.try_update(lock).is_ok() {
            self.page().inspect(|&page| self.common.directory.list(page, self.as_ptr()));
            self.update_and_wake(|state| state.without(BIAS_LOCK));
        }
    }

    /// Takes the page out of the directory, so that its next reader comes to the descriptor.
    pub fn unlist(self) {
        self.page().inspect(|&page| self.common.directory.unlist(page, self.as_ptr()));
    }

    /// Ends the bias, and clears `SLOTTED` unless a slot still has a latch on the frame. True if it
    /// did. It raises the flags in `announce` as it begins.
    #[cold]
    pub(crate) fn revoke(self, announce: u64) -> bool {
        self.begin_revoking(|_| true, announce) && self.finish_revoking(1) == 0
    }

    /// It fails only if slots hold pins that no count has room for, which no waiting would mend.
    pub(crate) fn revoke_for_writer(self) -> Result<(), LatchError> {
        let is_stuck = !self.revoke(WRITER_WAITING) && self.state().plus(PINS).is_none();
        if is_stuck { Err(LatchError::TooManyHolders) } else { Ok(()) }
    }

    /// Revokes a victim, and in the same scan those after it that the clock will soon take too.
    #[cold]
    pub(crate) fn revoke_with_next_victims(self) {
        if !self.begin_revoking(|_| true, 0) {
            return;
        }
        let is_next = |state: State| state.usage(&self.common.scale) == 0 && !state.is_held();
        let (partition, slot) = self.place();
        let left = self.common.partitions[partition.index()].hot.len() - slot.index();
        let span = (FRAMES_PER_READER * self.common.readers.count_awake()).min(64).min(left);
        let next = (1..span).filter(|&nth| self.ahead(nth).begin_revoking(is_next, 0));
        self.finish_revoking(next.fold(1, |locked, nth| locked | 1 << nth));
    }

    fn begin_revoking(self, wanted: impl Fn(State) -> bool, announce: u64) -> bool {
        let scale = &self.common.scale;
        let lock = |state: State| {
            (state.any(SLOTTED) && !state.any(BIAS_LOCK) && wanted(state))
                .then(|| state.with_usage(state.usage(scale), scale).with(BIAS_LOCK | announce))
        };
        self.try_update(lock).inspect(|_| self.unlist()).is_ok()
    }

    /// Scans the slots for the frames that have a bit in `locked`, counting from this one, and
    /// unlocks them. Gives the bits of those that a slot still holds.
    fn finish_revoking(self, locked: u64) -> u64 {
        let (readers, first) = (&self.common.readers, self.as_ptr().addr().get());
        let page_bits = self.bytes.len().trailing_zeros();
        let locked_at = |address: usize| {
            Some(address.wrapping_sub(first) >> page_bits)
                .filter(|&nth| nth < 64 && locked >> nth & 1 == 1)
        };
        let (mut held, mut awake) = (0, 0);
        seq_cst_pair();
        for record in readers.awake() {
            for slot in &record.slots {
                held |= slot.address().and_then(locked_at).map_or(0, |nth| 1 << nth);
            }
            for slot in &record.lasting {
                if let Some((address, kind)) = slot.held()
                    && let Some(nth) = locked_at(address)
                    && !self.ahead(nth).count_for(slot, kind)
                {
                    held |= 1 << nth;
                }
            }
            awake += 1;
        }
        for nth in ones(locked) {
            let cleared = if held >> nth & 1 == 1 { BIAS_LOCK } else { BIAS_LOCK | SLOTTED };
            self.ahead(nth).update_and_wake(|state| state.without(cleared));
        }
        self.common.scale.set_readers(awake);
        if Readers::is_rest_due() {
            readers.rest();
        }
        held
    }

    /// Turns the pin or the owned latch in `slot` into a count. False if the count is full.
    pub(crate) fn count_for(self, slot: &LastingSlot, kind: Lasting) -> bool {
        let field = if kind == Lasting::Pin { PINS } else { READERS };
        // The count comes first, as its holder may give it up the moment that the slot says so.
        let has_room = self.try_update(|state| state.plus(field)).is_ok();
        match kind {
            _ if !has_room => {}
            Lasting::Pin if slot.mark_counted(self.as_ptr(), kind, 0) => {}
            Lasting::Pin => self.unpin(),
            Lasting::Latch => Count::new(self, None).hand_to(slot, self.as_ptr()),
        }
        has_room
    }

    /// Whether a slot has a latch on the frame.
    pub(crate) fn is_latched_in_a_slot(self) -> bool {
        let address = Some(self.as_ptr().addr().get());
        let mut slots = self.common.readers.awake().flat_map(|record| &record.slots);
        slots.any(|slot| slot.address() == address)
    }

    /// Asks a slot that has a latch on the frame to wake its sleepers on release. False if there
    /// is none. The wake-up can be [missed](crate::slots::ReaderSlot::release).
    pub(crate) fn watch_slots(self) -> bool {
        self.common
            .readers
            .awake()
            .flat_map(|record| &record.slots)
            .any(|slot| slot.watch(self.as_ptr(), self.hot))
    }

    /// The frame so many places further on in the partition.
    fn ahead(self, places: usize) -> Self {
        let id = FrameId::from_index(self.id.index() + places);
        self.common.frame(id).expect("a partition's ids are adjacent")
    }
}
