//! Where a frame's bytes are.

use std::ptr::NonNull;

use super::Frame;

impl Frame<'_> {
    /// The address of its bytes. This gives no right to read or write them.
    #[inline]
    pub fn as_ptr(self) -> NonNull<u8> {
        self.bytes.cast()
    }
}
