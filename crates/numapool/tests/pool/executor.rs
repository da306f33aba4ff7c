//! Polling futures by hand, and a store whose calls can be held up.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use numapool::Pool;

use crate::support::{Call, Spy};

/// Longer than anything takes on a busy machine.
const HANG: Duration = Duration::from_secs(20);

struct Bell(AtomicBool, Thread);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
        self.1.unpark();
    }
}

/// A future that is polled again only once it has been woken, so that a lost wake-up shows.
pub(crate) struct Task<'a, T> {
    future: Pin<Box<dyn Future<Output = T> + Send + 'a>>,
    bell: Arc<Bell>,
}

impl<'a, T> Task<'a, T> {
    pub(crate) fn new(future: impl Future<Output = T> + Send + 'a) -> Self {
        Self { future: Box::pin(future), bell: Arc::new(Bell(true.into(), thread::current())) }
    }

    /// A task whose first poll must not complete it.
    #[track_caller]
    pub(crate) fn pending(future: impl Future<Output = T> + Send + 'a) -> Self {
        let mut task = Self::new(future);
        assert!(task.poll().is_pending(), "it should have had to wait");
        task
    }

    pub(crate) fn is_woken(&self) -> bool {
        self.bell.0.load(SeqCst)
    }

    pub(crate) fn poll(&mut self) -> Poll<T> {
        if !self.bell.0.swap(false, SeqCst) {
            return Poll::Pending;
        }
        self.future.as_mut().poll(&mut Context::from_waker(&Waker::from(self.bell.clone())))
    }

    #[track_caller]
    pub(crate) fn await_wake(&self) {
        eventually("the task is woken", || self.is_woken());
    }

    #[track_caller]
    pub(crate) fn finish(self) -> T {
        finish_all(vec![self]).remove(0)
    }
}

#[track_caller]
pub(crate) fn block_on<T>(future: impl Future<Output = T> + Send) -> T {
    Task::new(future).finish()
}

/// The outcome of a future that must not wait.
#[track_caller]
pub(crate) fn at_once<T>(future: impl Future<Output = T> + Send) -> T {
    let Poll::Ready(outcome) = Task::new(future).poll() else { panic!("it had to wait") };
    outcome
}

/// Runs the tasks side by side on this thread.
#[track_caller]
pub(crate) fn finish_all<T>(tasks: Vec<Task<'_, T>>) -> Vec<T> {
    let mut tasks = Vec::from_iter(tasks.into_iter().map(|task| (Some(task), None)));
    eventually("every task ends", || {
        for (running, outcome) in &mut tasks {
            if let Some(Poll::Ready(value)) = running.as_mut().map(Task::poll) {
                (*running, *outcome) = (None, Some(value));
            }
        }
        tasks.iter().all(|(running, _)| running.is_none())
    });
    tasks.into_iter().filter_map(|(_, outcome)| outcome).collect()
}

#[track_caller]
pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < HANG, "gave up waiting until {what}");
        thread::park_timeout(Duration::from_millis(1));
    }
}

/// Checks that no frame is lost or held, by latching as many pages of a new file.
#[track_caller]
pub(crate) fn has_every_frame(pool: &Pool) {
    let size = (pool.frames() * pool.page_size()) as u64;
    let file = pool.attach("every frame", numapool::store::MemoryStore::with_size(size)).unwrap();
    // An I/O thread may still be at work for a task that was dropped.
    eventually("every frame is free", || {
        (0..file.pages()).map(|page| file.read(page)).collect::<Result<Vec<_>, _>>().is_ok()
    });
}

/// Holds up some calls of a store until it is dropped.
pub(crate) struct Gate(Arc<(Mutex<(bool, usize)>, Condvar)>);

impl Gate {
    /// Any such call on the calling thread fails the test, by failing.
    pub(crate) fn before(spy: &Spy, which: fn(Call) -> bool) -> Self {
        let (gate, own) = (Self(Arc::default()), thread::current().id());
        let shared = gate.0.clone();
        spy.before(move |call| {
            let (mut state, opened) = (shared.0.lock().unwrap(), &shared.1);
            if which(call) && !state.0 {
                if thread::current().id() == own {
                    return Err(std::io::Error::other("a poll called the store"));
                }
                state.1 += 1;
                drop(opened.wait_while(state, |(is_open, _)| !*is_open));
            }
            Ok(())
        });
        gate
    }

    pub(crate) fn held(&self) -> usize {
        self.0.0.lock().unwrap().1
    }

    #[track_caller]
    pub(crate) fn await_calls(&self, count: usize) {
        eventually("the store is called", || self.held() >= count);
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.0.0.lock().unwrap().0 = true;
        self.0.1.notify_all();
    }
}

pub(crate) fn reads(call: Call) -> bool {
    matches!(call, Call::Read(..))
}

pub(crate) fn writes(call: Call) -> bool {
    matches!(call, Call::Write(..))
}
