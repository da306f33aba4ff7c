//! A file as an array of bytes.

use super::page_file::PageFile;
use crate::Result;

/// # Bytes
/// Offsets count the bytes that guards show, so they skip what checksums or another codec reserve.
/// A call latches its pages in turn: one that spans pages is not atomic against another.
impl PageFile {
    /// The length in bytes. Without a codec or checksums it is the [`size`](Self::size).
    pub fn len(&self) -> u64 {
        self.file.len()
    }

    /// Whether the file has no bytes.
    pub fn is_empty(&self) -> bool {
        self.file.is_empty()
    }

    /// Fills `buffer` from `offset` on, and gives how many bytes that was: fewer than `buffer` holds
    /// only at the end of the file.
    ///
    /// The missing pages of every 4 MiB, or of an eighth of a small pool, are read at the same time.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        self.file.read_at(&*self.worker()?, offset, buffer)
    }

    /// As [`read_at`](Self::read_at), for [a task](#async-tasks).
    pub async fn read_at_async(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        self.file.read_at_async(|| self.worker(), offset, buffer).await
    }

    /// Writes all of `bytes` at `offset`. If they pass the end, the file first grows with zeros.
    /// Pages that they cover are not read. After an error, a prefix of them may have been written.
    ///
    /// A file with a log, its own or the pool's, refuses this, since the changes would have no position.
    ///
    /// ```
    /// # let pool = numapool::Pool::builder().size(1 << 20).build()?;
    /// # let file = pool.attach("example", numapool::store::MemoryStore::new())?;
    /// file.write_at(8190, b"across two pages")?;
    /// let mut buffer = [0; 32];
    /// let count = file.read_at(8197, &mut buffer)?;
    /// assert_eq!((&buffer[..count], file.len()), (&b"two pages"[..], 8206));
    /// # Ok::<(), numapool::Error>(())
    /// ```
    pub fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.file.write_at(&*self.worker()?, offset, bytes)
    }

    /// As [`write_at`](Self::write_at), for [a task](#async-tasks). A future that was dropped may have
    /// grown the file, and written a prefix of `bytes`.
    pub async fn write_at_async(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.file.write_at_async(|| self.worker(), offset, bytes).await
    }
}
