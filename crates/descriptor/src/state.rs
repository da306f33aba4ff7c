//! The state word: its fields, and the questions and changes that need nothing else.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// How an access counts towards keeping a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Touch {
    /// An ordinary use.
    Use,
    /// Bulk work, which raises usage only from 0 to 1.
    Bulk,
    /// Housekeeping, which leaves usage alone.
    None,
}

/// A field of the state word.
#[derive(Clone, Copy)]
pub(crate) struct Field {
    shift: u32,
    bits: u32,
}

impl Field {
    const fn after(self, bits: u32) -> Self {
        Self { shift: self.shift + self.bits, bits }
    }

    pub(crate) const fn one(self) -> u64 {
        1 << self.shift
    }

    pub(crate) const fn max(self) -> u64 {
        (1 << self.bits) - 1
    }

    pub(crate) const fn mask(self) -> u64 {
        self.max() << self.shift
    }
}

/// Usage up to its cap. Above that, reads and pins since the last write. At its maximum, reader bias.
const HEAT: Field = Field { shift: 0, bits: 8 };
/// Counted read latches. Readers fill the lower half; the rest is for upgrades and write-backs.
pub(crate) const READERS: Field = HEAT.after(18);
/// The five that a hit tests come first, so that its masks fit in an instruction.
const FLAGS: Field = READERS.after(11);
/// Pins without a latch.
pub(crate) const PINS: Field = FLAGS.after(16);
/// Threads that wait for this page. They keep it in the frame, but are not "other pinners".
pub(crate) const WAITERS: Field = PINS.after(10);

const fn flag(index: u32) -> u64 {
    FLAGS.one() << index
}

/// Somebody owns the bytes.
pub(crate) const EXCLUSIVE: u64 = flag(0);
/// The frame is free, or on its way to another page. Nobody may take a count.
pub(crate) const VACANT: u64 = flag(6);
/// The bytes are the page's, and it is not about to be removed.
pub(crate) const VALID: u64 = flag(2);
/// The store may lack a change. Set as a write latch is taken, so no checkpoint overlooks one.
pub(crate) const DIRTY: u64 = flag(9);
/// A copy of the page is on its way to the store.
pub(crate) const WRITING: u64 = flag(10);
/// The page has a change that is neither in the store nor in the copy on its way there.
pub(crate) const CHANGED: u64 = flag(5);
/// A thread panicked under the write latch.
pub(crate) const POISONED: u64 = flag(1);
/// Readers' slots may name this frame.
pub(crate) const SLOTTED: u64 = flag(7);
/// Somebody is listing the page or revoking its bias. Nobody else may begin to do either.
pub(crate) const BIAS_LOCK: u64 = flag(8);
/// New readers wait, so that a writer gets its turn.
pub(crate) const WRITER_WAITING: u64 = flag(3);
/// Every newcomer waits, so that a thread that keeps losing gets its turn.
pub(crate) const STARVING: u64 = flag(4);
/// Somebody sleeps on this word. Whoever clears the bit wakes them.
pub(crate) const PARKED: u64 = WAITERS.after(1).one();

static_assertions::const_assert_eq!(PARKED, 1 << 63);

const READERS_FULL: u64 = (READERS.max() / 2 + 1) * READERS.one();
/// Half of the most. Such a page has no bias, so that the pins in slots can always be counted.
pub(crate) const MANY_PINS: u64 = (PINS.max() / 2 + 1) * PINS.one();
const BIASED: u8 = HEAT.max() as u8;

/// So many listed reads gain about what listing a page and revoking it cost, besides the scan.
const READS_PER_BIAS: usize = 16;
/// A clean page that is read only a few times before its eviction should not pay that either.
const READS_PER_CLEAN_BIAS: usize = 3;
/// Readers are counted in steps, so that the scale is seldom written.
const READERS_STEP: usize = 4;

/// Where heat stops being usage, and where it turns into bias.
#[derive(Debug)]
pub(crate) struct HeatScale {
    usage_cap: u8,
    bias_after: Option<u8>,
    /// How far reads raise a clean page and a dirty one. A plain std atomic: any value is safe.
    read_caps: [AtomicU8; 2],
}

impl HeatScale {
    pub(crate) fn new(usage_cap: u8, bias_after: Option<u8>) -> Self {
        let scale = Self { usage_cap, bias_after, read_caps: Default::default() };
        scale.set_readers(0);
        scale
    }

    pub(crate) fn with_usage_cap(&self, cap: u8) -> Self {
        Self::new(cap, self.bias_after)
    }

    /// Ending a bias takes a look at each reader that is awake. A clean page pays that once, before
    /// some I/O. A dirty one is likely to pay again at its next write, and needs a longer run.
    pub(crate) fn set_readers(&self, readers: usize) {
        let scan = readers - readers % READERS_STEP;
        for (cap, reads) in
            self.read_caps.iter().zip([READS_PER_CLEAN_BIAS + scan, READS_PER_BIAS + 2 * scan])
        {
            let heat = self.usage_cap + reads.min(self.bias_after.unwrap_or(0).into()) as u8;
            if cap.load(Relaxed) != heat {
                cap.store(heat, Relaxed);
            }
        }
    }

