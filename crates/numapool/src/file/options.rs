//! How one file is opened.

use std::any::TypeId;
use std::fmt;
use std::sync::Arc;

use numapool_cache::FileSettings;
use numapool_store::Crc32c;

use crate::inner::PoolInner;
use crate::{Codec, Error, ErrorKind, Log, NodeId, Result, Store};

/// Where pages should go when they are loaded. Under `Local`, `Node` and `Spread` they stay there.
/// Under the others they may move to the threads that use them.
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
    pub(crate) fn in_pool(self, pool: &PoolInner) -> Result<numapool_cache::Affinity> {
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

/// What opening does about the format that a file was made with: its page size, checksums and codec.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum FormatCheck {
    /// Refuses a file that is known to have another format. A file that is still empty records this one.
    #[default]
    Enforce,
    /// Checks and records nothing, as for a tool that reads any file as raw pages.
    Skip,
    /// Checks nothing and records this format, as after a file was converted or a codec renamed.
    Replace,
}

/// How a file is opened.
#[derive(Clone, Default)]
#[must_use]
pub struct FileOptions {
    pub(super) checksums: bool,
    /// More than one is an error.
    pub(super) codecs: Vec<Arc<dyn Codec>>,
    pub(crate) format_check: FormatCheck,
    affinity: Affinity,
    pub(crate) direct: bool,
    pub(crate) read_only: bool,
    log: Option<Log>,
    double_write: bool,
    /// In place of a file beside the data.
    copies: Option<Arc<dyn Store>>,
    reserve_space: bool,
}

impl FileOptions {
    /// Buffered, writable, without checksums.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps a CRC32C of each page and its number in the page's last 8 bytes, which guards then
    /// leave out. A torn, flipped or misplaced page is an error.
    ///
    /// With a [`codec`](Self::codec) as well, the checksum is added first and the codec gets the result.
    pub fn checksums(self, checksums: bool) -> Self {
        Self { checksums, ..self }
    }

    /// Checks each page after it is read, and prepares a copy of it before it is written.
    /// A file has one codec beside its checksums, so opening fails if it is given two.
    pub fn codec<C: Codec>(mut self, codec: C) -> Self {
        if TypeId::of::<C>() == TypeId::of::<Crc32c>() {
            return self.checksums(true);
        }
        self.codecs.push(Arc::new(codec));
        self
    }

    /// Whether to refuse a file that was made with another page size, checksums or codec.
    pub fn format_check(self, format_check: FormatCheck) -> Self {
        Self { format_check, ..self }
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

    /// Gives the file a log of its own, in place of the builder's [`flush_log`](crate::Builder::flush_log).
    /// Give clones of one [`Log`] to the files that share it.
    pub fn log(self, log: Log) -> Self {
        Self { log: Some(log), ..self }
    }

    /// Mends torn pages, so that your log needs no full-page images. It needs [`checksums`](Self::checksums).
    ///
    /// Before a page is written, a copy of it is made durable in a file beside the data, whose name
    /// ends in `.doublewrite`. Opening for writing with this option restores each page that fails
    /// its checksum from its newest copy. Every page is written twice, and write-back has to sync.
    pub fn double_write(self, double_write: bool) -> Self {
        Self { double_write, ..self }
    }

    /// As [`double_write`](Self::double_write), with the copies in `copies`. An attached store needs
    /// this. Give a file the same one each time that you open it. A store that holds the copies of
    /// another open file is refused.
    pub fn double_write_to(self, copies: impl Store) -> Self {
        Self { double_write: true, copies: Some(Arc::new(copies)), ..self }
    }

    /// Reserves disk space when the file grows. A full disk then fails [`extend`](crate::PageFile::extend),
    /// and not a later write-back. Growing fails on a file system that cannot reserve space.
    pub fn reserve_space(self, reserve_space: bool) -> Self {
        Self { reserve_space, ..self }
    }

    pub(super) fn needs_file_for_copies(&self) -> bool {
        self.double_write && self.copies.is_none() && !self.read_only
    }

    pub(super) fn settings_for_attaching(&self, pool: &PoolInner) -> Result<FileSettings> {
        if self.needs_file_for_copies() {
            let message =
                "an attached store needs a second store for its copies; use `double_write_to`";
            return Err(Error::new(ErrorKind::Config, message));
        }
        self.settings(pool)
    }

    pub(super) fn settings(&self, pool: &PoolInner) -> Result<FileSettings> {
        if self.codecs.len() > 1 {
            let message = "a file has one codec beside its checksums, and two were given";
            return Err(Error::new(ErrorKind::Config, message));
        }
        if self.double_write && !self.checksums {
            return Err(Error::new(
                ErrorKind::Config,
                "double-write needs checksums to tell which pages are torn",
            ));
        }
        let settings = FileSettings::default()
            .reserve_space(self.reserve_space)
            .affinity(self.affinity.in_pool(pool)?)
            .read_only(self.read_only);
        let settings = self.log.clone().into_iter().fold(settings, FileSettings::log);
        let copies = self.copies.clone().filter(|_| self.double_write);
        let settings = copies.into_iter().fold(settings, FileSettings::double_write);
        Ok(self.whole_codec().into_iter().fold(settings, FileSettings::codec))
    }

    /// The codec and the checksums as one.
    pub(crate) fn whole_codec(&self) -> Option<Arc<dyn Codec>> {
        match (self.codecs.first().cloned(), self.checksums) {
            (Some(codec), true) => Some(Crc32c::inside(codec)),
            (None, true) => Some(Arc::new(Crc32c)),
            (codec, false) => codec,
        }
    }

    /// Whether a file that is open with these options may be handed out for `other`.
    pub(crate) fn agrees_with(&self, other: &Self) -> bool {
        let compared = |options: &Self| {
            let codec = options.codecs.first().map(|codec| Arc::as_ptr(codec).addr());
            let copies = options.copies.as_ref().map(|copies| Arc::as_ptr(copies).addr());
            let Self { checksums, direct, read_only, double_write, reserve_space, .. } = *options;
            (
                codec,
                copies,
                options.log.clone(),
                [checksums, direct, read_only, double_write, reserve_space],
            )
        };
        compared(self) == compared(other)
    }
}

impl fmt::Debug for FileOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let codec = self.codecs.first().map(|codec| codec.name().unwrap_or("unnamed"));
        let mut fields = f.debug_struct("FileOptions");
        fields.field("checksums", &self.checksums).field("codec", &codec);
        fields.field("affinity", &self.affinity).field("format_check", &self.format_check);
        fields.field("log", &self.log).field("double_write", &self.double_write);
        fields.field("reserve_space", &self.reserve_space);
        fields.field("direct", &self.direct).field("read_only", &self.read_only).finish()
    }
}
