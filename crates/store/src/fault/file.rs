//! One file as the kernel shows it and as the disk holds it.

use std::ops::Range;

use fastrand::Rng;

use crate::sparse::SparseBytes;

/// What the disk writes whole or not at all.
pub(super) const SECTOR: usize = 512;

#[derive(Debug, Default)]
pub(super) struct SimulatedFile {
    visible: SparseBytes,
    durable: SparseBytes,
    unsynced: Vec<Change>,
}

#[derive(Debug)]
enum Change {
    Shrink(u64),
    Grow(u64),
    Clear(Range<u64>),
    /// Whole sectors as a write left them, since that is what the kernel sends to the disk.
    Sectors {
        offset: u64,
        bytes: Vec<u8>,
    },
}

impl SimulatedFile {
    pub(super) fn visible(&self) -> &SparseBytes {
        &self.visible
    }

    pub(super) fn set_size(&mut self, size: u64) {
        let shrinks = size < self.visible.size();
        self.unsynced.push(if shrinks { Change::Shrink(size) } else { Change::Grow(size) });
        self.visible.set_size(size);
    }

    pub(super) fn clear(&mut self, bytes: Range<u64>) {
        self.visible.clear(bytes.clone());
        self.unsynced.push(Change::Clear(bytes));
    }

    /// The end of the write must fit in 64 bits.
    pub(super) fn write(&mut self, buffer: &[u8], offset: u64) {
        if buffer.is_empty() {
            return;
        }
        let end = offset + buffer.len() as u64;
        if end > self.visible.size() {
            self.set_size(end);
        }
        self.visible.write(buffer, offset);

        let before = offset % SECTOR as u64;
        let mut bytes = vec![0; (before as usize + buffer.len()).next_multiple_of(SECTOR)];
        let count = self.visible.read(&mut bytes, offset - before);
        bytes.truncate(count);
        self.unsynced.push(Change::Sectors { offset: offset - before, bytes });
    }

    pub(super) fn sync(&mut self, rng: &mut Rng) {
        self.settle(rng, Odds::CERTAIN, Odds::CERTAIN);
    }

    /// The kernel marks the pages clean though they were not written, and may evict them at any time.
    pub(super) fn fail_sync(&mut self, rng: &mut Rng) {
        let writes = Odds::draw(rng);
        self.settle(rng, writes, Odds::CERTAIN);
        if rng.bool() {
            self.visible = self.durable.clone();
        }
    }

    pub(super) fn lose_power(&mut self, rng: &mut Rng) {
        let (writes, sizes) = (Odds::draw(rng), Odds::draw(rng));
        self.settle(rng, writes, sizes);
        self.visible = self.durable.clone();
    }

    /// Lets each unsynced change reach the disk or not. Losing any subset leaves each sector with
    /// any of its versions, which is all that a reordering could do.
    fn settle(&mut self, rng: &mut Rng, writes: Odds, sizes: Odds) {
        let durable = &mut self.durable;
        for change in self.unsynced.drain(..) {
            match change {
                Change::Shrink(size) if sizes.roll(rng) => {
                    durable.set_size(size.min(durable.size()))
                }
                Change::Grow(size) if sizes.roll(rng) => durable.set_size(size.max(durable.size())),
                Change::Clear(bytes) if sizes.roll(rng) => durable.clear(bytes),
                Change::Shrink(_) | Change::Grow(_) | Change::Clear(_) => {}
                Change::Sectors { offset, bytes } => {
                    let (whole, torn) = (writes.roll(rng), rng.bool());
                    // What lies past the size that the disk knows is lost with that size.
                    let inside = durable.size().saturating_sub(offset).min(bytes.len() as u64);
                    for (index, sector) in bytes[..inside as usize].chunks(SECTOR).enumerate() {
                        if if torn { writes.roll(rng) } else { whole } {
                            durable.write(sector, offset + (index * SECTOR) as u64);
                        }
                    }
                }
            }
        }
    }
}

/// The chance in a hundred that a change survives.
#[derive(Clone, Copy)]
struct Odds(u8);

impl Odds {
    const CERTAIN: Self = Self(100);

    /// Even odds alone would never lose everything, nor just one write of many.
    fn draw(rng: &mut Rng) -> Self {
        Self([0, 10, 50, 50, 90, 100][usize::from(rng.u8(..6))])
    }

    fn roll(self, rng: &mut Rng) -> bool {
        rng.u8(..100) < self.0
    }
}
