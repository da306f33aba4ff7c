//! Keeping copies, and deciding which of them may take a page's place.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;
use std::{fmt, io, process};

use super::group::{BLOCK, Entry, Group, MAX_PAGE_BYTES};
use super::seal::{PageCopy, Seal, Seals, UNREADABLE};
use crate::{
    AlignedBytes, ChecksumError, Codec, Crc32c, Store, call_store, catch_panic, is_zeros,
    write_fully,
};

const SECTOR: usize = 512;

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
    /// The bytes of `copies` that have their space, and keep it.
    reserved: u64,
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
        Self { copies: Box::new(copies), codec, page_size, tail: None, reserved: 0 }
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
        self.survey(data)?.into_iter().try_for_each(|(page, copy)| self.rewrite(data, page, copy))
    }

    /// Restores the pages that failed writes have torn, except those in `unwanted`.
    pub fn mend_failed_writes(&self, data: &dyn Store, unwanted: Range<u64>) -> io::Result<()> {
        let found = self.survey(data)?.into_iter();
        let mut torn = found.filter(|(page, copy)| copy.is_some() && !unwanted.contains(page));
        torn.try_for_each(|(page, copy)| self.rewrite(data, page, copy))
    }

    /// What prepares pages for [`append`](Self::append).
    pub fn seals(&self) -> Seals {
        Seals { page_size: self.page_size, offset: self.page_size - self.codec.reserved() }
    }

    /// Makes `copies` durable.
    pub fn append(&mut self, copies: &[PageCopy<'_>]) -> io::Result<()> {
        let (generation, mut end) =
            self.tail.ok_or_else(|| io::Error::other("the copies have not been reset"))?;
        for part in copies.chunks(MAX_PAGE_BYTES / self.page_size) {
            let entries = part
                .iter()
                .map(|&PageCopy { page, replaces, .. }| Entry { page, replaces })
                .collect();
            let group = Group { generation, page_size: self.page_size, entries };
            let bytes = group.encode(part.iter().map(|copy| copy.bytes));
            self.write_durably(&bytes, end)?;
            end += bytes.len() as u64;
            self.tail = Some((generation, end));
        }
        Ok(())
    }

    /// Voids every copy, durably.
    pub fn reset(&mut self) -> io::Result<()> {
        self.tail = None;
        // Forked children inherit the hasher's keys.
        let generation = RandomState::new().hash_one((process::id(), SystemTime::now()));
        let group = Group { generation, page_size: self.page_size, entries: Vec::new() };
        self.write_durably(&group.encode(std::iter::empty()), 0)?;
        self.tail = Some((generation, group.len() as u64));
        Ok(())
    }

    /// The bytes that were appended since the last reset, or `None` if another reset is needed.
    pub fn appended(&self) -> Option<u64> {
        self.tail.map(|(_, end)| end - BLOCK as u64)
    }

    /// Reserves the space for one append after a reset, of any pages of a data store of `len` bytes,
    /// up to 2 MiB of them. Gives the greatest length that needs no more.
    pub fn reserve(&mut self, len: u64) -> io::Result<u64> {
        let count = (len.min(MAX_PAGE_BYTES as u64) as usize).div_ceil(self.page_size);
        let end = (BLOCK + Group::len_of(count, self.page_size)) as u64;
        if end > self.reserved {
            call_store(|| self.copies.allocate(0..end))?;
            // Space past the end would go at the next change of size.
            if call_store(|| self.copies.size())? < end {
                call_store(|| self.copies.set_size(end))?;
            }
            self.reserved = end;
        }
        Ok(if len < MAX_PAGE_BYTES as u64 { (count * self.page_size) as u64 } else { u64::MAX })
    }

    /// Gives back the space of copies that are void, unless it is reserved. It does nothing while
    /// any is not void.
    pub fn shrink(&mut self) -> io::Result<()> {
        match self.appended() {
            Some(0) => call_store(|| self.copies.set_size(self.reserved.max(BLOCK as u64))),
            _ => Ok(()),
        }
    }

    fn rewrite(&self, data: &dyn Store, page: u64, copy: Option<u64>) -> io::Result<()> {
        let place = self.seals().start_of(page);
        let (source, offset) = copy.map_or((data, place), |offset| (&*self.copies, offset));
        let bytes = AlignedBytes::read(source, offset, self.page_size)?;
        catch_panic(|| write_fully(data, &bytes, place))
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
            let stored = AlignedBytes::read(data, self.seals().start_of(page), self.page_size)?;
            // The crash undid the growth of the file.
            if stored.len() < self.page_size {
                continue;
            }
            let is_known = [self.seals().of(&stored), UNREADABLE]
                .iter()
                .any(|seal| versions.seals.contains(seal));
            let is_ours = match catch_panic(|| self.codec.load(page, &mut stored.to_vec())) {
                Ok(()) if is_known => {
                    found.push((page, None));
                    continue;
                }
                Err(cause) if cause.downcast_ref() == Some(&ChecksumError::Missing) => {
                    is_known || self.lost_its_seal(&stored, versions.newest)?
                }
                _ => is_known,
            };
            if !is_ours {
                return Ok(Vec::new());
            }
            found.push((page, Some(versions.newest)));
        }
        Ok(found)
    }

    /// Whether damage explains a seal without the mark. Zeros could also be those of a new page that
    /// somebody else began to write, so then the other sectors must be the copy's.
    fn lost_its_seal(&self, stored: &[u8], copy: u64) -> io::Result<bool> {
        let copy = AlignedBytes::read(&*self.copies, copy, self.page_size)?;
        let mut sectors = stored.chunks(SECTOR).zip(copy.chunks(SECTOR));
        Ok(!is_zeros(&self.seals().of(stored))
            || sectors.all(|(found, ours)| found == ours || is_zeros(found)))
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
                versions.seals.extend([entry.replaces, self.seals().of(&bytes[start..])]);
            }
            offset += group.len() as u64;
        }
        Ok(pages)
    }
}

impl fmt::Debug for DoubleWrite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DoubleWrite").field("appended", &self.appended()).finish_non_exhaustive()
    }
}
