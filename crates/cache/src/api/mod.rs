//! What callers see: thin handles over the layers beneath, and the guards that they give.

mod bytes;
mod cache;
mod estimates;
mod file;
mod fillable;
mod guard;
mod hits;
mod moves;
mod offload;
mod owned;
mod parts;
mod pin;
mod resizer;
mod ring;
mod scan;
mod settings;
mod tasks;

pub use cache::Cache;
pub use file::File;
pub use fillable::{Fill, FillableFile, Lookup};
pub use guard::{FrameHint, ReadGuard, WriteGuard};
pub use owned::OwnedReadGuard;
pub use pin::PagePin;
pub use resizer::Resizer;
pub use ring::Ring;
pub use scan::Scan;
pub use settings::{FileSettings, Settings};
