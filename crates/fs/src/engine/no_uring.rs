//! Rings in a build without io_uring: there can be none.

use std::io;
use std::sync::Arc;

use numapool_store::Transfer;

use super::workers::Workers;

pub(super) enum Rings {}

impl Rings {
    pub(super) fn try_out() -> io::Result<()> {
        Self::new(&[]).map(drop)
    }

    pub(super) fn new(_workers: &[Arc<Workers>]) -> io::Result<Self> {
        Err(io::Error::new(
            io::ErrorKind::Unsupported,
            "numapool-fs was built without its io-uring feature",
        ))
    }

    pub(super) fn submit(&self, _node: usize, _transfer: Box<dyn Transfer>) {
        match *self {}
    }

    pub(super) fn failure(&self) -> Option<&io::Error> {
        match *self {}
    }

    pub(super) fn close(&self) {
        match *self {}
    }
}
