//! Which of the CPUs that the nodes list are online.
//!
//! `cpu/online` is not the last word. In a container, lxcfs replaces it with the cpuset's CPUs,
//! or with as many numbers from 0 up.

use std::path::Path;

use numapool_ids::CpuId;

use crate::ids::{holds, parse_list};
use crate::text::{self, value};
use crate::{Error, Node, allowed};

pub(crate) const CPUS: &str = "sys/devices/system/cpu";

/// `running` is the affinity of a thread on this very machine, which holds only online CPUs.
pub(crate) fn drop_offline_cpus(
    root: &Path,
    nodes: &mut [Node],
    running: Option<&[CpuId]>,
) -> Result<(), Error> {
    let folder = root.join(CPUS);
    let listed: Vec<CpuId> = value(&folder, "online", parse_list)?.unwrap_or_default();
    // A running kernel has flags to ask instead. A capture may have nothing better than the list.
    let is_whole = running.is_none()
        && !listed.is_empty()
        && allowed::cpus(root)?.is_none_or(|cpus| cpus.iter().any(|&cpu| holds(&listed, cpu)));
    let is_online = |cpu: CpuId| {
        if holds(&listed, cpu) || running.is_some_and(|running| holds(running, cpu)) {
            return Ok(true);
        }
        // A CPU that cannot go offline has no flag.
        let flag = value(&folder.join(format!("cpu{cpu}")), "online", text::number)?;
        Ok(flag.map_or(!is_whole, |flag| flag != 0))
    };
    for node in nodes {
        let online = node.cpus.iter().map(|&cpu| Ok(is_online(cpu)?.then_some(cpu)));
        node.cpus = online.filter_map(Result::transpose).collect::<Result<_, Error>>()?;
    }
    Ok(())
}
