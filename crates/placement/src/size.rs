//! Numbers of bytes as people write them.

use std::fmt;
use std::str::FromStr;

use crate::ParseError;

const UNITS: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];

/// A number of bytes. Units are binary in every spelling: `8GB`, `8 gib` and `8G` are equal.
///
/// It is shown rounded, as `1.5 GiB`; `{:#}` shows it exactly, as `1536MiB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let expected = "a size such as 8192, 64MiB or 1.5 GB, below 16 EiB";
        parse(&text.trim().to_ascii_lowercase()).ok_or_else(|| ParseError::new(text, expected))
    }
}

fn parse(text: &str) -> Option<Size> {
    // "8.192" without a unit more likely means 8192 than 8, and "8 ib" has lost its prefix.
    let needs_prefix = text.contains(['.', 'i']);
    let size = parse_size::Config::new().with_binary().parse_size(text.replace('\t', " ")).ok()?;
    (!needs_prefix || text.contains(['k', 'm', 'g', 't', 'p', 'e'])).then_some(Size(size))
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let largest = self.0.max(1).ilog2() / 10;
        let exact = largest.min(self.0.trailing_zeros() / 10);
        let (count, unit) = (self.0 >> (10 * exact), UNITS[exact as usize]);
        f.pad(&if f.alternate() {
            format!("{count}{unit}")
        } else if exact == largest {
            format!("{count} {unit}")
        } else {
            format!(
                "{:.1} {}",
                self.0 as f64 / (1u64 << (10 * largest)) as f64,
                UNITS[largest as usize]
            )
        })
    }
}
