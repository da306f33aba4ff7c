//! Each thread's record, in groups on its own node.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use crossbeam_utils::CachePadded;
use numapool_allocator::{Allocator, Cursor};
use numapool_arena::{Arena, OutOfRoom, Placed, Shared};
use numapool_descriptor::{Frames, Reader, ReaderRef};
use numapool_ids::NodeRank;
use numapool_mover::Sampler;
use numapool_store::AlignedBytes;
use numapool_sync::Mutex;

use super::counters::{Counter, Counters, Counts};
use crate::error::{Error, ErrorKind, Result};
use crate::host::Host;

/// A node's records are mapped so many at a time, and each time twice as many.
const FIRST_RECORDS: usize = 16;

/// The offsets that caches take in turn.
const STAGGERS: usize = 4;

const RECORD_BYTES: usize = Arena::room_for::<CachePadded<Private>>(1)
    + Arena::room_for::<CachePadded<Counters>>(1)
    + Reader::BYTES;

/// The ways to what a thread writes, all of which lives on its node.
struct Record {
    reader: Reader,
    counters: Shared<CachePadded<Counters>>,
    private: Placed<CachePadded<Private>>,
}

struct Private {
    /// Where it allocates: where it lives, unless its thread has moved.
    node: Cell<NodeRank>,
    cursor: RefCell<Option<Cursor>>,
    sampler: RefCell<Sampler>,
    staging: Cell<AlignedBytes>,
}

#[derive(Default)]
struct Group {
    idle: Vec<Record>,
    /// Of every record, idle or not.
    counters: Vec<Shared<CachePadded<Counters>>>,
    /// Of the I/O threads, which have no records.
    io_counts: Counts,
    /// Where the next records go, and how many more fit there.
    room: Option<(Arena, usize)>,
}

/// The records of all threads, by node.
pub(crate) struct Workers {
    groups: Box<[Arc<Mutex<Group>>]>,
    host: Arc<dyn Host>,
    /// Each mapping begins with a gap of so many records. Were a thread's at the same
    /// offset of a page in each cache, the CPU would take a load from one for a store to another.
    stagger: usize,
}

/// One thread's record: its reader slots, counters, node and allocation budget.
///
/// Dropped, it is kept for the next thread on that node. It may outlive its cache.
pub struct Worker {
    /// `None` only while it is dropped.
    record: Option<Record>,
    group: Weak<Mutex<Group>>,
}

/// All that a hit needs of a [`Worker`], in one pointer.
#[derive(Clone, Copy, Debug)]
pub struct WorkerRef<'w>(pub(crate) ReaderRef<'w>);

impl<'w> WorkerRef<'w> {
    /// Its reader, unless its next hit is to be sampled.
    #[inline(always)]
    pub(crate) fn unless_stopped(self) -> Option<ReaderRef<'w>> {
        (!self.0.has_stopped()).then_some(self.0)
    }
}

impl<'w> From<&'w Worker> for WorkerRef<'w> {
    #[inline]
    fn from(worker: &'w Worker) -> Self {
        Self(worker.reader().into())
    }
}

/// Where a thread counts its writes and syncs.
#[derive(Clone, Copy)]
pub(crate) enum Tally<'w> {
    Own(&'w Worker),
    /// For an I/O thread, which needs no record.
    OfNode(&'w Workers, NodeRank),
}

impl Tally<'_> {
    pub(crate) fn count(self, counter: Counter, amount: u64) {
        match self {
            Self::Own(worker) => worker.count(counter, amount),
            Self::OfNode(workers, node) => {
                workers.groups[node.index()].lock().io_counts.increase(counter, amount);
            }
        }
    }
}

/// The workers of one node.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct WorkerGroup {
    /// Their node.
    pub node: NodeRank,
    /// The records that a thread has now.
    pub active: usize,
    /// Those and the ones that wait to be reused.
    pub records: usize,
    /// What they and the threads before them have counted.
    pub counts: Counts,
}

impl Workers {
    pub(crate) fn new(nodes: usize, host: Arc<dyn Host>) -> Self {
        static CACHES: AtomicUsize = AtomicUsize::new(0);
        let stagger = CACHES.fetch_add(1, Ordering::Relaxed) % STAGGERS;
        Self { groups: (0..nodes).map(|_| Arc::default()).collect(), host, stagger }
    }

    pub(crate) fn nodes(&self) -> usize {
        self.groups.len()
    }

    pub(crate) fn take(&self, node: NodeRank, frames: &Frames) -> Result<Worker> {
        let unknown =
            || Error::new(ErrorKind::Config, format!("the cache has no node of rank {node}"));
        let shared = self.groups.get(node.index()).ok_or_else(unknown)?;
        let mut group = shared.lock();
        // A guard can outlive its worker, and its slot is not another thread's to answer for.
        let record = match group.idle.iter().rposition(|record| record.reader.is_idle()) {
            Some(index) => group.idle.swap_remove(index),
            None => self.new_record(&mut group, node, frames).map_err(Error::out_of_room)?,
        };
        let worker = Worker { record: Some(record), group: Arc::downgrade(shared) };
        worker.move_to(node);
        Ok(worker)
    }

