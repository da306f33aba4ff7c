//! Flags and kinds of value that several commands share.

mod machine;
mod pool;
mod sqlite;

use std::time::Duration;

use numapool::placement::Size;

pub(crate) use {machine::MachineFlags, pool::PoolFlags, sqlite::SqliteFlag};

/// Parses a size such as `8GB`, `8 gib` or `8G` into bytes.
pub(crate) fn size(text: &str) -> Result<u64, String> {
    text.parse().map(|Size(bytes)| bytes).map_err(|_| "give a size such as 64MiB or 8GB".into())
}

/// Parses the size of a page into bytes.
pub(crate) fn page_size(text: &str) -> Result<usize, String> {
    let is_valid = |bytes: &u64| bytes.is_power_of_two() && (512..=2 << 20).contains(bytes);
    let bytes = size(text).ok().filter(is_valid);
    bytes.map(|bytes| bytes as usize).ok_or("give a power of two from 512 to 2MiB".into())
}

/// Parses a time above zero, such as `500ms` or `2s`.
pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    // Only `M` differs by case, and nobody means months.
    let time = humantime::parse_duration(&text.trim().to_ascii_lowercase()).ok();
    let time = time.filter(|time| !time.is_zero() && time.as_secs() <= 7 * 24 * 3600);
    time.ok_or("give a time such as 500ms or 2s, above zero and up to a week".into())
}
