//! Pages that change frames.

use numapool_descriptor::Status;

use super::*;

/// Frame 0 has `PAGE`, dirty, full of ones and at usage 3. Frame 1 has the clean `OTHER_PAGE`,
/// full of twos and at usage 1. Frame 2 is empty.
fn three_frames(bias_after: Option<u8>) -> (Frames, Reader) {
    let frames =
        Frames::new(Settings::new(64).bias_after(bias_after), &[(Arena::heap(), 3)]).unwrap();
    let reader = frames.reader(&Arena::heap()).unwrap();
    let mut first = at(&frames, 0).take_empty().unwrap().assign(PAGE, 3).into_write(&reader);
    first.bytes_mut().fill(1);
    drop(first);
    let mut second = at(&frames, 1).take_empty().unwrap().assign(OTHER_PAGE, 1);
    second.bytes_mut().fill(2);
    second.finish();
    (frames, reader)
}

fn at(frames: &Frames, slot: u32) -> Frame<'_> {
    frames.at(PartitionId::new(0), Slot::new(slot))
}

/// The page's bytes, which are all alike, its usage, and whether it needs writing.
fn seen(frame: Frame<'_>, page: PageId) -> (u8, u8, bool) {
    let (latch, status): (_, Status) = (frame.try_peek(page).unwrap(), frame.status());
    assert!(latch.bytes().iter().all(|&byte| byte == latch.bytes()[0]));
    assert_eq!(status.is_dirty(), status.is_changed());
    (latch.bytes()[0], status.usage(), status.is_dirty())
}

#[test]
fn a_page_takes_its_bytes_usage_and_changes_along() {
    let (frames, _) = three_frames(None);
    let [first, second, third] = [0, 1, 2].map(|slot| at(&frames, slot));
    let old = first.begin_move(PAGE).unwrap().move_to(third.take_empty().unwrap(), |retag| retag());
    assert_eq!((old.unwrap().frame().page(), seen(third, PAGE)), (None, (1, 3, true)));
    // Even a table that forgets to retag leaves no frame with another page's bytes.
    third.begin_move(PAGE).unwrap().exchange(second.begin_move(OTHER_PAGE).unwrap(), |_| ());
    assert_eq!([seen(second, PAGE), seen(third, OTHER_PAGE)], [(1, 3, true), (2, 1, false)]);
}

#[test]
fn it_seems_gone_meanwhile_and_is_back_if_the_move_is_dropped() {
    let (frames, reader) = three_frames(None);
    let frame = at(&frames, 0);
    assert!(frame.begin_move(OTHER_PAGE).is_none());
    let moving = frame.begin_move(PAGE).unwrap();
    assert_eq!(
        frame.read(&reader, PAGE, Touch::Use, Deadline::NEVER).unwrap_err(),
        LatchError::Gone
    );
    drop(moving);
    assert_eq!(seen(frame, PAGE), (1, 3, true));
}

#[test]
fn a_page_that_is_latched_pinned_or_being_written_stays() {
    for bias in BIASES {
        let (frames, reader) = three_frames(bias);
        let frame = at(&frames, 0);
        let read = || frame.try_read(&reader, PAGE, Touch::Use).unwrap();
        (0..10).for_each(|_| drop(read()));
        let latch = read();
        assert!(frame.begin_move(PAGE).is_none());
        let writing = latch.begin_write().unwrap();
        drop(latch);
        assert!(frame.begin_move(PAGE).is_none());
        drop(writing);
        let pin = frame.pin(PAGE, Touch::None, Deadline::NOW).unwrap();
        assert!(frame.begin_move(PAGE).is_none());
        drop(pin);
        assert!(frame.begin_move(PAGE).is_some());
    }
}

#[test]
fn a_latched_page_moves_as_it_was_before_the_latch() {
    let (frames, reader) = three_frames(None);
    let mut target = at(&frames, 2).take_empty().unwrap();
    for (slot, page, expected) in [(0, PAGE, (1, 3, true)), (1, OTHER_PAGE, (2, 1, false))] {
        let latch =
            at(&frames, slot).write(&reader, page, Touch::None, PinPolicy::Nobody, Deadline::NOW);
        let to = target.frame();
        target = latch.unwrap().move_to(target, |retag| retag()).unwrap();
        assert_eq!(seen(to, page), expected);
    }
}
