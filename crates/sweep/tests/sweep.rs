//! The sweep and the ghost list, one thread at a time.
#![cfg(not(loom))]

use std::collections::BTreeSet;

use numapool_arena::Arena;
use numapool_ids::{FileId, PageId, Slot};
use numapool_sweep::{Effort, FreeList, GhostList, Place, Replacement, Source, Sweep, Verdict};

struct Partition {
    sweep: Sweep,
    place: Place,
    usage: Vec<u8>,
    pinned: Option<Slot>,
    visits: u32,
}

impl Partition {
    /// Full, with the last tenth on probation.
    fn new(frames: u32, usage: u8) -> Self {
        let sweep = Sweep::new(frames, Replacement::Probation, 64, &Arena::heap()).unwrap();
        let mut place = Place::default();
        (0..frames).for_each(|slot| sweep.admit(&mut place, Slot::new(slot), false));
        Self { sweep, place, usage: vec![usage; frames as usize], pinned: None, visits: 0 }
    }

    fn evict(&mut self, proven: bool) -> (u32, Source) {
        let visit = |slot: Slot, demand: numapool_sweep::Demand| {
            self.visits += 1;
            match demand.spare(self.usage[slot.index()]) {
                _ if self.pinned == Some(slot) => Verdict::Busy,
                Some(usage) => {
                    self.usage[slot.index()] = usage;
                    Verdict::Spared
                }
                None => Verdict::Taken { frame: slot.get(), evicted: None },
            }
        };
        let victim = self.sweep.evict(&mut self.place, proven, Effort::Quick, visit).unwrap();
        self.usage[victim.frame as usize] = 0;
        (victim.frame, victim.source)
    }

    fn queued(&self) -> Vec<u32> {
        self.sweep.upcoming().map(|(slot, _)| slot.get()).collect()
    }
}

#[test]
fn unused_pages_leave_in_the_order_that_upcoming_shows() {
    let mut partition = Partition::new(100, 0);
    assert_eq!(partition.queued(), (90..100).collect::<Vec<_>>());
    for slot in (90..100).chain(90..95) {
        assert_eq!(partition.evict(false), (slot, Source::Queue));
    }
    assert_eq!(partition.queued()[0], 95);
}

#[test]
fn the_victims_that_are_foreseen_come() {
    let (mut partition, mut foreseen) = (Partition::new(10_000, 0), 0);
    for _ in 0..1000 {
        let early = partition.sweep.likely_later_visits(&partition.place).next();
        partition.evict(false);
        let late = partition.sweep.likely_victim(&partition.place);
        let (taken, _) = partition.evict(false);
        assert!([early, late].iter().flatten().all(|victim| victim.get() == taken));
        foreseen += u32::from(early.is_some() && late.is_some());
    }
    assert!(foreseen > 900, "{foreseen}");
}

#[test]
fn a_used_or_pinned_oldest_page_stays_and_blocks_nothing() {
    let mut partition = Partition::new(100, 0);
    partition.usage[90] = 1;
    partition.pinned = Some(Slot::new(91));
    assert_eq!(partition.evict(false), (0, Source::Hand));
    assert_eq!(partition.evict(false), (1, Source::Hand));
    assert_eq!(partition.queued(), [92, 93, 94, 95, 96, 97, 98, 99, 0, 1]);
}

#[test]
fn one_hit_just_after_the_load_proves_nothing() {
    let mut partition = Partition::new(400, 0);
    for _ in 0..200 {
        let (slot, source) = partition.evict(false);
        assert_eq!(source, Source::Queue);
        partition.usage[slot as usize] = 1;
    }
}

#[test]
fn other_pages_age_while_the_queue_supplies_every_victim() {
    let mut partition = Partition::new(100, 0);
    partition.usage[..90].fill(2);
    (0..4000).for_each(|_| assert_eq!(partition.evict(false).1, Source::Queue));
    assert_eq!(partition.usage, [0; 100]);
}

#[test]
fn the_queue_drains_while_only_proven_pages_arrive() {
    let mut partition = Partition::new(100, 0);
    (0..200).for_each(|_| assert_eq!(partition.evict(true).1, Source::Hand));
    assert_eq!(partition.queued(), [0; 0]);
}

