//! Whole numbers in traces.

use super::Fault;

/// Reads `12`, `0x0c` or a spreadsheet's `12.0`. Not `1.000` or `1,000`, which have two meanings.
pub(super) fn number(text: &str) -> Result<u64, Fault> {
    let parsed = match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => text.strip_suffix(".0").unwrap_or(text).parse(),
    };
    parsed.map_err(|_| {
        format!("{} is not a whole number from 0 to 2^64 - 1 in plain digits", shown(text))
    })
}

/// The start of `text`, quoted for a message.
pub(super) fn shown(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((cut, _)) => format!("{:?}...", &text[..cut]),
        None => format!("{text:?}"),
    }
}
