//! How one file is opened.

use std::fmt;
use std::sync::Arc;

use numapool_cache::FileSettings;
use numapool_store::Crc32c;

use crate::shared::Shared;
use crate::{Codec, NodeId, Result};

/// Where pages should go when they are loaded. A page that is in the pool does not move.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Affinity {
    /// Home, while only one node uses the file and it fits there. Otherwise balanced.
    #[default]
    Auto,
    /// Wherever the balancer says.
    Balanced,
    /// To the node of the thread that asks.
    Local,
    /// To this node.
    Node(NodeId),
    /// Evenly over all nodes.
    Spread,
}

impl Affinity {
    pub(crate) fn in_pool(self, pool: &Shared) -> Result<numapool_cache::Affinity> {
        use numapool_cache::Affinity as Ranked;
        Ok(match self {
            Self::Auto => Ranked::Auto,
            Self::Balanced => Ranked::Balanced,
            Self::Local => Ranked::Local,
            Self::Node(node) => Ranked::Node(pool.rank_of(node)?),
            Self::Spread => Ranked::Spread,
        })
    }
}

#[derive(Clone, Default)]
enum Coding {
    #[default]
    Plain,
    Checksums,
    Custom(Arc<dyn Codec>),
}

/// How a file is opened. A file does not record its options: give the same codec every time.
#[derive(Clone, Default)]
#[must_use]
pub struct FileOptions {
    coding: Coding,
    affinity: Affinity,
    pub(crate) direct: bool,
    pub(crate) read_only: bool,
}

impl FileOptions {
    /// Buffered, writable, without checksums.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps a CRC32C of each page and its number in the page's last 8 bytes, which guards then
    /// leave out. A torn, flipped or misplaced page is an error.
    ///
    /// A file has one codec, so `true` replaces a custom one. `false` leaves it.
    pub fn checksums(self, on: bool) -> Self {
        let coding = match self.coding {
            _ if on => Coding::Checksums,
            Coding::Checksums => Coding::Plain,
            other => other,
        };
        Self { coding, ..self }
    }

    /// Checks each page after it is read, and prepares a copy of it before it is written.
    pub fn codec(self, codec: impl Codec) -> Self {
        Self { coding: Coding::Custom(Arc::new(codec)), ..self }
    }

    /// Where its pages should go.
    pub fn affinity(self, affinity: Affinity) -> Self {
        Self { affinity, ..self }
    }

    /// Bypasses the kernel's page cache. Opening fails where the file system refuses that.
    pub fn direct(self, direct: bool) -> Self {
        Self { direct, ..self }
    }

    /// Refuses every change, and shares the file with other readers.
    pub fn read_only(self, read_only: bool) -> Self {
        Self { read_only, ..self }
    }

    pub(crate) fn settings(&self, pool: &Shared) -> Result<FileSettings> {
        let settings = FileSettings::default()
            .affinity(self.affinity.in_pool(pool)?)
            .read_only(self.read_only);
        Ok(match &self.coding {
            Coding::Plain => settings,
            Coding::Checksums => settings.codec(Arc::new(Crc32c)),
            Coding::Custom(codec) => settings.codec(codec.clone()),
        })
    }

    /// Whether a file that is open with these options may be handed out for `other`.
    pub(crate) fn agrees_with(&self, other: &Self) -> bool {
        let same_coding = match (&self.coding, &other.coding) {
            (Coding::Plain, Coding::Plain) | (Coding::Checksums, Coding::Checksums) => true,
            (Coding::Custom(ours), Coding::Custom(theirs)) => Arc::ptr_eq(ours, theirs),
            _ => false,
        };
        same_coding && self.direct == other.direct && self.read_only == other.read_only
    }
}

impl fmt::Debug for FileOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let codec = match self.coding {
            Coding::Plain => "none",
            Coding::Checksums => "checksums",
            Coding::Custom(_) => "custom",
        };
        let mut fields = f.debug_struct("FileOptions");
        fields.field("codec", &codec).field("affinity", &self.affinity);
        fields.field("direct", &self.direct).field("read_only", &self.read_only).finish()
    }
}
