//! Finding the header among a trace's first lines, which may also be titles and comments.

use super::columns::{Columns, Role};
use super::fields::Fields;
use super::layout::{Layout, NO_HEADER};
use super::number::parse;
use super::plain::{comment, is_blank};
use crate::error::{Error, Fault, Result};
use crate::text::shown;

/// Of readings that are otherwise equal, the first wins.
const SEPARATORS: [u8; 5] = *b",;\t| ";

const UNLIKE: &str = "does not fit --columns as the rows below it do: start a remark with #";

/// One way to read the first lines.
pub(super) struct Header {
    pub(super) layout: Layout,
    pub(super) separator: u8,
    /// The lines before it.
    pub(super) above: usize,
    /// Its own lines: none, where the user numbered the columns of bare rows.
    pub(super) lines: usize,
    pub(super) is_comment: bool,
    /// Most rows below it fit it.
    fits: bool,
}

struct Row {
    above: usize,
    lines: usize,
    is_comment: bool,
    fields: Vec<String>,
}

impl Header {
    /// The columns whose names mean something.
    pub(super) fn known(&self) -> usize {
        self.layout.width() - self.layout.strangers.len()
    }

    /// A title may hold a column's name too. Any text fits a key, so a key proves least.
    fn rank(&self) -> impl Ord + use<> {
        let (is_key, is_spaced) = (self.layout.position.1 == Role::Key, self.separator == b' ');
        let is_punctuated = !is_spaced && self.layout.width() > 1;
        (self.fits, !self.is_comment, self.known(), !is_key, is_punctuated, self.layout.width())
    }
}

impl Row {
    fn names(&self) -> &[String] {
        let last = self.fields.iter().rposition(|name| !name.is_empty());
        &self.fields[..last.map_or(0, |last| last + 1)]
    }

    fn numbers(&self) -> usize {
        self.fields.iter().filter(|field| parse(field.as_bytes()).is_some()).count()
    }

    /// Whether it is a title or a request, although it would give this layout as a header.
    fn only_resembles(
        &self,
        layout: &Layout,
        neighbour: Option<&Row>,
        separator: u8,
        chosen: &Columns,
    ) -> bool {
        let (at, role) = layout.position;
        let is_numbered = chosen.0.iter().any(|(_, column)| column.parse::<usize>().is_ok());
        // As in `get key a`, or in lines of JSON.
        let is_label = neighbour.is_some_and(|other| {
            other.fields != self.fields
                && other.fields.get(at) == self.fields.get(at)
                && other.is_comment == self.is_comment
        });
        let is_title = separator == b' '
            && chosen.0.is_empty()
            && self.fields.iter().any(|word| word.eq_ignore_ascii_case("trace"));
        is_label || is_title || (role == Role::Key || is_numbered) && self.numbers() > 0
    }

    /// Why it is no request, with columns that the user numbered.
    fn misfit(&self, chosen: &Columns) -> Option<Fault> {
        Layout::new(vec![String::new(); self.fields.len()], chosen).ok()?.misfit(&self.fields)
    }

    /// Its layout if it is a request, with columns that the user numbered.
    fn as_request(&self, chosen: &Columns) -> Option<Layout> {
        let layout = Layout::new(vec![String::new(); self.fields.len()], chosen).ok()?;
        // Any text fits a key, and so would a header.
        let is_header = layout.position.1 == Role::Key
            && self.numbers() == 0
            && Layout::new(self.names().into(), &Columns::default()).is_ok();
        (!self.is_comment && !is_header && layout.fits(&self.fields)).then_some(layout)
    }
}

