//! What can happen to one page. A log record is a list of these, and takes effect whole or not at all.

use std::io::{self, Read};

use crate::node::{self, Key};

pub(crate) enum Change {
    /// The whole page, which can be redone without reading what was there.
    Image(Vec<u8>),
    Put(Key, u64),
    Remove(Key),
}

const IMAGE: u8 = 1;
const PUT: u8 = 2;
const REMOVE: u8 = 3;

impl Change {
    /// The one way in which a page changes, in ordinary running and in recovery.
    pub(crate) fn apply(&self, page: &mut [u8]) {
        match self {
            Self::Image(bytes) => page.copy_from_slice(bytes),
            Self::Put(key, value) => node::put(page, key, *value),
            Self::Remove(key) => node::remove(page, key),
        }
    }

    /// Adds the change of page number `page` to a record.
    pub(crate) fn encode(&self, page: u64, record: &mut Vec<u8>) {
        let (tag, bytes, number) = match self {
            Self::Image(bytes) => (IMAGE, &bytes[..], bytes.len() as u64),
            Self::Put(key, value) => (PUT, &key[..], *value),
            Self::Remove(key) => (REMOVE, &key[..], 0),
        };
        for field in [&[tag][..], &page.to_le_bytes(), &number.to_le_bytes(), bytes] {
            record.extend_from_slice(field);
        }
    }

    /// Takes the next page number and change from a record, for pages of `page_len` bytes.
    pub(crate) fn decode(record: &mut &[u8], page_len: usize) -> io::Result<(u64, Self)> {
        let [tag] = take(record)?;
        let (page, number) = (u64::from_le_bytes(take(record)?), u64::from_le_bytes(take(record)?));
        let change = match tag {
            IMAGE if number == page_len as u64 => {
                let mut bytes = vec![0; page_len];
                record.read_exact(&mut bytes)?;
                Self::Image(bytes)
            }
            PUT => Self::Put(take(record)?, number),
            REMOVE => Self::Remove(take(record)?),
            _ => return Err(io::Error::other("the log is of another format or page size")),
        };
        Ok((page, change))
    }
}

fn take<const N: usize>(record: &mut &[u8]) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    record.read_exact(&mut bytes).map(|()| bytes)
}
