//! One test of a `guest` target.

use std::fmt;
use std::path::PathBuf;

use super::shape::Shape;

pub(super) struct Test {
    /// The folder of the crate that it belongs to.
    pub(super) owner: String,
    pub(super) program: PathBuf,
    pub(super) name: String,
}

impl Test {
    pub(super) fn needs(&self, shape: &Shape) -> bool {
        self.name.split("::").next() == Some(shape.name)
    }
}

impl fmt::Display for Test {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.owner, self.name)
    }
}
