//! Numbering the files that a trace names, in bounded memory.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, DefaultHasher, Hash, Hasher};
use std::str;

use unicode_normalization::UnicodeNormalization;

use crate::text::folded;

/// Numbers in the order of appearance make results independent of what the files are called.
const NUMBERED: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Files {
    /// By the digest of their name.
    numbers: HashMap<u64, u32>,
    /// Hashes of the names, whatever their spelling.
    spellings: HashSet<u64>,
}

pub(super) struct File {
    pub(super) number: u32,
    /// Added to its pages, to keep it apart from others with that number.
    pub(super) shift: u64,
    /// It is new, and looks like another spelling of an earlier one.
    pub(super) resembles: bool,
}

impl Files {
    pub(super) fn named<'a>(&mut self, parts: impl Iterator<Item = &'a [u8]> + Clone) -> File {
        let (name, next) = (digest(parts.clone()), self.numbers.len() as u32);
        match self.numbers.get(&name) {
            Some(&number) => File { number, shift: 0, resembles: false },
            None if next as usize == NUMBERED => {
                File { number: next, shift: name, resembles: false }
            }
            None => {
                self.numbers.insert(name, next);
                let spelling = Vec::from_iter(
                    parts.map(|part| str::from_utf8(part).map(folded).map_err(|_| part)),
                );
                let spelling = self.spellings.hasher().hash_one(spelling);
                File { number: next, shift: 0, resembles: !self.spellings.insert(spelling) }
            }
        }
    }
}

/// A number for a name, with room above it for the name's pages. An accent may be a character of
/// its own or not.
pub(super) fn digest<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> u64 {
    let mut hasher = DefaultHasher::new();
    for part in parts {
        match str::from_utf8(part) {
            Ok(text) if !text.is_ascii() => {
                String::from_iter(text.trim().nfc()).as_bytes().hash(&mut hasher)
            }
            _ => part.hash(&mut hasher),
        }
    }
    hasher.finish() >> 1
}
