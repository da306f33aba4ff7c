//! Traces: recorded requests for pages.

mod columns;
mod doubts;
mod fields;
mod files;
mod header;
mod layout;
mod names;
mod number;
mod plain;
mod reading;
mod request;
mod table;

use std::fmt;
use std::io::Read;
use std::num::NonZeroU64;

pub use self::columns::Columns;
use self::columns::Role;
use self::plain::{comment, is_blank, numbers, words};
pub use self::reading::{Format, Reading};
pub use self::request::Run;
use self::request::Runs;
use self::table::Table;
use crate::error::{Error, Result};
use crate::input::Lines;
use crate::text::shown;

/// So many comments above the first row are looked at for a header.
const LAST_COMMENTS: usize = 16;

/// A trace, read as it is used. It may be plain or gzip.
///
/// Blank lines, comments that start with `#` or `//`, and titles above a header are no requests.
/// Any other line that cannot be understood is an error, after which the trace ends.
pub struct Trace<'a> {
    lines: Lines<'a>,
    format: Option<Format>,
    columns: Columns,
    page_size: u64,
    table: Option<Table>,
    header_line: Option<u64>,
    skipped_lines: u64,
    /// The last fourth number, while `lis` is a guess that no line has put in doubt.
    ordinal: Option<u64>,
    doubtful_line: Option<u64>,
    pending: Runs,
    has_ended: bool,
}

impl<'a> Trace<'a> {
    /// A trace whose first lines tell its format, with pages of 8 KiB.
    pub fn new(reader: impl Read + 'a) -> Result<Self> {
        Ok(Self {
            lines: Lines::new(reader)?,
            format: None,
            columns: Columns::default(),
            page_size: 8192,
            table: None,
            header_line: None,
            skipped_lines: 0,
            ordinal: None,
            doubtful_line: None,
            pending: request::none(),
            has_ended: false,
        })
    }

    /// Says how it is written.
    #[must_use]
    pub fn format(self, format: Format) -> Self {
        Self { format: Some(format), ..self }
    }

    /// Says that it is CSV, and what its columns mean.
    #[must_use]
    pub fn columns(self, columns: Columns) -> Self {
        Self { columns, ..self.format(Format::Csv) }
    }

    /// The bytes in a page, for a trace of sectors or byte offsets.
    #[must_use]
    pub fn page_size(self, bytes: NonZeroU64) -> Self {
        Self { page_size: bytes.get(), ..self }
    }

    /// How it has been read so far, once its format is known.
    pub fn reading(&self) -> Option<Reading> {
        let (mut used_columns, mut ignored_columns, mut warnings) = (vec![], vec![], vec![]);
        if let Some(Table { layout, warnings: met, .. }) = &self.table {
            for (at, role) in layout.roles.iter().enumerate() {
                match role.filter(|&role| role != Role::Ignore) {
                    Some(role) => used_columns.push(format!("{}={}", role.name(), layout.name(at))),
                    None => ignored_columns.push(layout.name(at)),
                }
            }
            if self.header_line.is_some() && !layout.strangers.is_empty() {
                let names =
                    Vec::from_iter(layout.strangers.iter().map(|&at| shown(layout.name(at))));
                warnings.push(format!(
                    "ignored {}; a column that tells files apart or holds a length needs --columns \
                     file=NAME or bytes=NAME",
                    names.join(", ")
                ));
            }
            warnings.extend(layout.in_other_units().map(|at| {
                format!(
                    "{} is read as bytes: convert it if it has another unit",
                    shown(layout.name(at))
                )
            }));
            warnings.extend(
                met.iter().map(|(what, (line, value))| format!("line {line}: {value} {what}")),
            );
        }
        warnings.extend(self.doubtful_line.map(|line| {
            format!(
                "line {line}: the fourth number falls, where a .lis trace counts its requests; \
                 give --format lis if it is one, and otherwise --columns"
            )
        }));
        let Self { format, header_line, skipped_lines, .. } = *self;
        Some(Reading {
            format: format?,
            header_line,
            used_columns,
            ignored_columns,
            skipped_lines,
            warnings,
        })
    }

