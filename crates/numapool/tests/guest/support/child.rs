//! Child processes, for what cannot be undone or might end in a signal.

use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::{Command, ExitStatus};
use std::{env, io, thread};

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter, TargetArch};

use super::require_guest;

/// Runs `work` in a forked child, which must neither panic nor be killed.
#[track_caller]
pub(crate) fn run(work: impl FnOnce()) {
    wait_for(start(work));
}

/// If a pool is running, `work` must take no lock that its threads might hold.
pub(crate) fn start(work: impl FnOnce()) -> libc::pid_t {
    require_guest();
    // SAFETY: the harness's own thread only waits, and the C library readies `malloc` for a fork.
    let pid = unsafe { libc::fork() };
    assert!(pid >= 0, "fork: {}", io::Error::last_os_error());
    if pid == 0 {
        let failed = catch_unwind(AssertUnwindSafe(work)).is_err();
        // SAFETY: it ends the child without running the parent's destructors.
        unsafe { libc::_exit(failed.into()) }
    }
    pid
}

#[track_caller]
pub(crate) fn wait_for(pid: libc::pid_t) {
    let mut status = 0;
    // SAFETY: `status` is valid for a write.
    assert_eq!(unsafe { libc::waitpid(pid, &mut status, 0) }, pid);
    let status = ExitStatus::from_raw(status);
    assert!(status.success(), "the child ended with {status}");
}

const NUMA_CALLS: [libc::c_long; 4] =
    [libc::SYS_mbind, libc::SYS_move_pages, libc::SYS_get_mempolicy, libc::SYS_set_mempolicy];

/// Runs `work` in a child where the NUMA calls and io_uring fail with `errno`, as in a container.
#[track_caller]
pub(crate) fn without_numa_calls(errno: i32, work: impl FnOnce()) {
    run(|| {
        filter(&[libc::SYS_io_uring_setup], SeccompAction::Errno(errno as u32));
        work();
    });
}

/// From now on, the NUMA calls and pinning kill the process, as under systemd's `~@resources`.
pub(crate) fn kill_on_numa_calls() {
    filter(&[libc::SYS_sched_setaffinity, libc::SYS_migrate_pages], SeccompAction::KillProcess);
}

fn filter(more_calls: &[libc::c_long], action: SeccompAction) {
    let rules = NUMA_CALLS.iter().chain(more_calls).map(|&call| (call, Vec::new())).collect();
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, action, TargetArch::x86_64);
    seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
}

/// Makes what this child mounts its own.
pub(crate) fn unshare_mounts() {
    // SAFETY: it takes no pointer.
    assert_eq!(unsafe { libc::unshare(libc::CLONE_NEWNS) }, 0);
}

/// Runs the calling test again under `numactl OPTIONS`, and `work` only there.
pub(crate) fn under_numactl(options: &str, work: impl FnOnce()) {
    const MARK: &str = "NUMAPOOL_UNDER_NUMACTL";
    require_guest();
    if env::var_os(MARK).is_some() {
        return work();
    }
    let mut again = Command::new("numactl");
    again.args(options.split(' ')).arg(env::current_exe().unwrap()).env(MARK, "1");
    again.args(["--ignored", "--exact", thread::current().name().unwrap()]);
    let output = again.output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && text.contains("1 passed"), "{text}\n{output:?}");
}
