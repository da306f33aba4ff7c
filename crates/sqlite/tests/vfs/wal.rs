//! Pages that are still in the WAL.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::kernel;
use crate::ledger::{self, audit, commit};
use crate::support::{
    Scratch, assert_intact, command, one, replace_system_call, run, stat, succeed,
};

static PAGES_READ: AtomicUsize = AtomicUsize::new(0);

unsafe extern "C" fn read(fd: i32, bytes: *mut libc::c_void, len: usize, offset: i64) -> isize {
    PAGES_READ.fetch_add(len / 4096, Ordering::Relaxed);
    // SAFETY: SQLite's own arguments.
    unsafe { libc::pread(fd, bytes, len, offset) }
}

fn pages_read(work: impl FnOnce()) -> usize {
    PAGES_READ.store(0, Ordering::Relaxed);
    work();
    PAGES_READ.load(Ordering::Relaxed)
}

isolated! {
    fn each_frame_is_read_once_whoever_wrote_it() {
        replace_system_call([c"pread", c"pread64"], read);
        let file = Scratch::new();
        let (writer, first, second) = (file.stock(), file.pooled(), file.pooled());
        ledger::create(&writer, 4096, "wal");
        assert!(pages_read(|| _ = audit(&first)) >= 60);
        for commits in 1..4 {
            commit(&writer);
            assert!((1..20).contains(&pages_read(|| assert_eq!(audit(&first), commits))));
            assert_eq!(pages_read(|| assert_eq!(audit(&second), commits)), 0);
        }
    }

    /// On a busy machine each yield takes milliseconds, while every other connection waits.
    fn recovery_does_not_wait_for_the_index_that_it_rebuilds() {
        let (file, after_a_kill) = (Scratch::new(), Scratch::new());
        let keeps_its_wal = file.stock();
        ledger::create(&keeps_its_wal, 4096, "wal");
        let yields = |script, recovered: &Scratch| {
            succeed(command("sh").args(["-ec", script, "sh"]).args([&file.path, &recovered.path]));
            kernel::calls(&kernel::YIELDS, || assert_eq!(audit(&recovered.pooled()), 0))
        };
        assert_eq!(yields("for end in '' -shm -wal; do cp $1$end $2$end; done", &after_a_kill), 0);
        // A torn header looks like a writer at work, but not anew for each of the 60 frames.
        let torn = yields("dd if=/dev/zero of=$1-shm bs=1 seek=88 count=8 conv=notrunc", &file);
        assert!(torn < 400, "{torn}");
    }

    /// The header of the last frame that was cached is still in the file.
    fn recovery_shortens_a_damaged_wal() {
        let file = Scratch::new();
        ledger::create(&file.stock(), 4096, "wal");
        let db = file.pooled();
        (0..10).for_each(|row| run(&db, &format!("UPDATE ledger SET stamp = 1 WHERE id = {}", 20 * row + 1)));
        assert_eq!(one::<i64>(&file.pooled(), "SELECT sum(stamp) FROM ledger"), 10);
        let damage = "printf ! | dd of=$1-wal bs=1 seek=22632 conv=notrunc status=none; \
            dd if=/dev/zero of=$1-shm bs=8 count=1 conv=notrunc status=none";
        succeed(command("sh").args(["-ec", damage, "sh"]).arg(&file.path));
        succeed(&mut file.shell("UPDATE ledger SET stamp = 100 WHERE id = 101"));
        assert_eq!(one::<i64>(&file.pooled(), "SELECT sum(stamp) FROM ledger"), 105);
    }

    /// The restarted WAL is short, so the earlier one's last frame is still in the file.
    fn the_index_is_put_back_and_read_before_its_wal_is() {
        let file = Scratch::new();
        let db = file.pooled();
        ledger::create(&db, 4096, "wal");
        run(&db, "PRAGMA wal_checkpoint(TRUNCATE); UPDATE ledger SET stamp = 1");
        let copy = |script| succeed(command("sh").args(["-ec", script, "sh"]).arg(&file.path));
        copy("cp $1-wal $1.a; cp $1-shm $1.b");
        succeed(&mut file.shell("PRAGMA wal_checkpoint; UPDATE ledger SET stamp = 2 WHERE id < 40"));
        let sums = || [file.stock(), file.pooled()].map(|db| one::<i64>(&db, "SELECT sum(stamp) FROM ledger"));
        copy("dd if=$1.b of=$1-shm conv=notrunc status=none");
        let [stock, pooled] = sums();
        assert!(stock != 240 && pooled == stock);
        copy("cp $1.a $1-wal");
        assert_eq!(sums(), [240; 2]);
    }

    /// The short write leaves the later state's last header in the file, under the same salt.
    fn the_wal_is_put_back_and_written_and_then_its_later_state_is_copied_in() {
        for method in ["cp $1.a $1-wal", "dd if=$1.a of=$1-wal conv=notrunc status=none", "mv $1.a $1-wal"] {
            let file = Scratch::new();
            let db = file.pooled();
            ledger::create(&db, 4096, "wal");
            let copy = |script| succeed(command("sh").args(["-ec", script, "sh"]).arg(&file.path));
            copy("cp $1-shm $1.early");
            run(&db, "UPDATE ledger SET stamp = 1");
            copy("cp $1-wal $1.a; cp $1-shm $1.b; dd if=$1.early of=$1-shm conv=notrunc status=none");
            succeed(&mut file.shell("UPDATE ledger SET stamp = 2 WHERE id < 40"));
            copy("dd if=$1.b of=$1-shm conv=notrunc status=none");
            let sum = |db: &_| one::<i64>(db, "SELECT sum(stamp) FROM ledger");
            assert_eq!([sum(&file.stock()), sum(&file.pooled())], [280; 2]);
            let (stock, pooled) = (file.stock(), file.pooled());
            assert_eq!([sum(&stock), sum(&pooled)], [280; 2]);
            copy(method);
            // After the renaming, these two still read the other file.
            assert_eq!(sum(&pooled), sum(&stock), "{method}");
            assert_eq!([sum(&file.pooled()), sum(&file.stock())], [240; 2], "{method}");
        }
    }

    fn closing_a_connection_costs_the_others_no_frame() {
        replace_system_call([c"pread", c"pread64"], read);
        let file = Scratch::new();
        let db = file.pooled();
        ledger::create(&db, 4096, "wal");
        assert!(pages_read(|| _ = audit(&file.pooled())) >= 60);
        assert_eq!(pages_read(|| (0..3).for_each(|_| _ = audit(&file.pooled()))), 0);
    }

    /// SQLite leaves the headers blank from the savepoint up to the first frame that it had written twice.
    fn frames_without_a_salt_are_cached_and_are_no_error() {
        replace_system_call([c"pread", c"pread64"], read);
        let file = Scratch::new();
        let db = file.pooled();
        ledger::create(&db, 4096, "wal");
        run(
            &file.stock(),
            "BEGIN; UPDATE head SET commits = 0; SAVEPOINT s; UPDATE ledger SET stamp = 7;
             UPDATE ledger SET stamp = 8 WHERE id > 120; ROLLBACK TO s;
             INSERT INTO head VALUES (zeroblob(200000)); COMMIT",
        );
        let wal = std::fs::read(file.path.with_extension("db-wal")).unwrap();
        assert!(wal[32..].chunks(24 + 4096).any(|frame| frame[8..16] == [0; 8]));
        let scan = || assert_intact(&db);
        scan();
        assert_eq!((stat::<u64>("errors"), pages_read(scan)), (0, 0));
    }

    /// The frames are then written again under the same salt.
    fn the_wal_and_its_index_are_put_back_to_an_earlier_commit() {
        let file = Scratch::new();
        let db = file.pooled();
        ledger::create(&db, 4096, "wal");
        let copy = |script| succeed(command("sh").args(["-ec", script, "sh"]).arg(&file.path));
        copy("cp $1-wal $1.a; cp $1-shm $1.b");
        run(&db, "UPDATE ledger SET stamp = 1");
        assert_eq!(one::<i64>(&db, "SELECT sum(stamp) FROM ledger"), 240);
        copy("cp $1.a $1-wal; dd if=$1.b of=$1-shm conv=notrunc status=none");
        succeed(&mut file.shell("UPDATE ledger SET stamp = 2"));
        assert_eq!(one::<i64>(&file.pooled(), "SELECT sum(stamp) FROM ledger"), 480);
    }
}
