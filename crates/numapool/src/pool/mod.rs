//! The pool: building it, and the calls that span its files.

mod assemble;
mod handle;
mod observe;
#[allow(unsafe_code)]
mod resize;
mod steering;
mod tasks;

pub use handle::Pool;
