//! The write-ahead rule: nothing reaches a store before the log that describes it is durable.

mod file_wal;
mod lsn;

pub(crate) use file_wal::{FileWal, WalFlush};
pub(crate) use lsn::{Epoch, Lsn, PageLsn};
