//! Where a pinned page is.

use std::ptr::NonNull;

use super::Pin;

impl Pin<'_> {
    /// The page's bytes, for foreign code that keeps an address across calls and threads.
    ///
    /// They may be read while the pin lasts, provided that the caller keeps write guards off the
    /// page meanwhile. They must not be written.
    ///
    /// ```
    /// # let pool = numapool::Pool::builder().size(1 << 20).build()?;
    /// # let file = pool.attach("example", numapool::store::MemoryStore::with_size(1 << 22))?;
    /// let pin = file.pin(3)?;
    /// for page in 0..file.pages() {
    ///     drop(file.read(page)?);
    /// }
    /// assert_eq!(pin.as_ptr(), std::ptr::NonNull::from(&*file.read(3)?));
    /// # Ok::<(), numapool::Error>(())
    /// ```
    #[inline]
    pub fn as_ptr(&self) -> NonNull<[u8]> {
        self.pin.as_ptr()
    }
}
