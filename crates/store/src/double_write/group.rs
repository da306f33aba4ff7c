//! One append to a double-write file. `docs/formats.md` defines the format.

use std::io;

use xxhash_rust::xxh3::xxh3_64;

use crate::{AlignedBytes, Store, is_zeros};

const MAGIC: &[u8; 3] = b"NPD";
const VERSION: u8 = b'1';
/// A group starts on such a boundary, so that a torn append harms no earlier one.
pub(super) const BLOCK: usize = 4096;
const HEADER: usize = 28;
const ENTRY: usize = 16;
/// Where the bytes that the checksum covers begin. It cannot be a CRC32C, which is the same for
/// all versions of a page that ends in its own.
const COVERED: usize = 12;
/// No group is longer, so a damaged count cannot make a reader allocate without bound.
pub(super) const MAX_PAGE_BYTES: usize = 2 << 20;

/// What a group says about one of its pages.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub(super) page: u64,
    /// Of the version that this one was about to replace.
    pub(super) replaces: [u8; 8],
}

pub(super) struct Group {
    pub(super) generation: u64,
    pub(super) page_size: usize,
    pub(super) entries: Vec<Entry>,
}

impl Group {
    /// Where the copy with this index starts, from the start of the group.
    pub(super) fn offset_of(&self, index: usize) -> usize {
        header_len(self.entries.len()) + index * self.page_size
    }

    pub(super) fn len(&self) -> usize {
        Self::len_of(self.entries.len(), self.page_size)
    }

    pub(super) fn len_of(pages: usize, page_size: usize) -> usize {
        header_len(pages) + (pages * page_size).next_multiple_of(BLOCK)
    }

    pub(super) fn encode<'p>(&self, pages: impl Iterator<Item = &'p [u8]>) -> AlignedBytes {
        let mut bytes = AlignedBytes::default();
        bytes.reserve(self.len());
        bytes.push(MAGIC);
        bytes.push(&[VERSION]);
        bytes.push(&[0; 8]);
        bytes.push(&self.generation.to_le_bytes());
        bytes.push(&(self.page_size as u32).to_le_bytes());
        bytes.push(&(self.entries.len() as u32).to_le_bytes());
        for entry in &self.entries {
            bytes.push(&entry.page.to_le_bytes());
            bytes.push(&entry.replaces);
        }
        bytes.push(&[0; BLOCK][..self.offset_of(0) - bytes.len()]);
        pages.for_each(|page| bytes.push(page));
        bytes.push(&[0; BLOCK][..self.len() - bytes.len()]);
        let checksum = xxh3_64(&bytes[COVERED..]);
        bytes[4..COVERED].copy_from_slice(&checksum.to_le_bytes());
        bytes
    }

    /// The group at `offset` and its bytes, unless what lies there is not a whole one.
    pub(super) fn read(store: &dyn Store, offset: u64) -> io::Result<Option<(Self, AlignedBytes)>> {
        let head = AlignedBytes::read(store, offset, BLOCK)?;
        let is_ours = head.starts_with(MAGIC) && head.get(3) == Some(&VERSION);
        // Only the first sector is sure to be a header, or else never written.
        if offset == 0 && !is_ours && !is_zeros(&head[..head.len().min(HEADER)]) {
            let message = match head.starts_with(MAGIC) {
                true => "the double-write file has a version that this release does not know",
                false => "the double-write file holds something else than copies of pages",
            };
            return Err(io::Error::new(io::ErrorKind::InvalidData, message));
        }
        if !is_ours || head.len() < BLOCK {
            return Ok(None);
        }
        let word = |at| u32::from_le_bytes(field(&head, at));
        let (page_size, count) = (word(20) as usize, word(24) as usize);
        if page_size == 0 || page_size.saturating_mul(count) > MAX_PAGE_BYTES {
            return Ok(None);
        }
        let (generation, blank) =
            (u64::from_le_bytes(field(&head, COVERED)), Entry { page: 0, replaces: [0; 8] });
        let mut group = Self { generation, page_size, entries: vec![blank; count] };
        let bytes = AlignedBytes::read(store, offset, group.len())?;
        if bytes.len() < group.len() || xxh3_64(&bytes[COVERED..]).to_le_bytes() != head[4..COVERED]
        {
            return Ok(None);
        }
        for (entry, at) in group.entries.iter_mut().zip((HEADER..).step_by(ENTRY)) {
            *entry = Entry {
                page: u64::from_le_bytes(field(&bytes, at)),
                replaces: field(&bytes, at + 8),
            };
        }
        Ok(Some((group, bytes)))
    }
}

fn header_len(pages: usize) -> usize {
    (HEADER + ENTRY * pages).next_multiple_of(BLOCK)
}

pub(super) fn field<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    *bytes[at..].first_chunk().expect("the caller checked the length")
}
