//! The pool and its peers behind one interface.

pub mod array;
mod contender;
#[cfg(feature = "foyer")]
mod foyer;
#[cfg(hyperclock)]
mod hyperclock;
pub mod kernel;
#[cfg(feature = "moka")]
mod moka;
#[cfg(feature = "page-db")]
mod page_db;
pub mod pool;
mod quick;
mod source;

use std::sync::Arc;

use anyhow::Result;

pub use self::contender::Contender;
use self::source::Loading;
use crate::bench::Bench;
use crate::data::DataFile;

pub const POOL: &str = "numapool";
pub const PEERS: [&str; 8] =
    ["array", "mmap", "pread", "quick_cache", "hyperclock", "foyer", "moka", "page-db"];
/// The peers that keep to a capacity.
pub const CACHES: &[&str] = PEERS.split_at(3).1;

pub type Named = (&'static str, Box<dyn Contender>);

/// Those of `names` that were asked for and can run here, each with room for `capacity` pages.
pub fn peers(bench: &mut Bench, names: &[&'static str], capacity: usize) -> Result<Vec<Named>> {
    let data = bench.data()?;
    let mut peers = Vec::new();
    for &name in names {
        if bench.options.wants(name) {
            match build(name, &data, capacity)? {
                Some(peer) => peers.push((name, peer)),
                None => bench.notice(format!("{name} is skipped: this build is without it")),
            }
        }
    }
    Ok(peers)
}

fn build(name: &str, data: &Arc<DataFile>, capacity: usize) -> Result<Option<Box<dyn Contender>>> {
    Ok(Some(match name {
        "array" => Box::new(array::Array::filled(data.pages, crate::data::fill)?),
        "quick_cache" => Box::new(Loading::new(quick::new(capacity), data)),
        "mmap" => Box::new(kernel::Mapped::new(data)?),
        "pread" => Box::new(kernel::Pread(data.clone())),
        #[cfg(hyperclock)]
        "hyperclock" => Box::new(Loading::new(hyperclock::HyperClock::new(capacity)?, data)),
        #[cfg(feature = "foyer")]
        "foyer" => Box::new(Loading::new(foyer::new(capacity), data)),
        #[cfg(feature = "moka")]
        "moka" => Box::new(Loading::new(moka::new(capacity), data)),
        #[cfg(feature = "page-db")]
        "page-db" => Box::new(page_db::PageDb::new(data, capacity)?),
        _ => return Ok(None),
    }))
}
