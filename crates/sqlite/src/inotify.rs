//! The kernel's word that a file was written, which depends on no clock.
//!
//! The kernel merges an event with an equal one before it, so a watch on the file cannot count its
//! writes. With one on its directory too, each write queues two events, and none is merged.

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_int};
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::mem::offset_of;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;

use libc::inotify_event;
use parking_lot::Mutex;

use crate::inode::{Inode, clear_of_stdio};

/// One instance for all files, made on first use, since a user may have only a few.
#[derive(Default)]
pub(crate) struct Inotify {
    queue: Mutex<Option<Queue>>,
    /// The queue's, which is never closed.
    descriptor: OnceLock<c_int>,
}

struct Queue {
    events: File,
    buffer: Vec<u8>,
    watches: Watches,
}

/// The live watches, by their ids.
#[derive(Default)]
struct Watches {
    files: HashMap<c_int, Tally>,
    /// The names whose writes are counted, with their files.
    directories: HashMap<c_int, HashMap<Vec<u8>, c_int>>,
}

/// A file's events since it was last polled.
#[derive(Default)]
struct Tally {
    /// This one is never reset, since two databases may have one WAL after a renaming.
    closes: u64,
    written: bool,
    count: Option<u32>,
    /// Events of the directory that the file's own have yet to follow.
    unpaired: u32,
    directory: Option<c_int>,
    has_moved: bool,
    has_ended: bool,
}

impl Inotify {
    /// `None` if the kernel refuses.
    pub(crate) fn watch(&'static self, inode: &Inode) -> Option<Watch> {
        self.add(inode, libc::IN_MODIFY | libc::IN_ATTRIB | libc::IN_MOVE_SELF)
    }

    /// A watch for [`Watch::closes`] alone, which slows no write.
    pub(crate) fn watch_closes(&'static self, inode: &Inode) -> Option<Watch> {
        self.add(inode, libc::IN_CLOSE_WRITE)
    }

    fn add(&'static self, inode: &Inode, mask: u32) -> Option<Watch> {
        let mut queue = self.queue.lock();
        if queue.is_none() {
            *queue = Queue::new();
        }
        let queue = queue.as_mut()?;
        self.descriptor.get_or_init(|| queue.events.as_raw_fd());
        let id = queue.add(inode.path().as_ref(), mask)?;
        queue.watches.files.entry(id).or_default();
        Some(Watch { inotify: self, id })
    }

    /// Whether every event so far has been read. This takes no lock, so threads ask side by side.
    pub(crate) fn is_drained(&self) -> bool {
        let mut bytes: c_int = 1;
        // SAFETY: this request stores one `int`.
        let ask = |&fd: &c_int| unsafe { libc::ioctl(fd, libc::FIONREAD, &mut bytes) };
        self.descriptor.get().map(ask) == Some(0) && bytes == 0
    }
}

impl Queue {
    fn new() -> Option<Self> {
        // SAFETY: the call takes no pointer, and what it opens has no other owner.
        let events = unsafe {
            let fd = libc::inotify_init1(libc::IN_NONBLOCK | libc::IN_CLOEXEC);
            (fd >= 0).then(|| OwnedFd::from_raw_fd(fd))?
        };
        let events = clear_of_stdio(events).ok()?;
        Some(Self { events, buffer: vec![0; 4096], watches: Watches::default() })
    }

    fn add(&self, path: &Path, mask: u32) -> Option<c_int> {
        let path = CString::new(path.as_os_str().as_bytes()).ok()?;
        // SAFETY: the path is a C string.
        let id = unsafe { libc::inotify_add_watch(self.events.as_raw_fd(), path.as_ptr(), mask) };
        (id >= 0).then_some(id)
    }

    fn remove(&self, id: c_int) {
        // SAFETY: the call takes no pointer.
        unsafe { libc::inotify_rm_watch(self.events.as_raw_fd(), id) };
    }

