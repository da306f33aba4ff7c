//! The probation queue: a circle of cells, each naming a frame, with a hand of its own.
//!
//! The cell under the hand is the oldest. A new page that takes its frame becomes the newest
//! merely because the hand moves on, so the common eviction writes no cell and takes no lock.

use numapool_arena::{Arena, OutOfRoom, Placed};
use numapool_ids::Slot;
use numapool_sync::atomic::{AtomicBool, AtomicU32, Ordering};

use crate::hand::{Hand, Ticks};

const VACANT: u32 = u32::MAX;

/// A position in the queue.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cell(usize);

#[derive(Debug)]
pub(crate) struct Queue {
    hand: Hand,
    cells: Placed<[AtomicU32]>,
    /// By slot. Set by the one thread that puts the slot in a cell, cleared by the one that swaps
    /// it out, so no slot is in two cells and none is hidden from both hands.
    queued: Placed<[AtomicBool]>,
}

impl Queue {
    pub(crate) const BYTES_PER_FRAME: usize = size_of::<AtomicU32>() + size_of::<AtomicBool>();

    pub(crate) fn new(frames: u32, batch: u32, arena: &Arena) -> Result<Self, OutOfRoom> {
        let len = (frames / 10).max(1);
        Ok(Self {
            hand: Hand::new(len, batch.min(len / 64).max(1), 0),
            cells: arena.slice(len as usize, |_| AtomicU32::new(VACANT))?,
            queued: arena.slice(frames as usize, |_| AtomicBool::new(false))?,
        })
    }

    #[inline]
    pub(crate) fn oldest(&self, ticks: &mut Ticks) -> Cell {
        Cell(self.hand.next(ticks).index())
    }

    #[inline]
    pub(crate) fn occupant(&self, cell: Cell) -> Option<Slot> {
        let slot = self.cells[cell.0].load(Ordering::Relaxed);
        (slot != VACANT).then_some(Slot::new(slot))
    }

    #[inline]
    pub(crate) fn holds(&self, slot: Slot) -> bool {
        self.queued[slot.index()].load(Ordering::Relaxed)
    }

    /// Puts `slot` in `cell`, unless it is queued already. The cell's occupant leaves the queue.
    pub(crate) fn replace(&self, cell: Cell, slot: Slot) {
        if self.queued[slot.index()].swap(true, Ordering::AcqRel) {
            return;
        }
        let former = self.cells[cell.0].swap(slot.get(), Ordering::AcqRel);
        if former != VACANT {
            self.queued[former as usize].store(false, Ordering::Release);
        }
    }

    pub(crate) fn len(&self) -> u32 {
        self.cells.len() as u32
    }

    /// The queued slots, oldest first.
    pub(crate) fn iter(&self) -> impl Iterator<Item = Slot> {
        let oldest = self.hand.slot_of(self.hand.tickets()).index();
        (oldest..self.cells.len()).chain(0..oldest).filter_map(|cell| self.occupant(Cell(cell)))
    }
}
