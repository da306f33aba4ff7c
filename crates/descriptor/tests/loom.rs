//! Models of one frame. Loom itself reports a race on the page's bytes, and a lost wake-up.
#![cfg(loom)]

use std::cell::Cell;
use std::sync::Arc;

use loom::thread::{self, JoinHandle};
use numapool_arena::Arena;
use numapool_descriptor::{
    Frame, Frames, LatchError, ListedPages, PinPolicy, ReadGroup, ReadLatch, Reader, Settings,
    SweepOutcome, Touch,
};
use numapool_ids::{FileId, PageId, PartitionId, Slot};
use numapool_sync::Deadline;

const PAGE: PageId = PageId::new(FileId::new(0), 0).unwrap();
const OTHER_PAGE: PageId = PageId::new(FileId::new(0), 1).unwrap();

thread_local!(static CHILD_FIRST: Cell<bool> = const { Cell::new(false) });

/// Loom does not move a thread that only reads behind a later one, so each gets to go first.
fn model(preemptions: usize, body: impl Fn() + Copy + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    for child_first in [false, true] {
        CHILD_FIRST.set(child_first);
        builder.check(body);
    }
}

/// Frames whose first byte matters, as one thread sees them.
struct User {
    frames: Arc<Frames>,
    listed: ListedPages,
    reader: Reader,
}

impl User {
    fn of(frames: Arc<Frames>) -> Self {
        let listed = ListedPages::new(frames.clone(), PAGE.file(), 1);
        Self { reader: frames.reader(&Arena::heap()).unwrap(), listed, frames }
    }

    fn with_frames(count: u32, bias_after: Option<u8>) -> Self {
        let settings = Settings::new(512).bias_after(bias_after);
        let frames = Frames::new(settings, &[(Arena::heap(), count)]);
        // With no directory of their own, all pages share one entry.
        Self::of(Arc::new(frames.unwrap().with_usage_cap(1)))
    }

    fn empty(bias_after: Option<u8>) -> Self {
        Self::with_frames(1, bias_after)
    }

    fn loaded() -> Self {
        let user = Self::empty(None);
        user.frame().take_empty().unwrap().assign(PAGE, 1).finish();
        user
    }

    fn biased() -> Self {
        Self::empty(Some(0)).with_listed_page()
    }

    fn with_listed_page(self) -> Self {
        self.frame().take_empty().unwrap().assign(PAGE, 1).finish();
        // The first read lists the page, and the second wakes the reader.
        assert_eq!((self.read(), self.read()), (Ok(0), Ok(0)));
        assert!(self.read_listed().is_some());
        self
    }

    fn second_frame(&self) -> Frame<'_> {
        self.frames.at(PartitionId::new(0), Slot::new(1))
    }

    fn read_listed(&self) -> Option<ReadLatch<'_>> {
        self.listed.read_at_once((&self.reader).into(), 0, |_| None)
    }

    fn listed_byte(&self) -> Option<u8> {
        self.read_listed().map(|latch| latch.bytes()[0])
    }

    fn frame(&self) -> Frame<'_> {
        self.frames.at(PartitionId::new(0), Slot::new(0))
    }

    fn spawn<T: Send + 'static>(&self, work: fn(&Self) -> T) -> JoinHandle<T> {
        let user = Self::of(self.frames.clone());
        let child = thread::spawn(move || work(&user));
        CHILD_FIRST.get().then(thread::yield_now);
        child
    }

    fn read(&self) -> Result<u8, LatchError> {
        let (frame, reader) = (self.frame(), &self.reader);
        let slowly = || frame.read(reader, PAGE, Touch::Use, Deadline::NEVER);
        let latch = frame
            .read_at_once(reader.into(), PAGE)
            .or_else(|| frame.try_read(reader, PAGE, Touch::Use));
        Ok(latch.map_or_else(slowly, Ok)?.bytes()[0])
    }

    fn add_one_by(&self, policy: PinPolicy, deadline: Deadline) -> Result<(), LatchError> {
        self.frame().write(&self.reader, PAGE, Touch::Use, policy, deadline)?.bytes_mut()[0] += 1;
        Ok(())
    }

    fn add_one(&self) {
        self.add_one_by(PinPolicy::Any, Deadline::NEVER).unwrap();
    }

    /// Gives the frame to the other page, whose byte is 99, if it can be taken.
    fn evict(&self) -> bool {
        let SweepOutcome::Taken(vacant) = self.frame().sweep(|_| None) else { return false };
        let mut loading = vacant.assign(OTHER_PAGE, 1);
        loading.bytes_mut()[0] = 99;
        loading.finish();
        true
    }

    /// Checks the byte, and that no count and no announcement was left behind.
    fn ends_with(&self, byte: u8) {
        let latch = self.frame().try_read(&self.reader, PAGE, Touch::None).expect("a reader");
        assert_eq!(latch.bytes()[0], byte);
        drop(latch);
        assert!(!matches!(self.frame().sweep(|_| None), SweepOutcome::Busy));
    }
}

