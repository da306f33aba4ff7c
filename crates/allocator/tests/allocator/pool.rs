//! The least cache that can use an allocator.

use std::collections::HashMap;
use std::ops::Range;

use numapool_allocator::{Allocator, Cursor, Demand, Frames, Grant, Settings, Verdict, Wish};
use numapool_arena::Arena;
use numapool_ids::{FileId, NodeRank, PageId, PartitionId, Slot};

pub(crate) type Place = (PartitionId, Slot);

#[derive(Default)]
pub(crate) struct Map {
    pub(crate) places: HashMap<u64, Place>,
    pages: HashMap<Place, (u64, u8)>,
    pub(crate) pinned: Range<u64>,
    /// Whether other threads use every page as fast as it ages.
    pub(crate) always_hot: bool,
}

fn id(page: u64) -> PageId {
    PageId::new(FileId::new(0), page).unwrap()
}

impl Frames for Map {
    type Frame = Place;

    fn take_empty(&mut self, partition: PartitionId, slot: Slot) -> Place {
        assert!(!self.pages.contains_key(&(partition, slot)));
        (partition, slot)
    }

    fn visit(&mut self, partition: PartitionId, slot: Slot, demand: Demand) -> Verdict<Place> {
        let frame = (partition, slot);
        let held = self.pages.get_mut(&frame).filter(|(page, _)| !self.pinned.contains(page));
        let Some((page, usage)) = held else { return Verdict::Busy };
        if let Some(left) = demand.spare(if self.always_hot { 7 } else { *usage }) {
            *usage = left;
            return Verdict::Spared;
        }
        self.places.remove(page);
        Verdict::Taken { frame, evicted: Some(id(*page)) }
    }
}

pub(crate) struct Pool {
    pub(crate) allocator: Allocator,
    pub(crate) map: Map,
    pub(crate) cursor: Cursor,
    pub(crate) wish: Wish,
}

impl Pool {
    /// Partitions as (node, frames), on three nodes in a line. The thread is on node 0.
    pub(crate) fn new(settings: Settings, partitions: &[(u32, u32)]) -> Self {
        let layout: Vec<_> =
            partitions.iter().map(|&(node, frames)| (NodeRank::new(node), frames)).collect();
        let distances = [vec![10, 31, 16], vec![31, 10, 16], vec![16, 16, 10]];
        let allocator =
            Allocator::new(&settings, &layout, &distances, &|_| Arena::heap(), &Arena::heap())
                .unwrap();
        let cursor = allocator.cursor(NodeRank::new(0));
        Self { allocator, map: Map::default(), cursor, wish: Wish::Balanced }
    }

    pub(crate) fn load(&mut self, page: u64) -> Option<Grant<Place>> {
        let grant =
            self.allocator.allocate(&mut self.cursor, id(page), self.wish, &mut self.map)?;
        self.map.places.insert(page, grant.frame);
        self.map.pages.insert(grant.frame, (page, grant.usage));
        Some(grant)
    }

    /// Uses the pages in turn, and counts the misses.
    pub(crate) fn misses(&mut self, pages: impl IntoIterator<Item = u64>) -> usize {
        let missed = |&page: &u64| {
            let Some(place) = self.map.places.get(&page) else {
                self.load(page).expect("a frame is free");
                return true;
            };
            let (_, usage) = self.map.pages.get_mut(place).unwrap();
            *usage = self.allocator.usage_cap().min(*usage + 1);
            false
        };
        pages.into_iter().filter(missed).count()
    }

    /// Loads new pages, and counts them by partition.
    pub(crate) fn spread_of(&mut self, pages: Range<u64>) -> Vec<u32> {
        let mut counts = vec![0; self.allocator.partition_count()];
        pages.for_each(|page| counts[self.load(page).unwrap().partition.index()] += 1);
        counts
    }

    pub(crate) fn discard(&mut self, page: u64) -> Place {
        let place = self.map.places.remove(&page).unwrap();
        self.map.pages.remove(&place);
        self.allocator.release(place.0, place.1);
        place
    }
}
