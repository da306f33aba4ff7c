//! Keeping copies, and deciding which of them may take a page's place.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::{fmt, io};

use super::group::{Entry, Group, MAX_PAGE_BYTES, Seal, field};
use crate::{
    AlignedBytes, ChecksumError, Codec, Crc32c, Store, call_store, catch_panic, write_fully,
};

/// The unit in which a seal is read, so that direct I/O accepts it.
const BLOCK: usize = 4096;

/// A store of copies, from which the torn pages of a checksummed data store are mended.
///
/// To use one, [`mend`](Self::mend) the data, sync it and [`reset`](Self::reset). From then on,
/// [`append`](Self::append) pages before you write them in place, and reset whenever all those
/// writes have been synced.
pub struct DoubleWrite {
    copies: Box<dyn Store>,
    codec: Arc<dyn Codec>,
    page_size: usize,
    /// The generation and the end of the last group. `None` until a reset has succeeded.
    tail: Option<(u64, u64)>,
}

/// What the copies say about one page.
#[derive(Default)]
struct Versions {
    /// Where the newest copy lies.
    newest: u64,
    /// Of every version that the data store can have had since it was last synced.
    seals: Vec<Seal>,
}

impl DoubleWrite {
    /// Keeps copies in `copies` of pages whose `codec` reserves its bytes for a [`Crc32c`] first.
    ///
    /// # Panics
    /// If the codec reserves less than a checksum or more than a page, or pages exceed 2 MiB.
    pub fn new(copies: impl Store, codec: Arc<dyn Codec>, page_size: usize) -> Self {
        assert!(
            (Crc32c::RESERVED..=page_size).contains(&codec.reserved())
                && page_size <= MAX_PAGE_BYTES
        );
        Self { copies: Box::new(copies), codec, page_size, tail: None }
    }

    /// The pages of `data` that fail their checksum and that [`mend`](Self::mend) would restore.
    pub fn mendable(&self, data: &dyn Store) -> io::Result<Vec<u64>> {
        let found = self.survey(data)?.into_iter();
        Ok(found.filter_map(|(page, copy)| copy.map(|_| page)).collect())
    }

    /// Restores each page of `data` that fails its checksum from its newest copy.
    ///
    /// Sound pages that have copies are written again as they are. After a failed sync the kernel
    /// can show a whole page and have a torn one on disk, and their copies are about to go.
    pub fn mend(&self, data: &dyn Store) -> io::Result<()> {
        self.survey(data)?.into_iter().try_for_each(|(page, copy)| {
            let place = self.offset_of(page);
            let (source, offset) = copy.map_or((data, place), |offset| (&*self.copies, offset));
            let bytes = AlignedBytes::read(source, offset, self.page_size)?;
            catch_panic(|| write_fully(data, &bytes, place))
        })
    }

    /// Makes copies durable of `pages`, each a number and the bytes that will be written to `data`.
    pub fn append(&mut self, data: &dyn Store, pages: &[(u64, &[u8])]) -> io::Result<()> {
        let (generation, mut end) =
            self.tail.ok_or_else(|| io::Error::other("the copies have not been reset"))?;
        for part in pages.chunks(MAX_PAGE_BYTES / self.page_size) {
            let entry =
                |&(page, _): &_| Ok(Entry { page, replaces: self.stored_seal(data, page)? });
            let entries = part.iter().map(entry).collect::<io::Result<_>>()?;
            let group = Group { generation, page_size: self.page_size, entries };
            let bytes = group.encode(part.iter().map(|&(_, bytes)| bytes));
            self.write_durably(&bytes, end)?;
            end += bytes.len() as u64;
            self.tail = Some((generation, end));
        }
        Ok(())
    }

