//! The kernel's side of a ring: all that a model replaces.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use io_uring::{IoUring, squeue, types};
use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};
use rustix::io::Errno;

use crate::file::occupy_stdio;

/// Asks whether this process may use io_uring, without the cost of a ring.
pub(super) fn check_allowed() -> io::Result<()> {
    // The kernel checks the permission first, and only then refuses a ring of no entries.
    match IoUring::new(0) {
        Err(error) if Errno::from_io_error(&error) != Some(Errno::INVAL) => Err(error),
        _ => Ok(()),
    }
}

/// A ring that only the calling thread may use, and a bell to wake it.
pub(super) fn set_up(entries: u32) -> io::Result<(Queues, Bell)> {
    let _stdio = occupy_stdio();
    // Completions need not interrupt this thread. Deferring them until it enters the ring would be
    // a little cheaper, and would strand them if a sandbox then forbade that call.
    let ring = IoUring::builder()
        .dontfork()
        .setup_single_issuer()
        .setup_coop_taskrun()
        .build(entries)
        .or_else(|_| IoUring::builder().dontfork().build(entries))?;
    if !ring.params().is_feature_fast_poll() {
        return Err(io::Error::new(io::ErrorKind::Unsupported, "Linux 5.7 or later is needed"));
    }
    // A filter may allow making a ring and forbid using it.
    ring.submit()?;
    Ok((Queues(ring), Bell(eventfd(0, EventfdFlags::CLOEXEC)?)))
}

/// An eventfd: a read of it completes once it has been rung since the last.
pub(super) struct Bell(OwnedFd);

impl Bell {
    pub(super) fn ring(&self) {
        // This could fail or wait only if the counter neared 2^64.
        let _ = rustix::io::write(&self.0, &1_u64.to_ne_bytes());
    }

    pub(super) fn descriptor(&self) -> types::Fd {
        types::Fd(self.0.as_raw_fd())
    }
}

/// The submission and completion queues. The kernel takes entries in order, and only during `submit`.
pub(super) struct Queues(IoUring);

impl Queues {
    /// # Safety
    /// All that `entry` refers to must stay valid for as long as the kernel may take it or work on it.
    pub(super) unsafe fn push(&mut self, entry: &squeue::Entry) {
        // SAFETY: the caller's promise.
        unsafe { self.0.submission().push(entry) }
            .expect("the queue has room for all that can be in flight");
    }

    /// How many of the latest entries the kernel has yet to take.
    pub(super) fn untaken(&mut self) -> usize {
        self.0.submission().len()
    }

    /// Offers the entries, and waits for that many completions. It may take fewer, and return early.
    pub(super) fn submit(&mut self, completions: usize) -> io::Result<()> {
        self.0.submit_and_wait(completions).map(drop)
    }

    /// Waits for a completion without entering the ring. A thread that sleeps in there counts as
    /// waiting for I/O, even if only the bell's read is pending. It may return early.
    pub(super) fn idle(&mut self) -> io::Result<()> {
        // SAFETY: the ring keeps its descriptor open for longer than this call.
        let ring = unsafe { BorrowedFd::borrow_raw(self.0.as_raw_fd()) };
        poll(&mut [PollFd::new(&ring, PollFlags::IN)], None)?;
        Ok(())
    }

    /// The user data and result of each entry that has completed.
    pub(super) fn completions(&mut self) -> impl Iterator<Item = (u64, i32)> {
        self.0.completion().map(|completion| (completion.user_data(), completion.result()))
    }
}
