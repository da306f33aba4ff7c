//! Power cuts during transactions, commits, compaction and repair.

use std::io;
use std::panic::catch_unwind;

use fastrand::Rng;
use numapool::Store;
use numapool::store::{FaultDisk, FaultStore};
use numapool_redb::Backend;
use redb::{CompactionMode, Database, Durability};

use crate::small_pool;
use crate::workload::{Model, change, commit, contents, database};

/// Works until the power goes. `possible` is the last durable commit, then every later attempt.
fn work(db: &mut Database, possible: &mut Vec<Model>, rng: &mut Rng) -> Result<(), redb::Error> {
    loop {
        let mut transaction = db.begin_write()?;
        let durable = rng.u8(..4) > 0;
        transaction.set_durability(if durable {
            Durability::Immediate
        } else {
            Durability::None
        })?;
        transaction.set_two_phase_commit(rng.bool());
        possible.push(change(&transaction, possible.last().unwrap(), rng, 4)?);
        transaction.commit()?;
        if durable {
            possible.drain(..possible.len() - 1);
        }
        if rng.u8(..16) == 0 {
            db.compact(CompactionMode::Maximum)?;
        }
    }
}

fn survive<S: Store>(seed: u64, cuts: u64, wrap: fn(FaultStore) -> S) -> Result<(), String> {
    let (mut rng, disk) = (Rng::with_seed(seed), FaultDisk::new(seed));
    let pool = small_pool(16, [512, 4096, 8192, 16384][seed as usize % 4]);
    let open = || database(Backend::attach(&pool, "db", wrap(disk.open("db")))?);
    let (mut db, mut model) = (open().unwrap(), Model::new());
    commit(&db, &mut model, &mut rng, 100);
    for cut in 0..cuts {
        let failed = |what: &dyn std::fmt::Display| format!("seed {seed}, cut {cut}: {what}");
        let (mut possible, before) = (vec![model], disk.power_cuts());
        let span = 600 * (4096 / pool.page_size() as u64).max(1);
        disk.cut_power_at(disk.operations() + rng.u64(..span));
        let error = work(&mut db, &mut possible, &mut rng).unwrap_err();
        assert!(disk.power_cuts() > before, "{}", failed(&error));
        drop(db);
        if rng.u8(..3) == 0 {
            disk.cut_power_at(disk.operations() + rng.u64(..span));
            drop(open());
            disk.cut_power();
        }
        db = open().map_err(|error| failed(&error))?;
        if !db.check_integrity().map_err(|error| failed(&error))? {
            return Err(failed(&"the integrity check had to repair it"));
        }
        model = contents(&db);
        if !possible.contains(&model) {
            return Err(failed(&"a durable commit is lost"));
        }
    }
    Ok(())
}

#[test]
fn every_durable_commit_survives() {
    (0..8).try_for_each(|seed| survive(seed, 8, |store| store)).unwrap();
}

#[test]
fn a_store_that_skips_its_syncs_is_caught() {
    struct NoSync(FaultStore);

    impl Store for NoSync {
        fn size(&self) -> io::Result<u64> {
            self.0.size()
        }
        fn set_size(&self, bytes: u64) -> io::Result<()> {
            self.0.set_size(bytes)
        }
        fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
            self.0.read_at(buffer, offset)
        }
        fn write_at(&self, buffer: &[u8], offset: u64) -> io::Result<usize> {
            self.0.write_at(buffer, offset)
        }
        fn sync(&self) -> io::Result<()> {
            Ok(())
        }
    }

    // redb may panic on the damaged file. With its syncs, the same seeds pass above.
    let fails = |seed| !matches!(catch_unwind(|| survive(seed, 8, NoSync)), Ok(Ok(())));
    assert!((0..8).any(fails));
}