#[test]
fn slots_against_a_writer() {
    model(3, || {
        let user = User::biased();
        let writer = user.spawn(User::add_one);
        assert!(user.read().unwrap() <= user.read().unwrap());
        writer.join().unwrap();
        user.ends_with(1);
    });
}

#[test]
fn slots_of_a_new_reader_against_a_writer() {
    model(3, || {
        let user = User::biased();
        let writer = user.spawn(User::add_one);
        User::of(user.frames.clone()).read().unwrap();
        writer.join().unwrap();
        user.ends_with(1);
    });
}

#[test]
fn a_listed_read_against_a_writer() {
    model(4, || {
        let user = User::biased();
        let writer = user.spawn(User::add_one);
        assert_eq!(user.listed_byte().unwrap_or(0), 0);
        writer.join().unwrap();
        user.ends_with(1);
    });
}

#[test]
fn a_listed_read_against_the_clock_and_a_new_page_in_its_frame() {
    model(3, || {
        let user = User::biased();
        let evictor = user.spawn(|user| {
            drop(user.frame().sweep(|_| Some(0)));
            user.evict().then(|| drop(user.frame().try_read(&user.reader, OTHER_PAGE, Touch::Use)))
        });
        assert_eq!(user.listed_byte().unwrap_or(0), 0);
        evictor.join().unwrap();
    });
}

#[test]
fn listing_against_a_writer() {
    model(3, || {
        let user = User::biased();
        user.add_one();
        let writer = user.spawn(|user| (user.add_one(), user.add_one()));
        let byte = user.read().unwrap();
        assert!(user.listed_byte().is_none_or(|listed| listed >= byte));
        writer.join().unwrap();
        user.ends_with(3);
    });
}

#[test]
fn a_batch_of_victims_against_a_reader_of_the_second() {
    model(3, || {
        let user = User::with_frames(2, Some(0));
        for (frame, page) in [(user.frame(), OTHER_PAGE), (user.second_frame(), PAGE)] {
            frame.take_empty().unwrap().assign(page, 1).finish();
            (0..2).for_each(|_| drop(frame.try_read(&user.reader, page, Touch::Use)));
        }
        let evictor = user.spawn(|user| {
            drop(user.second_frame().sweep(|_| Some(0)));
            assert!(user.evict());
            if let SweepOutcome::Taken(vacant) = user.second_frame().sweep(|_| None) {
                vacant.assign(OTHER_PAGE, 1).bytes_mut()[0] = 99;
            }
        });
        assert_eq!(user.listed_byte().unwrap_or(0), 0);
        evictor.join().unwrap();
    });
}

#[test]
fn a_reader_that_is_put_to_sleep_against_a_writer() {
    model(3, || {
        let user = User::biased();
        let writer = user.spawn(|user| (user.frames.rest_readers(), user.add_one()));
        if let Some(latch) = user.read_listed() {
            thread::yield_now();
            assert_eq!(latch.bytes()[0], 0);
        }
        user.read().unwrap();
        writer.join().unwrap();
        user.ends_with(1);
    });
}

#[test]
fn a_listed_pin_against_a_writer_and_an_evictor() {
    model(3, || {
        let user = User::biased();
        let evictor = user.spawn(|user| {
            let latch = user.frame().write_at_once(&user.reader, PAGE);
            latch.into_iter().for_each(|mut latch| latch.leave_unchanged());
            user.evict()
        });
        if let Some(pin) = user.listed.pin((&user.reader).into(), 0) {
            assert_eq!(user.read(), Ok(0));
            user.listed.unpin(pin);
        }
        if !evictor.join().unwrap() {
            user.ends_with(0);
        }
    });
}

