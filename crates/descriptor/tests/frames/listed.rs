//! The directory, and the readers that revokers skip.

use numapool_descriptor::{ReadGroup, ReaderRef};

use super::*;

/// Pages 0 and up of one file, each listed, and filled with its number.
struct Listed {
    frames: Arc<Frames>,
    pages: ListedPages,
    reader: Reader,
}

fn page(number: u64) -> PageId {
    PageId::new(PAGE.file(), number).unwrap()
}

impl Listed {
    fn new(partitions: &[u32]) -> Self {
        let (heap, settings) = (Arena::heap(), Settings::new(512).bias_after(Some(0)));
        let arenas: Vec<_> = partitions.iter().map(|&frames| (heap.clone(), frames)).collect();
        let frames = Frames::new(settings, &arenas).unwrap().with_usage_cap(1);
        let frames = Arc::new(frames.with_directory(&heap).unwrap());
        let this = Self {
            pages: ListedPages::new(frames.clone(), PAGE.file(), 500),
            reader: frames.reader(&heap).unwrap(),
            frames,
        };
        let all = (0..partitions.len()).flat_map(|id| this.frames.of(PartitionId::from_index(id)));
        (0..).zip(all).for_each(|(number, frame)| this.load(frame, number));
        this
    }

    fn load(&self, frame: Frame<'_>, number: u64) {
        let mut loading = frame.take_empty().unwrap().assign(page(number), 1);
        loading.bytes_mut().fill(number as u8);
        loading.finish();
        (0..2).for_each(|_| drop(frame.try_read(&self.reader, page(number), Touch::Use)));
    }

    fn frame(&self, slot: u32) -> Frame<'_> {
        self.frames.at(PartitionId::new(0), Slot::new(slot))
    }

    fn read(&self, number: u64) -> Option<ReadLatch<'_>> {
        self.pages.read((&self.reader).into(), number)
    }

    fn age(&self, slot: u32) -> SweepOutcome<'_> {
        self.frame(slot).sweep(|usage| usage.checked_sub(1))
    }
}

#[test]
fn a_listed_page_knows_its_frame_and_takes_only_the_right_hint() {
    let rig = Listed::new(&[3, 0, 1, 5]);
    let ids: Vec<_> = (0..9).map(|number| rig.read(number).unwrap().id()).collect();
    for (number, &id) in (0..).zip(&ids) {
        assert_eq!(rig.frames.get(id).unwrap().page(), Some(page(number)));
        for &hint in &ids {
            let latch = rig.pages.read_in((&rig.reader).into(), number, hint);
            assert_eq!(latch.map(|latch| latch.bytes()[0]), (hint == id).then_some(number as u8));
        }
    }
    assert_eq!(rig.read(0).unwrap().bytes().len(), 500);
    assert!([9, 16, 1 << 40, u64::MAX].iter().all(|&number| rig.read(number).is_none()));
}

#[test]
fn a_hit_at_once_is_held_and_counted_however_its_page_is_found() {
    let rig = Listed::new(&[3]);
    // Three frames have four entries, so page 6 is in the second lap.
    drop(rig.frame(2).sweep(|_| None));
    rig.load(rig.frame(2), 6);
    rig.frame(1).unlist();
    for (slot, number) in [(0, 0), (1, 1), (2, 6)] {
        let (frame, before) = (rig.frame(slot), rig.reader.hits().get());
        let guess = |wanted| (wanted == page(1)).then(|| rig.frame(1).id());
        let hit = || rig.pages.read_at_once((&rig.reader).into(), number, guess);
        // More than a byte of credit, and too few for an unlisted page to be listed again.
        rig.reader.stop_after(if number == 1 { 3 } else { 700 });
        let latch = hit().unwrap();
        assert_eq!((latch.id(), latch.bytes()), (frame.id(), &[number as u8; 500][..]));
        let hits = 1 + std::iter::from_fn(hit).count() as u64;
        assert_eq!(hits, if number == 1 { 3 } else { 700 });
        assert_eq!(rig.reader.hits().get() - before, hits);
        assert!(frame.write_at_once(&rig.reader, page(number)).is_none());
        drop(latch);
        assert!(frame.write_at_once(&rig.reader, page(number)).is_some());
    }
}

#[test]
fn a_wrong_guess_or_a_reader_of_other_frames_gets_nothing() {
    let (rig, other) = (Listed::new(&[2]), Listed::new(&[1]));
    rig.frame(1).unlist();
    for (reader, number, guess) in
        [(&rig.reader, 1, 0), (&other.reader, 1, 1), (&other.reader, 0, 0)]
    {
        let guess = |_| Some(rig.frame(guess).id());
        assert!(rig.pages.read_at_once(reader.into(), number, guess).is_none());
        assert!(reader.is_idle() && reader.hits().get() == 0);
    }
}

#[test]
fn a_latch_that_the_guess_takes_keeps_its_slot() {
    let (rig, mut kept) = (Listed::new(&[2]), None);
    rig.frame(1).unlist();
    drop(rig.pages.read_at_once((&rig.reader).into(), 1, |_| {
        kept = rig.read(0);
        Some(rig.frame(1).id())
    }));
    assert!(kept.is_some() && rig.frame(0).write_at_once(&rig.reader, page(0)).is_none());
}

