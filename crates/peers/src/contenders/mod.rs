//! The pool and its peers behind one interface.

pub mod array;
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

use crate::bench::Bench;
use crate::data::DataFile;
use crate::sequence::Access;

pub const POOL: &str = "numapool";
pub const PEERS: [&str; 8] =
    ["array", "mmap", "pread", "quick_cache", "hyperclock", "foyer", "moka", "page-db"];
/// The peers that keep to a capacity.
pub const CACHES: &[&str] = PEERS.split_at(3).1;

/// Something that serves the pages of a data file.
pub trait Contender: Sync {
    /// Looks a page up, loading it if need be, reads eight bytes and releases it.
    fn word(&self, page: u64, offset: usize) -> u64;

    /// How many pages it has loaded.
    fn loads(&self) -> u64 {
        0
    }

    /// Brings whatever file it reads back into the page cache. `loading` says that it will miss.
    fn warm(&self, _loading: bool) -> Result<()> {
        Ok(())
    }

    /// Reads and checks each access. Each contender gets its own copy of this loop, with `word`
    /// inlined, so none pays for a dynamic call.
    fn read(&self, accesses: &[Access]) {
        for access in accesses {
            access.check(self.word(access.page(), access.offset()));
        }
    }
}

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
        "quick_cache" => Box::new(quick::QuickCache::new(data, capacity)),
        "mmap" => Box::new(kernel::Mapped::new(data)?),
        "pread" => Box::new(kernel::Pread(data.clone())),
        #[cfg(hyperclock)]
        "hyperclock" => Box::new(hyperclock::HyperClock::new(data, capacity)?),
        #[cfg(feature = "foyer")]
        "foyer" => Box::new(foyer::Foyer::new(data, capacity)),
        #[cfg(feature = "moka")]
        "moka" => Box::new(moka::Moka::new(data, capacity)),
        #[cfg(feature = "page-db")]
        "page-db" => Box::new(page_db::PageDb::new(data, capacity)?),
        _ => return Ok(None),
    }))
}