    /// Settles the format, and moves past any titles and header.
    fn start(&mut self) -> Result<()> {
        let content = loop {
            let lines = self.lines.ahead()?;
            match lines
                .iter()
                .position(|line| !is_blank(line) && header::remark(line, &self.columns).is_none())
            {
                None if lines.is_empty() => return Ok(()),
                Some(content @ ..=LAST_COMMENTS) => break content,
                _ => self.skip()?,
            }
        };
        let first = self.lines.number() + 1;
        let lines = self.lines.ahead()?;
        let plain = plain_format(&lines[content]).filter(|_| self.format.is_none());
        let header = match (header::find(lines, first, &self.columns), plain) {
            (Ok(header), None) => header,
            (Ok(header), Some(_)) if !header.is_comment => header,
            // A remark such as "# block trace of db1" can have as many words as the rows.
            (Ok(header), Some(_)) if 2 * header.known() > header.layout.width() => header,
            (Ok(header), Some(_)) if header.known() > 1 => {
                let comment = shown(&lines[header.above]);
                let message = format!(
                    "{comment} may be a header or a remark on a .lis trace: give --format csv or --format lis"
                );
                return Err(Error::at_line(first + header.above as u64, message));
            }
            (Err(error), None) => return Err(error),
            (_, Some(_)) => {
                (self.format, self.ordinal) = (plain, Some(0));
                return Ok(());
            }
        };
        let mut table = Table::new(header.layout, header.separator);
        for _ in 0..header.above {
            self.skip()?;
            table.pass_title(self.lines.line(), self.lines.number());
        }
        self.header_line = (header.lines > 0).then_some(self.lines.number() + 1);
        (0..header.lines).try_for_each(|_| self.lines.advance().map(drop))?;
        (self.format, self.table) = (Some(Format::Csv), Some(table));
        Ok(())
    }

    fn skip(&mut self) -> Result<()> {
        self.lines.advance()?;
        self.skipped_lines += u64::from(!is_blank(self.lines.line()));
        Ok(())
    }

    /// What the present line asks for, unless it is a comment or a header.
    fn read_line(&mut self) -> Result<Option<Runs>> {
        let (number, line) = (self.lines.number(), self.lines.line());
        let run = match (&mut self.table, self.format) {
            (Some(table), _) => return table.read(&mut self.lines, self.page_size),
            _ if comment(line).is_some() => return Ok(None),
            (_, Some(Format::Lis)) => {
                numbers(line, "four numbers").map(|[first, count, _, ordinal]| {
                    self.ordinal = self.ordinal.and_then(|last| {
                        self.doubtful_line = (ordinal < last).then_some(number);
                        (ordinal >= last).then_some(ordinal)
                    });
                    (first, count)
                })
            }
            _ => numbers(line, "one page number").map(|[page]| (page, 1)),
        };
        let runs = run.and_then(|(first, count)| request::runs(0, first, count.into(), 1));
        runs.map(Some).map_err(|fault| Error::at_line(number, fault))
    }

    fn next_run(&mut self) -> Result<Option<Run>> {
        if self.lines.number() == 0 && matches!(self.format, None | Some(Format::Csv)) {
            self.start()?;
        }
        while self.pending.len() == 0 {
            if !self.lines.advance()? {
                return self.table.iter().try_for_each(Table::finish).map(|()| None);
            }
            if !is_blank(self.lines.line()) {
                match self.read_line()? {
                    Some(runs) => self.pending = runs,
                    None => self.skipped_lines += 1,
                }
            }
        }
        Ok(self.pending.next())
    }
}

impl Iterator for Trace<'_> {
    type Item = Result<Run>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = if self.has_ended { None } else { self.next_run().transpose() };
        self.has_ended = !matches!(next, Some(Ok(_)));
        next
    }
}

impl fmt::Debug for Trace<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trace").field("format", &self.format).finish_non_exhaustive()
    }
}

fn plain_format(line: &[u8]) -> Option<Format> {
    let line = String::from_utf8_lossy(line);
    let is_numeric = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_digit() || "+-".contains(c)) && !word.contains(',')
    };
    match words(&line).count() {
        _ if !words(&line).all(is_numeric) => None,
        1 => Some(Format::Pages),
        4 => Some(Format::Lis),
        _ => None,
    }
}
