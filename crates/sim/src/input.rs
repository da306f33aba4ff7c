//! Numbered lines from a file as people save them: plain or gzip, in UTF-8 or in UTF-16 with
//! its byte-order mark, with any line ending.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use crate::error::{Error, Result};

pub(crate) const MAX_LINE: usize = 1 << 20;
/// How far [`Lines::ahead`] reads, in lines and in bytes.
const AHEAD: (usize, usize) = (100, 256 << 10);

/// Lines stay bytes, since comments and names may be in any encoding.
pub(crate) struct Lines<'a> {
    text: BufReader<Box<dyn Read + 'a>>,
    line: Vec<u8>,
    number: u64,
    ahead: VecDeque<Vec<u8>>,
    /// Whether the last line ended in a carriage return, which a line feed may complete.
    after_return: bool,
}

impl<'a> Lines<'a> {
    pub(crate) fn new(reader: impl Read + 'a) -> Result<Self> {
        let bytes = decompress(reader).map_err(Error::input)?;
        let text = Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).build(bytes));
        let text = BufReader::with_capacity(64 << 10, text as _);
        Ok(Self { text, line: Vec::new(), number: 0, ahead: VecDeque::new(), after_return: false })
    }

    /// The present line, without its ending or a byte-order mark.
    pub(crate) fn line(&self) -> &[u8] {
        &self.line
    }

    pub(crate) fn number(&self) -> u64 {
        self.number
    }

    /// Moves to the next line, if there is one.
    pub(crate) fn advance(&mut self) -> Result<bool> {
        let next = match self.ahead.pop_front() {
            Some(line) => Some(line),
            None => {
                let spare = std::mem::take(&mut self.line);
                self.read(spare)?
            }
        };
        self.number += 1;
        Ok(next.map(|line| self.line = line).is_some())
    }

    /// Some of the lines to come.
    pub(crate) fn ahead(&mut self) -> Result<&[Vec<u8>]> {
        while self.ahead.len() < AHEAD.0
            && self.ahead.iter().map(Vec::len).sum::<usize>() < AHEAD.1
            && let Some(line) = self.read(Vec::new())?
        {
            self.ahead.push_back(line);
        }
        Ok(self.ahead.make_contiguous())
    }

    fn read(&mut self, mut line: Vec<u8>) -> Result<Option<Vec<u8>>> {
        let number = self.number + self.ahead.len() as u64 + 1;
        line.clear();
        let found = self.read_line(&mut line);
        if line.first() == Some(&0) || number == 1 && line.contains(&0) {
            let message = "this is no text: a binary file, a tar archive, or UTF-16 without its byte-order mark";
            return Err(Error::at_line(number, message));
        }
        // Files that were joined have a mark each.
        if line.starts_with("\u{feff}".as_bytes()) {
            line.drain(..3);
        }
        Ok(found.map_err(|error| Error::at_line(number, error))?.then_some(line))
    }

    fn read_line(&mut self, line: &mut Vec<u8>) -> io::Result<bool> {
        loop {
            let buffer = match self.text.fill_buf() {
                Ok([]) => return Ok(!line.is_empty()),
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
            line.extend_from_slice(part);
            if line.len() > MAX_LINE {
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

fn decompress<'a>(mut bytes: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut head = Vec::new();
    bytes.by_ref().take(4).read_to_end(&mut head)?;
    let bytes = Cursor::new(head.clone()).chain(bytes);
    let refusal = match head[..] {
        [0x1f, 0x8b, ..] => return Ok(Box::new(MultiGzDecoder::new(bytes))),
        [0x28, 0xb5, 0x2f, 0xfd] => "this is zstd data: read it through a zstd decoder",
        [0xfd, b'7', b'z', b'X'] | [b'B', b'Z', b'h', b'1'..=b'9'] => {
            "xz and bzip2 are not read: unpack this file first"
        }
        [b'P', b'K', 3, 4] => "this is a zip file or a workbook: unpack it, or save it as CSV",
        _ => return Ok(Box::new(bytes)),
    };
    Err(io::Error::other(refusal))
}
