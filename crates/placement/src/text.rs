//! Wording that messages share.

use numapool_ids::NodeId;

/// `node 3`, or `nodes 0-2,8`, from ascending ids.
pub(crate) fn nodes(nodes: &[NodeId]) -> String {
    let runs =
        nodes.chunk_by(|a, b| a.get().checked_add(1) == Some(b.get())).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
    match nodes {
        [] => "no node".to_owned(),
        [node] => format!("node {node}"),
        _ => format!("nodes {}", runs.collect::<Vec<_>>().join(",")),
    }
}

/// `1 frame`, or `2 frames`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first few of what could be a thousand clauses.
pub(crate) fn some_of(clauses: impl Iterator<Item = String>) -> String {
    const SHOWN: usize = 8;
    let mut clauses: Vec<_> = clauses.collect();
    if clauses.len() > SHOWN {
        let hidden = clauses.split_off(SHOWN).len();
        clauses.push(format!("and {hidden} more likewise"));
    }
    clauses.join("; ")
}
