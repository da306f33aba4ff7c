//! Whole transfers over a store that may do them in parts.

use std::io::{self, ErrorKind, IoSliceMut};

use crate::store::{Store, plausible};

/// Fills `buffers` from `offset` on and returns how many bytes that took: fewer than they hold only at the end of the store.
///
/// It resumes partial and interrupted reads, and leaves the list of buffers as it was given.
#[inline]
pub fn read_fully(
    store: &dyn Store,
    mut buffers: &mut [IoSliceMut<'_>],
    offset: u64,
) -> io::Result<usize> {
    let wanted = buffers.iter().map(|buffer| buffer.len()).sum();
    end_of(offset, wanted)?;
    let mut done = 0;
    let mut filled = 0; // of the first of `buffers`
    while done < wanted {
        while filled >= buffers[0].len() {
            filled -= buffers[0].len();
            buffers = &mut buffers[1..];
        }
        let position = offset + done as u64;
        let (room, result) = if filled > 0 || buffers.len() == 1 {
            let rest = &mut buffers[0][filled..];
            (rest.len(), store.read_at(rest, position))
        } else {
            (wanted - done, store.read_vectored_at(buffers, position))
        };
        match result {
            Ok(0) => break,
            Ok(count) => {
                done += plausible(count, room)?;
                filled += count;
            }
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            // A direct file may refuse the unaligned read that would find its unaligned end.
            Err(error)
                if error.kind() == ErrorKind::InvalidInput
                    && done > 0
                    && store.size().is_ok_and(|size| size <= position) =>
            {
                break;
            }
            Err(error) => return Err(error),
        }
    }
    Ok(done)
}

/// Writes all of `buffer` at `offset`, resuming partial and interrupted writes.
///
/// After an error, any part of it may have been written.
pub fn write_fully(store: &dyn Store, mut buffer: &[u8], offset: u64) -> io::Result<()> {
    let end = end_of(offset, buffer.len())?;
    while !buffer.is_empty() {
        match store.write_at(buffer, end - buffer.len() as u64) {
            Ok(0) => return Err(io::Error::new(ErrorKind::WriteZero, "the store took no bytes")),
            Ok(count) => buffer = &buffer[plausible(count, buffer.len())?..],
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// The offset just after `length` bytes at `offset`.
#[inline]
pub(crate) fn end_of(offset: u64, length: usize) -> io::Result<u64> {
    offset.checked_add(length as u64).ok_or_else(|| {
        let message = format!("{length} bytes at offset {offset} end past the largest offset");
        io::Error::new(ErrorKind::InvalidInput, message)
    })
}
