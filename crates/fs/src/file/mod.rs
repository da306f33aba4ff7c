//! Files as stores.

mod direct;
mod error;
mod identity;
mod lock;
mod options;
mod store;

pub use direct::Alignment;
pub use error::OpenError;
pub use identity::FileIdentity;
pub use options::OpenOptions;
pub use store::FileStore;
