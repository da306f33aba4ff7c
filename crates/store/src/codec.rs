//! Hooks between a page in memory and the same page in a store.

/// Any error that can cross threads.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Turns a page into its stored form and back, in place: checksums, encryption, or both.
///
/// Both hooks get the whole page, its [reserved](Self::reserved) bytes included.
pub trait Codec: Send + Sync + 'static {
    /// Checks and decodes page number `page` after it was read.
    fn decode(&self, page: u64, bytes: &mut [u8]) -> Result<(), BoxError>;

    /// Encodes a private, stable copy of page number `page` before it is written.
    fn encode(&self, page: u64, bytes: &mut [u8]) -> Result<(), BoxError>;

    /// How many bytes at the end of each page belong to the codec. A pool hides them from its guards.
    fn reserved(&self) -> usize {
        0
    }

    /// A name for the stored form, of up to 200 bytes. A file records it, and refuses a codec of
    /// another name. Anybody who can read the file can read it, so it may name a key but not hold one.
    fn name(&self) -> Option<&str> {
        None
    }

    /// Takes the place of [`decode`](Self::decode) for a page that is stored as all zeros, as one
    /// that was never written is.
    ///
    /// By default `decode` may reject the page, and otherwise it stays zeros: deciphering it would
    /// reveal the key stream.
    fn decode_zeros(&self, page: u64, bytes: &mut [u8]) -> Result<(), BoxError> {
        self.decode(page, bytes).map(|()| bytes.fill(0))
    }
}

impl dyn Codec {
    /// Turns what was read into the page, by whichever hook applies.
    pub fn load(&self, page: u64, bytes: &mut [u8]) -> Result<(), BoxError> {
        if is_zeros(bytes) { self.decode_zeros(page, bytes) } else { self.decode(page, bytes) }
    }

    /// Turns the page into what is written. It fails if `load` would not undo that.
    pub fn store(&self, page: u64, bytes: &mut [u8]) -> Result<(), BoxError> {
        self.encode(page, bytes)?;
        if is_zeros(bytes) {
            let (mut meant, mut loaded) = (bytes.to_vec(), bytes.to_vec());
            self.decode(page, &mut meant)?;
            self.decode_zeros(page, &mut loaded)?;
            if meant != loaded {
                return Err("it encodes to all zeros, and would read as a new page".into());
            }
        }
        Ok(())
    }
}

/// Whether every byte is zero.
pub fn is_zeros(bytes: &[u8]) -> bool {
    // No early exit within a chunk, so that the loop is vectorised.
    bytes.chunks(256).all(|chunk| chunk.iter().fold(0, |bits, byte| bits | byte) == 0)
}
