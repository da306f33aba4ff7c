//! A pool's settings: by method, by name, or from a TOML file.

mod builder;
mod named;
#[cfg(feature = "toml")]
mod toml_file;

pub use builder::{Builder, IoEngine};
pub use named::Setting;
