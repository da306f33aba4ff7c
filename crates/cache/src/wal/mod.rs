//! The write-ahead rule: nothing reaches a store before the log that describes it is durable.

mod file_wal;
mod images;
mod log;
mod lsn;

pub(crate) use file_wal::FileWal;
pub use log::Log;
pub(crate) use lsn::{Epoch, Lsn, PageLsn};
