//! The probation queue: a circle of cells, each naming a frame, with a hand of its own.
//!
//! The cell under the hand is the oldest. A new page that takes its frame becomes the newest
//! merely because the hand moves on, so the common eviction writes no cell and takes no lock.
//!
//! A slot is queued while it and a cell of the circle name each other. That holds for one cell at
//! most, so no race can queue a slot twice, or hide it from both this hand and the clock's.

use std::ops::Range;

use crossbeam_utils::CachePadded;
use numapool_arena::{Arena, OutOfRoom, Placed};
use numapool_ids::Slot;
use numapool_sync::atomic::{AtomicU32, Ordering::Relaxed};

const NONE: u32 = u32::MAX;

/// A position in the queue.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cell(u32);

/// The cells that a thread has claimed and not yet used.
#[derive(Clone, Debug, Default)]
pub(crate) struct Claim(Range<u32>);

#[derive(Debug)]
pub(crate) struct Queue {
    hand: CachePadded<AtomicU32>,
    /// The cells in the circle. Those beyond it hold nothing back.
    len: CachePadded<AtomicU32>,
    /// The frames that the partition uses. A plain std atomic: any that it ever had will do.
    frames: std::sync::atomic::AtomicU32,
    batch: u32,
    slot_in: Placed<[AtomicU32]>,
    cell_of: Placed<[AtomicU32]>,
}

impl Queue {
    pub(crate) const BYTES_PER_FRAME: usize = size_of::<AtomicU32>() * 3 / 2;

    /// A queue of a tenth of the frames, which may shrink to a twentieth and grow to a half.
    pub(crate) fn new(frames: u32, batch: u32, arena: &Arena) -> Result<Self, OutOfRoom> {
        Ok(Self {
            hand: AtomicU32::new(0).into(),
            len: AtomicU32::new((frames / 10).max(1)).into(),
            frames: frames.into(),
            batch,
            slot_in: arena.slice((frames / 2).max(1) as usize, |_| AtomicU32::new(NONE))?,
            cell_of: arena.slice(frames as usize, |_| AtomicU32::new(NONE))?,
        })
    }

    /// Keeps the queue the same part of a partition that now uses `frames`, and drops the others.
    pub(crate) fn resize(&self, frames: u32) {
        let before = self.frames.swap(frames, Relaxed);
        let len =
            (u64::from(self.len()) * u64::from(frames) + u64::from(before / 2)) / u64::from(before);
        self.len.store(self.within_bounds(len as u32), Relaxed);
        (frames..before).for_each(|slot| self.remove(Slot::new(slot)));
    }

    fn within_bounds(&self, len: u32) -> u32 {
        let frames = self.frames.load(Relaxed);
        len.clamp(frames / 20, frames / 2).max(1)
    }

    #[inline]
    pub(crate) fn len(&self) -> u32 {
        self.len.load(Relaxed)
    }

    /// Adds cells or drops some, whose pages then belong to the clock. A race loses a change.
    pub(crate) fn resize_by(&self, cells: i32) {
        let old = self.len();
        let new = self.within_bounds(old.saturating_add_signed(cells));
        if new != old {
            self.len.store(new, Relaxed);
        }
    }

    /// Moves on by one cell.
    #[inline]
    pub(crate) fn oldest(&self, claim: &mut Claim) -> Cell {
        if claim.0.is_empty() {
            // Unused claims must not cover much of the shortest queue.
            let (len, batch) =
                (self.len(), self.batch.min(self.frames.load(Relaxed) / 20 / 16).max(1));
            let from = |hand: u32| {
                let start = if hand < len { hand } else { 0 };
                start..len.min(start + batch)
            };
            let moved = self.hand.fetch_update(Relaxed, Relaxed, |hand| Some(from(hand).end));
            claim.0 = from(moved.unwrap_or_else(|hand| hand));
        }
        claim.0.start += 1;
        Cell(claim.0.start - 1)
    }

    #[inline]
    pub(crate) fn occupant(&self, cell: Cell) -> Option<Slot> {
        let slot = self.slot_in[cell.0 as usize].load(Relaxed);
        (self.cell_of.get(slot as usize)?.load(Relaxed) == cell.0).then_some(Slot::new(slot))
    }

    #[inline]
    pub(crate) fn holds(&self, slot: Slot) -> bool {
        let cell = self.cell_of[slot.index()].load(Relaxed);
        cell < self.len() && self.slot_in[cell as usize].load(Relaxed) == slot.get()
    }

    /// Puts `slot` in `cell`, whose occupant leaves the queue.
    #[inline]
    pub(crate) fn replace(&self, cell: Cell, slot: Slot) {
        self.slot_in[cell.0 as usize].store(slot.get(), Relaxed);
        self.cell_of[slot.index()].store(cell.0, Relaxed);
    }

    /// Takes `slot` out of the queue, if it is there.
    #[inline]
    pub(crate) fn remove(&self, slot: Slot) {
        self.cell_of[slot.index()].store(NONE, Relaxed);
    }

    /// The slot that has waited a quarter of its time when `oldest` comes up.
    #[inline]
    pub(crate) fn settling(&self, oldest: Cell) -> Option<Slot> {
        self.occupant(self.settling_cell(oldest)?)
    }

    #[inline]
    fn settling_cell(&self, oldest: Cell) -> Option<Cell> {
        let len = self.len();
        let back = len / 4;
        (back > 0)
            .then(|| Cell(oldest.0.checked_sub(back).unwrap_or_else(|| oldest.0 + len - back)))
    }

    /// The likely [`occupant`](Self::occupant) of the next cell in `claim`.
    #[inline]
    pub(crate) fn likely_next(&self, claim: &Claim) -> Option<Slot> {
        self.likely_occupant(claim.0.clone().next().map(Cell)?)
    }

    /// The likely occupant and [`settling`](Self::settling) slot of the cell after that.
    #[inline]
    pub(crate) fn likely_after_next(&self, claim: &Claim) -> [Option<Slot>; 2] {
        let oldest = claim.0.clone().nth(1).map(Cell);
        [oldest, oldest.and_then(|oldest| self.settling_cell(oldest))]
            .map(|cell| self.likely_occupant(cell?))
    }

    /// It does not wait to confirm the slot, but asks the CPU to fetch what will.
    #[inline]
    fn likely_occupant(&self, cell: Cell) -> Option<Slot> {
        let slot = self.slot_in.get(cell.0 as usize)?.load(Relaxed);
        numapool_sync::prefetch(self.cell_of.get(slot as usize)?);
        Some(Slot::new(slot))
    }

    /// The queued slots, oldest first, each with whether it has yet to be [`settling`](Self::settling).
    pub(crate) fn iter(&self) -> impl Iterator<Item = (Slot, bool)> {
        let len = self.len();
        let oldest = self.hand.load(Relaxed).min(len);
        let cells = (oldest..len).chain(0..oldest).zip(0..);
        cells
            .filter_map(move |(cell, nth)| Some((self.occupant(Cell(cell))?, nth >= len - len / 4)))
    }
}
