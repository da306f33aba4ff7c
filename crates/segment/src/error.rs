//! What can go wrong, and the check on every system call.

use std::io;
use std::path::{Path, PathBuf};

use numapool_ids::NodeId;

/// Why memory could not be mapped, placed or examined.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its variant")]
pub enum Error {
    #[error("cannot map {0} bytes")]
    Length(usize),
    #[error("the kernel offers no huge pages of {0} bytes")]
    HugePageSize(usize),
    #[error(
        "cannot get {pages} huge page{} of {size} bytes: too few are free, or a cgroup limits them",
        if *pages == 1 { "" } else { "s" }
    )]
    #[non_exhaustive]
    HugePagesShort { size: usize, pages: usize },
    #[error("node {node} has no room for {bytes} bytes")]
    #[non_exhaustive]
    NodeFull { node: NodeId, bytes: usize },
    #[error("no node of {0:?} exists, has memory and is in this process's cpuset")]
    UnusableNodes(Vec<u32>),
    #[error("{call} is not available to this process: {cause}")]
    #[non_exhaustive]
    Forbidden { call: &'static str, cause: io::Error },
    #[error("{call} failed on {bytes} bytes: {cause}")]
    #[non_exhaustive]
    Call { call: &'static str, bytes: usize, cause: io::Error },
    #[error("cannot read {path:?}: {cause}")]
    #[non_exhaustive]
    Read { path: PathBuf, cause: io::Error },
    #[error(
        "the kernel shows the page cache of {0:?} only to its owner or to one who may write it"
    )]
    CacheHidden(PathBuf),
    #[error(
        "this process locks all its memory, and {0} more bytes would exceed RLIMIT_MEMLOCK: \
         raise that limit (`ulimit -l`)"
    )]
    LockLimit(usize),
}

impl Error {
    /// Whether the kernel declined the call or its nodes, and left the memory as it was.
    /// Seccomp filters, cpusets and kernels without NUMA do that.
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::Forbidden { .. } | Self::UnusableNodes(_))
    }

    pub(crate) fn errno(&self) -> Option<i32> {
        match self {
            Self::Forbidden { cause, .. } | Self::Call { cause, .. } => cause.raw_os_error(),
            _ => None,
        }
    }

    pub(crate) fn reading(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Read { path: path.to_owned(), cause }
    }
}

/// Turns the result of a system call on `bytes` bytes into an error if it is -1.
pub(crate) fn check(call: &'static str, bytes: usize, result: impl Into<i64>) -> Result<(), Error> {
    if result.into() != -1 {
        return Ok(());
    }
    let cause = io::Error::last_os_error();
    Err(match cause.raw_os_error() {
        Some(libc::EPERM | libc::EACCES | libc::ENOSYS) => Error::Forbidden { call, cause },
        _ => Error::Call { call, bytes, cause },
    })
}
