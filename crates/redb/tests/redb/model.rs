//! redb on a pool far smaller than the database.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use fastrand::Rng;
use numapool::Store;
use numapool::store::MemoryStore;
use numapool_redb::Backend;
use redb::{CompactionMode, Durability, ReadableDatabase, ReadableTable};

use crate::workload::{Model, TABLE, change, commit, contents, database};
use crate::{sized, small_pool};

#[test]
fn seeded_transactions_match_a_map() {
    for (seed, page_size) in (0..).zip([512, 4096, 8192]) {
        let (pool, store) = (small_pool(16, page_size), MemoryStore::new());
        let open = || database(Backend::attach(&pool, "db", store.clone()).unwrap()).unwrap();
        let (mut db, mut model, mut rng) = (open(), Model::new(), Rng::with_seed(seed));
        for round in 1..=30 {
            let mut transaction = db.begin_write().unwrap();
            if rng.bool() {
                transaction.set_durability(Durability::None).unwrap();
            }
            let changed = change(&transaction, &model, &mut rng, 25).unwrap();
            if rng.u8(..6) == 0 {
                transaction.abort().unwrap();
            } else {
                transaction.commit().unwrap();
                model = changed;
            }
            if round == 15 {
                db.compact(CompactionMode::Maximum).unwrap();
            }
            if round % 10 == 0 {
                assert!(contents(&db) == model, "seed {seed}, round {round}");
                db.close().unwrap();
                db = open();
            }
        }
        assert!(db.check_integrity().unwrap() && contents(&db) == model, "seed {seed}");
        assert!(store.size().unwrap() > 10 * 16 * page_size as u64);
    }
}

#[test]
fn readers_keep_their_snapshots_beside_writers_in_two_databases() {
    let pool = sized(32, 8192).full_timeout(std::time::Duration::from_secs(60)).build().unwrap();
    let work = |seed| {
        let mut db = database(Backend::attach(&pool, "db", MemoryStore::new()).unwrap()).unwrap();
        let (mut model, mut rng) = (Model::new(), Rng::with_seed(seed));
        commit(&db, &mut model, &mut rng, 100);
        let (before, snapshot) = (model.clone(), db.begin_read().unwrap());
        let done = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                let table = snapshot.open_table(TABLE).unwrap();
                for (key, value) in before.iter().cycle() {
                    assert!(table.get(key).unwrap().unwrap().value() == value);
                    if done.load(Ordering::Relaxed) {
                        break;
                    }
                }
            });
            let writer =
                scope.spawn(|| (0..10).for_each(|_| commit(&db, &mut model, &mut rng, 20)));
            let outcome = writer.join();
            done.store(true, Ordering::Relaxed);
            outcome.unwrap();
        });
        drop(snapshot);
        assert!(db.check_integrity().unwrap() && contents(&db) == model);
    };
    thread::scope(|scope| {
        scope.spawn(|| work(1));
        work(2);
    });
    pool.close().unwrap();
}
