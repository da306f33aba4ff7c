//! The rows of a trace with columns.

use std::collections::BTreeMap;

use numapool_ids::counted;

use super::columns::Role;
use super::doubts::Doubts;
use super::fields::{Fields, OPEN_QUOTE};
use super::files::{Files, digest};
use super::layout::Layout;
use super::number::{is_rounded, number, parse};
use super::plain::{comment, is_blank, is_failed_cell};
use super::request::{self, Runs};
use crate::error::{Error, Fault, Result};
use crate::input::Lines;
use crate::text::shown;

pub(super) struct Table {
    pub(super) layout: Layout,
    /// The first line that met each warning, and the value there.
    pub(super) warnings: BTreeMap<&'static str, (u64, String)>,
    row: Fields,
    files: Files,
    doubts: Doubts,
}

impl Table {
    pub(super) fn new(layout: Layout, separator: u8) -> Self {
        let (warnings, files, doubts) = Default::default();
        Self { layout, warnings, row: Fields::new(separator), files, doubts }
    }

    /// Takes note of a line above the header.
    pub(super) fn pass_title(&mut self, text: &[u8], line: u64) {
        let is_title = !is_blank(text) && comment(text).is_none();
        if is_title && self.layout.position.1 != Role::Key && self.fits(text) {
            self.warn("looks like a row, but was skipped above the header", line, text);
        }
    }

    fn fits(&mut self, line: &[u8]) -> bool {
        self.row.start(line).is_ok() && self.layout.fits(&Vec::from_iter(self.row.iter()))
    }

    /// Whether a line that starts like a comment with this `text` is a row, as of `#sql-1a.ibd`.
    /// One that fits the columns gets a warning either way.
    fn claims(&mut self, line: &[u8], text: &[u8], number: u64) -> bool {
        let is_remark = match text.first() {
            None => true,
            Some(b' ' | b'\t') => !line.starts_with(b"\""),
            Some(_) => false,
        };
        let is_header = self.row.start(text).is_ok() && self.layout.is_header(&self.row);
        if is_remark || is_header || !self.fits(line) {
            return false;
        }
        let is_name = matches!(self.layout.roles[0], Some(Role::File | Role::Key));
        let is_row = !matches!(text[0], b'#' | b'0'..=b'9') || is_name && self.layout.width() > 1;
        let warning = match is_row {
            true => "starts like a comment, but fits the columns and counts as a row",
            false => "fits the columns, but was skipped as a comment",
        };
        self.warn(warning, number, line);
        is_row
    }

    fn warn(&mut self, warning: &'static str, line: u64, value: &[u8]) {
        self.warnings.entry(warning).or_insert_with(|| (line, shown(value)));
    }

    /// Reads the row that starts in the present line. A comment or a repeated header is none.
    pub(super) fn read(&mut self, lines: &mut Lines<'_>, page_size: u64) -> Result<Option<Runs>> {
        let line = lines.number();
        if comment(lines.line()).is_some_and(|text| !self.claims(lines.line(), text, line)) {
            return Ok(None);
        }
        let blame = |fault: Fault| Error::at_line(line, fault);
        let mut is_complete = self.row.start(lines.line()).map_err(blame)?;
        while !is_complete {
            if !lines.advance()? {
                return Err(blame(OPEN_QUOTE.into()));
            }
            is_complete = self.row.resume(lines.line()).map_err(blame)?;
        }
        if self.layout.is_header(&self.row) {
            return Ok(None);
        }
        match self.layout.names_in(&self.row) {
            1 if self.layout.width() == 1 => {
                self.warn("repeats the header, and counts as a key", line, lines.line());
            }
            0 | 1 => {}
            _ => {
                let row = shown(lines.line());
                return Err(blame(format!(
                    "{row} is a header with other columns: give every part the same"
                )));
            }
        }
        self.doubts.check_row(&self.layout, &self.row, line)?;
        let (count, width) = (self.row.count(self.layout.width()), self.layout.width());
        if count != width {
            let (row, count) = (shown(lines.line()), counted(count, "field"));
            return Err(blame(format!("{row} has {count}, and should have {width}")));
        }
        self.runs(line, page_size).map(Some).map_err(blame)
    }

