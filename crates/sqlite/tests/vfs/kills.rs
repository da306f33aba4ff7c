//! A writer dies by SIGKILL in the middle of a chosen write, or just after a commit.

use std::env;
use std::os::unix::process::ExitStatusExt;
use std::sync::atomic::{AtomicU32, Ordering};

use fastrand::Rng;

use crate::ledger::{self, audit, commit};
use crate::support::{Scratch, assert_intact, open, replace_system_call, rerun, run};

const COMMITS: usize = 5;

static WRITES_LEFT: AtomicU32 = AtomicU32::new(0);

fn die() {
    // SAFETY: it takes no pointer.
    unsafe { libc::raise(libc::SIGKILL) };
}

unsafe extern "C" fn write_or_die(
    fd: i32,
    bytes: *mut libc::c_void,
    len: usize,
    offset: i64,
) -> isize {
    let is_last = WRITES_LEFT.fetch_sub(1, Ordering::Relaxed) == 0;
    // SAFETY: SQLite's own arguments, with a length that is no greater.
    let written = unsafe { libc::pwrite(fd, bytes, if is_last { len / 2 } else { len }, offset) };
    if is_last {
        die();
    }
    written
}

#[test]
#[ignore = "the other tests here start it"]
fn victim() {
    let given = ["VICTIM_FILE", "VICTIM_PRAGMAS", "VICTIM_WRITES"].map(env::var);
    let [Ok(path), Ok(pragmas), Ok(writes)] = given else { return };
    numapool_sqlite::register().unwrap();
    let db = open(path.as_ref(), "vfs=numapool&pool_size=64KiB").unwrap();
    run(&db, &pragmas);
    WRITES_LEFT.store(writes.parse().unwrap(), Ordering::Relaxed);
    replace_system_call([c"pwrite", c"pwrite64"], write_or_die);
    for _ in 0..COMMITS {
        commit(&db);
        println!("committed");
    }
    die();
}

/// Kills a writer for each number of `writes`. Gives how many died before their last commit.
fn kill(journal: &str, synchronous: &str, writes: impl IntoIterator<Item = u32>) -> usize {
    let file = Scratch::new();
    ledger::create(&file.stock(), 4096, journal);
    let pragmas = format!(
        "PRAGMA journal_mode = {journal}; PRAGMA synchronous = {synchronous};
         PRAGMA wal_autocheckpoint = 15"
    );
    let (mut commits, mut cut_short) = (0, 0);
    for (round, writes) in writes.into_iter().enumerate() {
        println!("{pragmas}, after {writes} writes");
        // Every other time, a connection with a warm pool lives through it.
        let survivor =
            (round % 2 == 0).then(|| file.pooled()).inspect(|db| assert_eq!(audit(db), commits));
        let mut victim = rerun("kills::victim");
        victim.env("VICTIM_FILE", &file.path).env("VICTIM_PRAGMAS", &pragmas);
        let output = victim.env("VICTIM_WRITES", writes.to_string()).output().unwrap();
        assert_eq!(output.status.signal(), Some(libc::SIGKILL), "{output:?}");
        let acknowledged = String::from_utf8_lossy(&output.stdout).matches("committed").count();
        cut_short += usize::from(acknowledged < COMMITS);

        // Either kind of connection may be the one that recovers.
        let early = (round / 2 % 2 == 0).then(|| file.stock());
        let checkers =
            [survivor.unwrap_or_else(|| file.pooled()), early.unwrap_or_else(|| file.stock())];
        let found = checkers.each_ref().map(audit);
        assert_eq!(found[0], found[1]);
        assert!((0..=1).contains(&(found[0] - commits - acknowledged as i64)));
        checkers.iter().for_each(assert_intact);
        commits = found[0];
    }
    cut_short
}

fn kill_anywhere(journal: &str, rounds: usize) {
    let mut rng = Rng::with_seed(rounds as u64);
    for synchronous in ["OFF", "NORMAL", "FULL", "EXTRA"] {
        let writes = (0..rounds).map(|_| rng.u32(..110)).chain([u32::MAX]);
        assert_eq!(kill(journal, synchronous, writes), rounds);
    }
}

isolated! {
    fn with_a_rollback_journal() {
        ["delete", "truncate", "persist"].into_iter().for_each(|journal| kill_anywhere(journal, 4));
    }

    fn in_wal_mode() {
        kill_anywhere("wal", 8);
    }

    fn at_each_write_of_a_checkpoint_and_the_restart_after_it() {
        assert_eq!(kill("wal", "OFF", 30..70), 40);
    }

    /// In these modes the stock VFS too survives a kill only between transactions.
    fn without_a_journal_on_disk() {
        for journal in ["memory", "off"] {
            assert_eq!(kill(journal, "OFF", [u32::MAX; 2]), 0);
        }
    }
}
