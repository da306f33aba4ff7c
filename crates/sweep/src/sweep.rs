//! The search for a victim within one partition.

use numapool_arena::{Arena, OutOfRoom};
use numapool_ids::Slot;

use crate::hand::{Hand, Ticks};
use crate::queue::{Claim, Queue};
use crate::{Demand, Replacement, Source, Verdict, Victim};

/// Busy frames in a row at which a quick search gives up.
const MAX_BUSY_RUN: u32 = 128;
/// Queued frames that one search steps over. They can lie in long runs, so it treats any more
/// like the others.
const MAX_SKIPPED: u32 = 256;
/// Pages that one search spares under `probation`. It takes the next whatever its usage.
const MAX_SPARED: u64 = 64;
/// While only one of the two hands is needed, the other takes a step for so many of its victims.
const IDLE_PERIOD: u8 = 16;

/// How hard to search.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Effort {
    /// Give up on a long run of busy frames, since another partition may have none.
    Quick,
    /// Give up only after every frame was found busy, wherever other threads moved the hand.
    Thorough,
}

/// One thread's state in one [`Sweep`]: the steps of the hand and of the queue that it has claimed.
#[derive(Clone, Debug, Default)]
pub struct Place {
    hand: Ticks,
    queue: Claim,
    /// Victims from the queue since the clock hand last aged a frame.
    from_queue: u8,
    /// Proven pages since the queue last moved.
    past_queue: u8,
}

/// The replacement state of one partition. It takes no lock, and a visit may block or panic.
#[derive(Debug)]
pub struct Sweep {
    hand: Hand,
    queue: Option<Queue>,
    replacement: Replacement,
    batch: u32,
}

impl Sweep {
    /// What each frame takes from the arena, at most.
    pub const BYTES_PER_FRAME: usize = Queue::BYTES_PER_FRAME;

    /// A sweep over `frames` slots. A thread claims up to `batch` steps of the hand at a time. It
    /// claims fewer in a small partition, where unused claims would cover much of it.
    ///
    /// # Panics
    /// If `frames` is zero.
    pub fn new(
        frames: u32,
        replacement: Replacement,
        batch: u32,
        arena: &Arena,
    ) -> Result<Self, OutOfRoom> {
        let hand = Hand::new(frames, batch_for(frames, batch), 0);
        let queue = match replacement {
            Replacement::Clock => None,
            Replacement::Probation => Some(Queue::new(frames, batch, arena)?),
        };
        Ok(Self { hand, queue, replacement, batch })
    }

    /// Keeps to the first `frames` slots from now on: at least one, and at most those that it was
    /// made with. A search may still show a few others, whose turn had been claimed. Only one thread
    /// at a time may call this.
    pub fn resize(&self, frames: u32) {
        self.hand.resize(frames, batch_for(frames, self.batch));
        self.queue.iter().for_each(|queue| queue.resize(frames));
    }

    /// The clock hand.
    pub fn hand(&self) -> &Hand {
        &self.hand
    }

    /// The length of the probation queue; 0 under `clock`.
    pub fn queue_len(&self) -> u32 {
        self.queue.as_ref().map_or(0, Queue::len)
    }

    /// Whether the slot is in the probation queue, so that the hand passes over it.
    pub fn is_queued(&self, slot: Slot) -> bool {
        self.queue.as_ref().is_some_and(|queue| queue.holds(slot))
    }

    /// The queued slots from the oldest on, each with the highest usage at which it would be taken.
    pub fn upcoming(&self) -> impl Iterator<Item = (Slot, u8)> {
        self.queue.iter().flat_map(Queue::iter).map(|(slot, unsettled)| (slot, unsettled.into()))
    }

    /// A guess at the next victim from `place`, for prefetching. There is none for the hand's
    /// victims, which come in order.
    #[inline]
    pub fn likely_victim(&self, place: &Place) -> Option<Slot> {
        self.queue.as_ref()?.likely_next(&place.queue)
    }

    /// A guess at the slots that the eviction after that will visit.
    #[inline]
    pub fn likely_later_visits(&self, place: &Place) -> impl Iterator<Item = Slot> + use<> {
        let guess = |queue: &Queue| queue.likely_after_next(&place.queue);
        self.queue.as_ref().map_or([None; 2], guess).into_iter().flatten()
    }

    /// Call this when an empty frame gets a page. Pass `proven` for a page that should skip
    /// probation, such as one that was found in the [ghost list](crate::GhostList).
    pub fn admit(&self, place: &mut Place, slot: Slot, proven: bool) {
        match &self.queue {
            Some(queue) if proven => queue.remove(slot),
            Some(queue) => queue.replace(queue.oldest(&mut place.queue), slot),
            None => {}
        }
    }

    /// Call this when a victim from `source` is needed again soon after its eviction. The probation
    /// queue grows if the victim was its own, and shrinks if it was the clock's.
    pub fn note_ghost_hit(&self, source: Source) {
        if let Some(queue) = &self.queue {
            queue.resize_by(if source == Source::Queue { 1 } else { -1 });
        }
    }

