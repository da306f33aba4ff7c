//! Checks on the memory that the pool got: its nodes, its pages and its cgroup.

use std::fs;

use numapool::HugePages;
use numapool::placement::{NodePlan, Plan, RegionReport, Size};
use numapool::topology::{ThpMode, Topology};
use numapool_segment::Headroom;
use numapool_topology::{describe_nodes, format_id_list};

use super::check::{Check, Status};
use super::trial::Trial;
use crate::commands::far::FarMemory;

/// A detail names so many nodes, and counts the rest.
const NODES_NAMED: usize = 8;

const THP: &str = "/sys/kernel/mm/transparent_hugepage";

pub(super) fn nodes(trial: &Trial, machine: &Topology) -> Check {
    let planned = |plan: &Plan| plan.nodes().iter().map(|node| node.id).collect();
    let used: Vec<_> = trial.plan.as_ref().map_or_else(|| machine.usable_nodes(), planned);
    let all: Vec<_> = machine.nodes().iter().map(|node| node.id()).collect();
    let mut detail = format!("the machine has {}", describe_nodes(&all));
    if trial.plan.is_some() {
        detail += &format!("; the pool uses {}", describe_nodes(&used));
    }
    let allowed = machine.allowed_nodes();
    if machine.nodes().iter().any(|node| node.has_memory() && !allowed.contains(&node.id())) {
        detail += &format!("; a cpuset or --membind allows only {}", describe_nodes(allowed));
    }
    // A CPU whose node has no memory is remote whatever the pool does.
    let is_shut_out = |cpu: &_| {
        let node = machine.node_of(*cpu).and_then(|id| machine.node(id));
        node.is_some_and(|node| node.has_memory() && !used.contains(&node.id()))
    };
    let remote: Vec<_> = machine.allowed_cpus().iter().copied().filter(is_shut_out).collect();
    if remote.is_empty() {
        return Check::new("nodes", Status::Ok, detail);
    }
    let (cpus, mend) = (format_id_list(&remote), "use their nodes too, or keep threads off them");
    let cpus =
        if remote.len() == 1 { format!("CPU {cpus} has") } else { format!("CPUs {cpus} have") };
    Check::new("nodes", Status::Warn, format!("{detail}; {cpus} no local frames: {mend}"))
}

pub(super) fn far_memory(trial: &Trial, machine: &Topology) -> Option<Check> {
    let groups = FarMemory::of(machine, trial.plan.as_ref());
    let status =
        if groups.iter().any(FarMemory::takes_from_gpu) { Status::Warn } else { Status::Ok };
    let details: Vec<_> = groups.iter().map(FarMemory::to_string).collect();
    (!groups.is_empty()).then(|| Check::new("far-memory", status, details.join("; ")))
}

pub(super) fn huge_pages(trial: &Trial, machine: &Topology) -> Option<Check> {
    let plan = trial.plan.as_ref()?;
    let check = |status, detail: String| Check::new("huge-pages", status, detail);
    let Some(size) = plan.huge_page_size() else {
        return Some(check(Status::Ok, "this pool takes no explicit huge pages".into()));
    };
    let was_asked = plan.asked_huge_pages() != HugePages::Auto;
    if !machine.huge_page_sizes().contains(&size) {
        let status = if was_asked { Status::Fail } else { Status::Ok };
        return Some(check(status, format!("the kernel offers no huge pages of {}", Size(size))));
    }

    let (short, supplied): (Vec<_>, Vec<_>) =
        plan.nodes().iter().partition(|node| node.reserve_command.is_some());
    let stock = stock(if short.is_empty() { &supplied } else { &short }, size, machine);
    let got = shares(trial).filter(|share| is_explicit(share)).count();
    let status = match trial.report() {
        Some(_) if got == shares(trial).count() => return Some(check(Status::Ok, stock)),
        None if short.is_empty() => Status::Ok,
        _ if was_asked => Status::Fail,
        // Reserving none is a fair choice where transparent ones do the same job.
        Some(_) if got == 0 && supplied.is_empty() && is_covered(trial) => {
            return Some(check(Status::Ok, format!("transparent ones serve instead; {stock}")));
        }
        _ => Status::Warn,
    };
    let detail = match status {
        Status::Warn | Status::Fail if short.is_empty() => format!("{stock}, but did not get them"),
        _ => stock,
    };
    Some(check(status, detail).mended_by(short.iter().filter_map(|n| n.reserve_command.clone())))
}

