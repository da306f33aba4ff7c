//! Files in a pool: opening them, and holding their pages.

mod bytes;
mod claims;
mod copies;
mod disk;
mod fillable;
mod format;
mod open_files;
mod options;
mod page_file;
mod pin;
mod prewarm;
mod scan;
mod tasks;

pub use copies::double_write_path;
pub(crate) use disk::Mode;
pub use fillable::FillableFile;
pub(crate) use open_files::OpenFiles;
pub use options::{Affinity, FileOptions, FormatCheck};
pub use page_file::PageFile;
pub use pin::PagePin;
pub use scan::{Ring, Scan};
