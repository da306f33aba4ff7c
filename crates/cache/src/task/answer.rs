//! One result, on its way from a thread to a task.
//!
//! Whichever end goes last drops a result that was not taken, so what it holds is never leaked.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use numapool_sync::Mutex;

use crate::error::{Error, ErrorKind, Result};

enum State<T> {
    Awaited(Option<Waker>),
    Given(Result<T>),
    /// The task has taken the result, or has gone.
    Over,
}

/// The thread's end. Dropped unused, as by a panic, it answers with an error.
pub(crate) struct Reply<T>(Option<Arc<Mutex<State<T>>>>);

/// The task's end.
pub(crate) struct Answer<T>(Arc<Mutex<State<T>>>);

pub(crate) fn question<T>() -> (Reply<T>, Answer<T>) {
    let shared = Arc::new(Mutex::new(State::Awaited(None)));
    (Reply(Some(shared.clone())), Answer(shared))
}

impl<T> Reply<T> {
    pub(crate) fn is_awaited(&self) -> bool {
        self.0.as_ref().is_some_and(|shared| matches!(*shared.lock(), State::Awaited(_)))
    }

    pub(crate) fn send(mut self, result: Result<T>) {
        self.give(|| result);
    }

    fn give(&mut self, result: impl FnOnce() -> Result<T>) {
        let Some(shared) = self.0.take() else { return };
        let (mut other, mut state) = (State::Given(result()), shared.lock());
        if matches!(*state, State::Awaited(_)) {
            std::mem::swap(&mut *state, &mut other);
        }
        drop(state);
        if let State::Awaited(Some(waker)) = other {
            waker.wake();
        }
    }
}

impl<T> Drop for Reply<T> {
    fn drop(&mut self) {
        self.give(|| Err(Error::new(ErrorKind::Io, "an I/O thread dropped the request")));
    }
}

impl<T> Future for Answer<T> {
    type Output = Result<T>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        // Wakers are the executor's code, so they are cloned and dropped outside the lock.
        let (waker, mut state) = (context.waker().clone(), self.0.lock());
        let is_awaited = matches!(*state, State::Awaited(_));
        let next = if is_awaited { State::Awaited(Some(waker)) } else { State::Over };
        let before = std::mem::replace(&mut *state, next);
        drop(state);
        match before {
            State::Awaited(_) => Poll::Pending,
            State::Given(result) => Poll::Ready(result),
            State::Over => panic!("a future was polled after it had completed"),
        }
    }
}

impl<T> Drop for Answer<T> {
    fn drop(&mut self) {
        let _unwanted = std::mem::replace(&mut *self.0.lock(), State::Over);
    }
}
