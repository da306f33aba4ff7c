//! The kernel's word that a file was written, which depends on no clock.

use std::collections::HashMap;
use std::ffi::{CString, c_int};
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::mem::offset_of;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use libc::inotify_event;
use parking_lot::Mutex;

use crate::inode::{Inode, clear_of_stdio};

/// One instance for all files, made on first use, since a user may have only a few.
#[derive(Default)]
pub(crate) struct Inotify(Mutex<Option<Queue>>);

struct Queue {
    events: File,
    /// For each live watch, whether its file was written since it was last polled.
    written: HashMap<c_int, bool>,
}

impl Inotify {
    /// `None` if the kernel refuses.
    pub(crate) fn watch(&'static self, inode: &Inode) -> Option<Watch> {
        let mut queue = self.0.lock();
        if queue.is_none() {
            *queue = Queue::new();
        }
        let (Queue { events, written }, path) = (queue.as_mut()?, CString::new(inode.path()).ok()?);
        // SAFETY: the path is a C string.
        let id =
            unsafe { libc::inotify_add_watch(events.as_raw_fd(), path.as_ptr(), libc::IN_MODIFY) };
        (id >= 0).then(|| {
            written.entry(id).or_default();
            Watch { inotify: self, id }
        })
    }
}

impl Queue {
    fn new() -> Option<Self> {
        // SAFETY: the call takes no pointer, and what it opens has no other owner.
        let events = unsafe {
            let fd = libc::inotify_init1(libc::IN_NONBLOCK | libc::IN_CLOEXEC);
            (fd >= 0).then(|| OwnedFd::from_raw_fd(fd))?
        };
        Some(Self { events: clear_of_stdio(events).ok()?, written: HashMap::new() })
    }

    fn drain(&mut self) {
        // The events of a file, unlike those of a folder, carry no name.
        const EVENT: usize = size_of::<inotify_event>();
        let mut buffer = [0; 16 * EVENT];
        loop {
            let len = match self.events.read(&mut buffer) {
                Ok(len) => len,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(_) => return self.suspect_all(),
            };
            for event in buffer[..len].chunks_exact(EVENT) {
                let field = |at: usize| std::array::from_fn(|index| event[at + index]);
                let id = c_int::from_ne_bytes(field(offset_of!(inotify_event, wd)));
                let mask = u32::from_ne_bytes(field(offset_of!(inotify_event, mask)));
                if mask & libc::IN_Q_OVERFLOW != 0 {
                    self.suspect_all();
                } else if mask & libc::IN_IGNORED != 0 {
                    self.written.remove(&id);
                } else if let Some(written) = self.written.get_mut(&id) {
                    *written = true;
                }
            }
            if len < buffer.len() {
                return;
            }
        }
    }

    fn suspect_all(&mut self) {
        self.written.values_mut().for_each(|written| *written = true);
    }
}

pub(crate) struct Watch {
    inotify: &'static Inotify,
    id: c_int,
}

impl Watch {
    /// Whether anybody wrote the file since the last poll. `None` once the watch has ended, as it
    /// does when the file is deleted.
    pub(crate) fn poll(&self) -> Option<bool> {
        let mut queue = self.inotify.0.lock();
        let queue = queue.as_mut()?;
        queue.drain();
        queue.written.get_mut(&self.id).map(std::mem::take)
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if let Some(Queue { events, written }) = &mut *self.inotify.0.lock()
            && written.remove(&self.id).is_some()
        {
            // SAFETY: the call takes no pointer.
            unsafe { libc::inotify_rm_watch(events.as_raw_fd(), self.id) };
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use tempfile::NamedTempFile;

    use super::*;
    use crate::inode::identify;

    fn watched<const N: usize>() -> [(NamedTempFile, Watch); N] {
        let inotify: &Inotify = Box::leak(Box::default());
        std::array::from_fn(|_| {
            let file = NamedTempFile::new().unwrap();
            let inode = Inode::open(file.path(), identify(file.path()).unwrap()).unwrap();
            (file, inotify.watch(&inode).unwrap())
        })
    }

    #[test]
    fn each_watch_hears_once_of_its_own_file() {
        let [(file, watch), (_other, quiet)] = watched();
        file.as_file().write_all_at(b"x", 0).unwrap();
        assert_eq!([&quiet, &watch, &watch].map(Watch::poll), [false, true, false].map(Some));
        drop(file);
        assert_eq!(watch.poll(), None);
    }

    #[test]
    fn a_write_is_not_lost_with_a_full_queue() {
        let limit = std::fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
        let files = watched::<3>();
        // Only equal neighbours are merged, so two files take turns.
        for turn in (0..limit.trim().parse().unwrap()).map(|turn: usize| turn % 2).chain([2]) {
            files[turn].0.as_file().write_all_at(b"x", 0).unwrap();
        }
        assert_eq!(files[2].1.poll(), Some(true));
    }
}
