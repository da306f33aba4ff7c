//! A simulated disk that fails on request.

mod disk;
mod file;
mod plan;
mod store;

pub use disk::FaultDisk;
pub use plan::{Call, Fault};
pub use store::FaultStore;
