//! Keeping a page in the pool without latching it.

mod address;

use std::borrow::Cow;
use std::fmt;

use numapool_descriptor::{Company, Frame, Touch};
use numapool_sync::Deadline;

use crate::access::{Found, Manner};
use crate::{File, FrameHint, Result, Worker, WriteGuard};

/// Keeps a page from being evicted. Unlike a guard it may go to another thread.
#[must_use]
pub struct Pin<'a> {
    file: Cow<'a, File>,
    number: u64,
    /// `None` once the pin has passed to another value.
    frame: Option<FrameHint>,
}

impl File {
    /// Pins a page, which is loaded if need be. It does not wait for a latch.
    pub fn pin(&self, worker: &Worker, number: u64) -> Result<Pin<'_>> {
        let take = |frame, page, by| Frame::pin(frame, page, Touch::Use, by);
        let pin =
            match self.find_or_claim(worker, number, Manner::ordinary(), Deadline::NEVER, take)? {
                Found::Resident(pin) => {
                    pin.map_err(|refusal| self.state.refused(refusal, number))?
                }
                Found::Absent(loading) => self.fill(number, loading)?.into_pin(),
            };
        let frame = Some(FrameHint(pin.frame().id()));
        // An owned pin cannot borrow the frames, so `drop` unpins by id.
        std::mem::forget(pin);
        Ok(Pin { file: Cow::Borrowed(self), number, frame })
    }
}

impl Pin<'_> {
    /// The page's number.
    pub fn page(&self) -> u64 {
        self.number
    }

    /// A hint for finding the page.
    pub fn hint(&self) -> FrameHint {
        self.frame.unwrap_or_default()
    }

    /// Exclusive access, at a moment when this is the page's only pin.
    pub fn write_alone(&self, worker: &Worker) -> Result<WriteGuard<'_>> {
        let deadline = self.file.cache.deadline();
        let outcome = self.file.write_by(
            worker,
            self.number,
            Manner::ordinary(),
            Company::OwnPin,
            deadline,
        )?;
        outcome.map_err(|refusal| self.file.state.refused(refusal, self.number))
    }

    /// The same pin, with a handle on the file in place of a borrow.
    pub fn into_owned(mut self) -> Pin<'static> {
        Pin {
            file: Cow::Owned(File::clone(&self.file)),
            number: self.number,
            frame: self.frame.take(),
        }
    }
}

impl Drop for Pin<'_> {
    fn drop(&mut self) {
        if let Some(frame) = self.frame.and_then(|hint| self.file.cache.frames.get(hint.0)) {
            frame.unpin();
        }
    }
}

impl fmt::Debug for Pin<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pin({:?}, page {})", self.file.name(), self.number)
    }
}
