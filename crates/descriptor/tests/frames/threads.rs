//! Many threads on one frame. Starvation shows as a test that never ends.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{scope, yield_now};
use std::time::Duration;

use super::*;

/// Runs `work` while three threads repeat `noise`.
fn amid(rig: &Rig, noise: impl Fn(&Reader) + Sync, work: impl FnOnce(&Reader) + Send) {
    let stop = AtomicBool::new(false);
    scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                let reader = rig.reader();
                while !stop.load(Relaxed) {
                    noise(&reader);
                }
            });
        }
        let outcome = scope.spawn(|| work(&rig.reader())).join();
        stop.store(true, Relaxed);
        outcome.unwrap();
    });
}

fn add_one(latch: &mut WriteLatch<'_>) {
    latch.bytes_mut().iter_mut().for_each(|byte| *byte = byte.wrapping_add(1));
}

fn assert_whole(bytes: &[u8]) {
    assert_eq!(bytes, [bytes[0]; 512]);
}

#[test]
fn a_writer_gets_through_readers_that_overlap() {
    for rig in BIASES.map(Rig::new) {
        let read = |reader: &Reader| {
            let latch = rig.read(reader, Deadline::NEVER).unwrap();
            std::thread::sleep(Duration::from_micros(200));
            assert_whole(latch.bytes());
        };
        amid(&rig, read, |reader| {
            for _ in 0..20 {
                while !rig.frame().status().is_pinned() && !rig.frame().status().is_biased() {
                    yield_now();
                }
                add_one(&mut rig.write(reader, Deadline::NEVER).unwrap());
            }
        });
        assert_eq!(rig.try_read(&rig.reader()).unwrap().bytes()[0], 20);
    }
}

#[test]
fn a_reader_gets_through_writers_that_never_pause() {
    let rig = Rig::new(None);
    let write = |reader: &Reader| {
        let mut latch = rig.write(reader, Deadline::NEVER).unwrap();
        std::thread::sleep(Duration::from_micros(200));
        add_one(&mut latch);
    };
    amid(&rig, write, |reader| {
        for _ in 0..20 {
            while !rig.frame().status().is_pinned() {
                yield_now();
            }
            assert_whole(rig.read(reader, Deadline::NEVER).unwrap().bytes());
        }
    });
}

#[test]
fn a_waiting_writer_holds_back_new_readers_but_not_one_that_it_waits_for() {
    for rig in BIASES.map(Rig::new) {
        let (holder, newcomer) = (rig.reader(), rig.reader());
        let held = rig.try_read(&holder).unwrap();
        scope(|scope| {
            scope.spawn(|| add_one(&mut rig.write(&rig.reader(), Deadline::NEVER).unwrap()));
            while rig.read(&newcomer, Deadline::NOW).is_ok() {
                yield_now();
            }
            assert_eq!(rig.read(&holder, Deadline::NEVER).unwrap().bytes()[0], 0);
            drop(held);
        });
        assert_eq!(rig.try_read(&newcomer).unwrap().bytes()[0], 1);
    }
}

#[test]
fn no_change_is_lost_or_seen_in_part() {
    for rig in [None, Some(0), Some(3)].map(Rig::new) {
        let work = || {
            let reader = rig.reader();
            for round in 0..2_001 {
                (0..6).for_each(|_| {
                    assert_whole(rig.read(&reader, Deadline::NEVER).unwrap().bytes())
                });
                let read = || rig.read(&reader, Deadline::NEVER).unwrap();
                let at_once = match round % 3 {
                    0 => read().try_upgrade().ok(),
                    1 => rig.frame().write_at_once(&reader, PAGE),
                    _ => None,
                };
                let mut latch =
                    at_once.unwrap_or_else(|| rig.write(&reader, Deadline::NEVER).unwrap());
                add_one(&mut latch);
                let byte = latch.bytes()[0];
                assert_eq!(latch.downgrade().bytes(), [byte; 512]);
            }
        };
        scope(|scope| (0..4).for_each(|_| drop(scope.spawn(work))));
        assert_eq!(rig.try_read(&rig.reader()).unwrap().bytes(), [(4 * 2_001 % 256) as u8; 512]);
        assert!(matches!(rig.evict(), SweepOutcome::Dirty));
    }
}
