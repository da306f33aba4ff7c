//! What was asked for, and what was got.

use std::fmt;

use numapool_ids::{NodeId, NodeRank, counted};
use numapool_topology::describe_nodes;

use crate::{ErrorKind, HugePages, Placement, Size};

/// What a pool asked for and what it got. An [`Audit`](crate::Audit) is the kernel's view.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Report {
    /// The placement asked for.
    pub asked_placement: Placement,
    /// The pages asked for.
    pub asked_huge_pages: HugePages,
    /// The placement in force.
    pub placement: Placement,
    /// The frames in the pool.
    pub frames: usize,
    /// The bytes in one frame.
    pub page_size: usize,
    /// The partitions in the pool.
    pub partitions: usize,
    /// The segment of each rank in turn, then the shared one.
    pub regions: Vec<RegionReport>,
    /// One for each fallback.
    pub notices: Vec<Notice>,
}

/// What one segment got.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct RegionReport {
    /// Whose frames and metadata it holds; `None` for the shared segment.
    pub rank: Option<NodeRank>,
    /// The nodes that it is meant to be on.
    pub nodes: Vec<NodeId>,
    /// The frames in it.
    pub frames: usize,
    /// The bytes mapped, after rounding up to whole pages.
    pub bytes: u64,
    /// The kind of pages; never [`HugePages::Auto`].
    pub huge_pages: HugePages,
    /// What keeps it on its nodes.
    pub binding: Binding,
}

/// What keeps a segment on its nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(rename_all = "kebab-case"))]
#[non_exhaustive]
pub enum Binding {
    /// The kernel keeps all of it on its node.
    Bound,
    /// The kernel spreads it over its nodes, page by page.
    Interleaved,
    /// The process can use no other node, so it needs no binding.
    OnlyNode,
    /// Its node filled up, and the rest is on others.
    Spilled,
    /// Binding is forbidden, so threads on its nodes populated it. The kernel may move it.
    Touched,
    /// Nothing: it lies wherever it was first touched.
    Unbound,
}

/// A fallback: what was done instead, why, and how to mend it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Notice {
    /// What stood in the way.
    pub kind: ErrorKind,
    /// The explanation, on one line.
    pub message: String,
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl fmt::Display for Binding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Bound => "bound",
            Self::Interleaved => "interleaved",
            Self::OnlyNode => "on the only node",
            Self::Spilled => "partly on other nodes",
            Self::Touched => "placed by pinned threads",
            Self::Unbound => "unbound",
        })
    }
}

/// How a report or an audit introduces a segment.
pub(crate) fn label(rank: Option<NodeRank>, nodes: &[NodeId]) -> String {
    let holds = if rank.is_some() { "frames" } else { "shared" };
    format!("{holds}, {}", describe_nodes(nodes))
}

impl fmt::Display for RegionReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} in ", label(self.rank, &self.nodes), Size(self.bytes))?;
        match self.huge_pages {
            HugePages::Explicit(size) => write!(f, "huge pages of {}", Size(size))?,
            HugePages::Transparent => f.write_str("transparent huge pages")?,
            HugePages::Auto | HugePages::Off => f.write_str("ordinary pages")?,
        }
        write!(f, ", {}", self.binding)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { frames, partitions, asked_placement, asked_huge_pages, .. } = self;
        let partitions = counted(partitions, "partition");
        let page_size = Size(self.page_size as u64);
        write!(f, "{frames} frames of {page_size} in {partitions} ")?;
        write!(f, "(placement {asked_placement}, huge pages {asked_huge_pages})")?;
        self.regions.iter().try_for_each(|region| write!(f, "\n  {region}"))?;
        self.notices.iter().try_for_each(|notice| write!(f, "\n  notice: {notice}"))
    }
}