#[test]
fn a_pinner_that_earns_a_bias_keeps_no_writer_and_no_upgrade_out() {
    for upgrades in [false, true] {
        model(3, move || {
            let user = User::biased();
            user.add_one();
            let pinner =
                user.spawn(|user| user.frame().pin(PAGE, Touch::Use, Deadline::NEVER).is_ok());
            if upgrades {
                let latch = user.frame().try_read(&user.reader, PAGE, Touch::None).unwrap();
                latch.try_upgrade().unwrap().bytes_mut()[0] += 1;
            } else {
                user.add_one_by(PinPolicy::Any, Deadline::NOW).unwrap();
            }
            assert!(pinner.join().unwrap());
            user.ends_with(2);
        });
    }
}

#[test]
fn a_group_against_a_writer() {
    model(3, || {
        let user = User::biased();
        let writer = user.spawn(User::add_one);
        let group = ReadGroup::latch(&user.listed, &user.reader, &[0, 0]);
        assert!((0..2).filter_map(|index| group.page(index)).all(|page| page == [0]));
        drop(group);
        writer.join().unwrap();
        user.ends_with(1);
    });
}

#[test]
fn slots_against_an_evictor() {
    model(4, || {
        let user = User::biased();
        let evictor = user.spawn(User::evict);
        assert!(matches!(user.read(), Ok(0) | Err(LatchError::Gone)));
        if !evictor.join().unwrap() {
            user.ends_with(0);
        }
    });
}

#[test]
fn slots_against_an_upgrade() {
    fn upgrade(user: &User) -> u8 {
        let latch = user.frame().try_read(&user.reader, PAGE, Touch::Use);
        let Some(latch) = latch else { return 0 };
        let seen = latch.bytes()[0];
        let Ok(mut latch) = latch.try_upgrade() else { return 0 };
        latch.bytes_mut()[0] = seen + 1;
        assert_eq!(latch.downgrade().bytes()[0], seen + 1);
        1
    }
    model(3, || {
        let user = User::biased();
        let other = user.spawn(upgrade);
        let upgrades = upgrade(&user) + other.join().unwrap();
        user.ends_with(upgrades);
    });
}

#[test]
fn a_slot_that_passes_to_another_thread() {
    model(2, || {
        let user = User::with_frames(2, Some(0)).with_listed_page();
        let heir = User::of(user.frames.clone());
        let latch = user.frame().try_read(&heir.reader, PAGE, Touch::Use).unwrap();
        let writer = user.spawn(User::add_one);
        let heir = thread::spawn(move || {
            let second = heir.second_frame();
            drop(second.take_empty().unwrap().assign(OTHER_PAGE, 1).into_read(&heir.reader));
        });
        assert_eq!(latch.bytes()[0], 0);
        drop(latch);
        heir.join().unwrap();
        writer.join().unwrap();
    });
}

#[test]
fn a_counted_reader_against_an_evictor() {
    model(4, || {
        let user = User::loaded();
        let evictor = user.spawn(User::evict);
        assert!(matches!(user.read(), Ok(0) | Err(LatchError::Gone)));
        evictor.join().unwrap();
    });
}

#[test]
fn two_sweepers_never_take_one_victim() {
    fn take(user: &User) -> bool {
        let swept = user.frame().sweep(|usage| usage.checked_sub(1));
        let swept = if matches!(swept, SweepOutcome::Spared) {
            user.frame().sweep(|_| None)
        } else {
            swept
        };
        matches!(swept, SweepOutcome::Taken(_))
    }
    model(4, || {
        let user = User::biased();
        let other = user.spawn(take);
        assert_ne!(take(&user), other.join().unwrap());
    });
}

#[test]
fn a_reader_and_two_writers_all_wake() {
    model(2, || {
        let user = User::loaded();
        let writers = [user.spawn(User::add_one), user.spawn(User::add_one)];
        user.read().unwrap();
        writers.into_iter().for_each(|writer| writer.join().unwrap());
        user.ends_with(2);
    });
}

#[test]
fn a_writer_and_two_readers_all_wake() {
    model(2, || {
        let user = User::loaded();
        let readers = [user.spawn(User::read), user.spawn(User::read)];
        user.add_one();
        readers.into_iter().for_each(|reader| assert!(reader.join().unwrap().is_ok()));
        user.ends_with(1);
    });
}

