//! Signs that a table's rows do not mean what its header suggests. Each ends the trace.

use super::columns::Role;
use super::fields::Fields;
use super::layout::Layout;
use super::number::parse;
use crate::error::{Error, Result};
use crate::text::shown;

/// The rows that decide whether lengths count sectors.
const SAMPLE: u32 = 100;

#[derive(Default)]
pub(super) struct Doubts {
    sampled: u32,
    /// Lengths that would be whole 4 KiB blocks as sectors, and less than a sector as bytes.
    tiny: u32,
    first_tiny: Option<(u64, u64)>,
    stage: Option<Vec<u8>>,
    /// Rows that start with "Total", and the line of the last row if it is one.
    totals: u64,
    last_total: Option<u64>,
}

impl Doubts {
    pub(super) fn check_row(&mut self, layout: &Layout, row: &Fields, line: u64) -> Result<()> {
        const TOTALS: [&str; 5] = ["total", "totals", "total:", "grand total", "sum"];
        let is_total = TOTALS.iter().any(|word| row.get(0).eq_ignore_ascii_case(word.as_bytes()));
        self.totals += u64::from(is_total);
        self.last_total = is_total.then_some(line);
        // Only a file or a key can have that name.
        if is_total && !matches!(layout.roles[0], Some(Role::File | Role::Key)) {
            return Err(totals(line));
        }
        if let Some(at) = layout.stage
            && let stage @ ([b'Q' | b'G' | b'I' | b'D' | b'C' | b'M' | b'A']
            | [b'b', b'l', b'o', b'c', b'k', b'_' | b':', ..]) = row.get(at)
            && let first = self.stage.get_or_insert_with(|| stage.into())
            && first != stage
        {
            let (first, stage, name) = (shown(first), shown(stage), layout.name(at));
            let message = format!(
                "{stage} follows {first}, as where blktrace lists a request once for each stage: keep \
                 the rows of one stage, or count them all with --columns ignore={name}"
            );
            return Err(Error::at_line(line, message));
        }
        if let Some((at, _)) =
            layout.length.filter(|_| layout.may_be_sectors && self.sampled < SAMPLE)
        {
            self.sampled += 1;
            if let Some(length @ 1..512) = parse(row.get(at)).filter(|length| length % 8 == 0) {
                self.tiny += 1;
                self.first_tiny.get_or_insert((line, length));
            }
            if self.sampled == SAMPLE {
                return self.check_unit(layout);
            }
        }
        Ok(())
    }

    pub(super) fn check_end(&self, layout: &Layout) -> Result<()> {
        match self.last_total {
            Some(line) if self.totals == 1 && layout.width() > 1 => Err(totals(line)),
            _ => self.check_unit(layout),
        }
    }

    fn check_unit(&self, layout: &Layout) -> Result<()> {
        let tiny = self.first_tiny.filter(|_| 4 * self.tiny > self.sampled);
        let Some(((line, value), (at, _))) = tiny.zip(layout.length) else { return Ok(()) };
        let (start, length) = (layout.name(layout.position.0), layout.name(at));
        let message = format!(
            "{length} is {value}, too few bytes for a device: give --columns \
             sector={start},sectors={length} if it counts sectors, or --columns bytes={length}"
        );
        Err(Error::at_line(line, message))
    }
}

fn totals(line: u64) -> Error {
    Error::at_line(line, "a row of totals is no request: remove it")
}
