//! The `ObjectStore`: which calls go to the cache, and which to the store beneath.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::ready;
use futures_util::stream::{self, BoxStream, StreamExt};
use numapool::Pool;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, Extensions, GetOptions, GetRange, GetResult, GetResultPayload, ListResult,
    MultipartUpload, OBJECT_STORE_COALESCE_DEFAULT, ObjectMeta, ObjectStore, PutMultipartOptions,
    PutOptions, PutPayload, PutResult, RenameOptions, Result, coalesce_ranges,
};

use crate::pages::{Read, Source, changed};
use crate::versions::{Version, Versions, are_alike, is_tagged};
use crate::writes::{self, Changing, Upload};

/// A stream is read so many bytes at a time, and on to the end of a page.
const PART_BYTES: u64 = 16 << 20;
/// An object that changes during so many tries in a row is read without the cache.
const TRIES: usize = 2;

/// An [`ObjectStore`] whose reads are cached in a pool. Clones are the same cache.
#[derive(Clone)]
pub struct CachedStore {
    source: Arc<Source>,
    versions: Arc<Versions>,
    is_immutable: bool,
}

impl CachedStore {
    /// A cache that sees everybody's changes: each read asks `store` for the object's version.
    pub fn new(pool: &Pool, store: impl ObjectStore) -> numapool::Result<Self> {
        let versions = Arc::new(Versions::new(pool, store.to_string())?);
        Ok(Self {
            source: Arc::new(Source::new(pool, Box::new(store))),
            versions,
            is_immutable: false,
        })
    }

    /// A cache for objects that change only through it: a read that is cached asks `store` nothing.
    pub fn immutable(pool: &Pool, store: impl ObjectStore) -> numapool::Result<Self> {
        Ok(Self { is_immutable: true, ..Self::new(pool, store)? })
    }

    /// The version to read, or `None` if the object cannot be cached.
    async fn version(&self, path: &Path, extensions: &Extensions) -> Result<Option<Arc<Version>>> {
        if self.is_immutable
            && let Some(version) = self.versions.get(path)
        {
            return Ok(Some(version));
        }
        let since = self.versions.generation(path);
        let head = GetOptions::new().with_head(true).with_extensions(extensions.clone());
        let GetResult { meta, attributes, .. } = self.source.store.get_opts(path, head).await?;
        let is_known = self.is_immutable || is_tagged(&meta);
        Ok(is_known.then(|| self.versions.learn(path, since, meta, attributes)).flatten())
    }

    fn read<'a>(
        &'a self,
        path: &'a Path,
        version: &'a Version,
        extensions: &'a Extensions,
    ) -> Read<'a> {
        Read { source: &self.source, versions: &self.versions, path, version, extensions }
    }

    /// The stream of a range whose first part has been read.
    fn stream(
        &self,
        (path, version, extensions): (&Path, &Arc<Version>, &Extensions),
        first: Bytes,
        rest: Range<u64>,
    ) -> BoxStream<'static, Result<Bytes>> {
        let first = stream::once(ready(Ok(first)));
        if rest.is_empty() {
            return first.boxed();
        }
        let state = (self.clone(), path.clone(), version.clone(), extensions.clone(), rest);
        let rest =
            stream::try_unfold(state, |(this, path, version, extensions, rest)| async move {
                if rest.is_empty() {
                    return Ok(None);
                }
                let (part, rest) = split(rest, version.file.page_len());
                let bytes = this.read(&path, &version, &extensions).range(part).await;
                let bytes = bytes.inspect_err(|error| this.note_failure(&path, &version, error))?;
                Ok(Some((bytes, (this, path, version, extensions, rest))))
            });
        first.chain(rest).boxed()
    }

    /// For an object that keeps changing. The store's own call may take each range from another version.
    async fn uncached_ranges(&self, path: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let (first, since) = (&OnceLock::new(), self.versions.generation(path));
        let fetch = |range: Range<u64>| async move {
            let options = GetOptions::new().with_range(Some(range));
            let response = self.source.store.get_opts(path, options).await?;
            let differs = |first| {
                !are_alike(first, &response.meta)
                    || !is_tagged(first) && self.versions.was_written(path, since)
            };
            if first.set(response.meta.clone()).is_err() && first.get().is_some_and(differs) {
                return Err(changed(path));
            }
            // The object may have shrunk, and `coalesce_ranges` panics for a range past its end.
            for range in ranges {
                let within = GetRange::from(range.clone()).as_range(response.meta.size);
                within.map_err(|it| Error::Generic { store: "CachedStore", source: it.into() })?;
            }
            response.bytes().await
        };
        coalesce_ranges(ranges, fetch, OBJECT_STORE_COALESCE_DEFAULT).await
    }

    fn note_failure(&self, path: &Path, version: &Arc<Version>, error: &Error) {
        if is_stale(error) {
            self.versions.forget_version(path, version);
        }
    }
}