#[test]
fn a_starving_thread_takes_its_announcement_down() {
    model(3, || {
        let user = User::loaded();
        let other = user.spawn(|user| (user.read().unwrap(), user.add_one()));
        (0..3).for_each(|_| user.add_one());
        other.join().unwrap();
        user.ends_with(4);
    });
}

#[test]
fn a_writer_that_gives_up_wakes_those_it_held_back() {
    model(3, || {
        let user = User::biased();
        let held = user.frame().try_read(&user.reader, PAGE, Touch::Use).unwrap();
        let writer = user.spawn(|user| user.add_one_by(PinPolicy::Any, Deadline::NOW));
        assert_eq!(User::of(user.frames.clone()).read(), Ok(0));
        assert_eq!(writer.join().unwrap(), Err(LatchError::Busy));
        drop(held);
        user.ends_with(0);
    });
}

#[test]
fn the_only_pinner_wakes_when_the_other_pin_goes() {
    model(4, || {
        let user = User::loaded();
        let pin = user.frame().pin(PAGE, Touch::Use, Deadline::NOW).unwrap();
        let writer = user.spawn(|user| {
            let _own = user.frame().pin(PAGE, Touch::Use, Deadline::NOW).unwrap();
            user.add_one_by(PinPolicy::OwnPin, Deadline::NEVER).unwrap();
        });
        assert_eq!(user.read(), Ok(0));
        drop(pin);
        writer.join().unwrap();
        user.ends_with(1);
    });
}

#[test]
fn a_pin_keeps_its_page_from_being_removed() {
    model(4, || {
        let user = User::loaded();
        let remover = user.spawn(|user| {
            let (frame, reader) = (user.frame(), &user.reader);
            let latch = frame.write(reader, PAGE, Touch::None, PinPolicy::Nobody, Deadline::NEVER);
            drop(latch.unwrap().discard());
        });
        if let Ok(_pin) = user.frame().pin(PAGE, Touch::Use, Deadline::NEVER) {
            assert_eq!(user.read(), Ok(0));
        }
        remover.join().unwrap();
    });
}

#[test]
fn a_load_wakes_its_waiters() {
    model(2, || {
        let user = User::empty(None);
        let mut loading = user.frame().take_empty().unwrap().assign(PAGE, 1);
        let reader = user.spawn(User::read);
        let pinner = user.spawn(|user| user.frame().pin(PAGE, Touch::Use, Deadline::NEVER).is_ok());
        loading.bytes_mut()[0] = 7;
        loading.finish();
        assert_eq!((reader.join().unwrap(), pinner.join().unwrap()), (Ok(7), true));
        user.ends_with(7);
    });
}

#[test]
fn a_failed_load_wakes_its_waiter_and_keeps_its_frame() {
    model(4, || {
        let user = User::empty(None);
        let loading = user.frame().take_empty().unwrap().assign(PAGE, 1);
        let reader = user.spawn(User::read);
        let vacant = loading.abandon();
        assert_eq!(reader.join().unwrap(), Err(LatchError::Gone));
        assert_ne!(vacant.is_some(), user.evict());
    });
}

#[test]
fn a_write_in_flight_wakes_its_waiters() {
    for succeeds in [false, true] {
        model(2, move || {
            let user = User::loaded();
            user.add_one();
            let writing =
                user.frame().try_read(&user.reader, PAGE, Touch::None).unwrap().begin_write();
            let waiters = [
                user.spawn(|user| user.frame().await_write(PAGE, Deadline::NEVER)),
                user.spawn(|user| user.add_one_by(PinPolicy::Nobody, Deadline::NEVER)),
            ];
            let writing = writing.unwrap();
            if succeeds {
                writing.succeed(|| ())
            } else {
                drop(writing)
            }
            waiters.into_iter().for_each(|waiter| waiter.join().unwrap().unwrap());
            user.ends_with(2);
        });
    }
}

#[test]
fn a_page_turns_clean_only_as_it_was_copied() {
    model(4, || {
        let user = User::loaded();
        user.add_one();
        let writer = user.spawn(User::add_one);
        let latch = user.frame().read(&user.reader, PAGE, Touch::None, Deadline::NEVER).unwrap();
        let (writing, copy) = (latch.begin_write().unwrap(), latch.bytes()[0]);
        drop(latch);
        writing.succeed(|| ());
        writer.join().unwrap();
        assert_eq!(user.frame().status().is_dirty(), copy != 2);
    });
}
