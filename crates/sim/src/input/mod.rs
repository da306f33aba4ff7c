//! Numbered lines from a file as people save them: compressed or not, in UTF-8 or UTF-16, with
//! any line ending.

mod utf16;
mod zstd;

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Cursor, Read};

use flate2::read::MultiGzDecoder;

use self::utf16::Utf16;
use self::zstd::Zstd;
use crate::error::{Error, Result};

const MAX_LINE: usize = 1 << 20;

type Bytes<'a> = Box<dyn Read + 'a>;

pub(crate) struct Lines<'a> {
    text: BufReader<Bytes<'a>>,
    line: Vec<u8>,
    number: u64,
    /// Whether the last line ended in a carriage return, which a line feed may complete.
    after_return: bool,
}

impl<'a> Lines<'a> {
    pub(crate) fn new(reader: impl Read + 'a) -> Result<Self> {
        let text = decompress(Box::new(reader)).and_then(decode).map_err(Error::input)?;
        let text = BufReader::with_capacity(64 << 10, text);
        Ok(Self { text, line: Vec::new(), number: 0, after_return: false })
    }

    /// The next line, without its ending or a byte-order mark, and its number.
    pub(crate) fn next(&mut self) -> Result<Option<(u64, Cow<'_, str>)>> {
        self.number += 1;
        self.line.clear();
        if !self.read_line().map_err(|error| Error::at_line(self.number, error))? {
            return Ok(None);
        }
        let line = self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line);
        // Comments and unused columns may be in any encoding.
        Ok(Some((self.number, String::from_utf8_lossy(line))))
    }

    fn read_line(&mut self) -> io::Result<bool> {
        loop {
            let buffer = match self.text.fill_buf() {
                Ok([]) => return Ok(!self.line.is_empty()),
                Ok(buffer) => buffer,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => return Err(error),
            };
            if std::mem::take(&mut self.after_return) && buffer[0] == b'\n' {
                self.text.consume(1);
                continue;
            }
            let end = buffer.iter().position(|&byte| byte == b'\n' || byte == b'\r');
            let part = &buffer[..end.unwrap_or(buffer.len())];
            self.line.extend_from_slice(part);
            if self.line.len() > MAX_LINE {
                return Err(io::Error::other("it is longer than 1 MiB; is this a text file?"));
            }
            self.after_return = buffer.get(part.len()) == Some(&b'\r');
            let used = part.len() + usize::from(end.is_some());
            self.text.consume(used);
            if end.is_some() {
                return Ok(true);
            }
        }
    }
}

/// The first bytes, and a reader that still starts with them.
fn peek(mut bytes: Bytes<'_>) -> io::Result<(Vec<u8>, Bytes<'_>)> {
    let mut head = Vec::new();
    bytes.by_ref().take(4).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(bytes))))
}

fn decompress(bytes: Bytes<'_>) -> io::Result<Bytes<'_>> {
    let (head, bytes) = peek(bytes)?;
    match head[..] {
        [0x1f, 0x8b, ..] => Ok(Box::new(MultiGzDecoder::new(bytes))),
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
            Ok(Box::new(Zstd::new(bytes)))
        }
        [0xfd, b'7', b'z', b'X'] | [b'B', b'Z', b'h', b'1'..=b'9'] | [b'P', b'K', 3, 4] => {
            Err(io::Error::other("only gzip and zstd are read: unpack this file first"))
        }
        _ => Ok(bytes),
    }
}

fn decode(bytes: Bytes<'_>) -> io::Result<Bytes<'_>> {
    let (head, bytes) = peek(bytes)?;
    Ok(match head[..] {
        [0xff, 0xfe, ..] | [1..=255, 0, 1..=255, 0] => {
            Box::new(Utf16::new(bytes, u16::from_le_bytes))
        }
        [0xfe, 0xff, ..] | [0, 1..=255, 0, 1..=255] => {
            Box::new(Utf16::new(bytes, u16::from_be_bytes))
        }
        _ => bytes,
    })
}
