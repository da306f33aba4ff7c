//! The layout of a page: a header, then sorted entries of one size. Zeros are an empty leaf.
//!
//! A leaf's entry is a key and its value. An inner node's is the least key that may be under a
//! child, and that child's page.

/// Shorter keys are padded with zeros.
pub(crate) type Key = [u8; 56];
pub(crate) const LEAST_KEY: Key = [0; _];

// Offsets of the header's fields. These and an entry's value are little-endian `u64`s.
const LEVEL: usize = 0;
const COUNT: usize = 8;
const NEXT: usize = 16;
const HEADER: usize = 24;
const ENTRY: usize = size_of::<Key>() + 8;

/// The height above the leaves.
pub(crate) fn level(node: &[u8]) -> u64 {
    number_at(node, LEVEL)
}

/// The page of the node to the right. The root is page 0, and is nobody's neighbour.
pub(crate) fn next(node: &[u8]) -> Option<u64> {
    Some(number_at(node, NEXT)).filter(|&page| page != 0)
}

pub(crate) fn is_full(node: &[u8]) -> bool {
    offset(count(node) + 1) > node.len()
}

pub(crate) fn entries(node: &[u8]) -> impl Iterator<Item = (Key, u64)> {
    slots(node).iter().map(decode)
}

pub(crate) fn get(node: &[u8], key: &Key) -> Option<u64> {
    search(node, key).ok().map(|index| decode(&slots(node)[index]).1)
}

pub(crate) fn child_for(node: &[u8], key: &Key) -> u64 {
    let index = search(node, key).unwrap_or_else(|after| after - 1);
    decode(&slots(node)[index]).1
}

/// Adds or replaces an entry. The node must not be full.
pub(crate) fn put(node: &mut [u8], key: &Key, value: u64) {
    let index = search(node, key).unwrap_or_else(|index| {
        let count = count(node);
        node.copy_within(offset(index)..offset(count), offset(index + 1));
        set_number(node, COUNT, count as u64 + 1);
        index
    });
    node[offset(index)..][..key.len()].copy_from_slice(key);
    set_number(node, offset(index) + key.len(), value);
}

pub(crate) fn remove(node: &mut [u8], key: &Key) {
    if let Ok(index) = search(node, key) {
        let count = count(node);
        node.copy_within(offset(index + 1)..offset(count), offset(index));
        set_number(node, COUNT, count as u64 - 1);
    }
}

/// The node's left half, the key between the halves, and the right half, for `right_page`.
pub(crate) fn halves(node: &[u8], right_page: u64) -> (Vec<u8>, Key, Vec<u8>) {
    let (count, middle) = (count(node), count(node) / 2);
    let (mut left, mut right) = (node.to_vec(), node.to_vec());
    set_number(&mut left, COUNT, middle as u64);
    set_number(&mut left, NEXT, right_page);
    right.copy_within(offset(middle)..offset(count), HEADER);
    set_number(&mut right, COUNT, (count - middle) as u64);
    (left, decode(&slots(node)[middle]).0, right)
}

/// A node whose only child is `child`, at `child_page`.
pub(crate) fn parent_of(child: &[u8], child_page: u64) -> Vec<u8> {
    let mut parent = vec![0; child.len()];
    set_number(&mut parent, LEVEL, level(child) + 1);
    put(&mut parent, &LEAST_KEY, child_page);
    parent
}

fn search(node: &[u8], key: &Key) -> Result<usize, usize> {
    slots(node).binary_search_by(|slot| slot[..key.len()].cmp(key))
}

fn slots(node: &[u8]) -> &[[u8; ENTRY]] {
    node[HEADER..offset(count(node))].as_chunks().0
}

fn decode(slot: &[u8; ENTRY]) -> (Key, u64) {
    let key = *slot.first_chunk().expect("an entry starts with its key");
    (key, number_at(slot, size_of::<Key>()))
}

fn count(node: &[u8]) -> usize {
    number_at(node, COUNT) as usize
}

fn offset(index: usize) -> usize {
    HEADER + index * ENTRY
}

fn number_at(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(*bytes[at..].first_chunk().expect("the field is inside"))
}

fn set_number(bytes: &mut [u8], at: usize, number: u64) {
    bytes[at..at + 8].copy_from_slice(&number.to_le_bytes());
}
