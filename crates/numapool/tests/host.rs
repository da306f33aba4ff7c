//! What the pool's threads may not do to the program that they run in.

use std::fs;

use numapool::store::{MemoryStore, SlowStore};
use numapool::{IoEngine, Pool};

/// A field of `/proc/self/task/*/status`, for each thread of a pool.
fn of_pool_threads(field: &str) -> Vec<(String, String)> {
    let read = |task: fs::DirEntry| {
        let status = fs::read_to_string(task.path().join("status")).ok()?;
        let value =
            |key| status.lines().find_map(|line| Some(line.strip_prefix(key)?.trim().to_owned()));
        Some((value("Name:").filter(|name| name.starts_with("numapool-"))?, value(field)?))
    };
    fs::read_dir("/proc/self/task").unwrap().flatten().filter_map(read).collect()
}

#[test]
fn no_thread_takes_a_signal_and_the_callers_mask_stays() {
    let own_mask = || {
        let status = fs::read_to_string("/proc/thread-self/status").unwrap();
        status.lines().find(|line| line.starts_with("SigBlk:")).unwrap().to_owned()
    };
    let before = own_mask();
    let pool = Pool::builder().size(1 << 20).io_engine(IoEngine::Threads).build().unwrap();
    let store = SlowStore::new(MemoryStore::with_size(1 << 20), std::time::Duration::ZERO, 1);
    let file = pool.attach("slow", store).unwrap();
    file.prefetch(0..4);
    // A thread names itself once it runs.
    let threads = std::iter::repeat_with(|| of_pool_threads("SigBlk:")).find(|all| all.len() >= 3);
    for (name, mask) in threads.unwrap() {
        let mask = u64::from_str_radix(&mask, 16).unwrap();
        let blocks = |signal: i32| mask >> (signal - 1) & 1 == 1;
        let signals = [libc::SIGTERM, libc::SIGINT, libc::SIGCHLD, libc::SIGALRM, libc::SIGRTMIN()];
        assert!(signals.into_iter().all(blocks) && !blocks(libc::SIGSEGV), "{name}: {mask:x}");
    }
    assert_eq!(own_mask(), before);
}
