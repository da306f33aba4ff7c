//! Reading a machine from sysfs and procfs, live or captured. Almost any file may be missing.

use std::path::Path;
use std::{fs, io};

use numapool_ids::{CpuId, NodeId, counted};

use crate::error::excerpt;
use crate::ids::{Id, parse_list, parse_mask};
use crate::online::CPUS;
use crate::text::{self, Text, value};
use crate::{
    Error, HugePagePool, Node, ThpMode, Topology, allowed, device, kernel, online, thread,
};

const NODES: &str = "sys/devices/system/node";
const HUGE_PAGES: &str = "sys/kernel/mm/hugepages";
const THP: &str = "sys/kernel/mm/transparent_hugepage";

impl Topology {
    /// This machine, within the calling thread's cpuset and memory policy.
    ///
    /// A kernel without NUMA, or a sandbox that hides sysfs, appears as one node 0.
    /// The cost is a few small files per node.
    pub fn detect() -> Result<Self, Error> {
        let running = thread::affinity().unwrap_or_default();
        let mut machine = read_machine(Path::new("/"), Some(&running))?;
        if let Some(nodes) = allowed::inherited_binding(machine.allowed_nodes()) {
            machine = machine.restrict_nodes(&nodes);
        }
        machine.base_page_size = kernel::base_page_size();
        Ok(machine)
    }

    /// The machine whose `sys/` and `proc/` were copied into the folder `root`.
    pub fn from_sysroot(root: impl AsRef<Path>) -> Result<Self, Error> {
        let root = root.as_ref();
        fs::read_dir(root).map_err(|cause| Error::io(root, cause))?;
        read_machine(root, None)
    }
}

/// `running` is the calling thread's affinity, if the machine is this one.
fn read_machine(root: &Path, running: Option<&[CpuId]>) -> Result<Topology, Error> {
    let ids = numbered::<NodeId>(&root.join(NODES), "node")?;
    let mut nodes = if ids.is_empty() {
        vec![whole_machine(root)?]
    } else {
        ids.iter().map(|&id| read_node(root, id, &ids)).collect::<Result<_, _>>()?
    };
    if let [only] = &mut nodes[..]
        && only.cpus.is_empty()
    {
        only.cpus = [&all_cpus(root)?, running.unwrap_or_default()].concat();
        only.cpus.sort_unstable();
        only.cpus.dedup();
    }
    online::drop_offline_cpus(root, &mut nodes, running)?;
    if nodes.iter().all(|node| node.cpus.is_empty()) {
        let message = format!("is not a captured machine: no CPU is listed in {NODES} or {CPUS}");
        nodes[0].cpus = match running {
            Some(_) => thread::affinity()?,
            None => return Err(Error::invalid(message).in_file(root)),
        };
    }

    device::identify(root, &mut nodes);
    let mut machine = Topology::new(nodes);
    // Some kernels write `(null)` for none.
    let isolated = value(&root.join(CPUS), "isolated", parse_list);
    machine.isolated_cpus = isolated.ok().flatten().unwrap_or_default();
    read_huge_page_promises(root, &mut machine)?;
    machine.thp_size = value(&root.join(THP), "hpage_pmd_size", text::number)?;
    machine.thp_mode = thp_mode(&root.join(THP), machine.thp_size)?;
    allowed::apply_cpuset(machine, root)
}

/// The one node of a kernel without NUMA.
fn whole_machine(root: &Path) -> Result<Node, Error> {
    let mut node = Node::new(NodeId::new(0));
    node.distances = vec![(node.id, 10)];
    node.huge_pages = huge_pages(&root.join(HUGE_PAGES))?;
    read_memory(&root.join("proc"), &mut node)?;
    Ok(node)
}

fn read_node(root: &Path, id: NodeId, all: &[NodeId]) -> Result<Node, Error> {
    let folder = root.join(NODES).join(format!("node{id}"));
    let mut node = Node::new(id);
    node.cpus = match value(&folder, "cpulist", parse_list)? {
        Some(cpus) => cpus,
        None => match value(&folder, "cpumap", parse_mask)? {
            Some(cpus) => cpus,
            None => numbered(&folder, "cpu")?,
        },
    };
    node.distances = value(&folder, "distance", |row| distances(row, all))?.unwrap_or_default();
    node.huge_pages = huge_pages(&folder.join("hugepages"))?;
    read_memory(&folder, &mut node)?;
    Ok(node)
}

/// A row follows the order of the nodes, not their ids.
fn distances(row: &str, nodes: &[NodeId]) -> Result<Vec<(NodeId, u32)>, Error> {
    let row: Vec<_> = row.split_whitespace().map(text::distance).collect::<Result<_, _>>()?;
    if !row.is_empty() && row.len() != nodes.len() {
        let (found, nodes) = (counted(row.len(), "distance"), counted(nodes.len(), "node"));
        return Err(Error::invalid(format!("has {found} for {nodes}")));
    }
    Ok(nodes.iter().copied().zip(row).collect())
}