#[test]
fn a_hit_at_once_on_a_page_without_bias_gives_its_count_back() {
    let rig = Listed::new(&[1]);
    let frame = rig.frame(0);
    let ways: [&dyn Fn(ReadLatch<'_>); 3] = [
        &|latch| assert_eq!(latch.id(), frame.id()),
        &|latch| assert!(latch.try_upgrade().is_ok()),
        &|latch| assert!(latch.into_owned(&rig.reader).is_ok()),
    ];
    for end in ways {
        drop(frame.write_at_once(&rig.reader, PAGE).unwrap());
        drop(rig.age(0));
        let latch = rig.pages.read_at_once((&rig.reader).into(), 0, |_| Some(frame.id())).unwrap();
        assert!(frame.status().is_pinned());
        end(latch);
        assert!(!frame.status().is_pinned() && rig.reader.is_idle());
    }
}

#[test]
fn the_clock_unlists_a_page_so_that_it_learns_of_the_next_use() {
    let rig = Listed::new(&[2]);
    assert!((0..2).all(|slot| matches!(rig.age(slot), SweepOutcome::Spared)));
    assert!(rig.read(0).is_none() && rig.read(1).is_none());
    (0..2).for_each(|_| drop(rig.frame(0).try_read(&rig.reader, page(0), Touch::Use)));
    assert!(rig.read(0).is_some());
    assert!(matches!((rig.age(0), rig.age(1)), (SweepOutcome::Spared, SweepOutcome::Taken(_))));
}

#[test]
fn an_evictor_that_revokes_a_batch_spares_those_that_are_held() {
    let rig = Listed::new(&[4]);
    let (latch, pin) = (rig.read(1), rig.pages.pin((&rig.reader).into(), 2));
    (0..4).for_each(|slot| drop(rig.age(slot)));
    let is_taken = |slot| matches!(rig.age(slot), SweepOutcome::Taken(_));
    assert!(is_taken(0));
    // The same scan counted the pin.
    assert!(rig.frame(2).status().is_pinned());
    assert_eq!([1, 2, 3].map(is_taken), [false, false, true]);
    drop(latch);
    rig.pages.unpin(pin.unwrap());
    assert_eq!([1, 2].map(is_taken), [true, true]);
}

#[test]
fn a_pin_in_a_slot_admits_writers_and_may_end_on_another_thread() {
    let rig = Listed::new(&[1]);
    let pin = rig.pages.pin((&rig.reader).into(), 0).unwrap();
    assert_eq!(rig.pages.pinned_by(&pin), Some(rig.frame(0).id()));
    let write =
        |policy| rig.frame(0).write(&rig.reader, PAGE, Touch::Use, policy, Deadline::NOW).is_ok();
    assert_eq!(
        [PinPolicy::NoPins, PinPolicy::OwnPin, PinPolicy::Any].map(write),
        [false, true, true]
    );
    let pages = &rig.pages;
    std::thread::scope(|scope| drop(scope.spawn(move || pages.unpin(pin))));
    assert!(write(PinPolicy::Nobody));
}

#[test]
fn a_group_has_gaps_for_the_pages_that_are_not_listed() {
    let rig = Listed::new(&[20]);
    drop(rig.age(3));
    let group = ReadGroup::latch(&rig.pages, &rig.reader, &[5, 3, 5, 99, 19]);
    let bytes = [0, 1, 2, 3, 4, 5].map(|index| group.page(index).map(|page| page[0]));
    assert_eq!(bytes, [Some(5), None, Some(5), None, Some(19), None]);
    assert!(rig.frame(5).write_at_once(&rig.reader, page(5)).is_none());
    drop(group);
    assert!(rig.frame(5).write_at_once(&rig.reader, page(5)).is_some());
}

#[test]
fn a_page_whose_entry_was_taken_wins_it_back_by_being_read() {
    let rig = Listed::new(&[2]);
    // Two frames have four entries.
    drop(rig.frame(1).sweep(|_| None));
    rig.load(rig.frame(1), 4);
    assert!(rig.read(0).is_none() && rig.read(4).is_some());
    for _ in 0..2048 {
        drop(rig.frame(0).try_read(&rig.reader, PAGE, Touch::Use).unwrap());
        ReaderRef::from(&rig.reader).count_hits(1);
    }
    assert!(rig.read(0).is_some() && rig.read(4).is_none());
}

#[test]
fn only_idle_readers_that_hold_nothing_fall_asleep_and_a_read_wakes_them() {
    let rig = Listed::new(&[2]);
    let readers: Vec<_> = (0..200).map(|_| rig.frames.reader(&Arena::heap()).unwrap()).collect();
    let read =
        |reader, slot| rig.frame(slot).try_read(reader, page(slot.into()), Touch::Use).unwrap();
    readers.iter().for_each(|reader| drop(read(reader, 1)));
    let held = read(&readers[70], 1);
    let pin = rig.pages.pin((&readers[71]).into(), 1).unwrap();
    for _ in 0..600 {
        (0..2).for_each(|_| drop(read(&readers[199], 0)));
        ReaderRef::from(&readers[199]).count_hits(2);
        drop(rig.frame(0).write_at_once(&rig.reader, PAGE).unwrap());
    }
    let awake = || (0..200).filter(|&index| !readers[index].is_asleep()).collect::<Vec<_>>();
    assert_eq!(awake(), [70, 71, 199]);

    drop(held);
    rig.pages.unpin(pin);
    assert!(rig.pages.read_at_once((&readers[5]).into(), 1, |_| None).is_none());
    let _held = read(&readers[5], 1);
    assert_eq!(awake(), [5, 70, 71, 199]);
    assert!(rig.frame(1).write_at_once(&rig.reader, page(1)).is_none());
}
