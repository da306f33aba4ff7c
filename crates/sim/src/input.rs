//! Numbered lines from a file as people save them: plain or gzip, in UTF-8 or in UTF-16 with
//! its byte-order mark, with any line ending.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use crate::error::{Error, Result};

const MAX_LINE: usize = 1 << 20;

pub(crate) struct Lines<'a> {
    text: BufReader<Box<dyn Read + 'a>>,
    line: Vec<u8>,
    number: u64,
    /// Whether the last line ended in a carriage return, which a line feed may complete.
    after_return: bool,
}

impl<'a> Lines<'a> {
    pub(crate) fn new(reader: impl Read + 'a) -> Result<Self> {
        let bytes = decompress(reader).map_err(Error::input)?;
        let text = Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).build(bytes));
        let text = BufReader::with_capacity(64 << 10, text as _);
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