fn read_memory(folder: &Path, node: &mut Node) -> Result<(), Error> {
    let Some(meminfo) = Text::open(folder.join("meminfo"))? else { return Ok(()) };
    let field = |key| meminfo.field(key, kibibytes);
    node.memory = field("MemTotal")?;
    if node.memory.is_none() && !meminfo.contents().trim().is_empty() {
        return Err(meminfo.blame(Error::invalid("has no `MemTotal:` line"), 1));
    }
    node.free = field("MemFree")?;
    Ok(())
}

fn kibibytes(amount: &str) -> Result<u64, Error> {
    let malformed = || Error::invalid(format!("expected a size in kB, found {}", excerpt(amount)));
    text::bytes(amount.strip_suffix("kB").ok_or_else(malformed)?.trim_end(), 10)
}

fn huge_pages(folder: &Path) -> Result<Vec<HugePagePool>, Error> {
    let mut sizes = Vec::new();
    for name in entries(folder)? {
        let Some(size) = name.strip_prefix("hugepages-").filter(|s| s.ends_with("kB")) else {
            continue;
        };
        let folder = folder.join(&name);
        let page_size = kibibytes(size).map_err(|error| error.in_file(&folder))?;
        if !page_size.is_power_of_two() {
            return Err(Error::invalid("a page size must be a power of two").in_file(&folder));
        }
        if let Some(total) = value(&folder, "nr_hugepages", text::number)? {
            let free = value(&folder, "free_hugepages", text::number)?;
            sizes.push(HugePagePool { page_size, total, free });
        }
    }
    sizes.sort_unstable_by_key(|pages| pages.page_size);
    Ok(sizes)
}

/// The kernel counts these for the whole machine.
fn read_huge_page_promises(root: &Path, machine: &mut Topology) -> Result<(), Error> {
    for size in machine.huge_page_sizes() {
        let folder = root.join(HUGE_PAGES).join(format!("hugepages-{}kB", size >> 10));
        let count = |name| value(&folder, name, text::number);
        machine.reserved_huge_pages.extend(count("resv_hugepages")?.map(|pages| (size, pages)));
        if let Some(allowed) = count("nr_overcommit_hugepages")? {
            let left = allowed.saturating_sub(count("surplus_hugepages")?.unwrap_or(0));
            machine.surplus_huge_pages.insert(size, left);
        }
    }
    Ok(())
}

fn all_cpus(root: &Path) -> Result<Vec<CpuId>, Error> {
    let folder = root.join(CPUS);
    for name in ["online", "present"] {
        if let Some(cpus) = value(&folder, name, parse_list)?.filter(|cpus| !cpus.is_empty()) {
            return Ok(cpus);
        }
    }
    numbered(&folder, "cpu")
}

/// Since Linux 6.8 each size has a mode of its own, which inherits the global one by default.
fn thp_mode(folder: &Path, size: Option<u64>) -> Result<Option<ThpMode>, Error> {
    let chosen = |modes: &str| match modes.split_whitespace().find(|m| m.starts_with('[')) {
        Some("[always]") => Ok(Some(ThpMode::Always)),
        Some("[madvise]") => Ok(Some(ThpMode::Madvise)),
        Some("[never]") => Ok(Some(ThpMode::Never)),
        Some(_) => Ok(None),
        None if modes.is_empty() => Ok(None),
        None => Err(Error::invalid(format!("no mode is in brackets in {}", excerpt(modes)))),
    };
    if let Some(size) = size
        && let Some(Some(own)) =
            value(&folder.join(format!("hugepages-{}kB", size >> 10)), "enabled", chosen)?
    {
        return Ok(Some(own));
    }
    Ok(value(folder, "enabled", chosen)?.flatten())
}

/// The ids of the entries called `prefix` and a number, ascending.
fn numbered<T: Id>(folder: &Path, prefix: &str) -> Result<Vec<T>, Error> {
    let mut ids = Vec::new();
    for name in entries(folder)? {
        if let Some(digits) = name.strip_prefix(prefix)
            && !digits.is_empty()
            && digits.bytes().all(|byte| byte.is_ascii_digit())
        {
            ids.push(T::parse(digits).map_err(|error| error.in_file(&folder.join(&name)))?);
        }
    }
    ids.sort_unstable();
    ids.dedup();
    Ok(ids)
}

fn entries(folder: &Path) -> Result<Vec<String>, Error> {
    let names = fs::read_dir(folder).and_then(|entries| {
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    });
    match names {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        names => names.map_err(|cause| Error::io(folder, cause)),
    }
}
