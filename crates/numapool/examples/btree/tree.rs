//! The tree: look-ups, changes and splits, from any number of threads.
//!
//! A thread latches a child before it lets go of the parent, and never the other way round, so
//! threads cannot deadlock. Nodes are never merged or freed.

use std::sync::Arc;

use numapool::{PageFile, ReadGuard, Result, WriteGuard};

use crate::change::Change;
use crate::log::Log;
use crate::node::{self, Key};

/// The root never moves, so there is no pointer to it that would have to be recovered.
pub(crate) const ROOT: u64 = 0;

pub(crate) struct Tree {
    pub(crate) file: PageFile,
    pub(crate) log: Arc<Log>,
    /// Only the test that shows the need for full-page images turns them off.
    pub(crate) images: bool,
}

impl Tree {
    pub(crate) fn get(&self, key: &Key) -> Result<Option<u64>> {
        Ok(node::get(&self.descend(key, 0)?, key))
    }

    /// Shows `visit` the entries from `from` on, in order. It must not use the tree.
    pub(crate) fn scan(&self, from: &Key, mut visit: impl FnMut(Key, u64)) -> Result<()> {
        let mut leaf = self.descend(from, 0)?;
        loop {
            node::entries(&leaf).filter(|(key, _)| key >= from).for_each(|(k, v)| visit(k, v));
            let Some(next) = node::next(&leaf) else { return Ok(()) };
            leaf = self.file.read(next)?;
        }
    }

    pub(crate) fn insert(&self, key: &Key, value: u64) -> Result<()> {
        self.apply([(&mut self.leaf_with_room(key)?, Change::Put(*key, value))]);
        Ok(())
    }

    pub(crate) fn remove(&self, key: &Key) -> Result<()> {
        self.apply([(&mut self.leaf_with_room(key)?, Change::Remove(*key))]);
        Ok(())
    }

    /// Makes every change so far durable. No page is written for that: the log is enough.
    pub(crate) fn commit(&self) -> std::io::Result<()> {
        self.log.flush(self.log.end())
    }

    /// Changes pages and logs that as one record. All that can fail was done to get the guards.
    fn apply<const N: usize>(&self, mut changes: [(&mut WriteGuard<'_>, Change); N]) {
        let mut record = Vec::new();
        for (page, change) in &mut changes {
            change.apply(page);
            // The page's next write may tear it, and recovery will then need all of it.
            if self.images && page.is_first_change_since_checkpoint() {
                *change = Change::Image(page.to_vec());
            }
            change.encode(page.page(), &mut record);
        }
        // The guards are still held, so the log has each page's changes in their true order.
        let position = self.log.append(&record);
        for (page, _) in changes {
            page.set_log_position(position);
        }
    }

    /// The node at `level` on the way to `key`, or the root if the tree is not that tall.
    fn descend(&self, key: &Key, level: u64) -> Result<ReadGuard<'_>> {
        let mut page = self.file.read(ROOT)?;
        while node::level(&page) > level {
            page = self.file.read(node::child_for(&page, key))?;
        }
        Ok(page)
    }

    fn leaf_with_room(&self, key: &Key) -> Result<WriteGuard<'_>> {
        // Usually the leaf has room, and is the only page that others are kept from.
        let parent = self.descend(key, 1)?;
        if node::level(&parent) == 1 {
            let leaf = self.file.write(node::child_for(&parent, key))?;
            if !node::is_full(&leaf) {
                return Ok(leaf);
            }
        }
        drop(parent);
        self.split_down_to(key)
    }

    /// Splits each full node on the way down, so that a split always finds room in its parent.
    fn split_down_to(&self, key: &Key) -> Result<WriteGuard<'_>> {
        let mut parent = self.file.write(ROOT)?;
        if node::is_full(&parent) {
            self.push_down(&mut parent)?;
        }
        while node::level(&parent) > 0 {
            let mut child = self.file.write(node::child_for(&parent, key))?;
            if node::is_full(&child) {
                let (middle, right) = self.split(&mut parent, &mut child)?;
                if *key >= middle {
                    child = right;
                }
            }
            parent = child;
        }
        Ok(parent)
    }

    /// Makes the tree taller, by moving the root's entries to a new child.
    fn push_down<'t>(&'t self, root: &mut WriteGuard<'t>) -> Result<()> {
        let mut child = self.allocate()?;
        let (old, new) = (root.to_vec(), node::parent_of(root, child.page()));
        self.apply([(&mut child, Change::Image(old)), (root, Change::Image(new))]);
        Ok(())
    }

    /// Moves the upper half of `left` to a new node, and gives that node's least key and guard.
    fn split<'t>(
        &'t self,
        parent: &mut WriteGuard<'t>,
        left: &mut WriteGuard<'t>,
    ) -> Result<(Key, WriteGuard<'t>)> {
        let mut right = self.allocate()?;
        let (lower, middle, upper) = node::halves(left, right.page());
        let link = Change::Put(middle, right.page());
        self.apply([
            (left, Change::Image(lower)),
            (&mut right, Change::Image(upper)),
            (parent, link),
        ]);
        Ok((middle, right))
    }

    /// A crash before the page's first record is durable may leave it in the file, unused.
    fn allocate(&self) -> Result<WriteGuard<'_>> {
        self.file.overwrite(self.file.extend(1)?)
    }
}
