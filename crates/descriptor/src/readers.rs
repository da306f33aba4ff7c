//! All the readers of one set of frames, and which of them a revoker must look at.
//!
//! A reader that counts no hit for a while is put to sleep, and revokers skip it until it next
//! wants a slot. So threads that are idle or have ended cost a bit each.

use std::cell::Cell;
use std::sync::{Arc, OnceLock};

use crossbeam_utils::CachePadded;
use numapool_arena::{Arena, OutOfRoom, Shared};
use numapool_sync::atomic::AtomicU64;
use numapool_sync::atomic::Ordering::{Relaxed, SeqCst};
use numapool_sync::seq_cst_pair;

use crate::registry::Registry;
use crate::slots::{Identity, Record};

const GROUP: usize = if cfg!(loom) { 2 } else { 64 };

/// A thread looks for idle readers once in so many scans. Waking costs a reader about as much as
/// it costs a few scans to look at it. A prime, so that pools which take turns each get theirs.
const SCANS_PER_REST: u32 = 251;

pub(crate) type SharedRecord = Shared<CachePadded<Record>>;

struct Group {
    /// The index of its first reader.
    first: usize,
    awake: AtomicU64,
    records: [OnceLock<SharedRecord>; GROUP],
}

impl Group {
    fn record(&self, bit: usize) -> &Record {
        self.records[bit].get().expect("a reader is in its group before it wakes")
    }

    /// The revoker's read in rule 4.
    fn awake(&self) -> impl Iterator<Item = &Record> {
        ones(self.awake.load(SeqCst)).map(|bit| self.record(bit))
    }
}

/// It never lets go of a record (rule 7).
#[derive(Default)]
pub(crate) struct Readers {
    groups: Registry<Group>,
    /// Every record, for owned latches to keep alive. The plain std lock keeps registrations apart.
    pub(crate) records: Arc<std::sync::Mutex<Vec<SharedRecord>>>,
}

impl Readers {
    /// Adds a reader, which is asleep.
    pub(crate) fn register(&self, of: Identity, arena: &Arena) -> Result<SharedRecord, OutOfRoom> {
        let mut records = self.records.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        let count = records.len();
        let record = arena.value(CachePadded::new(Record::new(of, count)))?.share();
        if count.is_multiple_of(GROUP) {
            let records = std::array::from_fn(|_| OnceLock::new());
            self.groups.push(Group { first: count, awake: AtomicU64::new(0), records });
        }
        let (group, bit) = self.place_of(&record);
        group.records[bit].get_or_init(|| record.clone());
        records.push(record.clone());
        Ok(record)
    }

    /// Every reader that may hold a frame in a slot.
    pub(crate) fn awake(&self) -> impl Iterator<Item = &Record> {
        self.groups.iter().flat_map(Group::awake)
    }

    pub(crate) fn count_awake(&self) -> usize {
        self.groups.iter().map(|group| group.awake.load(Relaxed).count_ones() as usize).sum()
    }

    /// For the thread that has `record`, before it publishes a slot.
    #[inline]
    pub(crate) fn keep_awake(&self, record: &Record) {
        if record.presence.is_asleep() {
            self.wake(record);
        }
    }

    #[cold]
    fn wake(&self, record: &Record) {
        let (group, bit) = self.place_of(record);
        group.awake.fetch_or(1 << bit, SeqCst);
        seq_cst_pair();
        record.presence.wake(record.of);
    }

    /// Counts a scan of the slots by this thread, and tells whether a [`rest`](Self::rest) is due.
    pub(crate) fn is_rest_due() -> bool {
        thread_local!(static SCANS: Cell<u32> = const { Cell::new(0) });
        // A model calls for a rest when it wants one.
        !cfg!(loom) && SCANS.replace((SCANS.get() + 1) % SCANS_PER_REST) == 0
    }

    /// Puts to sleep the readers that hold nothing, and have counted no hit since the last call.
    #[cold]
    pub(crate) fn rest(&self) {
        for record in self.awake() {
            let hits = record.hits.get();
            if record.hits_seen.swap(hits, Relaxed) != hits
                || !record.presence.make_drowsy(record.of)
            {
                continue;
            }
            if record.uncounted().next().is_some() {
                record.presence.wake(record.of);
            } else {
                let (group, bit) = self.place_of(record);
                group.awake.fetch_and(!(1 << bit), SeqCst);
                record.presence.sleep();
            }
        }
    }

    fn place_of(&self, record: &Record) -> (&Group, usize) {
        let bit = record.index % GROUP;
        let group = self.groups.iter().find(|group| group.first + bit == record.index);
        (group.expect("a reader has its group"), bit)
    }
}

/// The positions of the bits that are set in `word`.
pub(crate) fn ones(word: u64) -> impl Iterator<Item = usize> {
    let rest = |word: &u64| Some(word & word.wrapping_sub(1));
    let words = std::iter::successors(Some(word), rest).take_while(|&word| word != 0);
    words.map(|word| word.trailing_zeros() as usize)
}
