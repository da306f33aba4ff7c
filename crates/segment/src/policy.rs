//! Telling the kernel which nodes to use.

use std::ffi::{c_int, c_uint, c_ulong};
use std::ops::Range;
use std::slice;

use numapool_ids::NodeId;

use crate::error::{Error, check};
use crate::mapping::Mapping;

/// No kernel can be built for more.
const MAX_NODES: usize = 1024;
const WORD_BITS: usize = c_ulong::BITS as usize;

const MPOL_MF_STRICT: c_uint = 1;
const MPOL_MF_MOVE: c_uint = 2;

/// Where the kernel puts the pages that it allocates from now on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Policy<'a> {
    /// On this node alone. Ordinary pages past the node's room summon the OOM killer:
    /// [`Segment::place`](crate::Segment::place) binds without that risk.
    Bind(NodeId),
    /// On this node while it has free pages, then on others.
    Prefer(NodeId),
    /// On these nodes in turn. The kernel skips those that the process cannot use.
    Interleave(&'a [NodeId]),
}

impl Policy<'_> {
    pub(crate) fn apply(self, mapping: &Mapping, range: &Range<usize>) -> Result<(), Error> {
        let mode = match self {
            Self::Bind(_) => libc::MPOL_BIND,
            Self::Prefer(_) => libc::MPOL_PREFERRED,
            Self::Interleave(_) => libc::MPOL_INTERLEAVE,
        };
        self.mbind(mapping, range, mode, 0)
    }

    /// Binds the range to this policy's nodes, and tells whether its pages are all there already.
    pub(crate) fn is_obeyed(self, mapping: &Mapping, range: &Range<usize>) -> Result<bool, Error> {
        self.bind(mapping, range, MPOL_MF_STRICT)
    }

    /// Binds the range to this policy's nodes, and tells whether its pages could all be moved there.
    pub(crate) fn gather(self, mapping: &Mapping, range: &Range<usize>) -> Result<bool, Error> {
        self.bind(mapping, range, MPOL_MF_MOVE | MPOL_MF_STRICT)
    }

    fn bind(self, mapping: &Mapping, range: &Range<usize>, flags: c_uint) -> Result<bool, Error> {
        match self.mbind(mapping, range, libc::MPOL_BIND, flags) {
            Err(error) if matches!(error.errno(), Some(libc::EIO | libc::ENOMEM)) => Ok(false),
            result => result.map(|()| true),
        }
    }

    fn mbind(
        self,
        mapping: &Mapping,
        range: &Range<usize>,
        mode: c_int,
        flags: c_uint,
    ) -> Result<(), Error> {
        let nodes = match &self {
            Self::Bind(node) | Self::Prefer(node) => slice::from_ref(node),
            Self::Interleave(nodes) => nodes,
        };
        let unusable = || Error::UnusableNodes(nodes.iter().map(|node| node.get()).collect());
        let mut mask = [0 as c_ulong; MAX_NODES / WORD_BITS];
        for node in nodes {
            *mask.get_mut(node.index() / WORD_BITS).ok_or_else(unusable)? |=
                1 << (node.index() % WORD_BITS);
        }
        // The kernel reads one bit fewer than it is told to.
        let max_node = MAX_NODES + 1;
        let (start, len) = (mapping.at(range.start), range.end.min(mapping.len()) - range.start);
        // SAFETY: the mapping is ours, moving pages keeps their bytes, and the mask has
        // `MAX_NODES` bits.
        let result = unsafe {
            libc::syscall(libc::SYS_mbind, start, len, mode as c_ulong, &mask, max_node, flags)
        };
        check("mbind", len, result)
            .map_err(|error| if error.errno() == Some(libc::EINVAL) { unusable() } else { error })
    }
}
