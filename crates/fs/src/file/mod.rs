//! Files as stores.

mod alignment;
mod descriptor;
mod direct;
mod error;
mod identity;
mod label;
mod lock;
mod name;
mod options;
mod store;

pub use alignment::Alignment;
#[cfg(all(feature = "io-uring", not(loom)))]
pub(crate) use descriptor::occupy_stdio;
pub use error::OpenError;
pub use identity::FileIdentity;
pub use label::{first_data, read_label, write_label};
pub use options::OpenOptions;
pub use store::FileStore;
