//! Which frames of a partition belong to which file.
//!
//! This makes closing a file cost what it has in the pool, and lets an evictor reach its victim's
//! file without touching anything that other nodes write. A frame that passes between two pages
//! of one file stays on its list, so such a miss does no work here.

use std::collections::BTreeMap;
use std::sync::Arc;

use crossbeam_utils::CachePadded;
use numapool_ids::{FileId, Slot};
use numapool_sync::Mutex;
use numapool_sync::atomic::Ordering::Relaxed;

use super::meta::{FrameMeta, NONE};
use crate::file::FileState;

/// A list longer than this part of its partition is slower to walk than the partition is to read.
const WALKABLE_PART: usize = 16;

/// A file, behind a reference count that belongs to one partition.
pub(crate) type FileRef = Arc<Arc<FileState>>;

struct List {
    file: FileRef,
    first: u32,
    len: usize,
}

#[derive(Default)]
pub(crate) struct FileFrames(CachePadded<Mutex<BTreeMap<FileId, List>>>);

/// Each method takes the `meta` of the partition's frames, which holds the links.
impl FileFrames {
    /// Moves a frame that the caller owns to the list of `file`, or off its list.
    #[inline]
    pub(super) fn assign(&self, meta: &[FrameMeta], slot: Slot, file: Option<&Arc<FileState>>) {
        let wanted = file.map_or(NONE, |file| file.id.get());
        let current = meta[slot.get() as usize].list.file.load(Relaxed);
        if current != wanted {
            self.change_list(meta, slot.get(), current, file);
        }
    }

    fn change_list(&self, meta: &[FrameMeta], slot: u32, from: u32, to: Option<&Arc<FileState>>) {
        let this = &meta[slot as usize].list;
        // Dropping a file runs the destructors of its codec and its log, which must not happen under the lock.
        let mut _emptied = None;
        let mut lists = self.0.lock();
        if let Some(list) = lists.get_mut(&FileId::new(from)) {
            let (previous, next) = (this.previous.load(Relaxed), this.next.load(Relaxed));
            match previous {
                NONE => list.first = next,
                _ => meta[previous as usize].list.next.store(next, Relaxed),
            }
            if next != NONE {
                meta[next as usize].list.previous.store(previous, Relaxed);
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
                meta[list.first as usize].list.previous.store(slot, Relaxed);
            }
            (list.first, list.len) = (slot, list.len + 1);
        }
    }

    /// The file with this id, if it has a frame here.
    pub(super) fn file(&self, file: FileId) -> Option<FileRef> {
        self.0.lock().get(&file).map(|list| list.file.clone())
    }

    /// The slots that `file` has, or `None` if they are too many of the `frames` in use to list.
    pub(super) fn slots_of(
        &self,
        meta: &[FrameMeta],
        frames: u64,
        file: FileId,
    ) -> Option<Vec<Slot>> {
        let lists = self.0.lock();
        let Some(list) = lists.get(&file) else { return Some(Vec::new()) };
        let next =
            |&slot: &u32| Some(meta[slot as usize].list.next.load(Relaxed)).filter(|&n| n != NONE);
        (list.len <= frames as usize / WALKABLE_PART)
            .then(|| std::iter::successors(Some(list.first), next).map(Slot::new).collect())
    }

    pub(super) fn count(&self, file: FileId) -> usize {
        self.0.lock().get(&file).map_or(0, |list| list.len)
    }
}
