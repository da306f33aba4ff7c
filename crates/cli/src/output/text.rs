//! Keeping users' text plain text, whatever it holds and wherever it goes.

use std::ffi::OsStr;
use std::fmt::{Display, Write};
use std::os::unix::ffi::OsStrExt;

/// Whether a terminal would act on `c`, or reorder the text around it.
fn is_active(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// A name or a path as one harmless line. Control characters are escaped, and so are bytes that
/// are not UTF-8, as `\xff`.
pub(crate) fn plain(text: impl AsRef<OsStr>) -> String {
    let mut shown = String::new();
    for chunk in text.as_ref().as_bytes().utf8_chunks() {
        for c in chunk.valid().chars() {
            if is_active(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
        }
        shown.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    shown
}

/// Escapes the active characters that JSON allows in a string. The value stays the same.
pub(super) fn harden_json(json: &str) -> String {
    let mut hardened = String::with_capacity(json.len());
    for c in json.chars() {
        if is_active(c) && c != '\n' {
            let _ = write!(hardened, "\\u{:04x}", u32::from(c));
        } else {
            hardened.push(c);
        }
    }
    hardened
}

/// One CSV record with its newline. A spreadsheet takes no field of it for a formula.
pub(crate) fn csv_row(fields: impl IntoIterator<Item = impl Display>) -> String {
    let field = |field: String| {
        let is_number = field.parse().is_ok_and(f64::is_finite);
        let is_formula = field.trim_start().starts_with(['=', '+', '-', '@']) && !is_number;
        let field = if is_formula { format!("'{field}") } else { field };
        if field.contains([',', ';', '"']) {
            format!("\"{}\"", field.replace('"', "\"\""))
        } else {
            field
        }
    };
    let fields: Vec<_> = fields.into_iter().map(|text| field(plain(text.to_string()))).collect();
    fields.join(",") + "\n"
}

/// A count with its thousands apart: `1,234,567`.
pub(crate) fn grouped(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_become_one_inert_line() {
        assert_eq!(plain("données 'a' 表.db"), "données 'a' 表.db");
        assert_eq!(plain("a\x1b[2J\n\u{202e}"), r"a\u{1b}[2J\n\u{202e}");
        assert_eq!(plain(OsStr::from_bytes(b"a\xffb")), r"a\xffb");
    }

    #[test]
    fn hardened_json_has_the_same_value() {
        let name = "a\u{9b}\u{7f}\u{202e}\n";
        let json = harden_json(&serde_json::to_string(name).unwrap());
        assert!(json.is_ascii() && !json.contains(is_active));
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), name);
    }

    #[test]
    fn csv_fields_stay_text() {
        let row = csv_row(["a,\"b\"", "=1+1", "-1.5", "-x", "two\nlines"]);
        assert_eq!(row, "\"a,\"\"b\"\"\",'=1+1,-1.5,'-x,two\\nlines\n");
    }
}