    #[inline]
    fn read_cap(&self, state: State) -> u8 {
        self.read_caps[usize::from(state.any(DIRTY))].load(Relaxed)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct State(pub(crate) u64);

impl State {
    #[inline]
    pub(crate) const fn any(self, bits: u64) -> bool {
        self.0 & bits != 0
    }

    #[inline]
    #[must_use]
    pub(crate) const fn with(self, bits: u64) -> Self {
        Self(self.0 | bits)
    }

    #[inline]
    #[must_use]
    pub(crate) const fn without(self, bits: u64) -> Self {
        Self(self.0 & !bits)
    }

    #[inline]
    pub(crate) const fn count(self, field: Field) -> u64 {
        (self.0 >> field.shift) & field.max()
    }

    /// One more in `field`, unless it is full.
    #[inline]
    pub(crate) const fn plus(self, field: Field) -> Option<Self> {
        if self.count(field) < field.max() { Some(Self(self.0 + field.one())) } else { None }
    }

    #[inline]
    #[must_use]
    pub(crate) const fn minus(self, field: Field) -> Self {
        debug_assert!(self.count(field) > 0);
        Self(self.0 - field.one())
    }

    #[inline]
    pub(crate) const fn is_biased(self) -> bool {
        self.heat() == BIASED
    }

    pub(crate) const fn has_room_for_reader(self) -> bool {
        !self.any(READERS_FULL)
    }

    /// Whether a reader who has just come may have the page at once.
    #[inline]
    pub(crate) const fn admits_reader(self) -> bool {
        self.0 & (VALID | POISONED | EXCLUSIVE | WRITER_WAITING | STARVING | READERS_FULL) == VALID
    }

    /// Whether a writer who has just come may have the page at once.
    #[inline]
    pub(crate) const fn admits_writer(self) -> bool {
        self.0 & (VALID | POISONED | STARVING) == VALID && self.is_unlatched()
    }

    /// Whether rule 1 allows setting `EXCLUSIVE`.
    #[inline]
    pub(crate) const fn is_unlatched(self) -> bool {
        !self.any(EXCLUSIVE | READERS.mask() | SLOTTED | BIAS_LOCK)
    }

    /// Whether a waiter that has `announced` this is a writer whom only latches in slots keep out.
    pub(crate) const fn awaits_slots(self, announced: u64) -> bool {
        announced & WRITER_WAITING != 0 && self.any(SLOTTED) && !self.any(BIAS_LOCK)
    }

    /// Whether anybody is known to need the frame. Slots may hide more.
    #[inline]
    pub(crate) const fn is_held(self) -> bool {
        self.any(EXCLUSIVE | WRITING | BIAS_LOCK | READERS.mask() | PINS.mask() | WAITERS.mask())
    }

    #[inline]
    pub(crate) fn usage(self, scale: &HeatScale) -> u8 {
        self.heat().min(scale.usage_cap)
    }

    /// Sets usage, which also ends a run of reads and any bias.
    #[inline]
    #[must_use]
    pub(crate) fn with_usage(self, usage: u8, scale: &HeatScale) -> Self {
        self.with_heat(usage.min(scale.usage_cap))
    }

    /// Raises usage.
    #[inline]
    #[must_use]
    fn touched(self, touch: Touch, scale: &HeatScale) -> Self {
        let cap = match touch {
            Touch::Use => scale.usage_cap,
            Touch::Bulk => 1,
            Touch::None => 0,
        };
        if self.heat() < cap { Self(self.0 + HEAT.one()) } else { self }
    }

    /// Counts an access that changes nothing. A long run of them makes the frame biased.
    #[inline]
    #[must_use]
    pub(crate) fn read(self, touch: Touch, scale: &HeatScale) -> Self {
        if touch != Touch::Use {
            self.touched(touch, scale)
        } else if self.heat() < scale.read_cap(self) {
            Self(self.0 + HEAT.one())
        } else if scale.bias_after.is_some()
            && !self.any(EXCLUSIVE | POISONED | BIAS_LOCK | WRITER_WAITING | MANY_PINS)
        {
            std::hint::cold_path();
            self.with_heat(BIASED).with(SLOTTED)
        } else {
            self
        }
    }

    /// Adds a counted reader.
    #[inline]
    #[must_use]
    pub(crate) fn read_latched(self, touch: Touch, scale: &HeatScale) -> Self {
        debug_assert!(self.has_room_for_reader() && !self.any(EXCLUSIVE));
        Self(self.0 + READERS.one()).read(touch, scale)
    }

    /// Takes the write latch, which ends a run of reads.
    #[inline]
    #[must_use]
    pub(crate) fn write_latched(self, touch: Touch, scale: &HeatScale) -> Self {
        debug_assert!(self.is_unlatched());
        let cooled = self.with_usage(self.heat(), scale).touched(touch, scale);
        cooled.with(EXCLUSIVE | DIRTY).without(WRITER_WAITING)
    }

    #[inline]
    const fn heat(self) -> u8 {
        self.count(HEAT) as u8
    }

    #[inline]
    const fn with_heat(self, heat: u8) -> Self {
        self.without(HEAT.mask()).with(heat as u64 * HEAT.one())
    }
}
