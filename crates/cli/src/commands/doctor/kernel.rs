//! Checks on what the kernel lets this process do.

use std::fs;
use std::hint::black_box;
use std::time::Instant;

use numapool::topology::{self, Topology};
use numapool::{ErrorKind, IoEngine, Placement, Pool};
use numapool_segment::{Pages, Policy, Segment};

use super::check::{Check, Status};

/// Well above a call that stays in user space, and below one that enters the kernel.
const SLOW_GETCPU_NS: f64 = 100.0;

pub(super) fn system_calls(machine: &Topology, fatal: &[&str], is_killed: bool) -> Check {
    let check = |status, detail: String| Check::new("system-calls", status, detail);
    if !fatal.is_empty() {
        let kills = format!("a seccomp filter kills for {}", fatal.join(", "));
        let mend = "allow that, or have it fail instead (in systemd, SystemCallErrorNumber=EPERM)";
        return match is_killed {
            true => check(Status::Fail, format!("{kills}: {mend}")),
            false => check(Status::Ok, format!("{kills}; this pool does without")),
        };
    }
    let segment = match Segment::map(1, Pages::Ordinary) {
        Ok(segment) => segment,
        Err(error) => return check(Status::Warn, error.to_string()),
    };
    let allowed = machine.allowed_nodes();
    let unbindable = segment.set_policy(Policy::Interleave(allowed)).err();
    let unpinnable = topology::affinity().and_then(|cpus| topology::pin_to_cpus(&cpus)).err();
    // The audit reads `numa_maps`, so only other tools miss `move_pages`.
    let matters = (unbindable.is_some() && allowed.len() > 1)
        || (unpinnable.is_some() && machine.nodes().len() > 1);
    let refused = [
        unbindable.map(|error| error.to_string()),
        segment.region().page_nodes().err().map(|error| error.to_string()),
        unpinnable.map(|error| error.to_string()),
    ];
    match refused.into_iter().flatten().collect::<Vec<_>>().join("; ") {
        none if none.is_empty() => {
            check(Status::Ok, "mbind, move_pages and sched_setaffinity are allowed".into())
        }
        refused if matters => check(
            Status::Warn,
            format!("{refused}; change the seccomp filter (in Docker, --cap-add SYS_NICE)"),
        ),
        refused => check(Status::Ok, format!("{refused}; the pool loses nothing by that here")),
    }
}

pub(super) fn io_uring(machine: &Topology, fatal: &[&str]) -> Check {
    if fatal.contains(&"io_uring_setup") {
        let detail = "a seccomp filter kills for it: allow it, or set io-engine to threads";
        return Check::new("io_uring", Status::Warn, detail);
    }
    let one_node = machine.allowed_nodes().first().copied();
    let tiny = Pool::builder().size(128 << 10).nodes(one_node).background(false);
    // This placement needs no call that a filter may kill for.
    let tiny = tiny.placement(Placement::FirstTouch);
    let (status, detail) = match tiny.io_engine(IoEngine::Uring).build() {
        Ok(_) => (Status::Ok, "the kernel allows it".to_owned()),
        Err(error) if error.kind() == ErrorKind::Config => {
            let mend = "look at kernel.io_uring_disabled and any seccomp filter";
            (Status::Warn, format!("{error}; I/O threads serve instead; {mend}"))
        }
        Err(error) => (Status::Warn, format!("it could not be tried: {error}")),
    };
    Check::new("io_uring", status, detail)
}

pub(super) fn numa_balancing(machine: &Topology) -> Check {
    const FILE: &str = "/proc/sys/kernel/numa_balancing";
    let check = |status, detail| Check::new("numa-balancing", status, detail);
    match fs::read_to_string(FILE).ok().as_deref().map(str::trim) {
        None => check(Status::Ok, "the kernel has none"),
        Some("0") => check(Status::Ok, "it is off"),
        Some(_) if machine.nodes().len() == 1 => check(Status::Ok, "it is idle on one node"),
        Some(_) => {
            let detail = "it is on: it leaves bound frames alone, but it moves threads and \
                          unbound memory, and samples them by page faults";
            check(Status::Warn, detail).mended_by([format!("echo 0 | sudo tee {FILE}")])
        }
    }
}

/// The nanoseconds that one call takes at best, if it works.
pub(super) fn time_sched_getcpu() -> Option<f64> {
    const CALLS: u32 = 1000;
    topology::current_cpu()?;
    let batch = |_| {
        let start = Instant::now();
        for _ in 0..CALLS {
            black_box(topology::current_cpu());
        }
        start.elapsed()
    };
    Some((0..20).map(batch).min()?.as_nanos() as f64 / f64::from(CALLS))
}

pub(super) fn sched_getcpu(nanoseconds: Option<f64>) -> Check {
    let (status, detail) = match nanoseconds {
        None => (Status::Warn, "it fails, so every thread is at home on the first node".into()),
        Some(ns) if ns < SLOW_GETCPU_NS => (Status::Ok, format!("{ns:.1} ns a call")),
        Some(ns) => {
            let advice = "misses pay that now and then; glibc 2.35 on Linux 4.18 avoids it";
            (Status::Warn, format!("{ns:.0} ns a call, as if it were a system call: {advice}"))
        }
    };
    Check::new("sched_getcpu", status, detail)
}
