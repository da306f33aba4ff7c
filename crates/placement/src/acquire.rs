//! From a request to memory.
//!
//! Explicit huge pages come first, since trying for them is harmless. Ordinary pages are touched
//! only once they are known to fit, since the kernel answers a shortage of those by killing.

use std::cell::LazyCell;
use std::io;

use numapool_ids::NodeId;
use numapool_layout::NodeShare;
use numapool_segment::{Headroom, Limit, Pages, transparent_page_size};
use numapool_topology::{Topology, describe_nodes, seccomp_filters};

use crate::draft::{Draft, suits_huge_pages};
use crate::populate::{Populated, SMALL};
use crate::{Binding, Error, ErrorKind, HugePages, Memory, Placement, Request, Size};

const MIB: u64 = 1 << 20;

/// No machine has smaller transparent huge pages.
const MIN_TRANSPARENT: u64 = MIB;

/// The segment of each rank, once it has one.
type Shares = [Option<Populated>];

impl Request {
    /// Maps, binds and populates the memory. Detect `machine` just before, since this relies on
    /// its counts of free huge pages.
    pub fn acquire(&self, machine: &Topology) -> Result<Memory, Error> {
        let mut draft = Draft { filters: seccomp_filters(), ..Draft::new(self, machine)? };
        let mut shares: Vec<_> = draft.layout.nodes().iter().map(|_| None).collect();
        draft.take_explicit(&mut shares)?;
        draft.check_room(&held(&shares))?;
        let (shares, shared) = draft.take_ordinary(shares)?;
        draft.review(&shares, &shared)?;
        Ok(Memory::new(draft, shares, shared))
    }
}

fn held(shares: &Shares) -> Vec<bool> {
    shares.iter().map(Option::is_some).collect()
}

