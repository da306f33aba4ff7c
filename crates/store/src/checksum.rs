//! The built-in page checksum. `docs/formats.md` defines the format, which never changes.

use std::sync::Arc;

use crate::{BoxError, Codec, is_zeros};

/// Makes a written page differ from zeros whatever its checksum, and names the format.
pub(crate) const MARK: [u8; 4] = *b"NPC1";

/// A CRC32C over each page and its number, so that torn, flipped and misplaced pages are errors.
///
/// The last 8 bytes of a page are the mark `NPC1` and the checksum, little-endian. The checksum covers
/// the page number as 8 little-endian bytes, then every byte of the page before the checksum.
/// A page of all zeros was never written, and is valid.
#[derive(Clone, Copy, Debug, Default)]
pub struct Crc32c;

/// Why [`Crc32c`] refused a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ChecksumError {
    /// The page is not all zeros, yet does not end in a checksum.
    #[error(
        "the page has no checksum: it is damaged, or was written without checksums or with another page size"
    )]
    Missing,
    /// The checksum is not that of these bytes at this page number.
    #[error(
        "checksum mismatch (stored {stored:#010x}, computed {computed:#010x}): the page is torn, damaged or misplaced"
    )]
    #[non_exhaustive]
    Mismatch {
        /// The checksum in the page.
        stored: u32,
        /// The checksum of what was read.
        computed: u32,
    },
    /// The page is shorter than the reserved bytes.
    #[error("the page is too short to hold a checksum")]
    TooShort,
}

impl Crc32c {
    /// The bytes at the end of each page that hold the mark and the checksum.
    pub const RESERVED: usize = 8;

    /// A codec that adds the checksum, and then encodes the page with `codec`.
    pub fn inside(codec: Arc<dyn Codec>) -> Arc<dyn Codec> {
        Arc::new(Checksummed(codec))
    }

    /// Checks page number `page` as it is stored.
    pub fn verify(page: u64, bytes: &[u8]) -> Result<(), ChecksumError> {
        let (covered, stored) = bytes.split_at(checksum_offset(bytes)?);
        if !covered.ends_with(&MARK) {
            return if is_zeros(bytes) { Ok(()) } else { Err(ChecksumError::Missing) };
        }
        let stored = u32::from_le_bytes([stored[0], stored[1], stored[2], stored[3]]);
        let computed = checksum(page, covered);
        if stored == computed { Ok(()) } else { Err(ChecksumError::Mismatch { stored, computed }) }
    }
}

impl Codec for Crc32c {
    fn decode(&self, page: u64, bytes: &mut [u8]) -> Result<(), BoxError> {
        Ok(Self::verify(page, bytes)?)
    }

    fn encode(&self, page: u64, bytes: &mut [u8]) -> Result<(), BoxError> {
        let offset = checksum_offset(bytes)?;
        let (covered, stored) = bytes.split_at_mut(offset);
        covered[offset - MARK.len()..].copy_from_slice(&MARK);
        stored.copy_from_slice(&checksum(page, covered).to_le_bytes());
        Ok(())
    }

    fn reserved(&self) -> usize {
        Self::RESERVED
    }
}

/// Another codec around a checksummed page. It still gets the whole page, and the checksum ends
/// where its own reserved bytes begin.
struct Checksummed(Arc<dyn Codec>);

impl Checksummed {
    fn inner<'b>(&self, bytes: &'b mut [u8]) -> &'b mut [u8] {
        let end = bytes.len().saturating_sub(self.0.reserved());
        &mut bytes[..end]
    }
}

impl Codec for Checksummed {
    fn decode(&self, page: u64, bytes: &mut [u8]) -> Result<(), BoxError> {
        self.0.decode(page, bytes)?;
        Crc32c.decode(page, self.inner(bytes))
    }

    fn decode_zeros(&self, page: u64, bytes: &mut [u8]) -> Result<(), BoxError> {
        self.0.decode_zeros(page, bytes)?;
        Crc32c.decode(page, self.inner(bytes))
    }

    fn encode(&self, page: u64, bytes: &mut [u8]) -> Result<(), BoxError> {
        Crc32c.encode(page, self.inner(bytes))?;
        self.0.encode(page, bytes)
    }

    fn reserved(&self) -> usize {
        self.0.reserved().saturating_add(Crc32c::RESERVED)
    }
}

fn checksum_offset(bytes: &[u8]) -> Result<usize, ChecksumError> {
    let payload = bytes.len().checked_sub(Crc32c::RESERVED).ok_or(ChecksumError::TooShort)?;
    Ok(payload + MARK.len())
}

fn checksum(page: u64, covered: &[u8]) -> u32 {
    crc32c::crc32c_append(crc32c::crc32c(&page.to_le_bytes()), covered)
}
