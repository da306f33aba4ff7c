//! A seeded user of the tree who remembers what it was promised, and the check of a recovered tree.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::node::{self, Key, LEAST_KEY};
use crate::tree::{ROOT, Tree};
use crate::{Result, key};

const KEYS: u64 = 4000;

/// It has the keys whose numbers are `id` modulo `clients`, so that clients share their leaves.
pub(super) struct Client {
    rng: Rng,
    id: u64,
    clients: u64,
    last: u64,
    model: BTreeMap<u64, u64>,
    /// The earlier value of each key that was changed since the last commit, in order.
    undo: Vec<(u64, Option<u64>)>,
}

impl Client {
    pub(super) fn new(seed: u64, id: u64, clients: u64) -> Self {
        let (model, undo) = Default::default();
        Self { rng: Rng::with_seed(seed), id, clients, last: 0, model, undo }
    }

    pub(super) fn step(&mut self, tree: &Tree) -> Result<()> {
        // Staying nearby changes a page again before it is evicted, which is logged without an image.
        self.last = if self.rng.bool() { self.last + 1 } else { self.rng.u64(..KEYS) };
        let number = self.last * self.clients + self.id;
        match self.rng.u8(..16) {
            0 => {
                tree.commit()?;
                self.undo.clear();
            }
            1 | 2 => {
                let number = self.existing_near(number);
                assert_eq!(tree.get(&key(number))?, self.model.get(&number).copied());
            }
            3 => {
                let number = self.existing_near(number);
                tree.remove(&key(number))?;
                self.undo.push((number, self.model.remove(&number)));
            }
            _ => {
                let value = self.rng.u64(..);
                tree.insert(&key(number), value)?;
                self.undo.push((number, self.model.insert(number, value)));
            }
        }
        Ok(())
    }

    fn existing_near(&self, number: u64) -> u64 {
        self.model.range(number..).next().map_or(number, |(&found, _)| found)
    }

    /// Accepts only a state that the client once saw, and none from before its last commit.
    fn resume_from(&mut self, entries: &[(u64, u64)]) -> Result<()> {
        let mine = entries.iter().filter(|(number, _)| number % self.clients == self.id);
        let mine: Vec<_> = mine.map(|(number, value)| (number, value)).collect();
        while self.model.len() != mine.len() || !self.model.iter().eq(mine.iter().copied()) {
            match self.undo.pop().ok_or("a commit is lost, or a change survived an earlier one")? {
                (number, Some(value)) => self.model.insert(number, value),
                (number, None) => self.model.remove(&number),
            };
        }
        self.undo.clear();
        Ok(())
    }
}

/// Checks the tree's shape and every client's keys. Gives the highest page in use.
pub(super) fn check(tree: &Tree, clients: &mut [Client]) -> Result<u64> {
    // One level at a time: its pages from left to right, each with the least key it may have.
    let (mut row, mut highest) = (vec![(LEAST_KEY, ROOT)], ROOT);
    for level in (0..=node::level(&tree.file.read(ROOT)?)).rev() {
        let mut below = Vec::new();
        for (index, &(least, number)) in row.iter().enumerate() {
            let (page, right) = (tree.file.read(number)?, row.get(index + 1));
            let start = below.len();
            below.extend(node::entries(&page));
            let (first, last) = (below.get(start), below[start..].last());
            let is_sound = node::level(&page) == level
                && node::next(&page) == right.map(|right| right.1)
                && (level == 0 || first.is_some_and(|first| first.0 == least))
                && first.is_none_or(|first| first.0 >= least)
                && last.zip(right).is_none_or(|(last, right)| last.0 < right.0)
                && below[start..].is_sorted_by(|a, b| a.0 < b.0);
            if !is_sound {
                return Err(format!("page {number} does not fit its place in the tree").into());
            }
            highest = highest.max(number);
        }
        row = below;
    }
    let entries: Vec<_> = row.iter().map(|(key, value)| (number_of(key), *value)).collect();
    clients.iter_mut().try_for_each(|client| client.resume_from(&entries))?;
    Ok(highest)
}

fn number_of(key: &Key) -> u64 {
    u64::from_be_bytes(*key.first_chunk().unwrap())
}
