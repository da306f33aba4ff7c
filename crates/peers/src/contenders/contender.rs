//! What every contender can do.

use anyhow::Result;

use crate::sequence::Access;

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
