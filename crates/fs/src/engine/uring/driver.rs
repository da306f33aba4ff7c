//! The thread that submits to a ring and reaps from it.

use std::collections::VecDeque;
use std::mem::ManuallyDrop;
use std::os::fd::AsRawFd;
use std::time::Duration;
use std::{io, ptr, thread};

use io_uring::{IoUring, opcode, squeue, types};
use rustix::event::{EventfdFlags, eventfd};
use rustix::io::Errno;

use super::Ring;
use super::request::Request;
use crate::engine::crew::contain;

/// The most requests in flight.
const DEPTH: usize = 256;
/// Room for them and for the bell's read, so that neither queue can overflow.
const ENTRIES: u32 = DEPTH as u32 + 1;
/// The user data of the bell's read. Any other is a request's address.
const BELL: u64 = 0;
/// Entries per system call. The device sees nothing of a larger batch until all of it is prepared, and idles meanwhile.
const SUBMIT_BATCH: usize = 2;
const RETRY_PAUSE: Duration = Duration::from_millis(1);

/// Asks whether this process may use io_uring, without the cost of a ring.
pub(super) fn check_allowed() -> io::Result<()> {
    // The kernel checks the permission first, and only then refuses a ring of no entries.
    match IoUring::new(0) {
        Err(error) if Errno::from_io_error(&error) != Some(Errno::INVAL) => Err(error),
        _ => Ok(()),
    }
}

pub(super) struct Driver<'a> {
    shared: &'a Ring,
    ring: IoUring,
    bell: types::Fd,
    bell_is_armed: bool,
    /// Where the kernel puts the bell's count. It is freed only once no read is pending (rule 3).
    bell_count: ManuallyDrop<Vec<u8>>,
    in_flight: usize,
}

impl<'a> Driver<'a> {
    pub(super) fn new(shared: &'a Ring) -> io::Result<Self> {
        // From Linux 6.1 on, completions can wait for this thread to ask instead of interrupting it.
        let ring = IoUring::builder()
            .dontfork()
            .setup_single_issuer()
            .setup_defer_taskrun()
            .build(ENTRIES)
            .or_else(|_| IoUring::builder().dontfork().build(ENTRIES))?;
        if !ring.params().is_feature_fast_poll() {
            return Err(io::Error::new(io::ErrorKind::Unsupported, "Linux 5.7 or later is needed"));
        }
        // A filter may allow making a ring and forbid using it.
        ring.submit()?;
        let bell = eventfd(0, EventfdFlags::CLOEXEC)?;
        let bell = types::Fd(shared.bell.get_or_init(|| bell).as_raw_fd());
        let bell_count = ManuallyDrop::new(vec![0; size_of::<u64>()]);
        Ok(Self { shared, ring, bell, bell_is_armed: false, bell_count, in_flight: 0 })
    }

    /// Serves until the inbox is closed and everything has completed.
    pub(super) fn run(mut self) {
        let mut batch = VecDeque::with_capacity(DEPTH);
        while self.shared.take(DEPTH - self.in_flight, &mut batch)
            || self.in_flight + batch.len() > 0
        {
            batch.drain(..).for_each(|request| self.start(request));
            self.arm_bell();
            self.submit_and_wait();
            self.shared.stop_listening();
            self.reap();
        }
        self.shared.wake();
        while self.bell_is_armed {
            self.submit_and_wait();
            self.reap();
        }
        drop(ManuallyDrop::into_inner(self.bell_count));
    }

    fn start(&mut self, mut request: Box<Request>) {
        if self.ring.submission().len() >= SUBMIT_BATCH {
            // What the kernel does not take stays queued for `submit_and_wait`.
            let _ = self.ring.submit();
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
    /// All that `entry` refers to must stay valid until it completes.
    unsafe fn push(&mut self, entry: &squeue::Entry) {
        // SAFETY: the caller's promise.
        unsafe { self.ring.submission().push(entry) }
            .expect("the queue has room for all that can be in flight");
    }

    fn submit_and_wait(&mut self) {
        // The kernel is short of memory. Giving up is no option while it holds buffers,
        // and the entries that it did not take stay queued for the next call.
        if self
            .ring
            .submit_and_wait(1)
            .is_err_and(|error| error.kind() != io::ErrorKind::Interrupted)
        {
            thread::sleep(RETRY_PAUSE);
        }
    }

    fn reap(&mut self) {
        for completion in self.ring.completion() {
            if completion.user_data() == BELL {
                self.bell_is_armed = false;
                continue;
            }
            self.in_flight -= 1;
            let address =
                ptr::with_exposed_provenance_mut::<Request>(completion.user_data() as usize);
            // SAFETY: `start` made this user data from a box, and an entry completes once (rule 2).
            let request = unsafe { Box::from_raw(address) };
            let (bytes, transfer) = (request.bytes(), request.into_transfer());
            if usize::try_from(completion.result()) == Ok(bytes) {
                contain(|| transfer.finish(Ok(bytes)));
            } else if completion.result() == -Errno::IO.raw_os_error() {
                // Not tried again: a failing disk is slow to fail, and a second try could hide it.
                contain(|| transfer.finish(Err(Errno::IO.into())));
            } else {
                self.shared.workers.submit(transfer);
            }
        }
    }
}
