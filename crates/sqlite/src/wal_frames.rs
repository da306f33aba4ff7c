//! The frames in a WAL file: see "The Write-Ahead Log" in SQLite's file format.

use crate::ffi::{self, Code};
use crate::stock::StockFile;
use crate::version::WalState;

const WAL_HEADER: u64 = 32;
const FRAME_HEADER: u64 = 24;

/// Where a frame, counted from 0, begins in the WAL.
fn frame_offset(frame: u64, page_size: u64) -> u64 {
    WAL_HEADER + frame * (FRAME_HEADER + page_size)
}

/// The frame whose page begins at `offset`.
pub(crate) fn frame_at(offset: u64, page_size: u64) -> Option<u64> {
    let (at, len) = (offset.checked_sub(WAL_HEADER + FRAME_HEADER)?, FRAME_HEADER + page_size);
    at.is_multiple_of(len).then_some(at / len)
}

/// A frame with another salt counts as missing. An index that was copied in can name such frames.
pub(crate) fn read_frame(
    wal: StockFile,
    salt: [u32; 2],
    frame: u64,
    page: &mut [u8],
) -> Result<(), Code> {
    let mut whole = vec![0; FRAME_HEADER as usize + page.len()];
    ffi::check(wal.read(&mut whole, frame_offset(frame, page.len() as u64)))?;
    let (header, stored) = whole.split_at(FRAME_HEADER as usize);
    page.copy_from_slice(stored);
    // After a rollback to a savepoint, SQLite may commit frames whose salt it never filled in.
    let is_ours =
        [salt, [0; 2]].iter().any(|it| header[8..16] == *it.map(u32::to_ne_bytes).as_flattened());
    if is_ours { Ok(()) } else { Err(ffi::IOERR_SHORT_READ) }
}

/// Whether the file has the frames of `state`.
pub(crate) fn has_frames(wal: StockFile, state: WalState) -> Result<bool, Code> {
    let WalState { salt, frames, checksum, page_size, .. } = state;
    let mut header = [0; FRAME_HEADER as usize];
    match wal.read(&mut header, frame_offset(u64::from(frames - 1), page_size.into())) {
        ffi::IOERR_SHORT_READ => return Ok(false),
        code => ffi::check(code)?,
    }
    // The index has the salt as bytes, and the checksum as numbers.
    let expected = [salt.map(u32::to_ne_bytes), checksum.map(u32::to_be_bytes)];
    Ok(header[8..] == *expected.as_flattened().as_flattened())
}