    fn drain(&mut self) {
        const EVENT: usize = size_of::<inotify_event>();
        const LONGEST_EVENT: usize = EVENT + 256;
        loop {
            let len = match self.events.read(&mut self.buffer) {
                Ok(len) => len,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(_) => return self.watches.suspect_all(),
            };
            let mut rest = &self.buffer[..len];
            while let Some((event, tail)) = rest.split_first_chunk::<EVENT>() {
                let field = |at: usize| u32::from_ne_bytes(std::array::from_fn(|i| event[at + i]));
                let name;
                (name, rest) = tail.split_at(field(offset_of!(inotify_event, len)) as usize);
                let name = CStr::from_bytes_until_nul(name).unwrap_or_default().to_bytes();
                let id = field(offset_of!(inotify_event, wd)) as c_int;
                self.watches.record(id, field(offset_of!(inotify_event, mask)), name);
            }
            if len + LONGEST_EVENT <= self.buffer.len() {
                return;
            }
        }
    }

    fn stop_counting(&mut self, file: c_int) {
        let Watches { files, directories } = &mut self.watches;
        let Some(tally) = files.get_mut(&file) else { return };
        tally.count = None;
        let Some(directory) = tally.directory.take() else { return };
        let Some(names) = directories.get_mut(&directory) else { return };
        names.retain(|_, id| *id != file);
        if names.is_empty() {
            directories.remove(&directory);
            self.remove(directory);
        }
    }
}

impl Watches {
    fn record(&mut self, id: c_int, mask: u32, name: &[u8]) {
        if mask & libc::IN_Q_OVERFLOW != 0 {
            self.suspect_all();
        } else if let Some(names) = self.directories.get(&id) {
            if let Some(tally) = names.get(name).and_then(|file| self.files.get_mut(file)) {
                tally.count = tally.count.and_then(|count| count.checked_add(1));
                tally.unpaired += 1;
            }
            // SQLite writes the WAL's index by a call only to grow it. A backup's index, copied in,
            // would tell of a checkpoint that never wrote this file.
            let indexed = name.strip_suffix(b"-shm").and_then(|name| names.get(name));
            if let Some(tally) = indexed.and_then(|file| self.files.get_mut(file)) {
                (tally.written, tally.count) = (true, None);
            }
        } else if let Some(tally) = self.files.get_mut(&id) {
            tally.written |= mask & libc::IN_MODIFY != 0;
            tally.closes += u64::from(mask & libc::IN_CLOSE_WRITE != 0);
            tally.has_moved |= mask & libc::IN_MOVE_SELF != 0;
            tally.has_ended |= mask & libc::IN_IGNORED != 0;
            // Otherwise it was written under another name, or may have had one for a while.
            if mask == libc::IN_MODIFY && tally.unpaired > 0 {
                tally.unpaired -= 1;
            } else {
                tally.count = None;
            }
        }
    }

    fn suspect_all(&mut self) {
        for tally in self.files.values_mut() {
            (tally.written, tally.count, tally.unpaired) = (true, None, 0);
            tally.closes += 1;
        }
    }
}

pub(crate) struct Watch {
    inotify: &'static Inotify,
    id: c_int,
}

/// What a [`Watch`] has heard since it was last polled.
pub(crate) struct Writes {
    pub(crate) any: bool,
    /// How many calls wrote the file or set its size, if they were counted.
    pub(crate) count: Option<u32>,
}

impl Watch {
    /// `None` once the watch has ended, as it does when the file is deleted.
    pub(crate) fn poll(&self) -> Option<Writes> {
        let mut queue = self.inotify.queue.lock();
        let queue = queue.as_mut()?;
        queue.drain();
        let tally = queue.watches.files.get_mut(&self.id).filter(|tally| !tally.has_ended)?;
        let restart = tally.directory.filter(|_| !tally.has_moved).map(|_| 0);
        let count = std::mem::replace(&mut tally.count, restart);
        Some(Writes { any: std::mem::take(&mut tally.written) || count > Some(0), count })
    }

