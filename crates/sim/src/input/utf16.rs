//! UTF-16, as Windows saves text, read as UTF-8.

use std::collections::VecDeque;
use std::io::{self, Read};

const CHUNK: u64 = 16 << 10;

pub(super) struct Utf16<R> {
    bytes: R,
    unit: fn([u8; 2]) -> u16,
    /// The first half of a pair that the last chunk cut.
    held: Option<u16>,
    decoded: VecDeque<u8>,
}

impl<R: Read> Utf16<R> {
    pub(super) fn new(bytes: R, unit: fn([u8; 2]) -> u16) -> Self {
        Self { bytes, unit, held: None, decoded: VecDeque::new() }
    }

    fn decode_chunk(&mut self) -> io::Result<()> {
        let mut chunk = Vec::new();
        self.bytes.by_ref().take(CHUNK).read_to_end(&mut chunk)?;
        let (pairs, []) = chunk.as_chunks() else {
            return Err(io::Error::other("the UTF-16 text ends within a character"));
        };
        let fresh = pairs.iter().map(|&pair| (self.unit)(pair));
        let mut units: Vec<u16> = self.held.take().into_iter().chain(fresh).collect();
        if chunk.len() as u64 == CHUNK {
            self.held = units.pop_if(|unit| (0xd800..0xdc00).contains(unit));
        }
        self.decoded.extend(String::from_utf16_lossy(&units).bytes());
        Ok(())
    }
}

impl<R: Read> Read for Utf16<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.decoded.is_empty() {
            self.decode_chunk()?;
        }
        self.decoded.read(buffer)
    }
}
