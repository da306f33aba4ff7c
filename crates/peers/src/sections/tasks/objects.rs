//! Warm ranges of objects that never change: `CachedStore`, against the same wrapper on `foyer`.

use std::sync::Arc;

use anyhow::{Result, ensure};
use numapool::Pool;
use numapool_object_store::CachedStore;
use numapool_object_store::object_store::memory::InMemory;
use numapool_object_store::object_store::path::Path;
use numapool_object_store::object_store::{ObjectStore, ObjectStoreExt};

use super::runtime::{TASKS, Tasks, WORKERS, shared};
use crate::bench::Bench;
use crate::contenders::POOL;
use crate::data::{self, PAGE, word_at};

const RANGE: u64 = 64 << 10;
const OBJECT: u64 = 4 << 20;

pub fn run(bench: &mut Bench, runtime: &Tasks) -> Result<()> {
    let (objects, ops) = (bench.options.bytes() / 2 / OBJECT, bench.options.ops() / 4 / TASKS + 1);
    let paths: Arc<[_]> =
        (0..objects).map(|object| Path::from(format!("table/{object}.parquet"))).collect();
    let origin = Arc::new(InMemory::new());
    for (path, first) in paths.iter().zip((0..).step_by(OBJECT as usize / PAGE)) {
        let mut bytes = vec![0; OBJECT as usize];
        (first..).zip(bytes.chunks_mut(PAGE)).for_each(|(page, bytes)| data::fill(page, bytes));
        runtime.0.block_on(origin.put(path, bytes.into()))?;
    }
    // A range that is exactly one page is served without a copy.
    for (page_size, alignment) in [(PAGE as u64, 8), (RANGE, 8), (RANGE, RANGE)] {
        let room = objects * OBJECT * 5 / 4;
        let pool = Pool::builder().page_size(page_size as usize).size(room).build()?;
        #[allow(unused_mut)]
        let mut stores: Vec<(_, Arc<dyn ObjectStore>)> =
            vec![(POOL, Arc::new(CachedStore::immutable(&pool, origin.clone())?))];
        #[cfg(feature = "foyer")]
        if bench.options.wants("foyer") {
            stores.push(("foyer", Arc::new(on_foyer::Store::new(origin.clone(), page_size, room))));
        }
        for (_, store) in &stores {
            paths.iter().try_for_each(|path| {
                runtime.0.block_on(store.get_range(path, 0..OBJECT)).map(drop)
            })?;
        }
        let prepare = |round| {
            let mut rng = fastrand::Rng::with_seed(round);
            let mut place =
                || (rng.u64(..objects), rng.u64(..=OBJECT - RANGE) / alignment * alignment);
            shared((0..TASKS).map(|_| (0..ops).map(|_| place()).collect()).collect())
        };
        let (names, misses) =
            (Vec::from_iter(stores.iter().map(|store| store.0)), pool.counters().misses);
        let placed = if alignment == RANGE { "aligned" } else { "anywhere" };
        let title = format!("64 KiB ranges, {placed}, in pages of {} KiB", page_size >> 10);
        let mut case = bench.interleave(title, "ns/range", &names, prepare, |work, who| {
            let read = |places| read_all(stores[who].1.clone(), paths.clone(), places);
            Ok(runtime.time(work, read) * WORKERS as f64)
        })?;
        ensure!(pool.counters().misses == misses, "some ranges were fetched");
        case.speed_target("foyer", 1.0);
        bench.record(case);
    }
    Ok(())
}

async fn read_all(store: Arc<dyn ObjectStore>, paths: Arc<[Path]>, places: Arc<[(u64, u64)]>) {
    for &(object, start) in places.iter() {
        let bytes =
            store.get_range(&paths[object as usize], start..start + RANGE).await.expect("it reads");
        for at in [0, RANGE as usize - 8] {
            assert_eq!(
                word_at(&bytes, at),
                data::expected(0, (object * OBJECT + start) as usize + at)
            );
        }
    }
}