/// Whether a read failed because the store no longer has the version.
fn is_stale(error: &Error) -> bool {
    matches!(error, Error::Precondition { .. } | Error::NotFound { .. })
}

/// The first part of `range`, and the rest.
fn split(range: Range<u64>, page_len: usize) -> (Range<u64>, Range<u64>) {
    // No page is in two parts.
    let end = range.start.saturating_add(PART_BYTES).checked_next_multiple_of(page_len as u64);
    let end = end.map_or(range.end, |end| end.min(range.end));
    (range.start..end, end..range.end)
}

#[async_trait]
#[deny(clippy::missing_trait_methods)]
impl ObjectStore for CachedStore {
    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let is_cached = options.version.is_none() && (self.is_immutable || !options.head);
        for _ in (0..TRIES).filter(|_| is_cached) {
            let extensions = &options.extensions;
            let Some(version) = self.version(path, extensions).await? else { break };
            options.check_preconditions(&version.meta)?;
            let size = version.meta.size;
            // The store has its own words for a bad range.
            let Ok(range) = options.range.as_ref().map_or(Ok(0..size), |it| it.as_range(size))
            else {
                break;
            };
            let body = if options.head { 0..0 } else { range.clone() };
            let (part, rest) = split(body, version.file.page_len());
            let first = self.read(path, &version, extensions).range(part).await;
            let first = match first.inspect_err(|error| self.note_failure(path, &version, error)) {
                Err(error) if is_stale(&error) => continue,
                first => first?,
            };
            return Ok(GetResult {
                payload: GetResultPayload::Stream(self.stream(
                    (path, &version, extensions),
                    first,
                    rest,
                )),
                meta: version.meta.clone(),
                range,
                attributes: version.attributes.clone(),
                extensions: Extensions::new(),
            });
        }
        self.source.store.get_opts(path, options).await
    }

    async fn get_ranges(&self, path: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let extensions = &Extensions::new();
        for tries in (1..=TRIES).filter(|_| !ranges.is_empty()) {
            let Some(version) = self.version(path, extensions).await? else { break };
            let bound =
                |range: &Range<u64>| GetRange::from(range.clone()).as_range(version.meta.size).ok();
            let Some(within) = ranges.iter().map(bound).collect::<Option<Vec<_>>>() else { break };
            let read = self.read(path, &version, extensions).ranges(&within).await;
            match read.inspect_err(|error| self.note_failure(path, &version, error)) {
                Err(error) if is_stale(&error) && tries < TRIES => {}
                Err(error) if is_stale(&error) => {
                    return self.uncached_ranges(path, ranges).await;
                }
                read => return read,
            }
        }
        self.source.store.get_ranges(path, ranges).await
    }

    async fn put_opts(
        &self,
        path: &Path,
        bytes: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        let _changing = Changing::begin(&self.versions, path);
        self.source.store.put_opts(path, bytes, options).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        let inner = self.source.store.put_multipart_opts(path, options).await?;
        Ok(Box::new(Upload { inner, versions: self.versions.clone(), path: path.clone() }))
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        writes::delete(&*self.source.store, &self.versions, paths)
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        let _changing = Changing::begin(&self.versions, to);
        self.source.store.copy_opts(from, to, options).await
    }

    async fn rename_opts(&self, from: &Path, to: &Path, options: RenameOptions) -> Result<()> {
        let _changing = [from, to].map(|path| Changing::begin(&self.versions, path));
        self.source.store.rename_opts(from, to, options).await
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.source.store.list(prefix)
    }

    fn list_with_offset(
        &self,
        prefix: Option<&Path>,
        offset: &Path,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        self.source.store.list_with_offset(prefix, offset)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.source.store.list_with_delimiter(prefix).await
    }
}

impl fmt::Display for CachedStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CachedStore({})", self.source.store)
    }
}

impl fmt::Debug for CachedStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