/// The likeliest header in `lines`, the first of which has the number `first`.
pub(super) fn find(lines: &[Vec<u8>], first: u64, chosen: &Columns) -> Result<Header> {
    let (mut headers, mut faults) = (Vec::new(), Vec::new());
    for separator in SEPARATORS {
        let rows = rows(lines, separator, chosen);
        let leading = rows.iter().take_while(|row| row.is_comment).count();
        for (index, row) in rows.iter().enumerate() {
            let header = |layout: Layout, lines, below: &[Row]| {
                let below = below.iter().filter(|row| !row.is_comment);
                let fitting = below.clone().filter(|row| layout.fits(&row.fields)).count();
                let (fits, is_comment) = (2 * fitting > below.count(), row.is_comment);
                Header { layout, separator, above: row.above, lines, is_comment, fits }
            };
            if let Some(layout) = row.as_request(chosen) {
                match index == leading {
                    true => headers.push(header(layout, 0, &rows[index..])),
                    false => faults.push((usize::MAX, rows[leading].above, UNLIKE.into())),
                }
                break;
            }
            let neighbour = rows.get(index + 1).or(rows[..index].last());
            match Layout::new(row.names().into(), chosen) {
                _ if row.is_comment && index > leading => continue,
                Ok(layout) if row.only_resembles(&layout, neighbour, separator, chosen) => {
                    let misfit = row.misfit(chosen).map(|why| (row.names().len(), why));
                    let (width, why) = misfit.unwrap_or((1, NO_HEADER.into()));
                    faults.extend((!row.is_comment).then_some((width, row.above, why)));
                }
                Ok(layout) => headers.push(header(layout, row.lines, &rows[index + 1..])),
                Err(_) if row.is_comment => {}
                // The widest line is likeliest to have been meant for the header.
                Err(why) if separator == b' ' => faults.push((1, row.above, why)),
                Err(why) => faults.push((row.names().len(), row.above, why)),
            }
            if !row.is_comment && row.numbers() == row.names().len() {
                break;
            }
        }
    }
    headers.retain(|header| header.fits || !header.is_comment);
    headers.into_iter().rev().max_by_key(Header::rank).ok_or_else(|| {
        let fault = faults.into_iter().rev().max_by_key(|&(width, ..)| width);
        let (_, above, why) = fault.unwrap_or((0, 0, "starts no table that can be read".into()));
        Error::at_line(first + above as u64, format!("{} {why}", shown(&lines[above])))
    })
}

/// The text of a comment, unless the line is a row whose first column the user made a file.
pub(super) fn remark<'a>(line: &'a [u8], chosen: &Columns) -> Option<&'a [u8]> {
    let is_row = |separator| {
        let mut fields = Fields::new(separator);
        let is_whole = fields.start(line) == Ok(true);
        let row = Vec::from_iter(fields.iter());
        let layout = Layout::new(vec![String::new(); row.len()], chosen);
        is_whole
            && layout.is_ok_and(|layout| layout.roles[0] == Some(Role::File) && layout.fits(&row))
    };
    let is_numbered = chosen.0.iter().any(|(_, column)| column == "1");
    comment(line).filter(|text| {
        !is_numbered || text.starts_with(b" ") || !SEPARATORS.into_iter().any(is_row)
    })
}

fn rows(lines: &[Vec<u8>], separator: u8, chosen: &Columns) -> Vec<Row> {
    let (mut rows, mut fields, mut next) = (Vec::new(), Fields::new(separator), 0);
    while let Some(line) = lines.get(next) {
        let (above, comment) = (next, remark(line, chosen));
        next += 1;
        if is_blank(comment.unwrap_or(line)) {
            continue;
        }
        let mut state = fields.start(comment.map_or(line, without_label));
        while comment.is_none() && state == Ok(false) && next < lines.len() {
            state = fields.resume(&lines[next]);
            next += 1;
        }
        if state != Ok(true) {
            next = above + 1;
            continue;
        }
        let fields = fields.iter().map(|field| String::from_utf8_lossy(field).into()).collect();
        rows.push(Row { above, lines: next - above, is_comment: comment.is_some(), fields });
    }
    rows
}

/// A comment without the start of `# Fields: time page`.
fn without_label(comment: &[u8]) -> &[u8] {
    let word = comment.trim_ascii_start();
    match &word[word.iter().take_while(|byte| byte.is_ascii_alphabetic()).count()..] {
        [b':', names @ ..] => names,
        _ => comment,
    }
}
