//! What callers see: thin handles over the layers beneath, and the guards that they give.

mod cache;
mod file;
mod guard;
mod moves;
mod parts;
mod pin;
mod ring;
mod scan;
mod settings;

pub use cache::Cache;
pub use file::File;
pub use guard::{FrameHint, ReadGuard, WriteGuard};
pub use pin::PagePin;
pub use ring::Ring;
pub use scan::Scan;
pub use settings::{FileSettings, Settings};
