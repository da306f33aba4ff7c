//! A database file as the kernel knows it, whatever becomes of its name.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, SystemTime};

/// A device and an inode number.
pub(crate) type Identity = (u64, u64);

pub(crate) fn identify(path: &Path) -> Option<Identity> {
    fs::metadata(path).ok().map(|status| Stat::from(status).identity)
}

/// An `O_PATH` descriptor: the only kind whose closing leaves the process's POSIX locks alone.
pub(crate) struct Inode(File);

impl Inode {
    /// `None` unless `path` still leads to the file with this identity.
    pub(crate) fn open(path: &Path, identity: Identity) -> Option<Self> {
        let file = File::options().read(true).custom_flags(libc::O_PATH).open(path).ok()?;
        let inode = Self(clear_of_stdio(file.into()).ok()?);
        (inode.stat()?.identity == identity).then_some(inode)
    }

    pub(crate) fn stat(&self) -> Option<Stat> {
        self.0.metadata().ok().map(Stat::from)
    }

    /// Whether its file system is one that only this kernel writes, so that no write shows late.
    pub(crate) fn is_local(&self) -> bool {
        // ext2 to ext4, XFS, Btrfs, tmpfs, F2FS, overlayfs, ZFS and bcachefs.
        const LOCAL: [u32; 8] = [
            0xef53,
            0x5846_5342,
            0x9123_683e,
            0x0102_1994,
            0xf2f5_2010,
            0x794c_7630,
            0x2fc1_2fc1,
            0xca45_1a4e,
        ];
        rustix::fs::fstatfs(&self.0).is_ok_and(|found| LOCAL.contains(&(found.f_type as u32)))
    }

    /// A path that no renaming can lead astray.
    pub(crate) fn path(&self) -> String {
        format!("/proc/self/fd/{}", self.0.as_raw_fd())
    }
}

/// A program that has closed a standard stream may yet read it, or put another file there.
pub(crate) fn clear_of_stdio(descriptor: OwnedFd) -> io::Result<File> {
    let is_standard = descriptor.as_raw_fd() <= libc::STDERR_FILENO;
    Ok(if is_standard { descriptor.try_clone()? } else { descriptor }.into())
}

/// What `stat` says. No program can set the time of change back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stat {
    identity: Identity,
    pub(crate) size: u64,
    pub(crate) links: u64,
    changed: Duration,
    /// For file systems that keep no time of change.
    modified: (i64, i64),
}

impl From<Metadata> for Stat {
    fn from(status: Metadata) -> Self {
        Self {
            identity: (status.dev(), status.ino()),
            size: status.size(),
            links: status.nlink(),
            changed: Duration::new(status.ctime().max(0) as u64, status.ctime_nsec() as u32),
            modified: (status.mtime(), status.mtime_nsec()),
        }
    }
}

impl Stat {
    /// The time since the file last changed.
    pub(crate) fn age(&self) -> Duration {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(self.changed)
    }

    /// Whether any write that begins from now on gives another stat. Files' clocks advance in
    /// ticks of up to 10 ms, or of whole seconds on some file systems.
    pub(crate) fn is_settled(&self) -> bool {
        self.age() > Duration::from_millis(if self.changed.subsec_nanos() == 0 { 3000 } else { 50 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fresh_stat_is_not_settled() {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
        let at = |seconds| {
            let changed = Duration::from_secs(seconds);
            Stat { identity: (0, 0), size: 0, links: 1, changed, modified: (0, 0) }
        };
        assert!(!at(now + 3600).is_settled());
        assert!(at(now - 10).is_settled());
    }
}
