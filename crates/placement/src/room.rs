//! Fitting shares into the memory that nodes have.

use numapool_ids::NodeId;
use numapool_layout::{Layout, NodeShare};
use numapool_topology::describe_nodes;

use crate::draft::Draft;
use crate::{Error, ErrorKind, Placement, Size, text};

impl Draft<'_> {
    /// The bytes still to be found: the shared segment, and the shares of ranks not yet `held`.
    pub(crate) fn outstanding(&self, held: &[bool]) -> u64 {
        let shares = self.layout.nodes().iter().filter(|share| !held[share.rank().index()]);
        self.shared_bytes().saturating_add(shares.map(NodeShare::bytes).sum())
    }

    /// Checks the shares not yet `held` against each node's `room`, where that is known, and
    /// moves frames away from nodes that are too small.
    pub(crate) fn fit(
        &mut self,
        held: &[bool],
        room: impl Fn(NodeId) -> Option<u64>,
    ) -> Result<(), Error> {
        let nodes = match self.placement {
            Placement::FirstTouch => self.machine.allowed_nodes(),
            _ => &self.nodes,
        };
        let rooms: Vec<_> = nodes.iter().map(|&node| room(node).unwrap_or(u64::MAX)).collect();
        let is_short = |share: &&NodeShare| {
            let index = share.rank().index();
            self.placement.binds() && !held[index] && share.bytes() > rooms[index]
        };
        let short: Vec<_> = self.layout.nodes().iter().filter(is_short).collect();
        let shortage = text::some_of(short.iter().map(|share| {
            let (has, needs) = (Size(rooms[share.rank().index()]), Size(share.bytes()));
            format!("node {} has room for {has} and needs {needs}", share.node())
        }));

        let total = rooms.iter().fold(0, |sum: u64, &room| sum.saturating_add(room));
        if self.outstanding(held) > total {
            let (nodes, needs) = (describe_nodes(nodes), Size(self.outstanding(held)));
            let mut message = format!("the pool needs {needs}, and there is room for ");
            message += &format!("{} on {nodes}", Size(total));
            if rooms.len() > 1 && !short.is_empty() {
                message += &format!(" ({shortage})");
            }
            return Err(Error::new(ErrorKind::Room, message + ": use a smaller pool"));
        }
        if short.is_empty() {
            return Ok(());
        }
        let mend = "free memory there, use a smaller pool, or give each node a size";
        let obstacle = Error::new(ErrorKind::Room, format!("{shortage}: {mend}"));
        let Some(layout) = self.shifted(held, &rooms) else { return Err(obstacle) };
        let moved: usize = (self.layout.nodes().iter().zip(layout.nodes()))
            .map(|(before, after)| before.frames().saturating_sub(after.frames()))
            .sum();
        let moved = if moved == 1 { "1 frame is".into() } else { format!("{moved} frames are") };
        self.fall_back(obstacle, &format!("{moved} on other nodes instead"))?;
        self.layout = layout;
        Ok(())
    }

    /// The layout with the frames that do not fit given evenly to nodes with room to spare.
    fn shifted(&self, held: &[bool], rooms: &[u64]) -> Option<Layout> {
        let (request, shares) = (self.request, self.layout.nodes());
        let capacity = |share: &NodeShare| {
            let (room, own) = (rooms[share.rank().index()], share.frames() as u64);
            let partitions = self.layout.partitions_of(share.rank()).len() as u64;
            // A node that is filled to the brim leaves nothing for the kernel or for threads.
            let spare =
                (room - room / 16).saturating_sub(partitions * request.per_partition as u64);
            let per_frame = (request.per_frame * share.capacity()).div_ceil(share.frames());
            let frames = spare / (request.page_size + per_frame) as u64;
            match share {
                _ if held[share.rank().index()] => own,
                _ if share.bytes() <= room => frames.max(own),
                _ => frames.max(1),
            }
        };
        let wanted: Vec<_> = shares.iter().map(|share| share.frames() as u64).collect();
        let frames = level(&wanted, &shares.iter().map(capacity).collect::<Vec<_>>())?;
        let bytes = frames.into_iter().map(|frames| frames * request.page_size as u64);
        let sizes: Vec<_> = self.nodes.iter().copied().zip(bytes).collect();
        let layout = request.spec(self.machine).sized(&sizes).ok()?;
        // Partitions follow frames, and a segment that is already held cannot grow for one.
        let still_fits = |i: usize| {
            !held[i]
                || match shares[i].capacity() > shares[i].frames() {
                    true => layout.nodes()[i].extents() == shares[i].extents(),
                    false => layout.nodes()[i].span() <= shares[i].bytes(),
                }
        };
        (0..shares.len()).all(still_fits).then_some(layout)
    }
}

/// Cuts each of `wanted` to its capacity and deals the excess out evenly; `None` if it cannot fit.
fn level(wanted: &[u64], capacities: &[u64]) -> Option<Vec<u64>> {
    let mut given: Vec<_> = wanted.iter().zip(capacities).map(|(&a, &b)| a.min(b)).collect();
    let mut excess = wanted.iter().sum::<u64>() - given.iter().sum::<u64>();
    let mut by_spare: Vec<_> = (0..given.len()).collect();
    by_spare.sort_by_key(|&index| capacities[index] - given[index]);
    for (done, &index) in by_spare.iter().enumerate() {
        let fair = excess.div_ceil((by_spare.len() - done) as u64);
        let more = fair.min(capacities[index] - given[index]);
        given[index] += more;
        excess -= more;
    }
    (excess == 0).then_some(given)
}
