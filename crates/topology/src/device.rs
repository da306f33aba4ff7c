//! What the memory of a node without CPUs is. No single file tells, and most may be missing.

use std::fs;
use std::path::{Path, PathBuf};

use numapool_ids::NodeId;

use crate::Node;
use crate::ids::parse_list;
use crate::node::DeviceMemory;
use crate::text::{self, Text, value};

const GPUS: &str = "proc/driver/nvidia/gpus";
const DAX_DEVICES: &str = "sys/bus/dax/devices";
const TIERS: &str = "sys/devices/virtual/memory_tiering";

/// Describes each of `nodes` that has memory and no CPU. A file that cannot be read tells nothing.
pub(crate) fn identify(root: &Path, nodes: &mut [Node]) {
    if !nodes.iter().any(Node::is_device) {
        return;
    }
    let gpu = |folder: PathBuf| {
        Text::open(folder.join("numa_status")).ok()??.field("Node", text::number).ok()?
    };
    let gpus: Vec<_> = folders(root, GPUS).filter_map(gpu).collect();
    let target = |folder: PathBuf| value(&folder, "target_node", text::number).ok()?;
    let dax: Vec<_> = folders(root, DAX_DEVICES).filter_map(target).collect();
    let tiers: Vec<_> = folders(root, TIERS).filter_map(|folder| tier(&folder)).collect();
    let tier_of = |id| tiers.iter().find(|(_, members)| members.contains(&id)).map(|tier| tier.0);
    let with_cpus = nodes.iter().filter(|node| !node.cpus.is_empty());
    let usual_tier = with_cpus.filter_map(|node| tier_of(node.id)).max();

    for node in nodes.iter_mut().filter(|node| node.is_device()) {
        // A higher tier is slower. Memory that the kernel cannot rate lands in the usual one.
        let speed = tier_of(node.id).zip(usual_tier).map(|(own, usual)| own.cmp(&usual));
        let id = u64::from(node.id.get());
        node.device = match speed {
            _ if gpus.contains(&id) => DeviceMemory::Gpu,
            Some(speed) if speed.is_gt() => DeviceMemory::Slow,
            Some(speed) if speed.is_lt() => DeviceMemory::Unknown,
            _ if dax.contains(&id) => DeviceMemory::Slow,
            _ => DeviceMemory::Unknown,
        };
    }
}

fn tier(folder: &Path) -> Option<(u32, Vec<NodeId>)> {
    let number = folder.file_name()?.to_str()?.strip_prefix("memory_tier")?.parse().ok()?;
    Some((number, value(folder, "nodelist", parse_list).ok()??))
}

fn folders(root: &Path, parent: &str) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(root.join(parent)).into_iter().flatten().flatten().map(|entry| entry.path())
}
