//! Sets of node and CPU ids in the kernel's two notations: lists (`0-3,8`) and masks (`ff,0000000f`).

use numapool_ids::{CpuId, NodeId};

use crate::error::{Error, excerpt};
use crate::text::number;

/// Node ids are below this, as in the largest kernel configuration.
pub const MAX_NODES: usize = 1024;

/// CPU ids are below this, as in the largest kernel configuration.
pub const MAX_CPUS: usize = 8192;

pub(crate) trait Id: Copy + Ord {
    const NOUN: &str;
    const LIMIT: usize;

    fn at(index: usize) -> Self;

    fn checked(number: u64) -> Result<Self, Error> {
        if number < Self::LIMIT as u64 {
            return Ok(Self::at(number as usize));
        }
        let (noun, limit) = (Self::NOUN, Self::LIMIT);
        Err(Error::invalid(format!("{noun} {number} is past the limit: ids are below {limit}")))
    }

    fn parse(word: &str) -> Result<Self, Error> {
        Self::checked(number(word)?)
    }
}

impl Id for NodeId {
    const NOUN: &str = "node";
    const LIMIT: usize = MAX_NODES;

    fn at(index: usize) -> Self {
        Self::from_index(index)
    }
}

impl Id for CpuId {
    const NOUN: &str = "CPU";
    const LIMIT: usize = MAX_CPUS;

    fn at(index: usize) -> Self {
        Self::from_index(index)
    }
}

/// Parses a list of nodes as the kernel and `numactl` write it, such as `0-3,8`.
///
/// The result is ascending and has each node once. An empty text gives an empty list.
pub fn parse_node_list(list: &str) -> Result<Vec<NodeId>, Error> {
    parse_list(list)
}

/// Writes ascending node or CPU numbers as the kernel does, such as `0-3,8`, or else `none`.
pub fn format_id_list<T: Copy + Into<u32>>(ids: &[T]) -> String {
    let ids: Vec<u32> = ids.iter().map(|&id| id.into()).collect();
    let runs = ids.chunk_by(|a, b| a.checked_add(1) == Some(*b)).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    if ids.is_empty() { "none".into() } else { runs.collect::<Vec<_>>().join(",") }
}

/// Names ascending nodes in a message: `no node`, `node 3` or `nodes 0-2,8`.
pub fn describe_nodes(nodes: &[NodeId]) -> String {
    match nodes {
        [] => "no node".to_owned(),
        [node] => format!("node {node}"),
        _ => format!("nodes {}", format_id_list(nodes)),
    }
}

/// The ids of a list, ascending and each once. Commas or spaces part the ranges.
pub(crate) fn parse_list<T: Id>(list: &str) -> Result<Vec<T>, Error> {
    // Indexed by a range's start, so that repeating a wide range costs no more than its text.
    let mut ends: Vec<usize> = Vec::new();
    for range in list.split(|c: char| c == ',' || c.is_whitespace()).filter(|r| !r.is_empty()) {
        let malformed =
            || Error::invalid(format!("{} is not a {} number or range", excerpt(range), T::NOUN));
        let (first, last) = range.split_once(['-', '–']).unwrap_or((range, range));
        let (first, last) = match (number(first), number(last)) {
            (Ok(first), Ok(last)) if first <= last => (first, last),
            _ => return Err(malformed()),
        };
        T::checked(last)?;
        let (start, end) = (first as usize, last as usize + 1);
        ends.resize(ends.len().max(end), 0);
        ends[start] = ends[start].max(end);
    }
    let mut covered = 0;
    let members = (0..ends.len()).filter(|&index| {
        covered = covered.max(ends[index]);
        index < covered
    });
    Ok(members.map(T::at).collect())
}

/// The ids of a mask, ascending. It is written in 32-bit words, the most significant first.
pub(crate) fn parse_mask<T: Id>(mask: &str) -> Result<Vec<T>, Error> {
    let mut ids = Vec::new();
    for (position, word) in (0u64..).zip(mask.rsplit(',').map(str::trim)) {
        let bits = u32::from_str_radix(word, 16).map_err(|_| {
            Error::invalid(format!("{} is not a 32-bit hexadecimal word", excerpt(word)))
        })?;
        for bit in (0..32).filter(|bit| bits >> bit & 1 == 1) {
            ids.push(T::checked(position * 32 + bit)?);
        }
    }
    Ok(ids)
}

/// Whether the ascending `ids` hold `id`.
pub(crate) fn holds<T: Id>(ids: &[T], id: T) -> bool {
    ids.binary_search(&id).is_ok()
}
