//! Small pools, and a store that tells what it was asked and can hold its answers back.

use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::BoxStream;
use numapool::Pool;
use numapool_object_store::CachedStore;
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::*;
use tokio::sync::RwLock;

pub(crate) const PAGE: u64 = 4096;

pub(crate) type Make<S> = fn(&Pool, S) -> numapool::Result<CachedStore>;

pub(crate) fn both_kinds<S: ObjectStore>() -> [Make<S>; 2] {
    [CachedStore::new, CachedStore::immutable]
}

pub(crate) fn pool(frames: u64) -> Pool {
    Pool::builder().size(frames * PAGE).page_size(PAGE as usize).build().unwrap()
}

pub(crate) fn path() -> Path {
    Path::from("folder/object")
}

pub(crate) fn random(seed: u64, len: u64) -> Bytes {
    let mut bytes = vec![0; len as usize];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes.into()
}

pub(crate) fn part(bytes: &Bytes, range: &Range<u64>) -> Bytes {
    bytes.slice(range.start as usize..range.end as usize)
}

#[derive(Debug, Default)]
pub(crate) struct Spy {
    pub(crate) objects: InMemory,
    pub(crate) heads: AtomicUsize,
    fetched: Mutex<Vec<Range<u64>>>,
    /// Answers to `HEAD` and to `GET` are made at once, and delivered when these are not write-locked.
    pub(crate) head_gate: RwLock<()>,
    pub(crate) get_gate: RwLock<()>,
    /// The same for `PUT`.
    pub(crate) put_gate: RwLock<()>,
    pub(crate) ignores_conditions: AtomicBool,
    /// It then gives no times either, as if every write came within one second.
    pub(crate) hides_tags: AtomicBool,
    /// Somebody replaces the object after each answer, by one whose bytes are all the next number.
    pub(crate) keeps_changing: AtomicBool,
    changes: AtomicU8,
    pub(crate) fails_next_get: AtomicBool,
    pub(crate) cuts_next_get: AtomicBool,
}

impl Spy {
    /// With an object of random bytes at [`path`].
    pub(crate) async fn holding(len: u64) -> (Arc<Self>, Bytes) {
        let (spy, bytes) = (Arc::new(Self::default()), random(len, len));
        spy.put(&path(), bytes.clone().into()).await.unwrap();
        (spy, bytes)
    }

    pub(crate) fn take_fetched(&self) -> Vec<Range<u64>> {
        let mut ranges = std::mem::take(&mut *self.fetched.lock().unwrap());
        ranges.sort_by_key(|range| range.start);
        ranges
    }

    /// Each request as its first page and the page after its last.
    pub(crate) fn take_pages(&self) -> Vec<(u64, u64)> {
        let pages = |range: Range<u64>| (range.start / PAGE, range.end.div_ceil(PAGE));
        self.take_fetched().into_iter().map(pages).collect()
    }
}

#[async_trait]
impl ObjectStore for Spy {
    async fn get_opts(&self, path: &Path, mut options: GetOptions) -> Result<GetResult> {
        let is_head = options.head;
        options.if_match.take_if(|_| self.ignores_conditions.load(SeqCst));
        if let Some(GetRange::Bounded(range)) = &mut options.range {
            range.end -= u64::from(self.cuts_next_get.swap(false, SeqCst));
        }
        let mut answer = self.objects.get_opts(path, options).await?;
        if self.hides_tags.load(SeqCst) {
            (answer.meta.e_tag, answer.meta.last_modified) = Default::default();
        }
        if self.keeps_changing.load(SeqCst) {
            let next = vec![self.changes.fetch_add(1, SeqCst); answer.meta.size as usize];
            self.objects.put(path, next.into()).await?;
        }
        if is_head {
            self.heads.fetch_add(1, SeqCst);
            drop(self.head_gate.read().await);
            return Ok(answer);
        }
        self.fetched.lock().unwrap().push(answer.range.clone());
        drop(self.get_gate.read().await);
        match self.fails_next_get.swap(false, SeqCst) {
            true => Err(Error::Generic { store: "spy", source: "as planned".into() }),
            false => Ok(answer),
        }
    }

    async fn put_opts(&self, path: &Path, bytes: PutPayload, how: PutOptions) -> Result<PutResult> {
        let answer = self.objects.put_opts(path, bytes, how).await;
        drop(self.put_gate.read().await);
        answer
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        how: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.objects.put_multipart_opts(path, how).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        self.objects.delete_stream(paths)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.objects.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.objects.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, how: CopyOptions) -> Result<()> {
        self.objects.copy_opts(from, to, how).await
    }
}

impl fmt::Display for Spy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("spy")
    }
}