    /// A count that grows when somebody closes the file who could write it. `is_drained` is a
    /// fresh answer of [`Inotify::is_drained`]. `None` once the watch has ended.
    pub(crate) fn closes(&self, is_drained: bool) -> Option<u64> {
        let mut queue = self.inotify.queue.lock();
        let queue = queue.as_mut()?;
        if !is_drained {
            queue.drain();
        }
        queue.watches.files.get(&self.id).filter(|tally| !tally.has_ended).map(|tally| tally.closes)
    }

    /// Whether the events that have been read leave nothing for a poll to tell.
    pub(crate) fn has_heard_nothing(&self) -> bool {
        let queue = self.inotify.queue.lock();
        let tally = queue.as_ref().and_then(|queue| queue.watches.files.get(&self.id));
        tally.is_some_and(|tally| !tally.written && !tally.has_ended && tally.count <= Some(0))
    }

    /// Counts the writes from now on, if the kernel allows. `path` is the file's.
    pub(crate) fn start_counting(&self, path: &Path) {
        let mut queue = self.inotify.queue.lock();
        if let (Some(queue), Some(parent), Some(name)) =
            (&mut *queue, path.parent(), path.file_name())
            && let Some(directory) = queue.add(parent, libc::IN_MODIFY | libc::IN_ONLYDIR)
        {
            queue.drain();
            let Watches { files, directories } = &mut queue.watches;
            directories.entry(directory).or_default().insert(name.as_bytes().into(), self.id);
            let tally = files.entry(self.id).or_default();
            *tally = Tally {
                count: Some(0),
                unpaired: 0,
                directory: Some(directory),
                has_moved: false,
                ..*tally
            };
        }
    }

    pub(crate) fn stop_counting(&self) {
        self.inotify.queue.lock().iter_mut().for_each(|queue| queue.stop_counting(self.id));
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if let Some(queue) = &mut *self.inotify.queue.lock() {
            queue.stop_counting(self.id);
            if queue.watches.files.remove(&self.id).is_some_and(|tally| !tally.has_ended) {
                queue.remove(self.id);
            }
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

    fn was_written(watch: &Watch) -> Option<bool> {
        watch.poll().map(|writes| writes.any)
    }

    #[test]
    fn writes_are_counted_while_the_file_has_one_name() {
        let folder = tempfile::tempdir().unwrap();
        let [path, link] = ["file", "link"].map(|name| folder.path().join(name));
        let file = File::create(&path).unwrap();
        let inode = Inode::open(&path, identify(&path).unwrap()).unwrap();
        let watch = Box::leak(Box::<Inotify>::default()).watch(&inode).unwrap();
        let count_after = |writes| {
            (0..writes).for_each(|_| file.write_all_at(b"x", 0).unwrap());
            file.set_len(1).unwrap();
            watch.poll().unwrap().count
        };
        assert_eq!(count_after(1), None);
        watch.start_counting(&path);
        assert_eq!([0, 300].map(count_after), [Some(1), Some(301)]);
        std::fs::hard_link(&path, &link).unwrap();
        assert_eq!(count_after(1), None);
        watch.stop_counting();
        assert_eq!(count_after(1), None);
    }

    #[test]
    fn each_watch_hears_once_of_its_own_file() {
        let [(file, watch), (_other, quiet)] = watched();
        file.as_file().write_all_at(b"x", 0).unwrap();
        assert_eq!([&quiet, &watch, &watch].map(was_written), [false, true, false].map(Some));
        drop(file);
        assert_eq!(was_written(&watch), None);
    }

    #[test]
    fn a_write_is_not_lost_with_a_full_queue() {
        let limit = std::fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
        let files = watched::<3>();
        // Only equal neighbours are merged, so two files take turns.
        for turn in (0..limit.trim().parse().unwrap()).map(|turn: usize| turn % 2).chain([2]) {
            files[turn].0.as_file().write_all_at(b"x", 0).unwrap();
        }
        assert_eq!(was_written(&files[2].1), Some(true));
    }
}
