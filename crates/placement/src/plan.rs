//! What a pool would get on a described machine.

use numapool_ids::NodeId;
use numapool_layout::Layout;
use numapool_topology::Topology;

use crate::draft::Draft;
use crate::explicit::Demand;
use crate::{Error, HugePages, Notice, Placement, Ranks, Request};

/// The huge page size to assume of a machine whose description names none.
const USUAL_HUGE_PAGE: u64 = 2 << 20;

/// What a pool would get on a machine; see [`Request::plan`].
#[derive(Clone, Debug)]
pub struct Plan {
    layout: Layout,
    ranks: Ranks,
    placement: Placement,
    asked_huge_pages: HugePages,
    huge_page_size: Option<u64>,
    nodes: Vec<NodePlan>,
    shared_bytes: u64,
    notices: Vec<Notice>,
}

/// What one node must provide.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct NodePlan {
    /// The kernel's number for the node.
    pub id: NodeId,
    /// The bytes of frames and their metadata.
    pub bytes: u64,
    /// The free pages of [`Plan::huge_page_size`] that hold them.
    pub huge_pages: u64,
    /// The shell command that makes that many free, unless they already are, the kernel may make
    /// them on demand, or it lacks the size.
    pub reserve_command: Option<String>,
}

impl Request {
    /// Works out what the pool would get on `machine` with nothing else running there.
    /// It makes no system call, so any described machine will do.
    pub fn plan(&self, machine: &Topology) -> Result<Plan, Error> {
        let mut draft = Draft::new(self, machine)?;
        let held = vec![false; draft.layout.nodes().len()];
        draft.fit(&held, |node| machine.node(node)?.memory_bytes())?;

        let huge_page_size = huge_page_size(&draft, &held);
        // A description that lists no size, such as a paste, says nothing of what is offered.
        let judged = huge_page_size.filter(|_| !machine.huge_page_sizes().is_empty());
        let unoffered = judged.and_then(|size| draft.unoffered(size));
        let reservable = unoffered.is_none();
        if let Some(obstacle) = unoffered {
            draft.fall_back(obstacle, "the pool would get smaller pages")?;
        }
        let demands = huge_page_size.map_or_else(Vec::new, |size| draft.demands(size, &held));
        let node = |(index, &id): (usize, &NodeId)| NodePlan {
            id,
            bytes: match draft.placement.binds() {
                true => draft.layout.nodes()[index].bytes(),
                false => draft.layout.bytes().div_ceil(draft.nodes.len() as u64),
            },
            huge_pages: demands.get(index).map_or(0, |demand| demand.needed),
            reserve_command: demands
                .get(index)
                .filter(|_| reservable)
                .and_then(Demand::reserve_command),
        };
        Ok(Plan {
            nodes: draft.nodes.iter().enumerate().map(node).collect(),
            ranks: Ranks::new(&draft.layout, machine),
            shared_bytes: draft.shared_bytes(),
            huge_page_size,
            placement: draft.placement,
            asked_huge_pages: self.huge_pages,
            layout: draft.layout,
            notices: draft.notices,
        })
    }
}

impl Plan {
    /// The frames, partitions and logical nodes.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The CPUs of the logical nodes, and the distances between them.
    pub fn ranks(&self) -> &Ranks {
        &self.ranks
    }

    /// The placement asked for, or the one that it falls back to.
    pub fn placement(&self) -> Placement {
        self.placement
    }

    /// The pages asked for.
    pub fn asked_huge_pages(&self) -> HugePages {
        self.asked_huge_pages
    }

    /// The size of explicit huge pages that is planned for, if any. Under [`HugePages::Auto`] it is
    /// the best of which all nodes have enough, or else the machine's usual one.
    pub fn huge_page_size(&self) -> Option<u64> {
        self.huge_page_size
    }

    /// Each node whose memory is used, by ascending id.
    pub fn nodes(&self) -> &[NodePlan] {
        &self.nodes
    }

    /// The bytes of the shared segment, which needs no explicit huge pages.
    pub fn shared_bytes(&self) -> u64 {
        self.shared_bytes
    }

    /// The fallbacks that the machine's description already makes certain.
    pub fn notices(&self) -> &[Notice] {
        &self.notices
    }
}

fn huge_page_size(draft: &Draft<'_>, held: &[bool]) -> Option<u64> {
    if let HugePages::Explicit(size) = draft.request.huge_pages {
        return Some(size);
    }
    let is_met = |&size: &u64| draft.demands(size, held).iter().all(Demand::is_met);
    draft.explicit_sizes().into_iter().find(is_met).or_else(|| {
        let offered = draft.machine.huge_page_sizes();
        let usual = offered.iter().find(|&&size| size >= USUAL_HUGE_PAGE).or(offered.last());
        let size = usual.copied().unwrap_or(USUAL_HUGE_PAGE);
        let wanted = draft.demands(size, held).iter().any(|demand| demand.needed > 0);
        (draft.chooses_explicit() && wanted).then_some(size)
    })
}
