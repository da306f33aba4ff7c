//! Ids that are one small number.

use std::fmt;

macro_rules! number {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[cfg_attr(feature = "serde", derive(serde::Serialize), serde(transparent))]
        pub struct $name(u32);

        impl $name {
            /// The id with this number.
            #[inline]
            pub const fn new(number: u32) -> Self {
                Self(number)
            }

            /// The id of the item at `index` in a list.
            ///
            /// # Panics
            /// If `index` does not fit in 32 bits.
            #[inline]
            pub const fn from_index(index: usize) -> Self {
                assert!(index <= u32::MAX as usize, "an id has 32 bits");
                Self(index as u32)
            }

            /// Its number.
            #[inline]
            pub const fn get(self) -> u32 {
                self.0
            }

            /// Its number, for indexing a list.
            #[inline]
            pub const fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl From<$name> for u32 {
            fn from(id: $name) -> Self {
                id.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

number! {
    /// A NUMA node as the kernel numbers it. These are sparse and need not include 0.
    NodeId
}
number! {
    /// A node's position among the nodes of one pool, counted densely from 0.
    NodeRank
}
number! {
    /// A logical CPU as the kernel numbers it.
    CpuId
}
number! {
    /// A partition of a pool, counted densely from 0.
    PartitionId
}
number! {
    /// A frame's position within its partition.
    Slot
}
number! {
    /// A frame anywhere in a pool: a partition and a slot, packed by the owner of the frames.
    FrameId
}
number! {
    /// A file that is open in a pool.
    FileId
}
