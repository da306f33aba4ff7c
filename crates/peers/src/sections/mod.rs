//! The sections of a run. A new one is a module and a line in `ALL`.

mod chain;
mod hits;

use anyhow::Result;

use crate::bench::Bench;

pub struct Section {
    pub name: &'static str,
    pub about: &'static str,
    pub run: fn(&mut Bench) -> Result<()>,
}

#[rustfmt::skip]
pub const ALL: &[Section] = &[
    Section { name: "hits", about: "look a page up, read 8 bytes, release it", run: hits::run },
    Section { name: "chain", about: "dependent look-ups with frame hints", run: chain::run },
];
