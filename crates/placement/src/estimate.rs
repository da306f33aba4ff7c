//! Where a share is, at a cost that the rest of the process does not raise.

use numapool_segment::Region;
use numapool_topology::{Topology, seccomp_filters};

use crate::draft::has_one_node;
use crate::{Binding, RegionAudit, RegionReport};

/// What the kernel tells of one share without an audit; see [`Memory::estimate`](crate::Memory::estimate).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Estimate {
    /// The bytes that are on the nodes meant for them.
    pub placed_bytes: Option<u64>,
    /// The bytes in huge pages, explicit or transparent.
    pub huge_bytes: Option<u64>,
}

impl Estimate {
    pub(crate) fn take(
        region: &Region,
        report: &RegionReport,
        machine: &Topology,
        last: Option<&RegionAudit>,
    ) -> Self {
        let audited_resident =
            last.map(|last| last.resident.iter().map(|on| on.bytes).sum::<u64>());
        let presence = region.presence();
        let resident = presence.map(|now| now.bytes).or(audited_resident);
        let huge = presence.and_then(|now| now.huge_bytes).or(last.map(|last| last.huge_bytes));

        // Statistics are not worth a call that a filter may kill for.
        let remote = match has_one_node(machine) {
            true => Some(0),
            false if seccomp_filters() == 0 => region.estimate_bytes_outside(&report.nodes).ok(),
            false => None,
        };
        let remote = (remote.or_else(|| Some(audited_resident? - last?.placed_bytes())))
            .or(matches!(report.binding, Binding::Bound | Binding::OnlyNode).then_some(0));
        Self {
            placed_bytes: resident.zip(remote).map(|(all, remote)| all.saturating_sub(remote)),
            huge_bytes: resident.zip(huge).map(|(all, huge)| all.min(huge)),
        }
    }
}
