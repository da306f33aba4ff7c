//! `numapool topology`: a machine's nodes, and which of them a pool would use.

use std::iter;

use anyhow::Result;
use numapool::NodeId;
use numapool::placement::Size;
use numapool::topology::{Node, Topology};
use numapool_topology::{describe_nodes, format_id_list};
use serde::Serialize;

use crate::flags::MachineFlags;
use crate::output::{Output, Table};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten, next_help_heading = "Machine (default: this one)")]
    machine: MachineFlags,
}

#[derive(Debug, Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    machine: &'a Topology,
    /// The nodes that a pool uses unless others are named.
    usable_nodes: Vec<u32>,
    transparent_huge_pages: Option<String>,
}

pub(crate) fn run(args: &Args, output: Output) -> Result<()> {
    let machine = &args.machine.topology()?;
    let usable = machine.usable_nodes();
    let report = Report {
        machine,
        usable_nodes: usable.iter().map(|node| node.get()).collect(),
        transparent_huge_pages: machine.thp_mode().map(|mode| mode.to_string()),
    };
    output.result(&report, || {
        let parts = [Some(nodes(machine, &usable)), distances(machine), limits(machine)];
        parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
    })
}

fn nodes(machine: &Topology, usable: &[NodeId]) -> String {
    let heads = ["node", "CPUs", "memory", "free", "huge pages", "a pool uses it"];
    let mut table = Table::new(heads).left([1, 4, 5]);
    let size = |bytes: Option<u64>| bytes.map_or("?".into(), |bytes| Size(bytes).to_string());
    for node in machine.nodes() {
        table.row([
            node.id().to_string(),
            format_id_list(node.cpus()),
            size(node.memory_bytes()),
            size(node.free_bytes()),
            huge_pages(node),
            role(machine, node, usable),
        ]);
    }
    table.to_string()
}

fn huge_pages(node: &Node) -> String {
    let reserved = node.huge_pages().iter().filter(|pages| pages.total() > 0).map(|pages| {
        let free = pages.free().map(|free| format!(" ({free} free)")).unwrap_or_default();
        format!("{} of {}{free}", pages.total(), Size(pages.page_size()))
    });
    match reserved.collect::<Vec<_>>().join(", ") {
        _ if node.huge_pages().is_empty() => "?".into(),
        text if text.is_empty() => "none".into(),
        text => text,
    }
}

fn role(machine: &Topology, node: &Node, usable: &[NodeId]) -> String {
    let answer = match node.id() {
        id if usable.contains(&id) => return "yes".into(),
        id if machine.allowed_nodes().contains(&id) => "only if named",
        _ if node.has_memory() => "no: not allowed",
        _ => "no: no memory",
    };
    match node.cpus().first().and_then(|&cpu| machine.home_of(cpu, usable)) {
        Some(home) => format!("{answer}; its CPUs use node {home}"),
        None => answer.into(),
    }
}

fn distances(machine: &Topology) -> Option<String> {
    let nodes = machine.nodes();
    let ids = nodes.iter().map(|node| node.id().to_string());
    let mut table = Table::new(iter::once("distance".into()).chain(ids));
    for from in nodes {
        let cell = |to: &Node| from.distance_to(to.id()).map_or("?".into(), |d| d.to_string());
        table.row(iter::once(from.id().to_string()).chain(nodes.iter().map(cell)));
    }
    let is_known = nodes.iter().any(|node| !node.distances().is_empty());
    (nodes.len() > 1 && is_known).then(|| table.to_string())
}

fn limits(machine: &Topology) -> Option<String> {
    let (cpus, nodes) = (machine.allowed_cpus(), machine.allowed_nodes());
    let with_memory = machine.nodes().iter().filter(|node| node.has_memory()).count();
    let lines = [
        (cpus != machine.cpus()).then(|| format!("Allowed CPUs: {}", format_id_list(cpus))),
        (nodes.len() < with_memory).then(|| format!("Allowed memory: {}", describe_nodes(nodes))),
        machine.thp_mode().map(|mode| format!("Transparent huge pages: {mode}")),
    ];
    lines.into_iter().flatten().reduce(|text, line| format!("{text}\n{line}"))
}