#[test]
fn ghost_hits_move_the_length_of_the_queue_within_bounds() {
    let mut partition = Partition::new(100, 0);
    for (source, len) in [(Source::Queue, 50), (Source::Hand, 5), (Source::Queue, 50)] {
        (0..100).for_each(|_| partition.sweep.note_ghost_hit(source));
        (0..100).for_each(|_| _ = partition.evict(false));
        let mut queued = partition.queued();
        queued.sort_unstable();
        queued.dedup();
        assert_eq!((partition.sweep.queue_len(), queued.len() as u32), (len, len));
    }
}

#[test]
fn an_allocation_is_bounded_when_every_frame_is_hot() {
    let mut partition = Partition::new(100_000, Replacement::Probation.usage_cap());
    partition.evict(false);
    assert!(partition.visits < 70, "{}", partition.visits);
}

#[test]
fn an_allocation_is_bounded_where_the_hand_meets_a_run_of_queued_frames() {
    let mut partition = Partition::new(20_000, 0);
    for _ in 0..20_000 {
        let before = partition.sweep.hand().tickets();
        partition.evict(true);
        assert!(partition.sweep.hand().tickets() - before <= 320);
    }
}

#[test]
fn a_crowded_ghost_list_forgets_adjacent_pages_together() {
    let page = |n: u64| PageId::new(FileId::new(3), n).unwrap();
    let ghosts = GhostList::new(8192, 12, &Arena::heap()).unwrap();
    (0..16_384).for_each(|n| ghosts.insert(page(n), 0, n / 256));
    let known: Vec<_> = (0..16_384).map(|n| ghosts.take(page(n)).is_some()).collect();
    assert!((7000..=8192).contains(&known.iter().filter(|&&known| known).count()));
    // Pages with a luck of their own would make some 7,000.
    let stretches = known.chunk_by(bool::eq).count();
    assert!(stretches < 1000, "{stretches}");
}

#[test]
fn the_ghost_list_keeps_most_pages_with_their_notes_and_invents_few() {
    for stride in [1, 4096, 1 << 20] {
        let page = |n: u64| PageId::new(FileId::new(3), n * stride).unwrap();
        let ghosts = GhostList::new(8192, 12, &Arena::heap()).unwrap();
        (0..4096).for_each(|n| ghosts.insert(page(n), n as u32, n));
        assert!((4096..40_960).filter_map(|n| ghosts.take(page(n))).count() <= 2);
        let kept = (0..4096).filter(|&n| ghosts.take(page(n)) == Some(n as u32)).count();
        assert!(kept > 3850, "{kept} at stride {stride}");
        assert!((0..4096).all(|n| ghosts.take(page(n)).is_none()), "taking forgets");
    }
}

#[test]
fn names_round_trip() {
    for &rule in Replacement::ALL {
        assert_eq!(rule.to_string().to_uppercase().parse(), Ok(rule));
    }
    assert!("lru".parse::<Replacement>().unwrap_err().to_string().contains("\"lru\""));
}

#[test]
fn the_free_list_agrees_with_a_set() {
    const FRAMES: u32 = 200;
    let list = FreeList::new(FRAMES, &Arena::heap()).unwrap();
    let (mut empty, mut limit) = (BTreeSet::from_iter(0..FRAMES), FRAMES);
    let mut random = fastrand::Rng::with_seed(20);
    for _ in 0..50_000 {
        let number = random.u32(0..FRAMES);
        match random.u8(..40) {
            0 => {
                limit = number + 1;
                list.set_limit(limit, |_, _| ());
            }
            1..20 => {
                let lowest = empty.range(..number.min(limit)).next().copied();
                assert_eq!(list.pop_below(number, |_| ()).map(Slot::get), lowest);
                lowest.inspect(|slot| _ = empty.remove(slot));
            }
            _ if empty.insert(number) => list.push(Slot::new(number), |_| ()),
            _ => {}
        }
        assert_eq!(list.len() as usize, empty.range(..limit).count());
        let last_used = (limit..FRAMES).rfind(|slot| !empty.contains(slot));
        assert_eq!(list.retired_from(FRAMES), last_used.map_or(limit, |slot| slot + 1));
    }
}
