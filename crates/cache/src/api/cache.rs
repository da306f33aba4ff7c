//! The cache's handle.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use numapool_allocator::Allocator;
use numapool_ids::{NodeRank, PartitionId};
use numapool_store::{Store, call_store};
use numapool_sync::Mutex;

use super::file::File;
use super::fillable::FillableFile;
use super::parts::{FileInCache, Layers};
use super::ring::Ring;
use super::settings::{FileSettings, Settings};
use crate::buffers::{Buffers, FrameStats, Memory};
use crate::error::Result;
use crate::file::{Affinity, CopyStores, FileTable, NewFile, Storage, StorageSettings};
use crate::flush::Flusher;
use crate::follow::Follower;
use crate::maintenance::{BackgroundWriter, Checkpoint, Maintainer};
use crate::miss::{Loader, RingFrames, RingKind};
use crate::task::Helpers;
use crate::wal::{FileWal, Log, Lsn};
use crate::worker::{Counts, Worker, WorkerGroup, Workers};

/// A file's double-write copies start again, at the cost of a sync, once they are so many pools'
/// worth or so many bytes.
const POOLS_OF_COPIES: usize = 4;
const MAX_BYTES_OF_COPIES: usize = 128 << 20;

/// Page frames in front of any number of stores.
pub struct Cache {
    pub(super) layers: Arc<Layers>,
    workers: Arc<Workers>,
    log: Option<Log>,
    copy_stores: CopyStores,
    transfer_timeout: Duration,
    pub(super) resizing: Mutex<()>,
    /// The counts from which the estimates run, while they do.
    pub(super) estimating_since: Mutex<Option<Counts>>,
}

impl Cache {
    /// An empty cache.
    pub fn new(settings: Settings, memory: Memory) -> Result<Arc<Self>> {
        let Settings { engine, host, full_timeout, wait_timeout, transfer_timeout, log, .. } =
            settings;
        let workers = Arc::new(Workers::new(memory.nodes(), host.clone()));
        let distances = memory.distances().to_vec();
        let buffers = Arc::new(Buffers::new(
            memory,
            settings.frames,
            &settings.allocator,
            settings.usage_cap,
        )?);
        let follower = Follower::new(buffers.clone(), host.clone(), &distances);
        let helpers = Arc::new(Helpers::new(engine.clone().or(settings.task_engine)));
        let flusher =
            Arc::new(Flusher { buffers: buffers.clone(), workers: workers.clone(), engine, host });
        let loader = Loader {
            buffers: buffers.clone(),
            flusher: flusher.clone(),
            follower,
            read_time: settings.read_time,
            helpers,
            full_timeout,
            wait_timeout,
        };
        let files = FileTable::new(buffers.nodes(), buffers.frame_count(), transfer_timeout);
        let maintainer = Arc::new(Maintainer { files, buffers, flusher, wait_timeout });
        let layers = Arc::new(Layers { loader: Arc::new(loader), maintainer, scans: 0.into() });
        Ok(Arc::new(Self {
            layers,
            workers,
            log,
            copy_stores: CopyStores::default(),
            transfer_timeout,
            resizing: Mutex::default(),
            estimating_since: Mutex::default(),
        }))
    }

    /// A record for a thread that is at home on `node`.
    pub fn worker(&self, node: NodeRank) -> Result<Worker> {
        self.workers.take(node, &self.buffers().frames)
    }

    /// Puts the cache in front of `store`. `name` is for errors and statistics, and tells that a
    /// store without an identity [is reopened](File::mark_recovered). The file stays open until it
    /// or the cache is closed.
    pub fn open(
        &self,
        name: impl Into<PathBuf>,
        store: impl Store,
        settings: FileSettings,
    ) -> Result<File> {
        let name = name.into();
        let FileSettings { codec, affinity, read_only, log, copies, reserve_space } = settings;
        let (page_size, timeout) = (self.page_size(), self.transfer_timeout);
        let most_frames: usize =
            self.buffers().partitions().map(|(_, it)| it.capacity() as usize).sum();
        let capacity =
            (most_frames * page_size).saturating_mul(POOLS_OF_COPIES).min(MAX_BYTES_OF_COPIES);
        let copies = copies.filter(|_| !read_only).map(|store| (store, capacity as u64));
        let open = || {
            let claim = |(copies, _): &(_, _)| {
                let identity =
                    call_store(|| store.metadata()).ok().and_then(|found| found.identity);
                self.file_table().check_not_in_use(&name, identity)?;
                self.copy_stores.claim(copies, identity)
            };
            let settings = StorageSettings {
                claim: copies.as_ref().map(claim).transpose()?,
                codec,
                copies,
                reserves_space: reserve_space,
                page_size,
                timeout,
            };
            self.file_table().open(NewFile {
                name: name.clone(),
                storage: Storage::open(Box::new(store), settings)?,
                wal: FileWal::new(log.or_else(|| self.log.clone()), self.workers.nodes()),
                dirty_blocks: self.buffers().no_dirty_blocks(),
                affinity,
                read_only,
            })
        };
        open()
            // Its id may have been a closed file's.
            .inspect(|state| self.buffers().estimator.forget(|page| page.file() == state.id))
            .map(|state| File(FileInCache::new(&self.layers, state)))
            .map_err(|error| error.in_file(&name))
    }

