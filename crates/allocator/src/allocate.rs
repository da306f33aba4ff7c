//! The path of a miss.

use std::iter;

use numapool_balancer::Policy;
use numapool_ids::{NodeRank, PageId, PartitionId, Slot};
use numapool_sweep::{Demand, Effort, Source, Verdict, Victim};
use numapool_sync::atomic::Ordering::Relaxed;

use crate::{Allocator, Cursor, Frames, Grant, Wish};

impl Allocator {
    /// Finds a frame for `page`. `None` means that every frame was busy when it was tried: every
    /// frame of the pool, or of the chosen partition if the search of others is off.
    #[inline]
    pub fn allocate<F: Frames>(
        &self,
        cursor: &mut Cursor,
        page: PageId,
        wish: Wish,
        frames: &mut F,
    ) -> Option<Grant<F::Frame>> {
        let is_return = frames.counts_as_return(self.ghosts.check_hit(page, &self.partitions));
        let chosen = self.choose(cursor, wish, is_return);
        let may_move =
            wish == Wish::Balanced && self.steering.has_idle.load(Relaxed) && self.moves();
        if may_move && is_return {
            cursor.credit.earn(self.steering.frames.load(Relaxed));
        }
        let reprieves = may_move && cursor.credit.covers(false);
        let mut miss = Miss { allocator: self, cursor, frames, proven: is_return, reprieves };
        if self.nonempty_free_lists.load(Relaxed) == 0
            && let Some(grant) = miss.evict(chosen, Effort::Quick)
        {
            return Some(grant);
        }
        self.search_from(chosen, wish, miss)
    }

    /// The whole search, which a full pool seldom needs.
    #[inline(never)]
    fn search_from<F: Frames>(
        &self,
        chosen: PartitionId,
        wish: Wish,
        mut miss: Miss<'_, F>,
    ) -> Option<Grant<F::Frame>> {
        if !self.search() || self.partitions.len() == 1 {
            return miss.search(iter::once(chosen));
        }

        let node = self.partitions[chosen.index()].node;
        let (near, keeps_to_node) = match wish {
            Wish::Balanced if self.policy() == Policy::Local => (node, true),
            Wish::Balanced => (miss.cursor.node, false),
            Wish::Node(_) => (node, true),
            Wish::Spread => (node, false),
        };
        let nearest = self.geometry.nearest(near);
        let (first, last) = nearest.split_at(if keeps_to_node { 1 } else { nearest.len() });
        let others = self.partitions_of(first).filter(move |&id| id != chosen);
        miss.search(iter::once(chosen).chain(others))
            .or_else(|| miss.search(self.partitions_of(last)))
    }

    /// Takes back a frame that became empty.
    pub fn release(&self, partition: PartitionId, slot: Slot) {
        self.partitions[partition.index()].free.push(slot, |len| {
            if len == 1 {
                self.nonempty_free_lists.fetch_add(1, Relaxed);
            }
        });
    }

    /// Spends the weights that apply, and counts the request.
    #[inline]
    fn choose(&self, cursor: &mut Cursor, wish: Wish, is_return: bool) -> PartitionId {
        let home = &self.partitions[cursor.home.index()];
        let version = self.steering.version();
        if cursor.version != version {
            cursor.refresh(version, home.cycle());
        }
        let chosen = match wish {
            _ if self.partitions.len() == 1 => cursor.home,
            Wish::Balanced if is_return => cursor.returns.spend(&home.returns),
            Wish::Balanced => cursor.new_pages.spend(&home.new_pages),
            Wish::Spread => cursor.spread.spend(&self.spread),
            Wish::Node(node) => {
                let node = if node.index() < self.local.len() { node } else { cursor.node };
                cursor.wished[node.index()].spend(&self.local[node.index()])
            }
        };
        // A wish is demand on the memory that it names, whoever makes it.
        let asker = if wish == Wish::Balanced { cursor.home } else { chosen }.index();
        self.partitions[asker].count_request(&mut cursor.tallies[asker], is_return);
        chosen
    }

    fn partitions_of(&self, nodes: &[NodeRank]) -> impl Iterator<Item = PartitionId> + Clone {
        nodes.iter().flat_map(|&node| self.geometry.partitions_on(node)).copied()
    }
}

/// One allocation under way.
struct Miss<'a, F> {
    allocator: &'a Allocator,
    cursor: &'a mut Cursor,
    frames: &'a mut F,
    /// Whether the page skips probation.
    proven: bool,
    /// Whether its victim may be kept in idle memory.
    reprieves: bool,
}

