//! Empty frames coming and going while threads allocate.
#![cfg(loom)]

use std::sync::Arc;

use numapool_allocator::{Allocator, Demand, Frames, Settings, Verdict, Wish};
use numapool_arena::Arena;
use numapool_ids::{FileId, NodeRank, PageId, PartitionId, Slot};

/// Frames that are all pinned, so that only an empty one can be had.
struct Pinned;

impl Frames for Pinned {
    type Frame = ();

    fn take_empty(&mut self, _: PartitionId, _: Slot) {}

    fn visit(&mut self, _: PartitionId, _: Slot, _: Demand) -> Verdict<()> {
        Verdict::Busy
    }
}

fn take(allocator: &Allocator) -> Option<PartitionId> {
    let page = PageId::new(FileId::new(0), 0).unwrap();
    let cursor = &mut allocator.cursor(NodeRank::new(0));
    Some(allocator.allocate(cursor, page, Wish::Balanced, &mut Pinned)?.partition)
}

#[test]
fn the_count_of_nonempty_lists_never_hides_an_empty_frame() {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(2);
    builder.check(|| {
        let (layout, heap) = ([(NodeRank::new(0), 1); 2], Arena::heap());
        let allocator =
            Allocator::new(&Settings::default(), &layout, &[vec![10]], &|_| Arena::heap(), &heap);
        let allocator = Arc::new(allocator.unwrap());
        let first = take(&allocator).unwrap();
        let releaser = loom::thread::spawn({
            let allocator = allocator.clone();
            move || allocator.release(first, Slot::new(0))
        });
        let mut taken = vec![take(&allocator).expect("one frame was empty all along")];
        taken.extend(take(&allocator));
        releaser.join().unwrap();
        taken.extend(std::iter::from_fn(|| take(&allocator)));
        taken.sort_unstable();
        assert_eq!(taken, [0, 1].map(PartitionId::new));
    });
}
