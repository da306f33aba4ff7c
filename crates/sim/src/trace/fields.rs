//! Splitting rows into fields.
//!
//! `csv_core` is fed a line at a time, which keeps line numbers right under any line ending, keeps
//! a comment's quotes out of the rows, and bounds what an open quote can swallow.

use csv_core::{ReadFieldResult, Reader, ReaderBuilder, Terminator};

use crate::error::Fault;
use crate::input::MAX_LINE;

pub(super) const OPEN_QUOTE: &str = "a quote opens here and is not closed at the end of a field";

/// One row. Its fields stay bytes, so that names in any encoding stay apart.
pub(super) struct Fields {
    reader: Reader,
    separator: u8,
    line: Vec<u8>,
    text: Vec<u8>,
    ends: Vec<usize>,
}

impl Fields {
    /// A space stands for any run of spaces and tabs.
    pub(super) fn new(separator: u8) -> Self {
        let reader =
            ReaderBuilder::new().delimiter(separator).terminator(Terminator::Any(b'\n')).build();
        Self { reader, separator, line: Vec::new(), text: Vec::new(), ends: Vec::new() }
    }

    /// Starts a row, and tells whether it is complete or goes on after a quoted line break.
    pub(super) fn start(&mut self, line: &[u8]) -> Result<bool, Fault> {
        self.reader.reset();
        self.text.clear();
        self.ends.clear();
        self.split(line, false)
    }

    /// The same for the next line of a row that is not complete.
    pub(super) fn resume(&mut self, line: &[u8]) -> Result<bool, Fault> {
        self.split(line, true)
    }

    fn split(&mut self, line: &[u8], mut is_resumed: bool) -> Result<bool, Fault> {
        self.line.clear();
        match self.separator {
            b' ' => self.line.extend(
                line.trim_ascii_end().iter().map(|&byte| if byte == b'\t' { b' ' } else { byte }),
            ),
            _ => self.line.extend(line),
        }
        self.line.push(b'\n');
        let (mut rest, mut len) = (&self.line[..], self.text.len());
        self.text.resize(len + rest.len(), 0);
        loop {
            // People type a space before an opening quote.
            while !is_resumed && let [b' ', after @ ..] = rest {
                rest = after;
            }
            let (result, read, written) = self.reader.read_field(rest, &mut self.text[len..]);
            len += written;
            let ReadFieldResult::Field { record_end } = result else {
                self.text.truncate(len);
                return if len > MAX_LINE { Err(OPEN_QUOTE.into()) } else { Ok(false) };
            };
            // Two stray quotes would make one field of all the rows between them.
            if is_resumed && !rest[..read - 1].trim_ascii_end().ends_with(b"\"") {
                return Err(OPEN_QUOTE.into());
            }
            self.ends.push(len);
            if record_end {
                return Ok(true);
            }
            (rest, is_resumed) = (&rest[read..], false);
        }
    }

    /// A field without its padding. One that is missing is empty.
    pub(super) fn get(&self, index: usize) -> &[u8] {
        let Some(&end) = self.ends.get(index) else { return &[] };
        let start = index.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        let mut field = &self.text[start..end];
        while let [rest @ .., 0] = field {
            field = rest;
        }
        field.trim_ascii()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.ends.len()).map(|index| self.get(index))
    }

    /// The number of fields, without empty ones after the first `kept`.
    pub(super) fn count(&self, kept: usize) -> usize {
        let last = (0..self.ends.len()).rfind(|&at| at < kept || !self.get(at).is_empty());
        last.map_or(0, |last| last + 1)
    }
}