impl<F: Frames> Miss<'_, F> {
    /// Tries `order` for an empty frame, then for an easy victim, then for any victim, and last
    /// for a frame that was emptied meanwhile, which the sweeps saw as busy.
    #[inline]
    fn search(
        &mut self,
        order: impl Iterator<Item = PartitionId> + Clone,
    ) -> Option<Grant<F::Frame>> {
        self.take_empty(order.clone())
            .or_else(|| order.clone().find_map(|id| self.evict(id, Effort::Quick)))
            .or_else(|| {
                self.frames.search_thoroughly().then_some(())?;
                order.clone().find_map(|id| self.evict(id, Effort::Thorough))
            })
            .or_else(|| self.take_empty(order))
    }

    #[inline]
    fn take_empty(
        &mut self,
        mut order: impl Iterator<Item = PartitionId>,
    ) -> Option<Grant<F::Frame>> {
        let Allocator { nonempty_free_lists, partitions, .. } = self.allocator;
        if nonempty_free_lists.load(Relaxed) == 0 {
            return None;
        }
        let note_if_last = |len| {
            if len == 0 {
                nonempty_free_lists.fetch_sub(1, Relaxed);
            }
        };
        let (id, slot) =
            order.find_map(|id| Some((id, partitions[id.index()].free.pop(note_if_last)?)))?;
        let frame = self.frames.take_empty(id, slot);
        let place = &mut self.cursor.places[id.index()];
        partitions[id.index()].sweep.admit(place, slot, self.proven);
        Some(self.grant(id, frame, None, None))
    }

    #[inline]
    fn evict(&mut self, id: PartitionId, effort: Effort) -> Option<Grant<F::Frame>> {
        let partition = &self.allocator.partitions[id.index()];
        let victim = if self.reprieves && partition.node == self.cursor.node {
            self.evict_or_reprieve(id, effort)?
        } else {
            let visit = |slot, demand| self.frames.visit(id, slot, demand);
            partition.sweep.evict(
                &mut self.cursor.places[id.index()],
                self.proven,
                effort,
                visit,
            )?
        };
        let grant = self.grant(id, victim.frame, Some(victim.source), victim.evicted);
        self.prepare_next_evictions(id);
        Some(grant)
    }

    #[inline(never)]
    fn evict_or_reprieve(&mut self, id: PartitionId, effort: Effort) -> Option<Victim<F::Frame>> {
        let (sweep, proven) = (&self.allocator.partitions[id.index()].sweep, self.proven);
        let mut place = self.cursor.places[id.index()].clone();
        let victim = sweep.evict(&mut place, proven, effort, |slot, demand| {
            self.reprieve(id, slot, demand).unwrap_or_else(|| self.frames.visit(id, slot, demand))
        });
        self.cursor.places[id.index()] = place;
        victim
    }

    /// Keeps the page that `demand` would evict in the nearest idle memory. That may be where it is.
    fn reprieve(
        &mut self,
        id: PartitionId,
        slot: Slot,
        demand: Demand,
    ) -> Option<Verdict<F::Frame>> {
        let allocator = self.allocator;
        let is_idle = |id: &PartitionId| allocator.partitions[id.index()].is_idle();
        let (stays, is_queued) = (is_idle(&id), matches!(demand, Demand::UsedAtMost(_)));
        // The victims of an idle partition's clock are the very pages that nobody will miss.
        if !self.cursor.credit.covers(!stays)
            || stays && !is_queued
            || !self.frames.reprieve(id, slot, demand)
        {
            return None;
        }
        self.cursor.credit.spend(!stays);
        if stays {
            return Some(Verdict::Spared);
        }
        let others = &allocator.geometry.nearest(self.cursor.node)[1..];
        let Some(lender) = allocator.partitions_of(others).find(is_idle) else {
            self.cursor.credit.forfeit();
            return None;
        };
        let (cursor, frames) = (&mut *self.cursor, &mut *self.frames);
        let mut miss = Miss { allocator, cursor, frames, proven: true, reprieves: false };
        let target =
            miss.take_empty(iter::once(lender)).or_else(|| miss.evict(lender, Effort::Quick))?;
        Some(Verdict::Taken { frame: self.frames.demote(id, slot, target)?, evicted: None })
    }

    /// An eviction is a chain of CPU cache misses. Those of the next two can run during our read:
    /// first the descriptor, and a turn later whatever its page leads to.
    #[inline]
    fn prepare_next_evictions(&mut self, id: PartitionId) {
        let sweep = &self.allocator.partitions[id.index()].sweep;
        let place = &self.cursor.places[id.index()];
        if let Some(victim) = sweep.likely_victim(place)
            && let Some(page) = self.frames.prefetch_eviction(id, victim)
        {
            self.allocator.ghosts.prefetch(page);
        }
        for slot in sweep.likely_later_visits(place) {
            self.frames.prefetch(id, slot);
        }
    }

    #[inline]
    fn grant(
        &mut self,
        id: PartitionId,
        frame: F::Frame,
        source: Option<Source>,
        evicted: Option<PageId>,
    ) -> Grant<F::Frame> {
        let partition = &self.allocator.partitions[id.index()];
        let wake_writer = partition.count_served(&mut self.cursor.tallies[id.index()], source);
        if let Some((page, source)) = evicted.zip(source) {
            self.allocator.ghosts.evicted(page, id, partition, source);
        }
        let usage = self.allocator.replacement.first_usage();
        Grant { frame, partition: id, usage, wake_writer }
    }
}
