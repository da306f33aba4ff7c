//! Finding out what a seccomp filter kills for, at the cost of a child process.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use numapool::topology::seccomp_filters;

/// Those of the pool's unusual calls that would end this process.
pub(super) fn fatal_calls() -> Vec<&'static str> {
    let calls = [
        ("mbind", libc::SYS_mbind),
        ("move_pages", libc::SYS_move_pages),
        ("sched_setaffinity", libc::SYS_sched_setaffinity),
        ("io_uring_setup", libc::SYS_io_uring_setup),
    ];
    // SAFETY: with lengths of zero, none of them reads or changes anything.
    let make =
        |call| unsafe { libc::syscall(call, 0usize, 0usize, 0usize, 0usize, 0usize, 0usize) };
    let fatal = calls.into_iter().filter(|&(_, call)| kills(|| _ = make(call)));
    fatal.map(|(name, _)| name).collect()
}

/// Whether `work` ends in SIGSYS. Call it while no other thread holds a lock that `work` takes.
pub(super) fn kills(work: impl FnOnce()) -> bool {
    if seccomp_filters() == 0 {
        return false;
    }
    // SAFETY: the C library readies `malloc` for a fork, and the child never returns from here.
    let child = unsafe { libc::fork() };
    if child == 0 {
        // SAFETY: it takes no pointer. It spares the user a core dump.
        unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0usize, 0usize, 0usize, 0usize) };
        let _ = catch_unwind(AssertUnwindSafe(work));
        // SAFETY: it ends the child without running the parent's destructors.
        unsafe { libc::_exit(0) }
    }
    let mut status = 0;
    // SAFETY: `status` is valid for a write.
    while child > 0 && unsafe { libc::waitpid(child, &mut status, 0) } < 0 {
        if io::Error::last_os_error().kind() != io::ErrorKind::Interrupted {
            return false;
        }
    }
    libc::WIFSIGNALED(status) && libc::WTERMSIG(status) == libc::SIGSYS
}
