//! Where a pinned page is.

use std::ptr::NonNull;

use super::Pin;

impl Pin<'_> {
    /// The page's bytes. They may be read while the pin lasts and the page has no write guard.
    #[inline]
    pub fn as_ptr(&self) -> NonNull<[u8]> {
        let frame = self.file.cache.frames.get(self.hint().0).expect("a pin has its frame");
        NonNull::slice_from_raw_parts(frame.as_ptr(), self.file.page_len())
    }
}
