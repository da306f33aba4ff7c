//! Frames that an I/O thread hands to a task. If the task has gone, dropping them gives them back.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use numapool_descriptor::{Frame, Pin, Reserved};
use numapool_ids::FrameId;

use super::mapping::{Buffers, Victim};

/// Keeps a page that was read for a task in its frame, until the task is next polled.
pub(crate) struct OwnedPin {
    buffers: Arc<Buffers>,
    frame: FrameId,
}

impl Buffers {
    /// Whether a page is pinned only until its task is polled.
    pub(crate) fn has_pins_for_tasks(&self) -> bool {
        self.pinned_for_tasks.load(Relaxed) > 0
    }
}

impl OwnedPin {
    pub(crate) fn new(buffers: &Arc<Buffers>, pin: Pin<'_>) -> Self {
        buffers.pinned_for_tasks.fetch_add(1, Relaxed);
        let frame = std::mem::ManuallyDrop::new(pin).frame().id();
        Self { buffers: buffers.clone(), frame }
    }

    pub(crate) fn frame<'b>(&self, buffers: &'b Buffers) -> Frame<'b> {
        buffers.frame(self.frame)
    }
}

impl Drop for OwnedPin {
    fn drop(&mut self) {
        self.buffers.frame(self.frame).unpin();
        self.buffers.pinned_for_tasks.fetch_sub(1, Relaxed);
    }
}

/// An empty frame that no other miss can take. It has no page yet, so nobody waits for the task.
pub(crate) struct OwnedVictim {
    buffers: Arc<Buffers>,
    /// `None` only once it is used.
    frame: Option<Reserved>,
    usage: u8,
}

impl OwnedVictim {
    pub(crate) fn new(buffers: &Arc<Buffers>, Victim { vacant, usage }: Victim<'_>) -> Self {
        buffers.assign_file(vacant.frame(), None);
        Self { buffers: buffers.clone(), frame: Some(vacant.reserve()), usage }
    }

    pub(crate) fn attach(mut self, buffers: &Buffers) -> Victim<'_> {
        let frame = self.frame.take().expect("it is used once");
        Victim { vacant: frame.attach(&buffers.frames), usage: self.usage }
    }
}

impl Drop for OwnedVictim {
    fn drop(&mut self) {
        if let Some(frame) = self.frame.take() {
            self.buffers.free(frame.attach(&self.buffers.frames));
        }
    }
}
