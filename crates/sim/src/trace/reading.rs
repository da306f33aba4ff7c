//! What a trace was taken for.

use serde::Serialize;

/// How a trace is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Format {
    /// One page number a line.
    Pages,
    /// ARC's `.lis`: a first page, a count of pages, and two numbers that do not matter.
    Lis,
    /// Rows with columns, one of which is a page, a key, a sector or a byte offset.
    Csv,
}

/// How a trace has been read so far. Show it with any result, so that a wrong reading is seen.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Reading {
    /// Its format.
    pub format: Format,
    /// The line of its header, counted from 1.
    pub header_line: Option<u64>,
    /// The columns that were used, each as [`Columns`](crate::Columns) takes it: `file=device_id`.
    pub used_columns: Vec<String>,
    /// The names of the others, or their numbers where they have none.
    pub ignored_columns: Vec<String>,
    /// The lines that were taken for titles, comments or a repeated header.
    pub skipped_lines: u64,
    /// Sentences about what might have been meant otherwise.
    pub warnings: Vec<String>,
}
