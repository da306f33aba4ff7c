//! The thread that submits to a ring and reaps from it.

use std::collections::VecDeque;
use std::mem::ManuallyDrop;
use std::time::{Duration, Instant};
use std::{io, ptr, thread};

use io_uring::{opcode, squeue, types};
use rustix::io::Errno;

use super::kernel::{self, Queues};
use super::request::{BELL, Request};
use super::ring::Ring;
use crate::engine::crew::contain;

/// The most requests in flight. A model must be able to fill the ring.
const DEPTH: usize = if cfg!(loom) { 2 } else { 256 };
/// Room for them and for the bell's read, so that neither queue can overflow.
pub(super) const ENTRIES: u32 = DEPTH as u32 + 1;
/// Entries per system call. The device sees nothing of a larger batch until all of it is prepared, and idles meanwhile.
const SUBMIT_BATCH: usize = 2;
/// When so many requests complete together and leave the device idle, their owners are likely to
/// send more. Waking this thread for those would keep the device idle for longer, so it lingers.
const BURST: usize = 4;
const LINGER: Duration = Duration::from_micros(100);
const RETRY_PAUSE: Duration = Duration::from_millis(1);

pub(super) struct Driver<'a> {
    shared: &'a Ring,
    queues: Queues,
    /// The user data of the latest entries, among them all that the kernel has yet to take.
    pushed: VecDeque<u64>,
    bell: types::Fd,
    bell_is_armed: bool,
    /// Where the kernel puts the bell's count. It is freed only once no read is pending (rule 3).
    bell_count: ManuallyDrop<Vec<u8>>,
    in_flight: usize,
}

impl<'a> Driver<'a> {
    pub(super) fn new(shared: &'a Ring) -> io::Result<Self> {
        let (queues, bell) = kernel::set_up(ENTRIES)?;
        Ok(Self {
            shared,
            queues,
            pushed: VecDeque::new(),
            bell: shared.bell.get_or_init(|| bell).descriptor(),
            bell_is_armed: false,
            bell_count: ManuallyDrop::new(vec![0; size_of::<u64>()]),
            in_flight: 0,
        })
    }

    /// Serves until the inbox is closed and everything has completed.
    pub(super) fn run(mut self) {
        match self.serve() {
            Ok(()) => drop(ManuallyDrop::into_inner(self.bell_count)),
            Err(refusal) => self.give_up(refusal),
        }
    }

    fn serve(&mut self) -> io::Result<()> {
        let mut batch = VecDeque::with_capacity(DEPTH);
        while self.shared.take(DEPTH - self.in_flight, &mut batch)
            || self.in_flight + batch.len() > 0
        {
            batch.drain(..).for_each(|request| self.start(request));
            self.arm_bell();
            self.submit_and_wait()?;
            self.shared.stop_listening();
            let before = self.in_flight;
            self.reap();
            if before >= BURST && self.in_flight == 0 {
                self.linger();
            }
        }
        self.shared.wake();
        while self.bell_is_armed {
            self.submit_and_wait()?;
            self.reap();
        }
        Ok(())
    }

    fn linger(&self) {
        let start = Instant::now();
        while !self.shared.has_requests() && start.elapsed() < LINGER {
            thread::yield_now();
        }
    }

    /// Hands the workers all that the kernel has not taken, as when a process enters a sandbox.
    fn give_up(mut self, refusal: io::Error) {
        self.shared.fail(refusal);
        self.forget_taken();
        for user_data in self.pushed.drain(..).filter(|&user_data| user_data != BELL) {
            self.in_flight -= 1;
            // SAFETY: the kernel has not taken the entry, and nothing is submitted again (rule 2).
            self.shared.workers.submit(unsafe { reclaim(user_data) }.into_transfer());
        }
        // The kernel holds the buffers of the rest, so they can only be waited for.
        while self.in_flight > 0 {
            thread::sleep(RETRY_PAUSE);
            self.reap();
        }
    }

    fn start(&mut self, mut request: Box<Request>) {
        if self.queues.untaken() >= SUBMIT_BATCH {
            // What the kernel does not take stays queued for `submit_and_wait`.
            let _ = self.queues.submit(0);
        }
        let entry = request.entry().user_data(Box::into_raw(request).expose_provenance() as u64);
        // SAFETY: the entry now owns the request (rule 2), which keeps its descriptor and buffers valid (rule 1).
        unsafe { self.push(&entry) };
        self.in_flight += 1;
    }

    fn arm_bell(&mut self) {
        if !self.bell_is_armed {
            let (count, length) = (self.bell_count.as_mut_ptr(), self.bell_count.len() as u32);
            // SAFETY: the eventfd outlives this driver, and the count is left alone until the read completes (rule 3).
            unsafe {
                self.push(&opcode::Read::new(self.bell, count, length).build().user_data(BELL))
            };
            self.bell_is_armed = true;
        }
    }

    /// # Safety
    /// As for [`Queues::push`].
    unsafe fn push(&mut self, entry: &squeue::Entry) {
        self.forget_taken();
        self.pushed.push_back(entry.get_user_data());
        // SAFETY: the caller's promise.
        unsafe { self.queues.push(entry) };
    }

    fn forget_taken(&mut self) {
        self.pushed.drain(..self.pushed.len() - self.queues.untaken());
    }

    /// Fails only if trying again cannot help. Entries that were not taken stay queued.
    fn submit_and_wait(&mut self) -> io::Result<()> {
        let outcome = match self.in_flight {
            0 => self.queues.submit(0).and_then(|()| self.idle_once_taken()),
            _ => self.queues.submit(1),
        };
        if let Err(error) = outcome {
            match Errno::from_io_error(&error) {
                Some(Errno::INTR) => {}
                Some(Errno::AGAIN | Errno::BUSY | Errno::NOMEM) => thread::sleep(RETRY_PAUSE),
                _ => return Err(error),
            }
        }
        Ok(())
    }

    fn idle_once_taken(&mut self) -> io::Result<()> {
        if self.queues.untaken() == 0 { self.queues.idle() } else { Ok(()) }
    }

    fn reap(&mut self) {
        for (user_data, result) in self.queues.completions() {
            if user_data == BELL {
                self.bell_is_armed = false;
                continue;
            }
            self.in_flight -= 1;
            // SAFETY: an entry completes once (rule 2).
            let request = unsafe { reclaim(user_data) };
            let (bytes, transfer) = (request.bytes(), request.into_transfer());
            if usize::try_from(result) == Ok(bytes) {
                contain(|| transfer.finish(Ok(bytes)));
            } else if result == -Errno::IO.raw_os_error() {
                // Not tried again: a failing disk is slow to fail, and a second try could hide it.
                contain(|| transfer.finish(Err(Errno::IO.into())));
            } else {
                self.shared.workers.submit(transfer);
            }
        }
    }
}

/// # Safety
/// `user_data` comes from [`Driver::start`], is reclaimed once, and the kernel has no further use for its entry.
unsafe fn reclaim(user_data: u64) -> Box<Request> {
    // SAFETY: `start` made it from a box.
    unsafe { Box::from_raw(ptr::with_exposed_provenance_mut(user_data as usize)) }
}
