//! Traces with a header and columns.

use std::collections::HashMap;

use super::Fault;
use super::number::{number, shown};

const SECTOR: u64 = 512;
const MAX_VOLUMES: usize = 1 << 20;

/// Names are compared without case, spaces and punctuation. In each list but the last, the
/// first one found wins.
const PAGE: &[&str] = &[
    "page",
    "pagenumber",
    "pageno",
    "pageid",
    "block",
    "blocknumber",
    "blockno",
    "blkno",
    "objid",
    "key",
];
const SECTORS: &[&str] = &["lbn", "lba", "sector"];
const OFFSET: &[&str] = &["offset", "byteoffset"];
const COUNT: &[&str] = &["count", "pages", "blocks"];
const BYTES: &[&str] = &["size", "bytes", "length", "len", "sizebytes", "iosize"];
const SECTOR_COUNT: &[&str] = &["sectors", "count", "blocks"];
const VOLUME: &[&str] = &["file", "fileid", "relation", "volume", "device", "disk", "disknumber"];

/// What a row's position counts.
#[derive(Clone, Copy)]
enum Unit {
    Pages,
    Bytes(u64),
}

pub(super) struct Columns {
    separator: char,
    count: usize,
    unit: Unit,
    position: usize,
    length: Option<usize>,
    /// The bytes in one of the length, unless the position is in pages.
    length_unit: u64,
    /// The columns that together name a volume.
    volume: Vec<usize>,
    /// The present row's fields in those, each with a newline, which no field holds.
    name: String,
    volumes: HashMap<String, u32>,
}

impl Columns {
    /// `None` for the `sep=;` that may precede a header.
    pub(super) fn from_header(line: &str) -> Result<Option<Self>, Fault> {
        let hint = line.trim_matches([' ', '"']).to_ascii_lowercase();
        if hint.strip_prefix("sep=").is_some_and(|separator| separator.len() == 1) {
            return Ok(None);
        }
        // The likeliest reading is the one with the most columns. Spaces are a last resort, and so
        // is a single column.
        let reading = |separator| Self::separated_by(separator, line);
        let punctuated = ['|', '\t', ';', ','].into_iter().filter_map(reading);
        let columns = punctuated.max_by_key(|columns| columns.count).or_else(|| reading(' '));
        let refusal = || {
            format!(
                "{} is neither a page number nor a header with a column named page, block, lbn or offset",
                shown(line)
            )
        };
        columns.map(Some).ok_or_else(refusal)
    }

    fn separated_by(separator: char, header: &str) -> Option<Self> {
        let simplify = |name: &str| -> String {
            name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
        };
        let mut names: Vec<String> = fields(header, separator).map(simplify).collect();
        while names.pop_if(|name| name.is_empty()).is_some() {}
        let find = |known: &[&str]| {
            known.iter().find_map(|known| names.iter().position(|name| name == known))
        };
        let kinds = [
            (PAGE, Unit::Pages, COUNT),
            (SECTORS, Unit::Bytes(SECTOR), BYTES),
            (OFFSET, Unit::Bytes(1), BYTES),
        ];
        let (position, unit, length) = kinds
            .into_iter()
            .find_map(|(position, unit, length)| Some((find(position)?, unit, find(length))))?;
        let (length, length_unit) = match (length, unit, find(SECTOR_COUNT)) {
            (None, Unit::Bytes(SECTOR), Some(sectors)) => (Some(sectors), SECTOR),
            _ => (length, 1),
        };
        let count = names.len();
        let volume = (0..count).filter(|&index| VOLUME.contains(&&*names[index])).collect();
        let (name, volumes) = Default::default();
        Some(Self { separator, count, unit, position, length, length_unit, volume, name, volumes })
    }

    /// A row's volume, its first page and how many pages it touches.
    pub(super) fn row(&mut self, line: &str, page_size: u64) -> Result<(u32, u64, u64), Fault> {
        let (mut position, mut length, mut count) = ("", None, 0);
        self.name.clear();
        for (index, field) in fields(line, self.separator).enumerate() {
            match Some(index) {
                _ if index == self.position => position = field,
                column if column == self.length => length = Some(field),
                _ if self.volume.contains(&index) => self.name.extend([field, "\n"]),
                Some(0) if field.eq_ignore_ascii_case("total") => {
                    return Err("a row of totals is no request: remove it".into());
                }
                _ => {}
            }
            if index < self.count || !field.is_empty() {
                count = index + 1;
            }
        }
        if count != self.count {
            return Err(format!(
                "{} has {count} fields, and the header {}",
                shown(line),
                self.count
            ));
        }
        let (position, length) = (number(position)?, length.map_or(Ok(1), number)?);
        let volume = if self.volume.is_empty() { 0 } else { self.volume_number()? };
        let Unit::Bytes(unit) = self.unit else { return Ok((volume, position, length)) };
        let bytes = position.checked_mul(unit).zip(length.checked_mul(self.length_unit));
        let bytes = bytes.filter(|(start, length)| start.checked_add(*length).is_some());
        let (start, length) = bytes.ok_or("its bytes lie beyond 2^64")?;
        let first = start / page_size;
        Ok((
            volume,
            first,
            if length == 0 { 0 } else { (start + length).div_ceil(page_size) - first },
        ))
    }

    fn volume_number(&mut self) -> Result<u32, Fault> {
        match (self.volumes.get(&self.name), self.volumes.len()) {
            (Some(&known), _) => Ok(known),
            (None, MAX_VOLUMES) => Err(format!("a trace names at most {MAX_VOLUMES} files")),
            (None, next) => Ok(*self.volumes.entry(self.name.clone()).or_insert(next as u32)),
        }
    }
}

/// Splits outside double quotes, and takes the quotes and spaces off each field.
fn fields(line: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut quoted = false;
    let fields = line.split(move |c| {
        quoted ^= c == '"';
        c == separator && !quoted
    });
    let fields = fields.filter(move |field| separator != ' ' || !field.is_empty());
    fields.map(|field| field.trim().trim_matches('"').trim())
}
