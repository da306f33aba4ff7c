//! The settings of a cache, and of each of its files.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use numapool_store::{BoxError, Codec, Engine, Store};

use crate::file::Affinity;
use crate::host::Host;
use crate::wal::Log;

/// How a cache behaves.
#[derive(Clone)]
pub struct Settings {
    pub(super) page_size: usize,
    pub(super) allocator: numapool_allocator::Settings,
    pub(super) frames: numapool_descriptor::Settings,
    pub(super) usage_cap: Option<u8>,
    pub(super) wait_timeout: Duration,
    pub(super) full_timeout: Duration,
    pub(super) transfer_timeout: Duration,
    pub(super) read_time: Option<Duration>,
    pub(super) log: Option<Log>,
    pub(super) engine: Option<Arc<dyn Engine>>,
    pub(super) task_engine: Option<Arc<dyn Engine>>,
    pub(super) host: Arc<dyn Host>,
}

impl Settings {
    /// The defaults, for pages of this many bytes.
    pub fn new(page_size: usize) -> Self {
        Self {
            page_size,
            allocator: numapool_allocator::Settings::default(),
            frames: numapool_descriptor::Settings::new(page_size),
            usage_cap: None,
            wait_timeout: Duration::from_secs(10),
            full_timeout: Duration::from_millis(100),
            transfer_timeout: Duration::from_secs(10),
            read_time: None,
            log: None,
            engine: None,
            task_engine: None,
            host: Arc::new(()),
        }
    }

    /// Replacement and balancing.
    #[must_use]
    pub fn allocator(self, allocator: numapool_allocator::Settings) -> Self {
        Self { allocator, ..self }
    }

    /// Whether hot, read-mostly frames become reader-biased. Default: yes.
    #[must_use]
    pub fn reader_bias(self, on: bool) -> Self {
        let frames = numapool_descriptor::Settings::new(self.page_size);
        Self { frames: if on { frames } else { frames.bias_after(None) }, ..self }
    }

    /// A usage cap and a bias threshold that a model can reach in a step or two.
    #[cfg(loom)]
    #[must_use]
    pub fn toy_scale(self, usage_cap: u8, bias_after: Option<u8>) -> Self {
        Self { usage_cap: Some(usage_cap), frames: self.frames.bias_after(bias_after), ..self }
    }

    /// Takes every transfer in flight for one that hangs, since no time passes in a model.
    #[cfg(loom)]
    #[must_use]
    pub fn suspect_every_transfer(self) -> Self {
        Self { transfer_timeout: Duration::ZERO, ..self }
    }

    /// How long a checkpoint, a truncation or a close waits for others' guards. It is also how long
    /// any call waits for another thread's transfer, which gets at least a second. Default: 10 s.
    #[must_use]
    pub fn wait_timeout(self, wait_timeout: Duration) -> Self {
        Self { wait_timeout, transfer_timeout: wait_timeout.max(Duration::from_secs(1)), ..self }
    }

    /// How long a miss waits for somebody to let go when every frame is pinned. Default: 100 ms.
    #[must_use]
    pub fn full_timeout(self, full_timeout: Duration) -> Self {
        Self { full_timeout, ..self }
    }

    /// How long to take a read to last, for a model. It decides whether victims are worth moving to
    /// idle memory. By default the cache times some of its reads.
    #[must_use]
    pub fn read_time(self, read_time: Duration) -> Self {
        Self { read_time: Some(read_time), ..self }
    }

    /// What makes the log durable up to a position, for files that have no [`Log`] of their own.
    #[must_use]
    pub fn flush_log(
        self,
        flush: impl Fn(u64) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> Self {
        Self { log: Some(Log::new(flush)), ..self }
    }

    /// What carries out reads and writes in flight. Without one, callers do them in turn.
    #[must_use]
    pub fn engine(self, engine: Arc<dyn Engine>) -> Self {
        Self { engine: Some(engine), ..self }
    }

    /// What waits on behalf of async tasks, in a cache that has no [`engine`](Self::engine).
    /// Without either, a poll does the reads and writes that it needs, and so may block.
    #[must_use]
    pub fn task_engine(self, engine: Arc<dyn Engine>) -> Self {
        Self { task_engine: Some(engine), ..self }
    }

    /// Who runs the cache.
    #[must_use]
    pub fn host(self, host: Arc<dyn Host>) -> Self {
        Self { host, ..self }
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Settings");
        fields
            .field("frames", &self.frames)
            .field("allocator", &self.allocator)
            .finish_non_exhaustive()
    }
}

/// How a cache treats one file.
#[derive(Clone, Default)]
pub struct FileSettings {
    pub(super) codec: Option<Arc<dyn Codec>>,
    pub(super) affinity: Affinity,
    pub(super) read_only: bool,
    pub(super) log: Option<Log>,
    pub(super) copies: Option<Arc<dyn Store>>,
    pub(super) reserve_space: bool,
}

impl FileSettings {
    /// Checks each page after it is read, and prepares a copy of it before it is written.
    #[must_use]
    pub fn codec(self, codec: Arc<dyn Codec>) -> Self {
        Self { codec: Some(codec), ..self }
    }

    /// Where its pages should go.
    #[must_use]
    pub fn affinity(self, affinity: Affinity) -> Self {
        Self { affinity, ..self }
    }

    /// The log of its positions, in place of the cache's.
    #[must_use]
    pub fn log(self, log: Log) -> Self {
        Self { log: Some(log), ..self }
    }

    /// Makes a copy of each page durable in `copies` before the page is written, and mends torn pages
    /// from there on opening. The codec must add checksums. A read-only file ignores this.
    #[must_use]
    pub fn double_write(self, copies: Arc<dyn Store>) -> Self {
        Self { copies: Some(copies), ..self }
    }

    /// Has the store [allocate](Store::allocate) the space for new pages when the file grows.
    #[must_use]
    pub fn reserve_space(self, reserve_space: bool) -> Self {
        Self { reserve_space, ..self }
    }

    /// Refuses every change.
    #[must_use]
    pub fn read_only(self, read_only: bool) -> Self {
        Self { read_only, ..self }
    }
}

impl fmt::Debug for FileSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("FileSettings");
        fields
            .field("affinity", &self.affinity)
            .field("read_only", &self.read_only)
            .finish_non_exhaustive()
    }
}
