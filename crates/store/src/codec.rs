//! Hooks between a page in memory and the same page in a store.

/// Any error that can cross threads.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Turns a page into its stored form and back, in place: checksums, encryption, or both.
///
/// Both hooks get the whole page, its [reserved](Self::reserved) bytes included.
pub trait Codec: Send + Sync + 'static {
    /// Checks and decodes page number `page` after it was read. A page never written arrives as all zeros.
    fn decode(&self, page: u64, bytes: &mut [u8]) -> Result<(), BoxError>;

    /// Encodes a private, stable copy of page number `page` before it is written.
    fn encode(&self, page: u64, bytes: &mut [u8]) -> Result<(), BoxError>;

    /// How many bytes at the end of each page belong to the codec. A pool hides them from its guards.
    fn reserved(&self) -> usize {
        0
    }
}
