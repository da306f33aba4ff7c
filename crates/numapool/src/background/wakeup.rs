//! What a background thread sleeps on.
//!
//! These are std's locks. `parking_lot` lists sleepers in one table for the whole process, and a
//! forked child would inherit entries that point into the stacks of threads that it lacks.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Call {
    #[default]
    None,
    Wake,
    Stop,
}

#[derive(Default)]
pub(crate) struct Wakeup {
    call: Mutex<Call>,
    called: Condvar,
}

impl Wakeup {
    pub(crate) fn send(&self, call: Call) {
        let mut current = self.call.lock().unwrap_or_else(PoisonError::into_inner);
        if *current != Call::Stop {
            *current = call;
        }
        self.called.notify_one();
    }

    /// Sleeps for `time` or until it is called. False if it is time to stop.
    pub(crate) fn sleep(&self, time: Duration) -> bool {
        let call = self.call.lock().unwrap_or_else(PoisonError::into_inner);
        let waited = self.called.wait_timeout_while(call, time, |call| *call == Call::None);
        let (mut call, _) = waited.unwrap_or_else(PoisonError::into_inner);
        if *call == Call::Wake {
            *call = Call::None;
        }
        *call != Call::Stop
    }
}
