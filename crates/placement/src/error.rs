//! Why memory cannot be had as asked.

/// What stands in the way of a request. It classifies both errors and [notices](crate::Notice).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(rename_all = "kebab-case"))]
#[non_exhaustive]
pub enum ErrorKind {
    /// The request is past a limit, at odds with itself, or cannot be divided among its nodes.
    Request,
    /// A node is missing, has no memory, or is outside the cpuset or an inherited `--membind`.
    Node,
    /// Huge pages of the kind asked for are not offered, or are too few.
    HugePages,
    /// A node, the machine or the cgroup has too little memory.
    Room,
    /// The kernel will not bind memory for this process.
    Binding,
    /// A system call failed.
    System,
}

/// Why memory cannot be had as asked. The message names the cause and, if there is one, the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// What stood in the way.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl From<numapool_layout::Error> for Error {
    fn from(error: numapool_layout::Error) -> Self {
        Self::new(ErrorKind::Request, error.to_string())
    }
}

impl From<numapool_segment::Error> for Error {
    fn from(error: numapool_segment::Error) -> Self {
        use numapool_segment::Error::{HugePageSize, HugePagesShort, LockLimit, NodeFull};
        let kind = match error {
            HugePageSize(_) | HugePagesShort { .. } => ErrorKind::HugePages,
            NodeFull { .. } | LockLimit(_) => ErrorKind::Room,
            _ => ErrorKind::System,
        };
        Self::new(kind, error.to_string())
    }
}

/// Text that does not spell a size or an option.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not {expected}")]
pub struct ParseError {
    text: String,
    expected: &'static str,
}

impl ParseError {
    pub(crate) fn new(text: &str, expected: &'static str) -> Self {
        Self { text: text.chars().take(60).collect(), expected }
    }
}
