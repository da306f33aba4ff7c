//! A pool's settings: by method, by name, or from a TOML file.

mod builder;
mod io_engine;
mod named;
mod parse;
#[cfg(feature = "toml")]
mod toml_file;

pub use builder::Builder;
pub use io_engine::IoEngine;
pub use named::Setting;
