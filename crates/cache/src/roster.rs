//! Which frames of a partition belong to which file.
//!
//! This makes closing a file cost what it has in the pool, and lets an evictor reach its victim's
//! file without touching anything that other nodes write. A frame that passes between two pages
//! of one file stays on its list, so such a miss does no work here.

use std::collections::BTreeMap;
use std::sync::Arc;

use crossbeam_utils::CachePadded;
use numapool_descriptor::Frame;
use numapool_ids::{FileId, PageId, Slot};
use numapool_sync::Mutex;
use numapool_sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::Cache;
use crate::cold::Partition;
use crate::file::FileState;

const NONE: u32 = u32::MAX;

/// A list longer than this part of its partition is slower to walk than the partition is to read.
const WALKABLE_PART: usize = 16;

/// A frame's place on a list. The links change under the roster's lock.
pub(crate) struct Membership {
    /// Changed only by the frame's exclusive owner.
    file: AtomicU32,
    previous: AtomicU32,
    next: AtomicU32,
}

impl Default for Membership {
    fn default() -> Self {
        let none = || AtomicU32::new(NONE);
        Self { file: none(), previous: none(), next: none() }
    }
}

/// A file, behind a reference count that belongs to one partition.
pub(crate) type Member = Arc<Arc<FileState>>;

struct List {
    file: Member,
    first: u32,
    len: usize,
}

#[derive(Default)]
pub(crate) struct Roster(CachePadded<Mutex<BTreeMap<FileId, List>>>);

impl Partition {
    /// Moves a frame that the caller owns to the list of `file`, or off its list.
    #[inline]
    pub(crate) fn enrol(&self, slot: Slot, file: Option<&Arc<FileState>>) {
        let wanted = file.map_or(NONE, |file| file.id.get());
        let current = self.membership(slot.get()).file.load(Relaxed);
        if current != wanted {
            self.change_list(slot.get(), current, file);
        }
    }

    fn change_list(&self, slot: u32, from: u32, to: Option<&Arc<FileState>>) {
        let this = self.membership(slot);
        // Dropping a file runs its store's destructor, which must not happen under the lock.
        let mut _emptied = None;
        let mut lists = self.roster.0.lock();
        if let Some(list) = lists.get_mut(&FileId::new(from)) {
            let (previous, next) = (this.previous.load(Relaxed), this.next.load(Relaxed));
            match previous {
                NONE => list.first = next,
                _ => self.membership(previous).next.store(next, Relaxed),
            }
            if next != NONE {
                self.membership(next).previous.store(previous, Relaxed);
            }
            list.len -= 1;
            if list.len == 0 {
                _emptied = lists.remove(&FileId::new(from));
            }
        }
        this.file.store(to.map_or(NONE, |file| file.id.get()), Relaxed);
        if let Some(file) = to {
            let empty = || List { file: Arc::new(file.clone()), first: NONE, len: 0 };
            let list = lists.entry(file.id).or_insert_with(empty);
            this.previous.store(NONE, Relaxed);
            this.next.store(list.first, Relaxed);
            if list.first != NONE {
                self.membership(list.first).previous.store(slot, Relaxed);
            }
            (list.first, list.len) = (slot, list.len + 1);
        }
    }

    /// The file with this id, if it has a frame here.
    pub(crate) fn member(&self, file: FileId) -> Option<Member> {
        self.roster.0.lock().get(&file).map(|list| list.file.clone())
    }

    /// The slots that `file` has, or `None` if they are too many to list.
    fn slots_of(&self, file: FileId) -> Option<Vec<Slot>> {
        let lists = self.roster.0.lock();
        let Some(list) = lists.get(&file) else { return Some(Vec::new()) };
        let next =
            |&slot: &u32| Some(self.membership(slot).next.load(Relaxed)).filter(|&n| n != NONE);
        (list.len <= self.cold.len() / WALKABLE_PART)
            .then(|| std::iter::successors(Some(list.first), next).map(Slot::new).collect())
    }

    fn membership(&self, slot: u32) -> &Membership {
        &self.cold[slot as usize].membership
    }
}

impl Cache {
    /// How many frames `file` has in each partition.
    pub(crate) fn frame_counts(&self, file: FileId) -> impl Iterator<Item = usize> {
        self.partitions
            .iter()
            .map(move |part| part.roster.0.lock().get(&file).map_or(0, |list| list.len))
    }

    /// At least every page of `file` that had a frame throughout the call.
    pub(crate) fn pages_of(&self, file: FileId) -> Vec<(PageId, Frame<'_>)> {
        let mut found = Vec::new();
        let mut consider = |frame| {
            found.extend(
                Frame::page(frame).filter(|page| page.file() == file).map(|page| (page, frame)),
            );
        };
        for id in self.partition_ids() {
            match self.partitions[id.index()].slots_of(file) {
                Some(slots) => {
                    slots.into_iter().for_each(|slot| consider(self.frames.at(id, slot)))
                }
                None => self.frames.of(id).for_each(&mut consider),
            }
        }
        found
    }
}
