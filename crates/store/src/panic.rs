//! Surviving a panic in somebody else's code.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Runs a call of a store or a codec, and turns its panic into an error with the panic's message.
#[inline]
pub fn catch_panic<T, E: From<io::Error>>(call: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
        Err(io::Error::other(format!("it panicked: {}", text.unwrap_or("no message"))).into())
    })
}

/// As [`catch_panic`], repeating the call for as long as a signal interrupts it.
pub fn call_store<T>(call: impl Fn() -> io::Result<T>) -> io::Result<T> {
    loop {
        match catch_panic(&call) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            outcome => return outcome,
        }
    }
}