impl Draft<'_> {
    fn take_explicit(&mut self, shares: &mut Shares) -> Result<(), Error> {
        let mut last_obstacle = None;
        for size in self.explicit_sizes() {
            last_obstacle = self.take_explicit_of(size, shares)?.or(last_obstacle);
        }
        let lacking = (0..shares.len()).filter(|&rank| shares[rank].is_none());
        let mut lacking: Vec<_> = lacking.flat_map(|rank| self.nodes_of(rank)).copied().collect();
        lacking.sort_unstable();
        lacking.dedup();
        let Some(obstacle) = last_obstacle.filter(|_| !lacking.is_empty()) else { return Ok(()) };
        let instead =
            format!("the pool has no explicit huge pages on {}", describe_nodes(&lacking));
        if self.request.huge_pages == HugePages::Auto {
            self.note(&obstacle, &instead);
            return Ok(());
        }
        self.fall_back(obstacle, &instead)
    }

    /// Gives pages of `size` to the ranks that can have them, and says what stopped the others.
    fn take_explicit_of(&self, size: u64, shares: &mut Shares) -> Result<Option<Error>, Error> {
        if let Some(obstacle) = self.unoffered(size) {
            return Ok(Some(obstacle));
        }
        let demands = self.demands(size, &held(shares));
        let mut short: Vec<_> = demands.iter().copied().filter(|d| !d.is_met()).collect();
        let pages = |rank: usize| self.pages(&self.layout.nodes()[rank], size);
        let supplied = |rank| !short.iter().any(|d| self.nodes_of(rank).contains(&d.node));
        let ranks: Vec<_> = (0..shares.len())
            .filter(|&rank| shares[rank].is_none() && pages(rank) > 0 && supplied(rank))
            .map(|rank| (rank, Pages::Explicit(size as usize)))
            .collect();
        let named = self.request.huge_pages != HugePages::Auto;
        if named && !short.is_empty() && self.placement == Placement::Strict {
            return Err(self.shortage(&short));
        } else if ranks.is_empty() {
            // Most machines reserve no huge pages, and that is no news unless they were asked for.
            return Ok(named.then(|| self.shortage(&short)));
        }
        let needs = ranks.iter().map(|&(rank, _)| pages(rank) * size).sum();
        // Surplus pages are made out of ordinary memory.
        let surplus = demands.iter().map(|demand| demand.surplus * size).sum();
        if let Err(obstacle) = within(Headroom::hugetlb_cgroup(size as usize), needs)
            .and_then(|()| within(Headroom::machine(), surplus))
        {
            return Ok(Some(Error::new(ErrorKind::HugePages, obstacle.to_string())));
        }
        for (&(rank, _), result) in ranks.iter().zip(self.populate_shares(&ranks)) {
            match result.map_err(|error| self.explain(error)) {
                Ok(populated) => shares[rank] = Some(populated),
                Err(error) if error.kind() == ErrorKind::HugePages => {
                    short.extend(demands.iter().filter(|d| self.nodes_of(rank).contains(&d.node)));
                }
                // Such as a sandbox that forbids them: ordinary pages may still do.
                Err(error) => return Ok(Some(error)),
            }
        }
        short.sort_by_key(|demand| demand.node);
        short.dedup_by_key(|demand| demand.node);
        Ok((!short.is_empty()).then(|| self.shortage(&short)))
    }

    fn check_room(&mut self, held: &[bool]) -> Result<(), Error> {
        let bytes = self.outstanding(held).saturating_add(self.rounding(held));
        if bytes < SMALL && self.placement != Placement::Strict {
            return Ok(());
        }
        self.check_headroom(bytes)?;
        // The machine's figure is the better one, where it is about the same memory.
        if self.machine.nodes().len() == 1 {
            return Ok(());
        }
        self.fit(held, |node| Some(Headroom::node(node)?.bytes()))
    }

    /// What the partitions of a pool that can grow may gain by taking whole transparent pages.
    fn rounding(&self, held: &[bool]) -> u64 {
        let shares = self.layout.nodes().iter().filter(|share| !held[share.rank().index()]);
        let rounded = |share: &NodeShare| {
            let has_holes = share.capacity() > share.frames();
            let size = (has_holes && self.request.huge_pages != HugePages::Off)
                .then(transparent_page_size)?? as u64;
            Some((share.huge_pages(size) * size).min(share.span()) - share.bytes())
        };
        shares.filter_map(rounded).sum()
    }

    /// Fails unless `bytes` of ordinary memory fit in the machine and in the cgroup.
    pub(crate) fn check_headroom(&self, bytes: u64) -> Result<(), Error> {
        // Page tables take 8 bytes for each 4 KiB, and the threads that populate need stacks.
        let overhead = bytes / 512 + MIB + self.nodes.len() as u64 * (64 << 10);
        within(Headroom::memory(), bytes.saturating_add(overhead))
    }

    /// Gives transparent or ordinary pages to the remaining ranks, and to the shared segment.
    fn take_ordinary(
        &mut self,
        mut shares: Vec<Option<Populated>>,
    ) -> Result<(Vec<Populated>, Populated), Error> {
        let asked = self.request.huge_pages;
        let transparent = LazyCell::new(transparent_page_size);
        if asked == HugePages::Transparent && transparent.is_none() {
            self.fall_back(transparent_is_off(), "pages are ordinary")?;
        }
        let pages = |bytes: u64, nodes: &[NodeId], insist: bool| {
            let suits = |size| insist || suits_huge_pages(bytes, nodes, size);
            let wanted = asked != HugePages::Off && suits(MIN_TRANSPARENT);
            match wanted && transparent.is_some_and(|size| suits(size as u64)) {
                true => Pages::Transparent,
                false => Pages::Ordinary,
            }
        };
        let choose = |rank: usize| {
            let bytes = self.layout.nodes()[rank].span();
            (rank, pages(bytes, self.nodes_of(rank), asked == HugePages::Transparent))
        };
        let ranks: Vec<_> =
            (0..shares.len()).filter(|&r| shares[r].is_none()).map(choose).collect();
        for (&(rank, _), result) in ranks.iter().zip(self.populate_shares(&ranks)) {
            shares[rank] = Some(result.map_err(|error| self.explain(error))?);
        }
        let mut shares: Vec<_> = shares.into_iter().flatten().collect();
        self.retry_spilled(&mut shares).map_err(|error| self.explain(error))?;
        // Last, because it can go round a node that the shares have filled.
        let shared = self.populate_shared(pages(self.shared_bytes(), &self.near_nodes(), false));
        Ok((shares, shared.map_err(|error| self.explain(error))?))
    }

    /// Reports the fallbacks that populating took, each kind once.
    fn review(&mut self, shares: &[Populated], shared: &Populated) -> Result<(), Error> {
        if let Some(full) = self.describe_full_nodes(shares) {
            let message = format!("{full}: free memory there, or use a smaller pool");
            self.fall_back(Error::new(ErrorKind::Room, message), "some frames are remote")?;
        }
        let mut refused = shares.iter().chain([shared]).filter(|part| part.refusal.is_some());
        if let Some(cause) = refused.clone().find_map(|part| part.refusal.as_ref()) {
            let instead = match refused.all(|part| part.binding == Binding::Touched) {
                true => "memory was placed by threads pinned to its nodes, and is not bound",
                false => "memory is not bound, and some may be on other nodes",
            };
            self.fall_back(self.unbindable(cause), instead)?;
        }
        Ok(())
    }

    pub(crate) fn explain(&self, error: numapool_segment::Error) -> Error {
        if error.is_refusal() { self.unbindable(&error) } else { error.into() }
    }

    pub(crate) fn unbindable(&self, cause: &numapool_segment::Error) -> Error {
        let mut message = format!("{} cannot be bound to: {cause}", describe_nodes(&self.nodes));
        if let numapool_segment::Error::Forbidden { cause, .. } = cause
            && cause.kind() == io::ErrorKind::PermissionDenied
        {
            message += "; in Docker, allow it with `--cap-add SYS_NICE`";
        }
        Error::new(ErrorKind::Binding, message)
    }
}

pub(crate) fn transparent_is_off() -> Error {
    let message = "transparent huge pages are off for this machine or process: \
        run `echo madvise | sudo tee /sys/kernel/mm/transparent_hugepage/enabled`";
    Error::new(ErrorKind::HugePages, message)
}

/// Fails unless `needs` more bytes fit in `room`.
pub(crate) fn within(room: Option<Headroom>, needs: u64) -> Result<(), Error> {
    let Some(room) = room.filter(|room| room.bytes() < needs) else { return Ok(()) };
    let (limit, has) = (room.limit(), Size(room.bytes()));
    let mut message = format!("the pool needs {}, and {limit} has room for {has}: ", Size(needs));
    message += "use a smaller pool";
    if let Limit::Cgroup { file, bytes, .. } = limit {
        // With a little over, since the group's use differs from run to run.
        let enough = bytes.saturating_add(needs - room.bytes()).div_ceil(MIB) + 1;
        let quoted = file.to_string_lossy().replace('\'', r"'\''");
        message += &match file.ends_with("memory.stat") {
            true => format!(", or raise the limit of a group above to {enough} MiB"),
            false => format!(", or run `echo {enough}M | sudo tee '{quoted}'`"),
        };
    }
    Err(Error::new(ErrorKind::Room, message))
}
