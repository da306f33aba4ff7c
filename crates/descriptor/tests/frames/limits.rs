//! Counts at their limits, with forgotten handles.

use std::mem::forget;

use super::*;

#[test]
fn forgotten_read_latches_fill_their_count_and_no_other() {
    for (bias_after, in_slots) in [(None, 0), (Some(0), 16)] {
        let rig = Rig::new(bias_after);
        let reader = rig.reader();
        let latches = std::iter::from_fn(|| rig.try_read(&reader).map(forget));
        assert_eq!(latches.take(1 << 20).count(), (1 << 17) + in_slots);
        assert_eq!(rig.read(&reader, Deadline::NEVER).err(), Some(LatchError::TooManyHolders));

        let other = rig.reader();
        assert_eq!(rig.write(&other, Deadline::NOW).err(), Some(LatchError::Busy));
        assert_eq!(rig.read(&other, Deadline::NEVER).err(), Some(LatchError::TooManyHolders));
        assert!(matches!(rig.evict(), SweepOutcome::Busy));
        let pins = std::iter::from_fn(|| rig.frame().pin(PAGE, Touch::Use, Deadline::NOW).ok());
        assert_eq!(pins.take(1 << 20).map(forget).count(), 65_535);
    }
}

#[test]
fn forgotten_pins_fill_their_count_and_latches_still_work() {
    for rig in BIASES.map(Rig::new) {
        let reader = rig.reader();
        let in_slots = std::iter::from_fn(|| rig.1.pin((&reader).into(), 0).map(forget)).count();
        let pin = || rig.frame().pin(PAGE, Touch::Use, Deadline::NEVER);
        (in_slots..65_535).for_each(|_| forget(pin().unwrap()));
        assert_eq!(pin().err(), Some(LatchError::TooManyHolders));
        rig.write(&reader, Deadline::NEVER).unwrap().leave_unchanged();

        (1..65_535).for_each(|_| rig.frame().unpin());
        assert!(matches!(rig.evict(), SweepOutcome::Busy));
        // One too many does nothing.
        (0..2).for_each(|_| rig.frame().unpin());
        assert!(matches!(rig.evict(), SweepOutcome::Taken(_)));
    }
}

#[test]
fn more_pins_in_slots_than_can_be_counted_refuse_a_writer_and_keep_their_page() {
    let rig = Rig::new(Some(0));
    for _ in 0..=65_535 / 8 {
        let reader = rig.reader();
        (0..8).for_each(|_| _ = rig.1.pin((&reader).into(), 0).unwrap());
    }
    assert_eq!(rig.write(&rig.reader(), Deadline::NEVER).err(), Some(LatchError::TooManyHolders));
    assert!(matches!(rig.evict(), SweepOutcome::Busy));
}

#[test]
fn latches_beyond_the_slots_still_keep_writers_out() {
    let rig = Rig::new(Some(0));
    let reader = rig.reader();
    let mut latches: Vec<_> = (0..40).map(|_| rig.try_read(&reader).unwrap()).collect();
    latches.drain(..39);
    assert!(reader.is_idle());
    assert_eq!(rig.write(&reader, Deadline::NOW).err(), Some(LatchError::Busy));
    latches.clear();
    assert!(rig.write(&reader, Deadline::NOW).is_ok());
}

#[test]
fn a_forgotten_write_latch_leaks_only_its_frame() {
    let rig = Rig::new(None);
    forget(rig.write(&rig.reader(), Deadline::NOW).unwrap());
    assert_eq!(rig.read(&rig.reader(), Deadline::NOW).err(), Some(LatchError::Busy));
    assert!(matches!(rig.evict(), SweepOutcome::Busy));
}

#[test]
fn a_holder_gets_past_more_waiters_than_can_be_counted() {
    let rig = Rig::new(None);
    let reader = rig.reader();
    let held = rig.try_read(&reader).unwrap();
    std::thread::scope(|scope| {
        for _ in 0..1_100 {
            let write = || {
                let reader = rig.reader();
                let mut latch = rig.write(&reader, Deadline::NEVER).unwrap();
                latch.bytes_mut()[0] = latch.bytes()[0].wrapping_add(1);
            };
            std::thread::Builder::new().stack_size(64 << 10).spawn_scoped(scope, write).unwrap();
        }
        // Nothing rests on this pause but the chance that the count is full by then.
        std::thread::sleep(std::time::Duration::from_millis(200));
        assert_eq!(rig.read(&reader, Deadline::NEVER).unwrap().bytes()[0], 0);
        assert_eq!(rig.write(&reader, Deadline::NEVER).err(), Some(LatchError::HeldByCaller));
        drop(held);
    });
    assert_eq!(rig.try_read(&reader).unwrap().bytes()[0], (1_100 % 256) as u8);
}

#[test]
fn ids_and_sizes_past_their_limits_are_refused() {
    let heap = Arena::heap();
    assert!(Frames::new(Settings::new(48), &[(heap.clone(), 1)]).is_err());
    assert!(Frames::new(Settings::new(1), &[(heap.clone(), u32::MAX)]).is_err());
    assert!(Frames::new(Settings::new(1 << 62), &[(heap.clone(), 8)]).is_err());

    let frames = Frames::new(Settings::new(64), &[(heap.clone(), 3), (heap, 1)]).unwrap();
    let exists = |&id: &u32| frames.get(numapool_ids::FrameId::new(id)).is_some();
    assert_eq!(
        (0..1 << 20).chain([u32::MAX]).filter(exists).collect::<Vec<_>>(),
        [0, 1, 2, 1 << 18]
    );
}

#[test]
fn every_frame_of_large_unequal_partitions_has_its_own_id_and_page() {
    let sizes = [&[600_000, 1, 0, 1 << 18, (1 << 18) + 1][..], &[3; 300], &[300_000]].concat();
    let arenas: Vec<_> = sizes.iter().map(|&size| (Arena::heap(), size)).collect();
    let frames = Frames::new(Settings::new(2), &arenas).unwrap();
    for (partition, size) in (0..).map(PartitionId::new).zip(sizes) {
        let first = || frames.at(partition, Slot::new(0)).as_ptr().addr().get();
        assert_eq!(frames.of(partition).len(), size as usize);
        for (slot, frame) in frames.of(partition).enumerate() {
            assert_eq!(
                frames.get(frame.id()).unwrap().place(),
                (partition, Slot::from_index(slot))
            );
            assert_eq!(frame.as_ptr().addr().get(), first() + 2 * slot);
        }
        let after = frames.of(partition).last().map(|last| last.id().get() + 1);
        let after = after.and_then(|id| frames.get(numapool_ids::FrameId::new(id)));
        assert!(after.is_none_or(|next| next.place().0 != partition && next.place().1.get() == 0));
    }
}
