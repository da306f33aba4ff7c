//! What can go wrong.

use std::path::{Path, PathBuf};
use std::{fmt, io};

/// The sort of failure that an [`Error`] reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file could not be read.
    Io,
    /// The input describes no machine, or is past a limit.
    Invalid,
    /// A thread's CPUs could not be read or set.
    Affinity,
}

/// A failure, with the file and line that caused it where there is one.
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    path: Option<PathBuf>,
    line: Option<usize>,
    message: String,
    cause: Option<io::Error>,
}

impl Error {
    /// The sort of failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The file at fault.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// The line at fault, counted from 1.
    pub fn line(&self) -> Option<usize> {
        self.line
    }

    /// What the operating system said. The error's message includes it.
    pub fn io_error(&self) -> Option<&io::Error> {
        self.cause.as_ref()
    }

    fn new(kind: ErrorKind, message: String, cause: Option<io::Error>) -> Self {
        Self { kind, path: None, line: None, message, cause }
    }

    pub(crate) fn io(path: &Path, cause: io::Error) -> Self {
        Self::new(ErrorKind::Io, "cannot be read".into(), Some(cause)).in_file(path)
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message.into(), None)
    }

    pub(crate) fn affinity(message: impl Into<String>, cause: Option<io::Error>) -> Self {
        Self::new(ErrorKind::Affinity, message.into(), cause)
    }

    pub(crate) fn in_file(self, path: &Path) -> Self {
        Self { path: Some(path.to_owned()), ..self }
    }

    pub(crate) fn on_line(self, line: usize) -> Self {
        Self { line: Some(line), ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.path.as_ref().map(|path| printable(path.as_os_str().as_encoded_bytes()));
        match (path, self.line) {
            (Some(path), Some(line)) => write!(f, "{path}, line {line}: ")?,
            (Some(path), None) => write!(f, "{path}: ")?,
            (None, Some(line)) => write!(f, "line {line}: ")?,
            (None, None) => {}
        }
        f.write_str(&self.message)?;
        self.cause.as_ref().map_or(Ok(()), |cause| write!(f, ": {cause}"))
    }
}

impl std::error::Error for Error {}

/// A piece of the input, short and harmless enough for a message.
pub(crate) fn excerpt(input: &str) -> String {
    match input.char_indices().nth(40) {
        Some((end, _)) => format!("`{}...`", printable(&input[..end])),
        None => format!("`{}`", printable(input)),
    }
}

fn printable(text: impl AsRef<[u8]>) -> String {
    let mut shown = String::new();
    for chunk in text.as_ref().utf8_chunks() {
        for c in chunk.valid().chars() {
            if c.is_control() { shown.extend(c.escape_default()) } else { shown.push(c) }
        }
        shown.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    shown
}
