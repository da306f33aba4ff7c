//! Lines without columns: blanks, comments, and the numbers of `pages` and `lis` traces.

use super::number::number;
use crate::error::Fault;
use crate::text::shown;

/// A spreadsheet saves an empty row as its separators, and a pasted trace may keep its code fence.
pub(super) fn is_blank(line: &[u8]) -> bool {
    line.iter().all(|byte| b" \t\x0c\x1a,;\"`".contains(byte))
        || !line.is_ascii() && String::from_utf8_lossy(line).trim().is_empty()
}

/// What follows the `#` or `//` that starts a line. A spreadsheet quotes a comment with a comma.
/// What a database's shell prints around a table is a comment without text.
pub(super) fn comment(line: &[u8]) -> Option<&[u8]> {
    let line = line.trim_ascii_start();
    if is_rule(line) || is_row_count(line) {
        return Some(&[]);
    }
    let line = line.strip_prefix(b"\"").unwrap_or(line);
    let text = line.strip_prefix(b"#").or_else(|| line.strip_prefix(b"//"))?;
    (!is_failed_cell(line)).then_some(text)
}

/// As `-----+-----` or `|:---|---:|`.
fn is_rule(line: &[u8]) -> bool {
    line.iter().all(|byte| b"-+|:,; \t".contains(byte)) && line.windows(3).any(|run| run == b"---")
}

/// As `(3 rows)` or `1 row in set (0.00 sec)`.
fn is_row_count(line: &[u8]) -> bool {
    let line = line.strip_prefix(b"(").unwrap_or(line);
    let digits = line.iter().take_while(|byte| byte.is_ascii_digit()).count();
    line[digits..].strip_prefix(b" row").is_some_and(|rest| {
        let rest = rest.strip_prefix(b"s").unwrap_or(rest);
        [")", " affected)", " in set", " selected."]
            .iter()
            .any(|end| rest.starts_with(end.as_bytes()))
    })
}

/// Whether it starts with what a spreadsheet saves for a formula that failed.
pub(super) fn is_failed_cell(text: &[u8]) -> bool {
    let cells = ["#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#NAME?"];
    cells.iter().any(|cell| text.starts_with(cell.as_bytes()))
}

/// The words of a line before any comment. Only a comma at its end separates: within, it might
/// group digits.
pub(super) fn words(line: &str) -> impl Iterator<Item = &str> {
    let is_separator = |c: char| c.is_whitespace() || c == ';';
    let code = line.split('#').next().unwrap_or_default();
    let words = code.trim_end_matches(|c| is_separator(c) || c == ',').split(is_separator);
    words.map(|word| word.trim_matches('"')).filter(|word| !word.is_empty())
}

/// The numbers of a line that should be `what`.
pub(super) fn numbers<const N: usize>(line: &[u8], what: &str) -> Result<[u64; N], Fault> {
    let text = String::from_utf8_lossy(line);
    let mut words = words(&text);
    let fields = [(); N].map(|()| words.next().unwrap_or_default());
    if fields.contains(&"") || words.next().is_some() {
        return Err(format!("{} is not {what}", shown(line)));
    }
    let mut numbers = [0; N];
    for (slot, field) in numbers.iter_mut().zip(fields) {
        *slot = number(field.as_bytes())?;
    }
    Ok(numbers)
}
