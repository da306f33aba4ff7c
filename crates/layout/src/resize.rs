//! The same partitions with other numbers of frames.

use numapool_ids::{NodeId, NodeRank};

use crate::deal::{Taker, deal};
use crate::limits::MIN_FRAMES;
use crate::{Error, Layout, NodeShare, Partition};

/// The bytes after a partition's last frame that can be read.
const OVERREAD: u64 = 512;

impl Layout {
    /// The fewest frames that the pool can shrink to.
    pub fn least_frames(&self) -> usize {
        self.partitions.len().max(MIN_FRAMES as usize)
    }

    /// The layout with `size` bytes of frames, which the nodes share as they did at first.
    ///
    /// `granule` gives the unit in which each node's memory is mapped. Large partitions end where
    /// one does, so that few are only partly used.
    pub fn resized(&self, size: u64, granule: impl Fn(NodeRank) -> u64) -> Result<Self, Error> {
        let taker = |share: &NodeShare| Taker {
            weight: share.weight,
            least: share.partitions.len(),
            most: share.capacity,
        };
        let takers: Vec<_> = self.nodes.iter().map(taker).collect();
        let frames = deal(self.frames_in(size)?, &takers, |_, fair| fair);
        Ok(self.with_node_frames(&frames, granule))
    }

    /// As [`resized`](Self::resized), with the bytes of frames for some nodes. The others keep theirs.
    pub fn resized_by_node(
        &self,
        sizes: &[(NodeId, u64)],
        granule: impl Fn(NodeRank) -> u64,
    ) -> Result<Self, Error> {
        let page_size = self.page_size as u64;
        let mut frames: Vec<_> = self.nodes.iter().map(NodeShare::frames).collect();
        for (index, &(node, size)) in sizes.iter().enumerate() {
            let share = self.nodes.iter().find(|share| share.node == node);
            let share = share.ok_or(Error::UnknownNode(node))?;
            let (least, most) = (share.partitions.len() as u64, share.capacity as u64);
            if sizes[..index].iter().any(|&(earlier, _)| earlier == node) {
                return Err(Error::RepeatedNode(node));
            } else if !(least..=most).contains(&(size / page_size)) {
                let (least, most) = (least * page_size, most * page_size);
                return Err(Error::NodeSize { node, size, least, most });
            }
            frames[share.rank.index()] = (size / page_size) as usize;
        }
        self.frames_in(frames.iter().sum::<usize>() as u64 * page_size)?;
        Ok(self.with_node_frames(&frames, granule))
    }

    /// The layout in which each partition has the frames that `frames_of` gives it.
    ///
    /// # Panics
    /// If that is none, or more than its capacity.
    pub fn with_frames(&self, frames_of: impl Fn(&Partition) -> usize) -> Self {
        let (mut next, page_size, mut first_frame) = (self.clone(), self.page_size as u64, 0);
        for share in &mut next.nodes {
            let mut offset = 0;
            (share.frames, share.extents) = (0, Vec::new());
            for partition in &mut next.partitions[share.partitions.clone()] {
                let frames = frames_of(partition);
                assert!((1..=partition.capacity).contains(&frames), "{frames} frames do not fit");
                (partition.first_frame, partition.frames) = (first_frame, frames);
                first_frame += frames;
                share.frames += frames;
                let room = partition.capacity as u64 * page_size;
                share.extents.push(offset..offset + room.min(frames as u64 * page_size + OVERREAD));
                offset += room;
            }
            share.extents.extend(Some(offset..share.span).filter(|metadata| !metadata.is_empty()));
            share.bytes = share.span - (share.capacity - share.frames) as u64 * page_size;
        }
        next
    }

    /// No partition shrinks on a node that grows, and none grows on one that shrinks.
    pub(crate) fn with_node_frames(
        &self,
        frames: &[usize],
        granule: impl Fn(NodeRank) -> u64,
    ) -> Self {
        let page_size = self.page_size as u64;
        let of_node = |(share, &frames): (&NodeShare, &usize)| {
            let (partitions, granule) = (self.partitions_of(share.rank), granule(share.rank));
            let taker = |partition: &Partition| match frames >= share.frames {
                true => Taker { weight: 1, least: partition.frames, most: partition.capacity },
                false => Taker { weight: 1, least: 1, most: partition.frames },
            };
            let mut offset = 0;
            let end_with_a_granule = |index: usize, fair: usize| {
                let (start, bytes) = (offset, fair as u64 * page_size);
                offset += partitions[index].capacity as u64 * page_size;
                if bytes < 2 * granule || granule <= page_size || frames == share.capacity {
                    return fair;
                }
                let end = (start + bytes + granule / 2) / granule * granule;
                ((end - start - OVERREAD) / page_size) as usize
            };
            deal(frames, &partitions.iter().map(taker).collect::<Vec<_>>(), end_with_a_granule)
        };
        let dealt: Vec<_> = self.nodes.iter().zip(frames).flat_map(of_node).collect();
        self.with_frames(|partition| dealt[partition.id.index()])
    }

    fn frames_in(&self, size: u64) -> Result<usize, Error> {
        let page_size = self.page_size as u64;
        let (least, most) = (self.least_frames() as u64, self.capacity() as u64);
        match size / page_size {
            frames if frames < least => {
                Err(Error::BelowLeastSize { size, least: least * page_size })
            }
            frames if frames > most => {
                Err(Error::AboveMaxSize { size, max_size: most * page_size })
            }
            frames => Ok(frames as usize),
        }
    }
}
