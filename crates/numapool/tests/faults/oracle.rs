//! What a file may hold after a power cut.
//!
//! Each sector of a page starts with the page's number and the log position of its last change.
//! Position 0 is a sector of zeros.

use numapool::store::{FaultStore, read_fully};
use numapool::{ErrorKind, PageFile, Store};

pub(crate) const PAGE: usize = 2048;
const SECTOR: usize = 512;

pub(crate) type Verdict<T = ()> = Result<T, String>;

pub(crate) fn stamp(bytes: &mut [u8], page: u64, position: u64) {
    for sector in bytes.chunks_mut(SECTOR) {
        sector[..8].copy_from_slice(&position.to_le_bytes());
        sector[8..16].copy_from_slice(&page.to_le_bytes());
    }
}

/// The position in each sector.
pub(crate) fn positions(bytes: &[u8], page: u64) -> Verdict<Vec<u64>> {
    let of_sector =
        |sector: &[u8]| match [0, 1].map(|word| u64::from_le_bytes(sector.as_chunks().0[word])) {
            [0, 0] => Ok(0),
            [position, number] if number == page => Ok(position),
            [_, number] => Err(format!("page {page} has a sector of page {number}")),
        };
    bytes.chunks(SECTOR).map(of_sector).collect()
}

/// What a checkpoint promises if it succeeds.
#[derive(Clone, Default)]
pub(crate) struct Promise {
    /// The position of each page when it began.
    pages: Vec<u64>,
    /// The last position used before it began.
    log_end: u64,
    /// The fewest and the most pages that the file has had since.
    shortest: usize,
    longest: usize,
}

impl Promise {
    pub(crate) fn new(pages: &[u64], log_end: u64) -> Self {
        Self { pages: pages.to_vec(), log_end, shortest: pages.len(), longest: pages.len() }
    }

    pub(crate) fn pages(&self) -> u64 {
        self.pages.len() as u64
    }

    pub(crate) fn log_end(&self) -> u64 {
        self.log_end
    }

    pub(crate) fn resized(&mut self, pages: usize) {
        (self.shortest, self.longest) = (self.shortest.min(pages), self.longest.max(pages));
    }

    /// Checks what survived: as it lies on the disk, and as `reopened` gives it.
    pub(crate) fn check(
        &self,
        store: &FaultStore,
        reopened: &PageFile,
        durable_log: u64,
        may_tear: bool,
    ) -> Verdict {
        let mut bytes = vec![0; (store.size().unwrap() as usize).next_multiple_of(PAGE)];
        read_fully(store, &mut [std::io::IoSliceMut::new(&mut bytes)], 0).unwrap();
        if !(self.shortest..=self.longest).contains(&(bytes.len() / PAGE)) {
            return Err(format!(
                "{} pages, where {} to {} were promised",
                bytes.len() / PAGE,
                self.shortest,
                self.longest
            ));
        }
        for (page, stored) in (0..).zip(bytes.chunks(PAGE)) {
            let sectors = positions(stored, page)?;
            sectors
                .iter()
                .try_for_each(|&position| self.check_sector(page, position, durable_log))?;
            let is_whole = sectors.iter().all(|&position| position == sectors[0]);
            match reopened.read(page) {
                Ok(guard) if is_whole && positions(&guard, page)? == sectors => {}
                Err(error) if may_tear && !is_whole && error.kind() == ErrorKind::Corrupt => {}
                outcome => {
                    return Err(format!(
                        "page {page} with sectors {sectors:?} reads as {outcome:?}"
                    ));
                }
            }
        }
        Ok(())
    }

    fn check_sector(&self, page: u64, position: u64, durable_log: u64) -> Verdict {
        let promised = self.pages.get(page as usize).copied().unwrap_or(0);
        let is_newer = position > self.log_end || (position == 0 && page as usize >= self.shortest);
        if position != promised && !is_newer {
            Err(format!("page {page} has position {position}, where {promised} was promised"))
        } else if position > durable_log {
            Err(format!("page {page} at position {position} is ahead of the log at {durable_log}"))
        } else {
            Ok(())
        }
    }
}
