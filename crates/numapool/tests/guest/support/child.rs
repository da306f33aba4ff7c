//! Child processes, for what cannot be undone or might end in a signal.

use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::{Command, ExitStatus};
use std::{env, io, thread};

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

/// Runs `work` in a child where the NUMA calls and io_uring fail with `errno`, as in a container.
#[track_caller]
pub(crate) fn without_numa_calls(errno: i32, work: impl FnOnce()) {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
    let step = |code: u32, k: u32, jf: u8| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = vec![step(BPF_LD | BPF_W | BPF_ABS, 0, 0)];
    for call in [
        libc::SYS_mbind,
        libc::SYS_move_pages,
        libc::SYS_get_mempolicy,
        libc::SYS_set_mempolicy,
        libc::SYS_io_uring_setup,
    ] {
        steps.push(step(BPF_JMP | BPF_JEQ, call as u32, 1));
        steps.push(step(BPF_RET, libc::SECCOMP_RET_ERRNO | errno as u32, 0));
    }
    steps.push(step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0));
    let filter = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    run(|| {
        let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
        // SAFETY: the filter points at `steps`, which outlive the call.
        assert_eq!(unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &filter) }, 0);
        work();
    });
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
