//! Lists of CPUs and nodes, as the kernel writes them.

/// `0-3,8` from ascending ids, or `none`.
pub(super) fn ranges(ids: impl IntoIterator<Item = u32>) -> String {
    let ids: Vec<_> = ids.into_iter().collect();
    let run = |run: &[u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let runs: Vec<_> = ids.chunk_by(|a, b| a + 1 == *b).map(run).collect();
    if runs.is_empty() { "none".into() } else { runs.join(",") }
}

/// `node 3`, or `nodes 0-2,8`.
pub(super) fn node_list(nodes: &[numapool::NodeId]) -> String {
    let noun = if nodes.len() == 1 { "node" } else { "nodes" };
    format!("{noun} {}", ranges(nodes.iter().map(|node| node.get())))
}

pub(super) fn cpu_list(cpus: &[numapool::CpuId]) -> String {
    ranges(cpus.iter().map(|cpu| cpu.get()))
}
