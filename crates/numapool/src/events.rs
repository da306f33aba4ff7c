//! Telling the user's callback and `tracing` what happens.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use crate::Error;

/// A closure of the user's.
pub(crate) struct Callback<F: ?Sized>(pub(crate) Arc<F>);

impl<F: ?Sized> Clone for Callback<F> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<F: ?Sized> fmt::Debug for Callback<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Callback")
    }
}

pub(crate) type ErrorCallback = Callback<dyn Fn(&Error) + Send + Sync>;

/// A `tracing` event if that feature is on. The arguments are checked either way.
macro_rules! event {
    ($level:ident, $($message:tt)+) => {{
        #[cfg(feature = "tracing")]
        tracing::$level!(target: "numapool", $($message)+);
        #[cfg(not(feature = "tracing"))]
        let _ = format_args!($($message)+);
    }};
}
pub(crate) use event;

/// Reports a failure that has no caller to return to.
pub(crate) fn report(callback: Option<&ErrorCallback>, error: &Error) {
    // The pool is in the middle of its own work, or being dropped: a panic must stop here.
    let _ = catch_unwind(AssertUnwindSafe(|| {
        event!(error, "{error}");
        callback.inspect(|callback| callback.0(error));
    }));
}
