//! A lesser kernel than the one that runs the tests. These functions take the C library's place.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::thread::LocalKey;

static WHOLE_SECONDS: AtomicBool = AtomicBool::new(false);
static NO_INOTIFY: AtomicBool = AtomicBool::new(false);
static INOTIFY: AtomicI64 = AtomicI64::new(-1);

// The pool's own threads make such calls too, whenever they get a CPU.
thread_local! {
    /// Reads of `inotify`'s events, and requests for the process's id.
    pub(crate) static QUESTIONS: Cell<u64> = const { Cell::new(0) };
    pub(crate) static YIELDS: Cell<u64> = const { Cell::new(0) };
}

/// How many calls of one of those kinds `work` makes on this thread.
pub(crate) fn calls(kind: &'static LocalKey<Cell<u64>>, work: impl FnOnce()) -> u64 {
    let before = kind.get();
    work();
    kind.get() - before
}

/// From now on, writes within one second give a file the same times.
pub(crate) fn coarsen_file_times() {
    WHOLE_SECONDS.store(true, Ordering::Relaxed);
}

/// From now on, the user has no `inotify` instance left.
pub(crate) fn refuse_inotify() {
    NO_INOTIFY.store(true, Ordering::Relaxed);
}

// SAFETY: it has the signature of the function that it replaces.
#[unsafe(no_mangle)]
unsafe extern "C" fn statx(
    folder: c_int,
    path: *const c_char,
    flags: c_int,
    mask: c_uint,
    status: *mut libc::statx,
) -> c_int {
    // SAFETY: the caller's own arguments. A call that succeeds has filled in `status`.
    unsafe {
        let outcome = libc::syscall(libc::SYS_statx, folder, path, flags, mask, status);
        if outcome == 0 && WHOLE_SECONDS.load(Ordering::Relaxed) {
            ((*status).stx_ctime.tv_nsec, (*status).stx_mtime.tv_nsec) = (0, 0);
        }
        outcome as c_int
    }
}

// SAFETY: it has the signature of the function that it replaces.
#[unsafe(no_mangle)]
extern "C" fn inotify_init1(flags: c_int) -> c_int {
    // SAFETY: it is this thread's `errno`, and the call takes no pointer.
    unsafe {
        if NO_INOTIFY.load(Ordering::Relaxed) {
            *libc::__errno_location() = libc::EMFILE;
            return -1;
        }
        let descriptor = libc::syscall(libc::SYS_inotify_init1, flags);
        INOTIFY.store(descriptor, Ordering::Relaxed);
        descriptor as c_int
    }
}

// SAFETY: it has the signature of the function that it replaces.
#[unsafe(no_mangle)]
unsafe extern "C" fn read(descriptor: c_int, bytes: *mut c_void, len: usize) -> isize {
    let is_inotify = INOTIFY.load(Ordering::Relaxed) == descriptor.into();
    QUESTIONS.set(QUESTIONS.get() + u64::from(is_inotify));
    // SAFETY: the caller's own arguments.
    unsafe { libc::syscall(libc::SYS_read, descriptor, bytes, len) as isize }
}

// SAFETY: it has the signature of the function that it replaces.
#[unsafe(no_mangle)]
extern "C" fn getpid() -> libc::pid_t {
    QUESTIONS.set(QUESTIONS.get() + 1);
    // SAFETY: the call takes no pointer.
    unsafe { libc::syscall(libc::SYS_getpid) as libc::pid_t }
}

// SAFETY: it has the signature of the function that it replaces.
#[unsafe(no_mangle)]
extern "C" fn sched_yield() -> c_int {
    YIELDS.set(YIELDS.get() + 1);
    // SAFETY: the call takes no pointer.
    unsafe { libc::syscall(libc::SYS_sched_yield) as c_int }
}
