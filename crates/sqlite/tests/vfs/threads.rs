//! Readers, writers and checkpoints at once, in this process and another.

use std::sync::atomic::{AtomicI64, Ordering};
use std::thread;

use crate::ledger::{self, audit, commit};
use crate::support::{Scratch, assert_intact, run, succeed};

const COMMITS: i64 = 40;

fn contend(journal: &str, page_size: usize, pool: &str) {
    let (file, acknowledged) = (&Scratch::new(), &AtomicI64::new(0));
    ledger::create(&file.stock(), page_size, journal);
    let often =
        "PRAGMA busy_timeout = 100000; PRAGMA synchronous = OFF; PRAGMA wal_autocheckpoint = 7;";
    thread::scope(|scope| {
        scope.spawn(|| {
            succeed(
                &mut file
                    .shell(&(often.to_owned() + &ledger::commit_sql().repeat(COMMITS as usize))),
            )
        });
        for who in 0..5 {
            // It is opened on one thread and used on another.
            let db = if who == 0 { file.stock() } else { file.pooled_with(pool) };
            run(&db, &format!("{often} PRAGMA mmap_size = {}", (who % 2) << 30));
            scope.spawn(move || {
                for _ in 0..COMMITS {
                    if who < 3 {
                        commit(&db);
                        acknowledged.fetch_add(1, Ordering::SeqCst);
                    }
                    for _ in 0..1 + who / 3 * 3 {
                        let at_least = acknowledged.load(Ordering::SeqCst);
                        assert!(audit(&db) >= at_least);
                    }
                }
            });
        }
    });
    let db = file.pooled_with(pool);
    assert_eq!(audit(&db), 4 * COMMITS);
    assert_intact(&db);
}

fn contend_everywhere(pool: &str) {
    for (journal, page_size) in [("delete", 4096), ("wal", 4096), ("wal", 1024)] {
        contend(journal, page_size, pool);
    }
}

isolated! {
    fn in_a_pool_that_holds_everything() {
        contend_everywhere("pool_size=4MiB");
    }

    fn in_sixteen_frames() {
        contend_everywhere("pool_size=64KiB");
    }

    fn an_open_cursor_moves_between_threads_with_its_fetched_pages() {
        struct Moved<T>(T);
        // SAFETY: SQLite allows any one thread at a time, and the sender waits.
        unsafe impl<T> Send for Moved<T> {}

        let file = Scratch::new();
        let db = file.pooled();
        ledger::create(&db, 4096, "delete");
        run(&db, "PRAGMA mmap_size = 100000000; PRAGMA shrink_memory");
        let mut statement = db.prepare("SELECT id FROM ledger").unwrap();
        let mut ids = Moved(statement.query_map([], |row| row.get::<_, i64>(0)).unwrap());
        for id in 0..240 {
            let ids = &mut ids;
            assert_eq!(thread::scope(|scope| scope.spawn(move || { let Moved(ids) = { ids }; ids.next() }).join().unwrap()), Some(Ok(id)));
        }
    }
}
