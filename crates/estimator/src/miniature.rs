//! A cache of page ids alone.

use std::collections::HashMap;

use numapool_allocator::{
    Allocator, Arena, Cursor, Demand, Frames, NodeRank, PageId, PartitionId, Replacement, Settings,
    Slot, Verdict, Wish,
};

/// How a page was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Request {
    /// So that it takes a frame if it has none, and counts as used if it has.
    Ordinary,
    /// By bulk work in frames of its own, which displaces no other page.
    Bulk,
}

#[derive(Debug)]
pub(crate) struct Miniature {
    allocator: Allocator,
    cursor: Cursor,
    slots: HashMap<PageId, Slot>,
    /// Each frame's page and its usage.
    frames: Vec<Option<(PageId, u8)>>,
    pub(crate) misses: u64,
}

impl Miniature {
    pub(crate) fn new(frames: u32, replacement: Replacement) -> Self {
        let (node, heap) = (NodeRank::new(0), Arena::heap());
        let settings = Settings::default().replacement(replacement);
        let allocator =
            Allocator::new(&settings, &[(node, frames)], &[vec![10]], &|_| Arena::heap(), &heap)
                .expect("one small partition can be made");
        let (cursor, frames) = (allocator.cursor(node), vec![None; frames as usize]);
        Self { allocator, cursor, slots: HashMap::new(), frames, misses: 0 }
    }

    /// Tells whether the page is now at the highest usage. `aged` hears of those that cease to be.
    pub(crate) fn play(
        &mut self,
        page: PageId,
        request: Request,
        aged: impl FnMut(PageId),
    ) -> bool {
        let cap = self.allocator.usage_cap();
        if let Some((_, usage)) =
            self.slots.get(&page).and_then(|slot| self.frames[slot.index()].as_mut())
        {
            *usage += u8::from(*usage < if request == Request::Bulk { 1 } else { cap });
            return *usage == cap;
        }
        self.misses += 1;
        if request == Request::Ordinary {
            let mut visitor = Visitor { frames: &mut self.frames, aged };
            let grant =
                self.allocator.allocate(&mut self.cursor, page, Wish::Balanced, &mut visitor);
            let grant = grant.expect("no frame is ever busy");
            if let Some((evicted, _)) =
                self.frames[grant.frame.index()].replace((page, grant.usage))
            {
                self.slots.remove(&evicted);
            }
            self.slots.insert(page, grant.frame);
        }
        false
    }

    pub(crate) fn forget(&mut self, is_gone: impl Fn(PageId) -> bool) {
        for (_, slot) in self.slots.extract_if(|&page, _| is_gone(page)) {
            self.frames[slot.index()] = None;
            self.allocator.release(PartitionId::new(0), slot);
        }
    }
}

struct Visitor<'a, F> {
    frames: &'a mut [Option<(PageId, u8)>],
    aged: F,
}

impl<F: FnMut(PageId)> Frames for Visitor<'_, F> {
    type Frame = Slot;

    fn take_empty(&mut self, _: PartitionId, slot: Slot) -> Slot {
        slot
    }

    fn visit(&mut self, _: PartitionId, slot: Slot, demand: Demand) -> Verdict<Slot> {
        let Some((page, usage)) = &mut self.frames[slot.index()] else { return Verdict::Busy };
        (self.aged)(*page);
        match demand.spare(*usage) {
            Some(left) => {
                *usage = left;
                Verdict::Spared
            }
            None => Verdict::Taken { frame: slot, evicted: Some(*page) },
        }
    }
}
