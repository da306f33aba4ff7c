//! Whole numbers in traces.

use std::str;

use crate::error::Fault;
use crate::text::shown;

/// Reads `12`, `0x0c`, `12.0` or `1.2e1`. Not `1.000` or `1,000`, which have two meanings.
pub(super) fn number(text: &[u8]) -> Result<u64, Fault> {
    parse(text).ok_or_else(|| {
        let help = if is_rounded(text) { ", and may have been rounded" } else { "" };
        format!("{} is not a whole number from 0 to 2^64 - 1 in plain digits{help}", shown(text))
    })
}

pub(super) fn parse(text: &[u8]) -> Option<u64> {
    let text = str::from_utf8(text).ok()?.trim();
    if let Some(digits) = text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        return u64::from_str_radix(digits, 16).ok();
    }
    text.parse().ok().or_else(|| {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        // Every digit must be written out.
        let (digits, zeros) = fraction.split_at_checked(exponent.parse().ok()?)?;
        let is_grouped = mantissa == text && fraction.len() == 3;
        let is_whole = !is_grouped && zeros.bytes().all(|digit| digit == b'0');
        is_whole.then(|| format!("{whole}{digits}").parse().ok())?
    })
}

/// Whether it is like `1.23457E+11`, which a spreadsheet saves for many different numbers.
pub(super) fn is_rounded(text: &[u8]) -> bool {
    matches!(text, [b'1'..=b'9', b'.' | b',' | b'e' | b'E', ..])
        && matches!(text, [.., b'e' | b'E', b'+', b'0'..=b'9', b'0'..=b'9'])
        && parse(text).is_none()
}
