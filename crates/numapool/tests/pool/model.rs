//! Seeded operations on a tiny pool, against vectors.

use numapool::store::MemoryStore;
use numapool::{ErrorKind, FileOptions, PageFile, Pool, Replacement, RingKind};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::support::*;

#[derive(Clone, Copy, Debug)]
enum Step {
    Read(u64),
    Heat(u64),
    Write(u64, u64),
    Upgrade(u64, u64),
    Overwrite(u64, u64),
    RingWrite(u64, u64),
    Scan(u64),
    Extend(u64),
    Truncate(u64),
    Checkpoint,
    Background,
    Reopen,
}

fn step() -> impl Strategy<Value = Step> {
    let (page, change) = (|| 0..48u64, || (0..48u64, 1..u64::MAX));
    prop_oneof![
        8 => page().prop_map(Step::Read),
        1 => page().prop_map(Step::Heat),
        8 => change().prop_map(|(page, value)| Step::Write(page, value)),
        2 => change().prop_map(|(page, value)| Step::Upgrade(page, value)),
        2 => change().prop_map(|(page, value)| Step::Overwrite(page, value)),
        2 => change().prop_map(|(page, value)| Step::RingWrite(page, value)),
        1 => page().prop_map(Step::Scan),
        2 => (0..24u64).prop_map(Step::Extend),
        1 => page().prop_map(Step::Truncate),
        1 => Just(Step::Checkpoint),
        1 => Just(Step::Background),
        1 => Just(Step::Reopen),
    ]
}

struct Subject {
    file: PageFile,
    store: MemoryStore,
    options: FileOptions,
    model: Vec<u64>,
}

impl Subject {
    fn new(pool: &Pool, checksums: bool) -> Self {
        let (store, options) =
            (MemoryStore::with_size(24 * PAGE as u64), FileOptions::new().checksums(checksums));
        Self {
            file: pool.attach_with("subject", store.clone(), &options).unwrap(),
            store,
            options,
            model: vec![0; 24],
        }
    }

    fn change(&mut self, page: u64, value: u64, outcome: Result<(), ErrorKind>) {
        let expected = self.model.get_mut(page as usize).map(|slot| *slot = value);
        assert_eq!(outcome, expected.ok_or(ErrorKind::PastEnd));
    }

    fn check_page(&self, page: u64) {
        let found =
            self.file.read(page).map(|guard| stamp_of(&guard)).map_err(|error| error.kind());
        assert_eq!(found, self.model.get(page as usize).copied().ok_or(ErrorKind::PastEnd));
    }

    fn check_store(&self) {
        use numapool::Store;
        let mut bytes = vec![0; self.store.size().unwrap() as usize];
        self.store.read_at(&mut bytes, 0).unwrap();
        assert_eq!(bytes.chunks(PAGE).map(stamp_of).collect::<Vec<_>>(), self.model);
    }

    fn apply(&mut self, pool: &Pool, ring: &mut numapool::Ring, step: Step) {
        let file = self.file.clone();
        let set = |guard: numapool::Result<numapool::WriteGuard<'_>>, value| {
            guard.map(|mut guard| stamp(&mut guard, value)).map_err(|error| error.kind())
        };
        match step {
            Step::Read(page) => self.check_page(page),
            Step::Heat(page) => (0..260).for_each(|_| self.check_page(page)),
            Step::Write(page, value) => self.change(page, value, set(file.write(page), value)),
            Step::Upgrade(page, value) => {
                self.change(
                    page,
                    value,
                    set(file.read(page).map(|guard| guard.try_upgrade().unwrap()), value),
                );
            }
            Step::Overwrite(page, value) => {
                self.change(page, value, set(file.overwrite(page), value))
            }
            Step::RingWrite(page, value) => {
                self.change(page, value, set(ring.write(&file, page), value))
            }
            Step::Scan(from) => {
                let mut scan = file.scan(from..file.pages());
                let found =
                    std::iter::from_fn(|| scan.next_page().unwrap().map(|page| stamp_of(&page)));
                assert!(found.eq(self.model.iter().copied().skip(from as usize)));
            }
            Step::Extend(count) => {
                assert_eq!(file.extend(count).unwrap(), self.model.len() as u64);
                self.model.resize(self.model.len() + count as usize, 0);
            }
            Step::Truncate(pages) => {
                assert_eq!(file.truncate(pages).is_ok(), pages <= self.model.len() as u64);
                self.model.truncate(pages as usize);
            }
            Step::Checkpoint => {
                file.checkpoint().unwrap();
                self.check_store();
            }
            Step::Background => {
                pool.step_balancer();
                pool.step_writer(pool.nodes()[0], std::time::Duration::from_millis(200)).unwrap();
            }
            Step::Reopen => {
                file.close().unwrap();
                self.check_store();
                self.file = pool.attach_with("subject", self.store.clone(), &self.options).unwrap();
            }
        }
        assert_eq!(self.file.pages(), self.model.len() as u64);
    }
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() })]

    #[test]
    fn two_files_read_as_their_models(
        frames in 16..40u64,
        clock: bool,
        steps in prop::collection::vec((0..2usize, step()), 1..300),
    ) {
        let pool = small(frames).replacement(if clock { Replacement::Clock } else { Replacement::Probation }).build().unwrap();
        let mut subjects = [Subject::new(&pool, false), Subject::new(&pool, true)];
        let mut ring = pool.ring(RingKind::Vacuum);
        steps.into_iter().for_each(|(file, step)| subjects[file].apply(&pool, &mut ring, step));
        pool.close().unwrap();
        subjects.iter().for_each(Subject::check_store);
        assert_eq!(pool.stats().partitions.iter().map(|partition| partition.empty).sum::<u64>(), frames);
    }
}
