//! Where the kernel says that a pool's memory is.

use std::fmt;
use std::ops::Range;

use numapool_ids::{NodeId, NodeRank};
use numapool_segment::Region;

use crate::report::label;
use crate::{Error, RegionReport, Size, text};

/// Where a pool's memory was at one moment, by the kernel's own accounts.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Audit {
    /// The segment of each rank in turn, then the shared one.
    pub regions: Vec<RegionAudit>,
}

/// Where one segment was.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct RegionAudit {
    /// Whose frames and metadata it holds; `None` for the shared segment.
    pub rank: Option<NodeRank>,
    /// The nodes that it is meant to be on.
    pub nodes: Vec<NodeId>,
    /// Its addresses, for checks of your own. Those of frames that the pool lacks are not mapped.
    #[cfg_attr(feature = "serde", serde(skip))]
    pub addresses: Range<usize>,
    /// The bytes mapped.
    pub bytes: u64,
    /// The bytes on each node that holds any, by ascending id.
    pub resident: Vec<NodeBytes>,
    /// The bytes in huge pages, explicit or transparent.
    pub huge_bytes: u64,
}

/// Bytes on a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct NodeBytes {
    /// The kernel's number for the node.
    pub id: NodeId,
    /// The bytes there.
    pub bytes: u64,
}

impl Audit {
    pub(crate) fn take(regions: &[Region], reports: &[RegionReport]) -> Result<Self, Error> {
        let found = Region::audit_all(regions)?.into_iter().zip(regions.iter().zip(reports));
        let regions = found.map(|(residency, (region, report))| RegionAudit {
            rank: report.rank,
            nodes: report.nodes.clone(),
            addresses: region.addresses(),
            bytes: region.size() as u64,
            resident: residency.nodes().map(|(id, bytes)| NodeBytes { id, bytes }).collect(),
            huge_bytes: residency.huge_bytes(),
        });
        Ok(Self { regions: regions.collect() })
    }
}

impl RegionAudit {
    /// The bytes that are on the nodes meant for them.
    pub fn placed_bytes(&self) -> u64 {
        self.resident.iter().filter(|on| self.nodes.contains(&on.id)).map(|on| on.bytes).sum()
    }
}

impl fmt::Display for RegionAudit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Rounded down, so that 100% means every byte.
        let percent = |part: u64| part * 100 / self.bytes.max(1);
        let (placed, huge) = (percent(self.placed_bytes()), percent(self.huge_bytes));
        write!(
            f,
            "{}: {placed}% of {} in place, ",
            label(self.rank, &self.nodes),
            Size(self.bytes)
        )?;
        write!(f, "{huge}% in huge pages")?;
        if self.resident.iter().any(|on| self.nodes != [on.id]) {
            let parts = self.resident.iter().map(|on| format!("{} on {}", Size(on.bytes), on.id));
            write!(f, " ({})", text::some_of(parts))?;
        }
        Ok(())
    }
}

impl fmt::Display for Audit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.regions.iter().map(|r| r.to_string()).collect::<Vec<_>>().join("\n"))
    }
}
