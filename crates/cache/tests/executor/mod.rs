//! Running a future on the calling thread, in a model or outside one.

use std::pin::pin;
use std::sync::Arc;
#[cfg(not(loom))]
use std::sync::{Condvar, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

#[cfg(loom)]
use loom::sync::{Condvar, Mutex};

/// Longer than anything takes on a busy machine. In a model, a lost wake-up is a deadlock instead.
const HANG: Duration = Duration::from_secs(60);

#[derive(Default)]
struct Bell(Mutex<bool>, Condvar);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        *self.0.lock().unwrap() = true;
        self.1.notify_one();
    }
}

/// Polls `future` when it is woken, and drops it if it is still pending after so many polls.
pub(crate) fn poll_up_to<T>(polls: usize, future: impl Future<Output = T>) -> Option<T> {
    let (bell, mut future) = (Arc::new(Bell::default()), pin!(future));
    let waker = Waker::from(bell.clone());
    for left in (0..polls).rev() {
        if let Poll::Ready(outcome) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Some(outcome);
        }
        if left > 0 {
            let mut has_rung = bell.0.lock().unwrap();
            while !std::mem::take(&mut *has_rung) {
                let wait;
                (has_rung, wait) = bell.1.wait_timeout(has_rung, HANG).unwrap();
                assert!(*has_rung || !wait.timed_out(), "the task was never woken");
            }
        }
    }
    None
}

pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    poll_up_to(usize::MAX, future).unwrap()
}