fn stock(nodes: &[&NodePlan], size: u64, machine: &Topology) -> String {
    let clause = |node: &&NodePlan| {
        let pages = machine.node(node.id).and_then(|node| node.huge_pages_of(size));
        let free = pages.and_then(|pages| pages.free()).unwrap_or(0);
        format!("node {} has {free} free and needs {}", node.id, node.huge_pages)
    };
    let mut clauses: Vec<_> = nodes.iter().take(NODES_NAMED).map(clause).collect();
    if nodes.len() > NODES_NAMED {
        clauses.push(format!("{} more likewise", nodes.len() - NODES_NAMED));
    }
    let surplus = machine.surplus_huge_pages_left(size).filter(|&left| left > 0);
    clauses.extend(surplus.map(|left| format!("the kernel may make {left} more on demand")));
    format!("pages of {}: {}", Size(size), clauses.join("; "))
}

fn shares(trial: &Trial) -> impl Iterator<Item = &RegionReport> {
    trial.report().into_iter().flat_map(|report| &report.regions).filter(|r| r.rank.is_some())
}

fn is_explicit(region: &RegionReport) -> bool {
    matches!(region.huge_pages, HugePages::Explicit(_))
}

/// The part of the frames that asked for transparent huge pages and got them, in percent. What
/// follows a share's last whole huge page does not count.
fn transparent_coverage(trial: &Trial) -> Option<u64> {
    let built = trial.built.as_ref().ok()?;
    let size = numapool_segment::transparent_page_size()? as u64;
    let (mut wanted, mut got) = (0, 0);
    for (region, found) in shares(trial).zip(&built.audit.as_ref().ok()?.regions) {
        // Frames that are left to their first touch have no pages yet.
        if region.huge_pages == HugePages::Transparent && !found.resident.is_empty() {
            wanted += region.bytes / size * size;
            got += found.huge_bytes;
        }
    }
    (100 * got).checked_div(wanted)
}

fn is_covered(trial: &Trial) -> bool {
    transparent_coverage(trial).is_some_and(|percent| percent >= 90)
}

/// The shrinker spares a huge page unless more of its base pages are zeros than `max_ptes_none`.
fn shrinks_underused_huge_pages() -> bool {
    let number =
        |name| fs::read_to_string(format!("{THP}/{name}")).ok()?.trim().parse::<usize>().ok();
    let base_pages = number("hpage_pmd_size").unwrap_or(0) / numapool_segment::base_page_size();
    number("shrink_underused") == Some(1)
        && number("khugepaged/max_ptes_none").is_some_and(|most| most + 1 < base_pages)
}

pub(super) fn transparent_huge_pages(trial: &Trial, machine: &Topology) -> Check {
    let check = |status, detail: String| Check::new("transparent-huge-pages", status, detail);
    let mode = machine.thp_mode();
    let state = mode.map_or("the kernel has none".into(), |mode| format!("the mode is {mode}"));
    if numapool_segment::transparent_page_size().is_some() {
        return match transparent_coverage(trial) {
            None => check(Status::Ok, state),
            Some(_) if shrinks_underused_huge_pages() => {
                let risk =
                    "when memory is short it splits those with pages of zeros, and takes these";
                check(Status::Warn, format!("{state}, and the kernel's shrinker is on: {risk}"))
                    .mended_by([format!("echo 0 | sudo tee {THP}/shrink_underused")])
            }
            Some(got) if is_covered(trial) => {
                check(Status::Ok, format!("{state}; they hold {got}% of the frames that ask"))
            }
            Some(got) => {
                let advice = "memory is fragmented, so compact it or reserve explicit ones";
                check(
                    Status::Warn,
                    format!("{state}, but they hold {got}% of the frames: {advice}"),
                )
                .mended_by(["echo 1 | sudo tee /proc/sys/vm/compact_memory"])
            }
        };
    }
    let status = match trial.plan.as_ref().map(Plan::asked_huge_pages) {
        Some(HugePages::Transparent) => Status::Fail,
        Some(HugePages::Off) => Status::Ok,
        _ if shares(trial).all(is_explicit) => Status::Ok,
        _ => Status::Warn,
    };
    match mode {
        _ if status == Status::Ok => check(status, format!("{state}; this pool needs none")),
        Some(ThpMode::Never) => check(status, format!("{state}, so frames are in ordinary pages"))
            .mended_by([format!("echo madvise | sudo tee {THP}/enabled")]),
        Some(_) => check(status, format!("{state}, but a parent set PR_SET_THP_DISABLE")),
        None => check(status, state),
    }
}

