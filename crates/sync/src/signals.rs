//! Starting threads that leave signals to the host program.

use std::mem::MaybeUninit;
use std::ptr;

/// The kernel sends these to the thread that caused them, and kills the process if it blocks them.
const FAULTS: [libc::c_int; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGSYS];

/// Runs `spawn` with signals blocked, so that a thread which it starts never takes one.
///
/// A signal for the process goes to any thread that does not block it. A host that blocks one in
/// its own threads, to collect it later, would otherwise be killed through a library's.
pub fn without_signals<T>(spawn: impl FnOnce() -> T) -> T {
    struct Restore(libc::sigset_t);

    impl Drop for Restore {
        fn drop(&mut self) {
            // SAFETY: the set is initialised, and the old one is not asked for.
            unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, ptr::null_mut()) };
        }
    }

    let (mut blocked, mut before) = (MaybeUninit::zeroed(), MaybeUninit::zeroed());
    // SAFETY: zeros are a valid `sigset_t`, and each call gets pointers to these two.
    let _restore = unsafe {
        libc::sigfillset(blocked.as_mut_ptr());
        FAULTS.into_iter().for_each(|fault| _ = libc::sigdelset(blocked.as_mut_ptr(), fault));
        let code = libc::pthread_sigmask(libc::SIG_BLOCK, blocked.as_ptr(), before.as_mut_ptr());
        (code == 0).then(|| Restore(before.assume_init()))
    };
    spawn()
}
