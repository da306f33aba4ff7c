//! The pool's own threads.

mod threads;
mod wakeup;

pub(crate) use threads::{Background, Wakeups};