pub(super) fn cgroup(trial: &Trial) -> Check {
    let plan = trial.plan.as_ref();
    let was_asked = plan.is_some_and(|p| matches!(p.asked_huge_pages(), HugePages::Explicit(_)));
    let explicit = plan.map_or(0, |plan| {
        let pages: u64 = plan.nodes().iter().map(|node| node.huge_pages).sum();
        pages * plan.huge_page_size().unwrap_or(0)
    });
    let ordinary = match (trial.report(), plan) {
        (Some(got), _) => got.regions.iter().filter(|r| !is_explicit(r)).map(|r| r.bytes).sum(),
        (None, Some(plan)) if was_asked => plan.shared_bytes(),
        (None, plan) => plan.map_or(0, |plan| plan.shared_bytes() + plan.layout().bytes()),
    };

    let describe = |room: &Headroom, needs: u64| {
        let (limit, has) = (room.limit(), Size(room.bytes()));
        format!("{limit} leaves {has}, and the pool takes {}", Size(needs))
    };
    let memory = trial.memory_room.as_ref().map(|room| {
        let (status, advice) = match room.bytes().checked_sub(ordinary) {
            None if trial.built.is_err() => (Status::Fail, ": raise it, or use a smaller pool"),
            Some(left) if left >= room.bytes() / 10 => (Status::Ok, ""),
            _ => (Status::Warn, ": little is left for the rest of the program"),
        };
        (status, describe(room, ordinary) + advice)
    });
    let hugetlb = trial.hugetlb_room.as_ref().map(|room| {
        // A limit on pages that nobody has reserved is not what stands in the way.
        let reserved = plan.is_some_and(|p| p.nodes().iter().any(|n| n.reserve_command.is_none()));
        match room.bytes() < explicit {
            true if was_asked => (Status::Fail, describe(room, explicit) + ": raise it"),
            true if reserved => (Status::Warn, describe(room, explicit) + ": raise it"),
            true => (Status::Ok, format!("{} leaves {}", room.limit(), Size(room.bytes()))),
            false => (Status::Ok, describe(room, explicit)),
        }
    });
    let both = |a: (Status, String), b: (Status, String)| (a.0.max(b.0), a.1 + "; " + &b.1);
    let unlimited = || (Status::Ok, "no limit on memory or huge pages is visible".into());
    let (status, mut detail) =
        memory.into_iter().chain(hugetlb).reduce(both).unwrap_or_else(unlimited);
    if !Headroom::sees_every_cgroup() {
        detail += "; the groups above this container's are hidden, and their limits apply too";
    }
    Check::new("cgroup", status, detail)
}

pub(super) fn demotion(trial: &Trial, machine: &Topology) -> Check {
    const FILE: &str = "/sys/kernel/mm/numa/demotion_enabled";
    let check = |status, detail| Check::new("demotion", status, detail);
    let nodes = machine.nodes().iter().filter(|node| node.has_memory()).count();
    match fs::read_to_string(FILE).ok().as_deref().map(str::trim) {
        None => check(Status::Ok, "the kernel has none"),
        Some("false" | "0") => check(Status::Ok, "it is off"),
        Some(_) if nodes == 1 => check(Status::Ok, "it is idle on one node"),
        Some(_) if trial.built.is_ok() && shares(trial).all(is_explicit) => {
            check(Status::Ok, "it is on, but leaves explicit huge pages alone")
        }
        Some(_) => {
            let detail = "it is on: when a node is short, the kernel may demote even bound frames \
                          to a slower node, and nothing brings them back";
            check(Status::Warn, detail).mended_by([format!("echo false | sudo tee {FILE}")])
        }
    }
}
