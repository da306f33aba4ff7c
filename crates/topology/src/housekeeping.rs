//! Where a library's own threads may run.

use std::{fs, iter, process};

use numapool_ids::CpuId;

use crate::ids::holds;
use crate::{Error, Topology, affinity, kernel, pin_to_cpus};

impl Topology {
    /// Keeps the calling thread, which a library started, on CPUs that the program can spare. These
    /// are the [allowed CPUs](Self::allowed_cpus) that some thread of the process may still run on,
    /// less the isolated ones unless all are isolated. If any of them is `preferred`, it uses only
    /// those and returns true.
    ///
    /// A thread that is in place already does not call `sched_setaffinity`.
    pub fn confine_thread(&self, preferred: &[CpuId]) -> Result<bool, Error> {
        let mut cpus = still_in_use(self.allowed_cpus());
        narrow(&mut cpus, |cpu| !holds(&self.isolated_cpus, cpu));
        let is_preferred = narrow(&mut cpus, |cpu| preferred.contains(&cpu));
        if affinity()? != cpus {
            pin_to_cpus(&cpus)?;
        }
        Ok(is_preferred)
    }
}

/// Keeps the `wanted` CPUs, unless there is none.
fn narrow(cpus: &mut Vec<CpuId>, wanted: impl Fn(CpuId) -> bool) -> bool {
    let has_any = cpus.iter().any(|&cpu| wanted(cpu));
    cpus.retain(|&cpu| !has_any || wanted(cpu));
    has_any
}

/// Those of `cpus` that some thread of the process may run on. `taskset -a -p` narrows every
/// thread, where a main thread that pins itself speaks for no other.
fn still_in_use(cpus: &[CpuId]) -> Vec<CpuId> {
    let listed = iter::once_with(|| fs::read_dir("/proc/self/task")).flatten().flatten();
    let listed = listed.filter_map(|task| task.ok()?.file_name().to_str()?.parse().ok());
    let mut unused = cpus.to_vec();
    for thread in iter::once(process::id() as libc::pid_t).chain(listed) {
        let mask = kernel::affinity(thread).unwrap_or_default();
        unused.retain(|&cpu| !holds(&mask, cpu));
        if unused.is_empty() {
            break;
        }
    }
    cpus.iter().copied().filter(|&cpu| !holds(&unused, cpu)).collect()
}
