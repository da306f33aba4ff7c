//! More memory for a pool that is running. It is had as at the start, but nothing falls back.

use std::ops::Range;

use numapool_segment::{Extension, Headroom, Pages, Region, transparent_page_size};
use numapool_topology::{Courtesy, Topology};

use crate::acquire::{transparent_is_off, within};
use crate::draft::Draft;
use crate::populate::extents;
use crate::{Binding, Error, ErrorKind, HugePages, Placement, RegionReport, Size, text};

/// The program goes on allocating, so the room that is left is read again after so many bytes.
const STEP: usize = 64 << 20;

/// What one rank lacks.
struct Want<'a> {
    rank: usize,
    region: &'a Region,
    report: &'a RegionReport,
    holes: Vec<Range<usize>>,
}

impl Want<'_> {
    fn bytes(&self) -> u64 {
        self.holes.iter().map(|hole| hole.len() as u64).sum()
    }

    fn explicit_size(&self) -> Option<u64> {
        if let Pages::Explicit(size) = self.region.pages() { Some(size as u64) } else { None }
    }
}

impl Draft<'_> {
    /// Maps and populates all that the layout has and the `regions` lack, or else nothing.
    pub(crate) fn extend(&self, regions: &[Region], reports: &[RegionReport]) -> Result<(), Error> {
        let want = |(rank, share)| {
            let region: &Region = &regions[rank];
            Want { rank, region, report: &reports[rank], holes: region.holes_in(&extents(share)) }
        };
        let wants = self.layout.nodes().iter().enumerate().map(want);
        let (explicit, ordinary): (Vec<_>, Vec<_>) =
            wants.filter(|want| want.bytes() > 0).partition(|want| want.explicit_size().is_some());
        self.check_nodes(&ordinary)?;
        let mut extensions = Vec::new();
        for same_size in explicit.chunk_by(|a, b| a.explicit_size() == b.explicit_size()) {
            extensions.extend(self.extend_explicit(same_size)?);
        }
        if !ordinary.is_empty() {
            let insists = self.placement == Placement::Strict
                && self.request.huge_pages == HugePages::Transparent;
            if insists && transparent_page_size().is_none() {
                return Err(transparent_is_off());
            }
            self.check_headroom(ordinary.iter().map(Want::bytes).sum())?;
            for supplied in self.supply_all(&ordinary) {
                extensions.extend(supplied?);
            }
        }
        extensions.into_iter().for_each(Extension::keep);
        Ok(())
    }

    /// Fails unless the nodes have room for these ordinary pages.
    fn check_nodes(&self, wants: &[Want<'_>]) -> Result<(), Error> {
        // The machine's figure is the better one, where it is about the same memory.
        if self.machine.nodes().len() == 1 {
            return Ok(());
        }
        let bound = wants.iter().filter(|_| self.placement.binds());
        let complaint = |want: &Want<'_>| {
            let node = self.nodes[want.rank];
            let room = Headroom::node(node)?.bytes();
            let (has, needs) = (Size(room), Size(want.bytes()));
            (room < want.bytes())
                .then(|| format!("node {node} has room for {has} and needs {needs}"))
        };
        let mut complaints: Vec<_> = bound.filter_map(complaint).collect();
        if !self.placement.binds() && self.placement != Placement::FirstTouch {
            let rooms = self.nodes.iter().map(|&node| Some(Headroom::node(node)?.bytes()));
            let needs = wants.iter().map(Want::bytes).sum();
            complaints.extend(rooms.sum::<Option<u64>>().filter(|&room| room < needs).map(
                |room| {
                    format!(
                        "the pool's nodes have room for {} and need {}",
                        Size(room),
                        Size(needs)
                    )
                },
            ));
        }
        if complaints.is_empty() {
            Ok(())
        } else {
            Err(full(&text::some_of(complaints.into_iter())))
        }
    }

    fn extend_explicit(&self, wants: &[Want<'_>]) -> Result<Vec<Extension>, Error> {
        let size = wants[0].explicit_size().expect("they are in explicit pages");
        // Only its counts of huge pages are used: what it allows depends on the calling thread.
        let machine =
            Topology::detect().map_err(|cause| Error::new(ErrorKind::System, cause.to_string()))?;
        let now = Draft {
            machine: &machine,
            nodes: self.nodes.clone(),
            layout: self.layout.clone(),
            notices: Vec::new(),
            ..*self
        };
        let pages = |rank| wants.iter().find(|w| w.rank == rank).map_or(0, |w| w.bytes() / size);
        let demands = now.demands_for(size, pages);
        let mut short: Vec<_> = demands.iter().copied().filter(|demand| !demand.is_met()).collect();
        if !short.is_empty() {
            return Err(now.shortage_among(&short, &demands));
        }
        // Surplus pages are made out of ordinary memory.
        let surplus = demands.iter().map(|demand| demand.surplus * size).sum();
        within(Headroom::hugetlb_cgroup(size as usize), wants.iter().map(Want::bytes).sum())
            .and_then(|()| within(Headroom::machine(), surplus))?;
        let mut extensions = Vec::new();
        for (want, supplied) in wants.iter().zip(self.supply_all(wants)) {
            match supplied {
                Err(error) if error.kind() == ErrorKind::HugePages => {
                    short.extend(
                        demands.iter().filter(|d| self.nodes_of(want.rank).contains(&d.node)),
                    );
                }
                supplied => extensions.extend(supplied?),
            }
        }
        if short.is_empty() { Ok(extensions) } else { Err(now.shortage_among(&short, &demands)) }
    }

    fn supply_all(&self, wants: &[Want<'_>]) -> Vec<Result<Vec<Extension>, Error>> {
        let shares = Vec::from_iter(wants.iter().map(|want| (want.rank, want.bytes())));
        self.side_by_side(&shares, |index| self.supply(&wants[index], wants.len()))
    }

    /// `rivals` ranks, this one among them, are being supplied at once.
    fn supply(&self, want: &Want<'_>, rivals: usize) -> Result<Vec<Extension>, Error> {
        let (step, mut left) = (STEP.max(want.region.granule()), want.bytes());
        let steps = want.holes.iter().flat_map(|hole| {
            hole.clone().step_by(step).map(move |start| start..hole.end.min(start + step))
        });
        let mut courtesy = Courtesy::begin();
        let supply_step = |range: Range<usize>| {
            courtesy.give_way();
            if want.explicit_size().is_none() {
                self.check_headroom(left.min((range.len() * rivals) as u64))?;
            }
            left -= range.len() as u64;
            let extension = want.region.extend(&[range])?;
            self.claim_unreserved(&extension)?;
            let nodes = self.nodes_of(want.rank);
            match self
                .fill(&extension, nodes, self.placement)
                .map_err(|error| self.explain(error))?
            {
                (Binding::Spilled, _) => {
                    Err(full(&format!("node {} has no room for {}", nodes[0], Size(want.bytes()))))
                }
                (_, Some(cause))
                    if !matches!(want.report.binding, Binding::Touched | Binding::Unbound) =>
                {
                    Err(self.unbindable(&cause))
                }
                _ => Ok(extension),
            }
        };
        steps.map(supply_step).collect()
    }
}

fn full(shortage: &str) -> Error {
    Error::new(ErrorKind::Room, format!("{shortage}: free memory there, or use a smaller pool"))
}
