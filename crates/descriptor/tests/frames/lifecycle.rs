//! A frame changing pages, and being written out.

use super::*;

fn vacant(rig: &Rig) -> numapool_descriptor::Vacant<'_> {
    let SweepOutcome::Taken(vacant) = rig.evict() else { panic!("the frame is in use") };
    vacant
}

#[test]
fn a_page_turns_clean_only_by_a_write_that_succeeded_unchanged() {
    let rig = Rig::new(None);
    let reader = rig.reader();
    let begin = || rig.try_read(&reader).unwrap().begin_write();
    assert!(begin().is_none());
    drop(rig.write(&reader, Deadline::NOW));
    drop(begin().unwrap());

    let writing = begin().unwrap();
    assert!(begin().is_none() && matches!(rig.evict(), SweepOutcome::Busy));
    drop(rig.write(&reader, Deadline::NOW));
    writing.succeed(|| panic!("it changed"));

    begin().unwrap().succeed(|| assert!(rig.frame().write_at_once(&reader, PAGE).is_none()));
    drop(vacant(&rig));
}

#[test]
fn each_pin_policy_objects_to_what_it_names() {
    use PinPolicy::*;
    let rig = Rig::new(None);
    let (frame, reader) = (rig.frame(), rig.reader());
    let admitted = || {
        [Any, OwnPin, NoPins, Nobody]
            .map(|policy| frame.write(&reader, PAGE, Touch::Use, policy, Deadline::NOW).is_ok())
    };
    assert_eq!(admitted(), [true; 4]);
    let _writing = rig.try_read(&reader).unwrap().begin_write().unwrap();
    assert_eq!(admitted(), [true, true, true, false]);
    let _first = frame.pin(PAGE, Touch::Use, Deadline::NOW).unwrap();
    assert_eq!(admitted(), [true, true, false, false]);
    let _second = frame.pin(PAGE, Touch::Use, Deadline::NOW).unwrap();
    assert_eq!(admitted(), [true, false, false, false]);
}

#[test]
fn a_pin_waits_for_a_removal_and_for_no_other_latch() {
    let rig = Rig::new(None);
    let (frame, reader) = (rig.frame(), rig.reader());
    let pin = || frame.pin(PAGE, Touch::Use, Deadline::NOW).err();
    for (policy, refusal) in
        [(PinPolicy::Nobody, Some(LatchError::Busy)), (PinPolicy::NoPins, None)]
    {
        let _latch = frame.write(&reader, PAGE, Touch::Use, policy, Deadline::NOW).unwrap();
        assert_eq!(pin(), refusal);
    }
}

#[test]
fn a_dropped_load_leaves_its_frame_to_a_sweeper() {
    let rig = Rig::new(None);
    let loading = vacant(&rig).assign(OTHER_PAGE, 1);
    assert_eq!(rig.read(&rig.reader(), Deadline::NEVER).err(), Some(LatchError::Gone));
    assert!(rig.frame().status().is_in_transfer());
    drop(loading);
    assert!(rig.frame().take_empty().is_none());
    assert_eq!(vacant(&rig).frame().page(), None);
    assert!(rig.frame().take_empty().is_some());
}

#[test]
fn a_detached_load_is_filled_elsewhere_and_may_outlive_its_frames() {
    let rig = Rig::new(None);
    let mut detached = vacant(&rig).assign(PAGE, 1).detach();
    std::thread::scope(|scope| drop(scope.spawn(|| detached.bytes_mut().fill(7))));
    assert_eq!(detached.attach(&rig.0).into_read(&rig.reader()).bytes(), [7; 512]);

    let mut detached = vacant(&rig).assign(PAGE, 1).detach();
    drop(rig);
    assert_eq!(detached.bytes_mut(), [7; 512]);
}

#[test]
#[should_panic = "a load returns to its own frames"]
fn a_detached_load_cannot_join_other_frames() {
    let (ours, theirs) = (Rig::new(None), Rig::new(None));
    drop(vacant(&ours).assign(PAGE, 1).detach().attach(&theirs.0));
}
