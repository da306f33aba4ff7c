//! Open files: their stores, their sizes, what they owe the disk and what they have lost.
//!
//! Nothing here knows of frames.

mod affinity;
mod double_write;
mod extent;
mod ids;
mod monitor;
mod move_gate;
mod recovery;
mod state;
mod storage;
mod sync;
mod table;
mod transfers;
mod write;

pub use affinity::Affinity;
pub(crate) use double_write::CopyStores;
pub(crate) use state::FileState;
pub(crate) use storage::{Storage, StorageSettings, Stores, read_failed};
pub(crate) use table::{FileTable, NewFile};
pub(crate) use transfers::{Errand, Permit, RoomWatch, SLOW, Transfers};
pub(crate) use write::Run;