    /// Finds a victim by showing slots to `visit`, which applies the [`Demand`] to each. `proven`
    /// is as for [`admit`](Self::admit), and describes the incoming page. `None` means that the
    /// frames which `effort` covers were all busy.
    #[inline]
    pub fn evict<T>(
        &self,
        place: &mut Place,
        proven: bool,
        effort: Effort,
        mut visit: impl FnMut(Slot, Demand) -> Verdict<T>,
    ) -> Option<Victim<T>> {
        let Some(queue) = &self.queue else {
            return self.search(place, effort, &mut visit).map(|(_, victim)| victim);
        };
        if proven {
            Self::drain(queue, place);
            let (slot, victim) = self.search(place, effort, &mut visit)?;
            queue.remove(slot);
            return Some(victim);
        }
        self.age(queue, place, &mut visit);
        let cell = queue.oldest(&mut place.queue);
        place.past_queue = 0;
        // A hit just after the load, such as the write that follows a read, proves nothing.
        if let Some(slot) = queue.settling(cell) {
            let _never_taken = visit(slot, Demand::AgeOnly);
        }
        if let Some(slot) = queue.occupant(cell)
            && let Verdict::Taken { frame, evicted } = visit(slot, Demand::UsedAtMost(0))
        {
            place.from_queue += 1;
            return Some(Victim { frame, evicted, source: Source::Queue });
        }
        // The oldest page was used again or is in use now: it stays, and gives up its cell.
        let (slot, victim) = self.search(place, effort, &mut visit)?;
        queue.replace(cell, slot);
        Some(victim)
    }

    /// Hands the queue's frames to the clock while only proven pages arrive, as on a node that
    /// lends its memory. They would otherwise keep their last pages for ever.
    fn drain(queue: &Queue, place: &mut Place) {
        place.past_queue += 1;
        if place.past_queue == IDLE_PERIOD {
            place.past_queue = 0;
            if let Some(slot) = queue.occupant(queue.oldest(&mut place.queue)) {
                queue.remove(slot);
            }
        }
    }

    /// Keeps usage counts recent while the queue supplies every victim.
    fn age<T>(
        &self,
        queue: &Queue,
        place: &mut Place,
        visit: &mut impl FnMut(Slot, Demand) -> Verdict<T>,
    ) {
        if place.from_queue < IDLE_PERIOD {
            return;
        }
        place.from_queue = 0;
        let slot = self.hand.next(&mut place.hand);
        if !queue.holds(slot) {
            let _never_taken = visit(slot, Demand::AgeOnly);
        }
    }

    fn search<T>(
        &self,
        place: &mut Place,
        effort: Effort,
        visit: &mut impl FnMut(Slot, Demand) -> Verdict<T>,
    ) -> Option<(Slot, Victim<T>)> {
        match effort {
            Effort::Quick => self.turn(place, self.hand.frames().min(MAX_BUSY_RUN), visit),
            Effort::Thorough => {
                self.turn(place, self.hand.frames(), visit).or_else(|| self.scan_all(visit))
            }
        }
    }

    /// Moves the hand until it takes a frame, or finds `max_busy` in a row busy.
    fn turn<T>(
        &self,
        place: &mut Place,
        max_busy: u32,
        visit: &mut impl FnMut(Slot, Demand) -> Verdict<T>,
    ) -> Option<(Slot, Victim<T>)> {
        let (mut spared, mut busy, mut skips) = (0, 0, MAX_SKIPPED.min(self.hand.frames()));
        // Alone, a thread has brought every usage to 0 by then.
        let laps = u64::from(self.hand.frames()) * u64::from(self.replacement.usage_cap());
        let max_spared = if self.queue.is_some() { laps.min(MAX_SPARED) } else { laps };
        while busy < max_busy {
            let slot = self.hand.next(&mut place.hand);
            if skips > 0 && self.is_queued(slot) {
                skips -= 1;
                continue;
            }
            match visit(slot, if spared < max_spared { Demand::Age } else { Demand::Any }) {
                Verdict::Busy => busy += 1,
                Verdict::Spared => (spared, busy) = (spared + 1, 0),
                Verdict::Taken { frame, evicted } => {
                    return Some((slot, Victim { frame, evicted, source: Source::Hand }));
                }
            }
        }
        None
    }

    /// Tries every slot once, without the shared hand.
    #[cold]
    fn scan_all<T>(
        &self,
        visit: &mut impl FnMut(Slot, Demand) -> Verdict<T>,
    ) -> Option<(Slot, Victim<T>)> {
        (0..self.hand.frames()).map(Slot::new).find_map(|slot| match visit(slot, Demand::Any) {
            Verdict::Taken { frame, evicted } => {
                Some((slot, Victim { frame, evicted, source: Source::Hand }))
            }
            Verdict::Busy | Verdict::Spared => None,
        })
    }
}

fn batch_for(frames: u32, most: u32) -> u32 {
    most.min(frames / 16).max(1)
}