    /// Voids every copy, durably.
    pub fn reset(&mut self) -> io::Result<()> {
        self.tail = None;
        let generation = RandomState::new().hash_one(());
        let group = Group { generation, page_size: self.page_size, entries: Vec::new() };
        self.write_durably(&group.encode(std::iter::empty()), 0)?;
        self.tail = Some((generation, group.len() as u64));
        Ok(())
    }

    /// The bytes that were appended since the last reset, or `None` if another reset is needed.
    pub fn appended(&self) -> Option<u64> {
        self.tail.map(|(_, end)| end - BLOCK as u64)
    }

    /// Gives back the space of copies that are void. It does nothing while any is not.
    pub fn shrink(&mut self) -> io::Result<()> {
        match self.appended() {
            Some(0) => call_store(|| self.copies.set_size(BLOCK as u64)),
            _ => Ok(()),
        }
    }

    fn write_durably(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        catch_panic(|| write_fully(&*self.copies, bytes, offset))?;
        call_store(|| self.copies.sync())
    }

    /// Each page of `data` that has copies, and where its newest lies if the page is torn.
    ///
    /// A version that the copies do not know shows that a backup was restored, or that somebody
    /// wrote without making copies. Then all of them may be out of date, and none is offered.
    fn survey(&self, data: &dyn Store) -> io::Result<Vec<(u64, Option<u64>)>> {
        let mut found = Vec::new();
        for (page, versions) in self.versions()? {
            let mut bytes = AlignedBytes::read(data, self.offset_of(page), self.page_size)?;
            // The crash undid the growth of the file.
            if bytes.len() < self.page_size {
                continue;
            }
            let is_known = versions.seals.contains(&self.seal(&bytes));
            match catch_panic(|| self.codec.load(page, &mut bytes)) {
                Ok(()) if is_known => found.push((page, None)),
                // No version has a seal without the mark, so the tear destroyed it.
                Err(cause) if is_known || cause.downcast_ref() == Some(&ChecksumError::Missing) => {
                    found.push((page, Some(versions.newest)));
                }
                _ => return Ok(Vec::new()),
            }
        }
        Ok(found)
    }

    fn versions(&self) -> io::Result<BTreeMap<u64, Versions>> {
        let (mut pages, mut offset, mut generation) = (BTreeMap::<_, Versions>::new(), 0, None);
        while let Some((group, bytes)) = Group::read(&*self.copies, offset)?
            && *generation.get_or_insert(group.generation) == group.generation
        {
            if group.page_size != self.page_size && !group.entries.is_empty() {
                let message =
                    format!("the double-write file has pages of {} bytes", group.page_size);
                return Err(io::Error::new(io::ErrorKind::InvalidData, message));
            }
            for (index, entry) in group.entries.iter().enumerate() {
                let (versions, start) =
                    (pages.entry(entry.page).or_default(), group.offset_of(index));
                versions.newest = offset + start as u64;
                versions.seals.extend([entry.replaces, self.seal(&bytes[start..])]);
            }
            offset += group.len() as u64;
        }
        Ok(pages)
    }

    fn stored_seal(&self, data: &dyn Store, page: u64) -> io::Result<Seal> {
        let (at, unit) = (self.seal_offset(), if data.is_buffered() { 1 } else { BLOCK });
        let start = at - at % unit;
        let len = (at + size_of::<Seal>()).next_multiple_of(unit).min(self.page_size) - start;
        let bytes = AlignedBytes::read(data, self.offset_of(page) + start as u64, len)?;
        Ok(if bytes.len() < len { Seal::default() } else { field(&bytes, at - start) })
    }

    fn seal(&self, page: &[u8]) -> Seal {
        field(page, self.seal_offset())
    }

    fn seal_offset(&self) -> usize {
        self.page_size - self.codec.reserved()
    }

    fn offset_of(&self, page: u64) -> u64 {
        page.saturating_mul(self.page_size as u64)
    }
}

impl fmt::Debug for DoubleWrite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DoubleWrite").field("appended", &self.appended()).finish_non_exhaustive()
    }
}
