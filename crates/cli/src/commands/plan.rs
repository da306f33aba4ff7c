//! `numapool plan`: the layout that a pool would get on a machine, and the huge pages for it.

use anyhow::Result;
use numapool::Placement;
use numapool::placement::{NodePlan, Notice, Plan, Size};
use numapool::topology::Topology;
use numapool_topology::format_id_list;
use serde::Serialize;

use super::far::FarMemory;
use crate::flags::{MachineFlags, PoolFlags, SqliteFlag};
use crate::output::{Output, Table, grouped};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten, next_help_heading = "Machine (default: this one)")]
    machine: MachineFlags,
    #[command(flatten)]
    pool: PoolFlags,
    #[command(flatten)]
    sqlite: SqliteFlag,
}

#[derive(Debug, Serialize)]
struct Report<'a> {
    frames: usize,
    page_size: usize,
    placement: Placement,
    huge_page_size: Option<u64>,
    shared_bytes: u64,
    partitions: Vec<Partition>,
    nodes: &'a [NodePlan],
    far_memory: Vec<FarMemory>,
    notices: &'a [Notice],
}

#[derive(Debug, Serialize)]
struct Partition {
    id: usize,
    node: u32,
    first_frame: usize,
    frames: usize,
}

pub(crate) fn run(args: &Args, output: Output) -> Result<()> {
    let (builder, machine) =
        (args.pool.apply_to(args.sqlite.builder()?)?, args.machine.topology()?);
    let plan = builder.plan(&machine)?;
    let partitions = plan.layout().partitions().iter().map(|partition| Partition {
        id: partition.id().index(),
        node: partition.node().get(),
        first_frame: partition.first_frame(),
        frames: partition.frames(),
    });
    let report = Report {
        frames: plan.layout().frames(),
        page_size: plan.layout().page_size(),
        placement: plan.placement(),
        huge_page_size: plan.huge_page_size(),
        shared_bytes: plan.shared_bytes(),
        partitions: partitions.collect(),
        nodes: plan.nodes(),
        far_memory: FarMemory::of(&machine, Some(&plan)),
        notices: plan.notices(),
    };
    output.result(&report, || {
        let mut parts = vec![report.summary(), report.partition_table()];
        parts.extend([node_table(&plan, &machine), advice(&plan, &machine)]);
        parts.extend(report.far_memory.iter().map(|far| format!("Far memory: {far}.")));
        parts.extend(plan.notices().iter().map(|notice| format!("Notice: {notice}")));
        parts.join("\n\n")
    })
}

impl Report<'_> {
    fn summary(&self) -> String {
        let (frames, page_size) = (self.frames as u64, self.page_size as u64);
        format!(
            "{} in {} frames of {}, placement {}. The page table takes {} more, over all nodes.",
            Size(frames * page_size),
            grouped(frames),
            Size(page_size),
            self.placement,
            Size(self.shared_bytes),
        )
    }

    fn partition_table(&self) -> String {
        let mut table = Table::new(["partition", "node", "first frame", "frames"]);
        for &Partition { id, node, first_frame, frames } in &self.partitions {
            let [first_frame, frames] = [first_frame, frames].map(|count| grouped(count as u64));
            table.row([id.to_string(), node.to_string(), first_frame, frames]);
        }
        table.to_string()
    }
}

fn node_table(plan: &Plan, machine: &Topology) -> String {
    let heads = ["node", "has", "needs", "huge pages needed", "free", "home to CPUs"];
    let mut table = Table::new(heads).left([5]);
    for needs in plan.nodes() {
        let node = machine.node(needs.id).expect("a plan is of its machine's nodes");
        let pages = plan.huge_page_size().map(|size| node.huge_pages_of(size));
        let free = pages.map(|pages| pages.and_then(|pages| pages.free()));
        let rank = plan.ranks().rank_of(needs.id);
        table.row([
            needs.id.to_string(),
            node.memory_bytes().map_or("?".into(), |bytes| Size(bytes).to_string()),
            Size(needs.bytes).to_string(),
            grouped(needs.huge_pages),
            free.map_or("-".into(), |free| free.map_or("?".into(), grouped)),
            format_id_list(rank.map_or(&[], |rank| plan.ranks().cpus(rank))),
        ]);
    }
    table.to_string()
}

fn advice(plan: &Plan, machine: &Topology) -> String {
    let Some(size) = plan.huge_page_size().map(Size) else {
        return "This pool takes no explicit huge pages.".into();
    };
    let offered = machine.huge_page_sizes();
    if !offered.is_empty() && !offered.contains(&size.0) {
        return format!("Huge pages of {size} cannot be reserved on this machine.");
    }
    let commands = plan.nodes().iter().filter_map(|node| node.reserve_command.as_ref());
    let commands: String = commands.map(|command| format!("  {command}\n")).collect();
    if commands.is_empty() {
        let free = |node: &NodePlan| machine.node(node.id)?.huge_pages_of(size.0)?.free();
        let lacks = |node: &NodePlan| free(node).is_some_and(|free| free < node.huge_pages);
        return match plan.nodes().iter().any(lacks) {
            true => format!("The kernel may make the missing huge pages of {size} on demand."),
            false => format!("Every node has enough free huge pages of {size}."),
        };
    }
    let counts = plan.nodes().iter().map(|node| format!("{}:{}", node.id, node.huge_pages));
    let counts = counts.collect::<Vec<_>>().join(",");
    let kernel_size = format!("{size:#}").replace("iB", "");
    let mut text = format!(
        "To reserve its huge pages of {size} (a node may grant fewer, so read each file back):\n\
         {commands}Or at boot (Linux 5.16 on), for this pool alone:\n  hugepagesz={kernel_size} hugepages={counts}"
    );
    if offered.is_empty() {
        text += "\nThe description names no huge pages. Add any that other programs use, and \
                 give --huge-pages if the size differs.";
    }
    text
}