    pub(super) fn finish(&self) -> Result<()> {
        self.doubts.check_end(&self.layout)
    }

    fn runs(&mut self, line: u64, page_size: u64) -> Result<Runs, Fault> {
        let (first, count) = self.pages(page_size)?;
        let times = self.layout.repeat.map_or(Ok(1), |at| self.number(at))?;
        if self.layout.files.is_empty() {
            return request::runs(0, first, count, times);
        }
        self.layout.files.iter().try_for_each(|&at| self.name(at).map(drop))?;
        let mut parts = self.layout.files.iter().map(|&at| self.row.get(at));
        let file = self.files.named(parts.clone());
        if file.resembles {
            let name = Vec::from_iter(parts).join(&b',');
            self.warn("is spelled almost as an earlier file, and counts as another", line, &name);
        } else if parts.all(<[u8]>::is_empty) {
            self.warn("names no file; all such rows count as one more file", line, b"");
        }
        request::runs(file.number, first.wrapping_add(file.shift), count, times)
    }

    /// The row's first page, and how many it touches.
    fn pages(&self, page_size: u64) -> Result<(u64, u128), Fault> {
        let Layout { position: (at, role), length, .. } = self.layout;
        let position = match (role, length) {
            (Role::Key, None) => self.key(at)?,
            (Role::Key, Some((count, Role::Pages))) => self.number(at).map_err(|fault| {
                let name = self.layout.name(count);
                format!("{fault}; if {name} counts no pages, give --columns repeat={name} or ignore={name}")
            })?,
            (Role::Key, Some(_)) => self.key(at).map(|key| digest([&key.to_le_bytes()[..]]))?,
            (Role::Page, _) if self.row.get(at).first().is_some_and(u8::is_ascii_alphabetic) => self.number(at).map_err(|fault| {
                format!("{fault}; if pages have names, give --columns key={}", self.layout.name(at))
            })?,
            _ => self.number(at)?,
        };
        let bytes = |(at, role): (usize, Role)| {
            Ok::<_, Fault>(u128::from(self.number(at)?) * role.unit(page_size))
        };
        let (start, length) =
            (u128::from(position) * role.unit(page_size), length.map_or(Ok(1), bytes)?);
        let end = start
            .checked_add(length)
            .filter(|&end| matches!(role, Role::Page | Role::Key) || end <= u64::MAX.into());
        let (end, page_size) = (end.ok_or("its bytes lie beyond 2^64")?, u128::from(page_size));
        let first = start / page_size;
        Ok((first as u64, if length == 0 { 0 } else { end.div_ceil(page_size) - first }))
    }

    /// `007` and `7e0` are text, since they may be other keys than `7`.
    fn key(&self, at: usize) -> Result<u64, Fault> {
        let key = self.name(at)?;
        let number = match key {
            [] => return Err(format!("{} is empty", self.column(at))),
            [b'0', b'0'..=b'9', ..] => None,
            [b'0', b'x' | b'X', ..] => parse(key),
            _ => parse(key).filter(|_| key.contains(&b'.') || key.iter().all(u8::is_ascii_digit)),
        };
        Ok(number.unwrap_or_else(|| digest([key])))
    }

    fn name(&self, at: usize) -> Result<&[u8], Fault> {
        match self.row.get(at) {
            name if is_rounded(name) || is_failed_cell(name) => Err(format!(
                "in {}, {} is what a spreadsheet leaves of many different values: export it as text",
                self.column(at),
                shown(name)
            )),
            name => Ok(name),
        }
    }

    fn number(&self, at: usize) -> Result<u64, Fault> {
        number(self.row.get(at)).map_err(|fault| format!("in {}, {fault}", self.column(at)))
    }

    fn column(&self, at: usize) -> String {
        format!("column {}", shown(self.layout.name(at)))
    }
}