    /// A new file without a store. It stays open until it is retired or the cache is closed.
    pub fn open_fillable(
        &self,
        name: impl Into<PathBuf>,
        affinity: Affinity,
    ) -> Result<FillableFile> {
        let state = self.file_table().open(NewFile {
            name: name.into(),
            storage: Storage::none(self.page_size()),
            wal: FileWal::new(None, self.workers.nodes()),
            dirty_blocks: self.buffers().no_dirty_blocks(),
            affinity,
            read_only: true,
        })?;
        Ok(FillableFile(File(FileInCache::new(&self.layers, state))))
    }

    /// As [`File::offload`], for a call that spans files.
    pub async fn offload(
        &self,
        node: NodeRank,
        call: impl FnOnce() -> Result<()> + Send + 'static,
    ) -> Result<()> {
        self.layers.offload(&self.file_table().transfers, node, call).await
    }

    /// Fails if a file of this name was closed while a call of its store hung, and that still hangs.
    #[doc(hidden)]
    pub fn check_not_hung(&self, name: &Path) -> Result<()> {
        self.file_table().check_not_hung(name, None)
    }

    /// Whether any thread is reading or writing for a file, open or closed. It may never return.
    pub fn has_transfers(&self) -> bool {
        self.file_table().has_transfers()
    }

    /// The log of the files that have none of their own.
    pub fn log(&self) -> Option<&Log> {
        self.log.as_ref()
    }

    /// The files that are open.
    pub fn files(&self) -> Vec<File> {
        let files = self.file_table().open_files().into_iter();
        files.map(|state| File(FileInCache::new(&self.layers, state))).collect()
    }

    /// An empty ring.
    pub fn ring(&self, kind: RingKind) -> Ring {
        Ring(RingFrames::new(kind, self.buffers()))
    }

    /// Begins a checkpoint of every open file.
    pub fn begin_checkpoint(&self) -> Result<Checkpoint> {
        Checkpoint::of_all_files(&self.layers.maintainer)
    }

    /// The position from which the cache's log is needed: the least that any of its files was given
    /// since that file's last finished checkpoint began. It waits for write guards that have not yet named a position,
    /// and fails for a page that was poisoned before it had one. It first makes durable what has no
    /// position: truncations, deallocations and the changes before [`File::mark_recovered`].
    pub fn oldest_dirty_position(&self, worker: &Worker) -> Result<Option<u64>> {
        Ok(self.layers.maintainer.redo_lsn(worker, self.log())?.map(Lsn::get))
    }

    /// The same for the files of `log`.
    pub fn oldest_dirty_position_in(&self, worker: &Worker, log: &Log) -> Result<Option<u64>> {
        Ok(self.layers.maintainer.redo_lsn(worker, Some(log))?.map(Lsn::get))
    }

    /// Closes every file, as [`File::close`] does, and refuses new ones. If one must stay open,
    /// all do.
    pub fn close(&self, worker: &Worker) -> Result<()> {
        self.layers.maintainer.close_all(worker)
    }

    /// Fails if the cache is closed, or closing.
    pub fn check_open(&self) -> Result<()> {
        self.file_table().check_open()
    }

    /// The writer of the partitions on `node`.
    pub fn background_writer(
        &self,
        node: NodeRank,
        settings: numapool_pacer::Settings,
    ) -> BackgroundWriter {
        BackgroundWriter::new(&self.layers.loader.flusher, node, settings)
    }

    /// One round of balancing. Call it on a steady period.
    pub fn balance(&self) {
        let (buffers, mut room) = (self.buffers(), vec![0; self.workers.nodes()]);
        buffers.allocator.balance();
        if room.len() > 1 {
            self.layers.loader.follower.round(&self.workers.groups());
            buffers.partitions().for_each(|(_, part)| room[part.node.index()] += part.frames());
            let is_full =
                buffers.partitions().all(|(id, _)| buffers.allocator.partition(id).empty == 0);
            self.file_table().review_affinities(&room, is_full);
        }
    }

    /// The size of a page in bytes.
    pub fn page_size(&self) -> usize {
        self.buffers().frames.page_size()
    }

    /// The number of frames in use.
    pub fn frames(&self) -> usize {
        self.buffers().frame_count()
    }

    /// What chooses frames: for its counters, and to change its policy or weights.
    pub fn allocator(&self) -> &Allocator {
        &self.buffers().allocator
    }

    /// How many reads, writes, syncs, codecs and log flushes have failed.
    pub fn errors(&self) -> u64 {
        self.file_table().errors.get()
    }

    /// The workers, node by node.
    pub fn worker_groups(&self) -> Vec<WorkerGroup> {
        self.workers.groups()
    }

    /// Counts a partition's frames. It takes no lock and writes nothing.
    ///
    /// # Panics
    /// If there is no such partition.
    pub fn frame_stats(&self, partition: PartitionId) -> FrameStats {
        self.buffers().frame_stats(partition)
    }

    pub(super) fn buffers(&self) -> &Buffers {
        &self.layers.loader.buffers
    }

    pub(super) fn file_table(&self) -> &FileTable {
        &self.layers.maintainer.files
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cache").field(&self.buffers().frames).finish()
    }
}