/// `CachedStore`'s way to a warm range, step for step, with its pages in `foyer`.
#[cfg(feature = "foyer")]
mod on_foyer {
    use std::fmt;
    use std::sync::Arc;
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

    use bytes::Bytes;
    use futures_util::stream::{self, BoxStream, StreamExt};
    use numapool_object_store::object_store::memory::InMemory;
    use numapool_object_store::object_store::path::Path;
    use numapool_object_store::object_store::*;

    pub struct Store {
        origin: Arc<InMemory>,
        /// Each object's description and first page.
        versions: quick_cache::sync::Cache<Path, Arc<(ObjectMeta, Attributes, u64)>>,
        pages: foyer_memory::Cache<u64, Bytes>,
        page_size: u64,
        next_page: AtomicU64,
    }

    impl Store {
        pub fn new(origin: Arc<InMemory>, page_size: u64, room: u64) -> Self {
            let frames = (room / page_size) as usize;
            let pages = foyer_memory::CacheBuilder::new(frames).build();
            let versions = quick_cache::sync::Cache::new(2 * frames);
            Self { origin, versions, pages, page_size, next_page: 0.into() }
        }

        /// Only warm reads are timed, so a cold one simply copies the whole object in.
        async fn load(&self, path: &Path) -> Result<Arc<(ObjectMeta, Attributes, u64)>> {
            let object = self.origin.get(path).await?;
            let first =
                self.next_page.fetch_add(object.meta.size.div_ceil(self.page_size), Relaxed);
            let version = Arc::new((object.meta.clone(), object.attributes.clone(), first));
            for (page, bytes) in
                (first..).zip(object.bytes().await?.chunks(self.page_size as usize))
            {
                self.pages.insert(page, Bytes::copy_from_slice(bytes));
            }
            self.versions.insert(path.clone(), version.clone());
            Ok(version)
        }
    }

    fn read_only<T>() -> Result<T> {
        Err(Error::NotSupported { source: "the benchmark's wrapper only reads".into() })
    }

    #[async_trait::async_trait]
    impl ObjectStore for Store {
        async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
            let version = match self.versions.get(path) {
                Some(version) => version,
                None => self.load(path).await?,
            };
            let ((meta, attributes, first), size) = (&*version, self.page_size);
            options.check_preconditions(meta)?;
            let range =
                options.range.expect("it is a range").as_range(meta.size).expect("it is valid");
            let pages = range.start / size..range.end.div_ceil(size);
            let part = |page: u64| {
                let within = |at: u64| at.saturating_sub(page * size).min(size) as usize;
                (
                    self.pages.get(&(first + page)).expect("it hits"),
                    within(range.start)..within(range.end),
                )
            };
            let bytes = if pages.end - pages.start == 1 {
                let (entry, within) = part(pages.start);
                entry.value().slice(within)
            } else {
                let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
                pages
                    .map(part)
                    .for_each(|(entry, within)| bytes.extend_from_slice(&entry.value()[within]));
                bytes.into()
            };
            let payload =
                GetResultPayload::Stream(stream::once(std::future::ready(Ok(bytes))).boxed());
            let (meta, attributes) = (meta.clone(), attributes.clone());
            Ok(GetResult { payload, meta, range, attributes, extensions: Extensions::new() })
        }

        async fn put_opts(&self, _: &Path, _: PutPayload, _: PutOptions) -> Result<PutResult> {
            read_only()
        }

        async fn put_multipart_opts(
            &self,
            _: &Path,
            _: PutMultipartOptions,
        ) -> Result<Box<dyn MultipartUpload>> {
            read_only()
        }

        async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
            read_only()
        }

        fn delete_stream(
            &self,
            _: BoxStream<'static, Result<Path>>,
        ) -> BoxStream<'static, Result<Path>> {
            stream::iter([read_only()]).boxed()
        }

        fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
            self.origin.list(prefix)
        }

        async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
            self.origin.list_with_delimiter(prefix).await
        }
    }

    impl fmt::Display for Store {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("foyer")
        }
    }

    impl fmt::Debug for Store {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            fmt::Display::fmt(self, f)
        }
    }
}