    fn new_record(
        &self,
        group: &mut Group,
        node: NodeRank,
        frames: &Frames,
    ) -> Result<Record, OutOfRoom> {
        let (arena, left) = match group.room.take() {
            Some(room @ (_, 1..)) => room,
            _ => self.map_records(node, group.counters.len().max(FIRST_RECORDS))?,
        };
        let reader = frames.reader(&arena)?;
        let counters = arena.value(CachePadded::new(Counters::new(reader.hits())))?.share();
        let sampler = Sampler::new(node.get() << 16 ^ group.counters.len() as u32).into();
        if self.nodes() > 1 {
            reader.stop_after(0);
        }
        let private = Private {
            node: Cell::new(node),
            cursor: RefCell::default(),
            sampler,
            staging: Cell::default(),
        };
        let record = Record {
            reader,
            counters: counters.clone(),
            private: arena.value(CachePadded::new(private))?,
        };
        group.counters.push(counters);
        group.room = Some((arena, left - 1));
        Ok(record)
    }

    fn map_records(&self, node: NodeRank, records: usize) -> Result<(Arena, usize), OutOfRoom> {
        let arena = self.host.arena(node, (self.stagger + records) * RECORD_BYTES);
        arena.slice(self.stagger * RECORD_BYTES, |_| 0_u8)?;
        Ok((arena, records))
    }

    pub(crate) fn groups(&self) -> Vec<WorkerGroup> {
        let describe = |(rank, group): (usize, &Arc<Mutex<Group>>)| {
            let group = group.lock();
            WorkerGroup {
                node: NodeRank::from_index(rank),
                active: group.counters.len() - group.idle.len(),
                records: group.counters.len(),
                counts: group.counters.iter().fold(group.io_counts, |sum, one| sum + one.read()),
            }
        };
        self.groups.iter().enumerate().map(describe).collect()
    }
}

impl Worker {
    /// The node where it is at home.
    #[inline]
    pub fn node(&self) -> NodeRank {
        self.record().private.node.get()
    }

    /// Makes it allocate from `node`, a node of its cache. The record itself stays where it is:
    /// take a new worker once this one [is idle](Self::is_idle).
    pub fn move_to(&self, node: NodeRank) {
        self.record().private.node.set(node);
    }

    /// What this record has counted, for this thread and those that had it before.
    pub fn counts(&self) -> Counts {
        self.record().counters.read()
    }

    /// One of those counts.
    #[inline]
    pub fn count_of(&self, counter: Counter) -> u64 {
        self.record().counters.get(counter)
    }

    /// How many frames this record has been given, by the allocator or by a ring.
    #[inline]
    pub fn allocations(&self) -> u64 {
        self.count_of(Counter::Misses)
    }

    /// Whether its thread holds no guard that was taken with it.
    pub fn is_idle(&self) -> bool {
        self.reader().is_idle()
    }

    #[inline]
    pub(crate) fn reader(&self) -> &Reader {
        &self.record().reader
    }

    /// Its node, or the first one in another cache, which may not have that node.
    #[inline]
    pub(crate) fn node_in(&self, frames: &Frames) -> NodeRank {
        if ReaderRef::from(self.reader()).is_of(frames) { self.node() } else { NodeRank::new(0) }
    }

    #[inline]
    pub(crate) fn count(&self, counter: Counter, amount: u64) {
        match counter {
            Counter::Hits => ReaderRef::from(self.reader()).count_hits(amount),
            _ => self.record().counters.add(counter, amount),
        }
    }

    #[inline]
    pub(crate) fn with_cursor<T>(
        &self,
        (frames, allocator): (&Frames, &Allocator),
        work: impl FnOnce(&mut Cursor) -> T,
    ) -> T {
        // A cursor holds places in its own cache's partitions. It is in use already if a store or
        // a log has called back into the cache.
        let is_own = ReaderRef::from(self.reader()).is_of(frames);
        let mut kept = self.record().private.cursor.try_borrow_mut().ok().filter(|_| is_own);
        let (node, mut passing) = (self.node_in(frames), None);
        let cursor = kept.as_deref_mut().unwrap_or(&mut passing);
        if cursor.as_ref().is_none_or(|cursor| cursor.node() != node) {
            *cursor = Some(allocator.cursor(node));
        }
        work(cursor.as_mut().expect("it was just made"))
    }

    /// The hits that may come before the next sample. At 0 the fast paths decline. On one node it
    /// never gets there.
    #[inline]
    pub(crate) fn hits_until_sample(&self) -> u64 {
        ReaderRef::from(self.reader()).hits_left()
    }

    /// Lets `work` take a sample, and then sets the next.
    pub(crate) fn with_sampler<T>(&self, work: impl FnOnce(&mut Sampler) -> T) -> T {
        let sampler = &mut *self.record().private.sampler.borrow_mut();
        let outcome = work(sampler);
        self.reader().stop_after(sampler.gap().into());
        outcome
    }

    /// A buffer that is kept between writes.
    pub(crate) fn staging(&self) -> &Cell<AlignedBytes> {
        &self.record().private.staging
    }

    #[inline]
    fn record(&self) -> &Record {
        self.record.as_ref().expect("a worker has its record until it is dropped")
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if let Some(group) = self.group.upgrade() {
            group.lock().idle.extend(self.record.take());
        }
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Worker(node rank {})", self.node())
    }
}

static_assertions::assert_impl_all!(Worker: Send);
static_assertions::assert_not_impl_any!(Worker: Sync);
