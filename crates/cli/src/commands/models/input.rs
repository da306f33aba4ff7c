//! Opening traces and scenarios. zstd is unpacked here, because its decoder is written in C.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;

use anyhow::{Context, Result};

/// A file and its length, or standard input for `-`.
pub(super) fn open(path: &Path) -> Result<(Box<dyn Read>, u64)> {
    if path == "-" {
        return Ok((Box::new(io::stdin().lock()), 0));
    }
    let file = File::open(path).with_context(|| format!("cannot open {path:?}"))?;
    let len = file.metadata().map_or(0, |metadata| metadata.len());
    Ok((Box::new(file), len))
}

pub(super) fn without_zstd<'a>(mut bytes: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut head = Vec::new();
    bytes.by_ref().take(4).read_to_end(&mut head)?;
    let is_zstd = matches!(head[..], [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18]);
    let bytes = Cursor::new(head).chain(bytes);
    Ok(if is_zstd { Box::new(Zstd(zstd::Decoder::new(bytes)?)) } else { Box::new(bytes) })
}

/// The decoder's errors, such as "incomplete frame", do not say what they are about.
struct Zstd<R>(R);

impl<R: Read> Read for Zstd<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot unpack the zstd data: {error}"))
        })
    }
}
