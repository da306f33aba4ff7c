//! The one place where bytes become text: bounded, and with numbered lines.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use crate::error::{Error, excerpt};

/// Room for the distance table of 1,024 nodes in UTF-16.
const MAX_BYTES: usize = 16 << 20;

/// A file's contents, which lends its name and line numbers to errors.
pub(crate) struct Text {
    path: PathBuf,
    contents: String,
}

impl Text {
    /// The file at `path`, or `None` if there is none.
    pub(crate) fn open(path: PathBuf) -> Result<Option<Self>, Error> {
        match fs::metadata(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(Error::io(&path, cause)),
            // Opening a named pipe would wait for ever.
            Ok(entry) if !entry.is_file() => {
                Err(Error::invalid("is not a regular file").in_file(&path))
            }
            Ok(_) => {
                let file = File::open(&path).map_err(|cause| Error::io(&path, cause))?;
                Self::read(file, path).map(Some)
            }
        }
    }

    pub(crate) fn read(reader: impl Read, path: PathBuf) -> Result<Self, Error> {
        let mut bytes = Vec::with_capacity(4096);
        let mut bounded = reader.take(MAX_BYTES as u64 + 1);
        bounded.read_to_end(&mut bytes).map_err(|cause| Error::io(&path, cause))?;
        check_size(&bytes).map_err(|error| error.in_file(&path))?;
        Ok(Self { path, contents: normalise(&encoding_rs::UTF_8.decode(&bytes).0) })
    }

    pub(crate) fn contents(&self) -> &str {
        &self.contents
    }

    /// Parses a file that holds one value on one line.
    pub(crate) fn value<T>(
        &self,
        parse: impl FnOnce(&str) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut lines = self.lines().filter(|(_, line)| !line.is_empty());
        let (at, value) = lines.next().unwrap_or((1, ""));
        if let Some((at, extra)) = lines.next() {
            let message = format!("{} follows the file's one value", excerpt(extra));
            return Err(self.blame(Error::invalid(message), at));
        }
        parse(value).map_err(|error| self.blame(error, at))
    }

    /// Parses what follows `key:`, which may itself follow other words, as in `Node 0 MemFree:`.
    pub(crate) fn field<T>(
        &self,
        key: &str,
        parse: impl FnOnce(&str) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        let found = self.lines().find_map(|(at, line)| {
            let (name, value) = line.split_once(':')?;
            (name.split_whitespace().next_back() == Some(key)).then_some((at, value))
        });
        found.map(|(at, value)| parse(value.trim()).map_err(|e| self.blame(e, at))).transpose()
    }

    pub(crate) fn blame(&self, error: Error, line: usize) -> Error {
        error.in_file(&self.path).on_line(line)
    }

    fn lines(&self) -> impl Iterator<Item = (usize, &str)> {
        (1..).zip(self.contents.lines().map(str::trim))
    }
}

/// Parses the one value in the file `name`, if there is such a file.
pub(crate) fn value<T>(
    folder: &Path,
    name: &str,
    parse: impl FnOnce(&str) -> Result<T, Error>,
) -> Result<Option<T>, Error> {
    Text::open(folder.join(name))?.map(|file| file.value(parse)).transpose()
}

pub(crate) fn check_size(bytes: &[u8]) -> Result<(), Error> {
    if bytes.len() <= MAX_BYTES {
        return Ok(());
    }
    let line = 1 + bytes[..MAX_BYTES].iter().filter(|&&byte| byte == b'\n').count();
    let message = format!("the input is longer than the limit of {} MiB", MAX_BYTES >> 20);
    Err(Error::invalid(message).on_line(line))
}

/// A whole number in plain decimal digits.
pub(crate) fn number(word: &str) -> Result<u64, Error> {
    if word.is_empty() || !word.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(Error::invalid(format!("expected a whole number, found {}", excerpt(word))));
    }
    word.parse().map_err(|_| too_large(word))
}

/// A number of units of `1 << shift` bytes, in bytes.
pub(crate) fn bytes(word: &str, shift: u32) -> Result<u64, Error> {
    number(word)?.checked_mul(1 << shift).ok_or_else(|| too_large(word))
}

pub(crate) fn distance(word: &str) -> Result<u32, Error> {
    number(word)?.try_into().map_err(|_| too_large(word))
}

fn too_large(word: &str) -> Error {
    Error::invalid(format!("{} is too large", excerpt(word)))
}

/// Ends every line with a line feed, and drops what cannot be seen.
pub(crate) fn normalise(text: &str) -> String {
    // A second conversion to Windows line ends doubles the carriage return.
    let text = text.replace("\r\r\n", "\n").replace("\r\n", "\n");
    let visible = text.chars().filter(|c| !matches!(c, '\0' | '\x1a' | '\u{200b}' | '\u{feff}'));
    visible.map(|c| if c == '\r' { '\n' } else { c }).collect()
}
