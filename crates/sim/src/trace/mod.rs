//! Traces: recorded requests for pages.

mod csv;
mod number;

use std::fmt;
use std::io::Read;
use std::num::NonZeroU64;
use std::ops::RangeInclusive;

use self::csv::Columns;
use self::number::{number, shown};
use crate::error::{Error, Result};
use crate::input::Lines;

/// The most pages that one line asks for.
const MAX_RUN: u64 = 1 << 24;

/// What is wrong with a line.
type Fault = String;

/// How a trace is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// One page number a line.
    Pages,
    /// ARC's `.lis`: a first page, a count of pages, and two numbers that do not matter.
    Lis,
    /// A header, and rows that name a page, a sector or a byte offset.
    Csv,
}

/// Requests for consecutive pages, from one line of a trace.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Run {
    /// Their file or device, numbered from 0 in the order in which the trace names them.
    pub volume: u32,
    /// Their numbers.
    pub pages: RangeInclusive<u64>,
}

/// A trace, read as it is used. It may be plain or gzip.
///
/// Blank lines and lines that start with `#` or `//` are no requests. Any other line that cannot be
/// understood is an error, after which the trace ends.
pub struct Trace<'a> {
    lines: Option<Lines<'a>>,
    parser: Parser,
}

struct Parser {
    format: Option<Format>,
    page_size: u64,
    columns: Option<Columns>,
}

impl<'a> Trace<'a> {
    /// A trace whose first line tells its format, with pages of 8 KiB.
    pub fn new(reader: impl Read + 'a) -> Result<Self> {
        let parser = Parser { format: None, page_size: 8192, columns: None };
        Ok(Self { lines: Some(Lines::new(reader)?), parser })
    }

    /// Says how it is written.
    #[must_use]
    pub fn format(mut self, format: Format) -> Self {
        self.parser.format = Some(format);
        self
    }

    /// The bytes in a page, for a trace of sectors or byte offsets.
    #[must_use]
    pub fn page_size(mut self, bytes: NonZeroU64) -> Self {
        self.parser.page_size = bytes.get();
        self
    }

    fn next_run(&mut self) -> Result<Option<Run>> {
        let Some(lines) = &mut self.lines else { return Ok(None) };
        while let Some((number, line)) = lines.next()? {
            let run = self.parser.parse(&line).map_err(|fault| Error::at_line(number, fault))?;
            if run.is_some() {
                return Ok(run);
            }
        }
        Ok(None)
    }
}

impl Iterator for Trace<'_> {
    type Item = Result<Run>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.next_run().transpose();
        if !matches!(next, Some(Ok(_))) {
            self.lines = None;
        }
        next
    }
}

impl fmt::Debug for Trace<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trace").field("format", &self.parser.format).finish_non_exhaustive()
    }
}

impl Parser {
    fn parse(&mut self, line: &str) -> std::result::Result<Option<Run>, Fault> {
        // A spreadsheet saves an empty row as its separators, and quotes a comment with a comma.
        let content = line.trim_matches(|c: char| is_separator(c) || c == '"' || c == '\x1a');
        let is_comment = |text: &str| text.starts_with('#') || text.starts_with("//");
        if content.is_empty() || is_comment(line.trim_start().trim_start_matches('"')) {
            return Ok(None);
        }
        let format = match self.format {
            Some(format) => format,
            None => *self.format.insert(guess(line)?),
        };
        let (volume, first, count) = match (format, &mut self.columns) {
            (Format::Pages, _) => match numbers(line) {
                Some([page]) => (0, number(page)?, 1),
                None => return Err(format!("{} is not one page number", shown(line))),
            },
            (Format::Lis, _) => match numbers(line).map(|fields| fields.map(number)) {
                Some([first, count, third, fourth]) => {
                    third.and(fourth).and(Ok((0, first?, count?)))?
                }
                None => return Err(format!("{} is not four numbers", shown(line))),
            },
            (Format::Csv, Some(columns)) => columns.row(line, self.page_size)?,
            (Format::Csv, None) => {
                self.columns = Columns::from_header(line)?;
                return Ok(None);
            }
        };
        if count > MAX_RUN {
            return Err(format!("it asks for {count} pages, and a line may ask for {MAX_RUN}"));
        }
        let Some(further) = count.checked_sub(1) else { return Ok(None) };
        let last = first.checked_add(further).ok_or("its page numbers do not fit in 64 bits")?;
        Ok(Some(Run { volume, pages: first..=last }))
    }
}

fn is_separator(c: char) -> bool {
    c.is_whitespace() || c == ',' || c == ';'
}

/// The words of a line before any comment. Only a comma at its end separates: within, it might
/// group digits.
fn words(line: &str) -> impl Iterator<Item = &str> {
    let code = line.split('#').next().unwrap_or_default().trim_end_matches(is_separator);
    let words = code.split(|c: char| c.is_whitespace() || c == ';');
    words.map(|word| word.trim_matches('"')).filter(|word| !word.is_empty())
}

fn numbers<const N: usize>(line: &str) -> Option<[&str; N]> {
    let mut words = words(line);
    let fields = [(); N].map(|()| words.next().unwrap_or_default());
    (!fields.contains(&"") && words.next().is_none()).then_some(fields)
}

fn guess(line: &str) -> std::result::Result<Format, Fault> {
    let is_numeric =
        |word: &str| word.starts_with(|c: char| c.is_ascii_digit() || "+-".contains(c));
    match words(line).count() {
        _ if !words(line).all(is_numeric) => Ok(Format::Csv),
        1 if !words(line).any(|word| word.contains(',')) => Ok(Format::Pages),
        4 if !line.contains(',') => Ok(Format::Lis),
        _ => Err(format!(
            "{} is not one page number, the four numbers of a .lis trace, or a CSV header",
            shown(line)
        )),
    }
}
