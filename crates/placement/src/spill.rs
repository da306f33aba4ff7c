//! Shares that are partly on other nodes.
//!
//! A node that is full of page cache spills its share onto a neighbour until the share is moved
//! back. A neighbour that is being populated meanwhile seems full, and may spill in turn.

use numapool_ids::NodeId;
use numapool_segment::{Error, Region, Residency};

use crate::draft::Draft;
use crate::populate::Populated;
use crate::{Binding, Size, text};

/// Each round moves at least what the nodes have to spare, so only a very tight fit takes many.
const MAX_ROUNDS: usize = 32;

/// A spilled share, and where it is if the kernel tells.
struct Spill {
    node: NodeId,
    bytes: u64,
    found: Option<Residency>,
}

impl Spill {
    fn bytes_on(&self, node: NodeId) -> u64 {
        self.found.as_ref().map_or(0, |found| found.bytes_on(node))
    }
}

impl Draft<'_> {
    /// Places the spilled shares again, one at a time, for as long as that brings bytes home.
    pub(crate) fn retry_spilled(&self, shares: &mut [Populated]) -> Result<(), Error> {
        let mut remote_before = u64::MAX;
        for _ in 0..MAX_ROUNDS {
            let spills = self.spills(shares);
            let remote = spills.iter().map(|spill| spill.bytes - spill.bytes_on(spill.node)).sum();
            if spills.is_empty() || remote >= remote_before {
                break;
            }
            remote_before = remote;
            for (share, &node) in shares.iter_mut().zip(&self.nodes) {
                if share.binding == Binding::Spilled {
                    match share.segment.place(node) {
                        Ok(()) => share.binding = Binding::Bound,
                        Err(Error::NodeFull { .. }) => {}
                        Err(error) => return Err(error),
                    }
                }
            }
        }
        Ok(())
    }

    /// Names the nodes that are too full, and not those that only host their spill.
    pub(crate) fn describe_full_nodes(&self, shares: &[Populated]) -> Option<String> {
        let spills = self.spills(shares);
        let room = |of: &Spill| spills.iter().map(|spill| spill.bytes_on(of.node)).sum::<u64>();
        let (mut full, hosts): (Vec<_>, Vec<_>) = spills.iter().partition(|s| room(s) < s.bytes);
        if full.is_empty() {
            full = hosts;
        }
        let clause = |spill: &&Spill| {
            let got = spill.found.as_ref().map(|found| Size(found.bytes_on(spill.node)));
            let got = got.map_or("less".into(), |got| got.to_string());
            format!("node {} had room for {got} and needs {}", spill.node, Size(spill.bytes))
        };
        (!full.is_empty()).then(|| text::some_of(full.iter().map(clause)))
    }

    fn spills(&self, shares: &[Populated]) -> Vec<Spill> {
        let spilled = shares.iter().zip(&self.nodes).filter(|(s, _)| s.binding == Binding::Spilled);
        let (regions, nodes): (Vec<_>, Vec<NodeId>) =
            spilled.map(|(share, node)| (share.segment.region(), node)).unzip();
        if regions.is_empty() {
            return Vec::new();
        }
        let mut found = Region::audit_all(&regions).unwrap_or_default().into_iter();
        let spill = |(region, node): (&Region, NodeId)| Spill {
            node,
            bytes: region.size() as u64,
            found: found.next(),
        };
        regions.iter().zip(nodes).map(spill).collect()
    }
}
