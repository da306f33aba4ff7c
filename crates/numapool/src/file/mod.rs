//! Files in a pool: opening them, and holding their pages.

mod format;
mod open_files;
mod options;
mod page_file;
mod pin;
mod prewarm;
mod scan;

pub(crate) use open_files::{Mode, OpenFiles};
pub use options::{Affinity, FileOptions, FormatCheck};
pub use page_file::PageFile;
pub use pin::PagePin;
pub use scan::{Ring, Scan};
