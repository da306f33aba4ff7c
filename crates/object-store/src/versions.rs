//! Which version of each object is cached, and in which pages.
//!
//! Every version gets page numbers that no other has had. So its bytes can never pass for another's,
//! and forgetting it costs nothing: the pool evicts its pages as they grow cold.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use numapool::{FillableFile, Pool};
use object_store::path::Path;
use object_store::{Attributes, ObjectMeta};
use parking_lot::Mutex;

const STRIPES: usize = 64;
/// A stripe remembers the paths of so many changes. Any earlier one may have been to any path.
const REMEMBERED: usize = 64;

/// One version of an object. Its page n is page `first_page + n` of `file`.
pub(crate) struct Version {
    pub(crate) meta: ObjectMeta,
    pub(crate) attributes: Attributes,
    pub(crate) file: FillableFile,
    pub(crate) first_page: u64,
    since: Generation,
}

impl Version {
    /// Whether a response with this `meta` has this version's bytes.
    pub(crate) fn is(&self, meta: &ObjectMeta) -> bool {
        are_alike(&self.meta, meta)
    }
}

/// Whether nothing tells the versions of two responses apart.
pub(crate) fn are_alike(one: &ObjectMeta, other: &ObjectMeta) -> bool {
    (&one.e_tag, &one.version, one.size, one.last_modified)
        == (&other.e_tag, &other.version, other.size, other.last_modified)
}

/// Whether the store gives other bytes another `meta`. A size and a time may well be the same.
pub(crate) fn is_tagged(meta: &ObjectMeta) -> bool {
    strong_tag(meta).is_some() || meta.version.is_some()
}

/// The `ETag`, unless it is a weak one, which different bytes may share.
pub(crate) fn strong_tag(meta: &ObjectMeta) -> Option<&String> {
    meta.e_tag.as_ref().filter(|tag| !tag.starts_with("W/"))
}

/// How many changes the stripe of a path had seen when a request for its version began.
#[derive(Clone, Copy)]
pub(crate) struct Generation(u64);

#[derive(Default)]
struct Stripe {
    generation: u64,
    /// The hashes of the paths that were forgotten last, newest first.
    forgotten: VecDeque<u64>,
    /// The path of each write that is under way.
    writes: Vec<Path>,
}

pub(crate) struct Versions {
    pool: Pool,
    current: quick_cache::sync::Cache<Path, Arc<Version>>,
    /// `current` changes only under the path's lock.
    stripes: [Mutex<Stripe>; STRIPES],
    hasher: RandomState,
    /// The file and the page at which the next version starts.
    unused: Mutex<(FillableFile, u64)>,
}

impl Versions {
    pub(crate) fn new(pool: &Pool, name: String) -> numapool::Result<Self> {
        let most_frames = (pool.max_size() / pool.page_size() as u64) as usize;
        Ok(Self {
            pool: pool.clone(),
            // An object in the pool has a frame. The rest is for those of which only `HEAD` was asked.
            current: quick_cache::sync::Cache::new(2 * most_frames),
            stripes: std::array::from_fn(|_| Mutex::default()),
            hasher: RandomState::new(),
            unused: Mutex::new((pool.create_fillable(name)?, 0)),
        })
    }

    pub(crate) fn get(&self, path: &Path) -> Option<Arc<Version>> {
        self.current.get(path)
    }

    pub(crate) fn generation(&self, path: &Path) -> Generation {
        Generation(self.stripe(path).lock().generation)
    }

    /// The version that the store described, in answer to a request that began in generation `since`.
    /// `None` if it cannot be given pages.
    pub(crate) fn learn(
        &self,
        path: &Path,
        since: Generation,
        meta: ObjectMeta,
        attributes: Attributes,
    ) -> Option<Arc<Version>> {
        let stripe = self.stripe(path).lock();
        let known = self.get(path).filter(|old| old.is(&meta) && old.attributes == attributes);
        if known.is_some() {
            return known;
        }
        let (file, first_page) = self.take_pages(meta.size)?;
        let version = Arc::new(Version { meta, attributes, file, first_page, since });
        // A write that ended meanwhile may have replaced it. It is then good for this read alone.
        if !self.was_forgotten(&stripe, path, since) {
            self.current.insert(path.clone(), version.clone());
        }
        Some(version)
    }

    /// Whether a response that has come by now may pass for `version` and have other bytes. Without
    /// a tag, only the absence of writes rules that out.
    pub(crate) fn is_in_doubt(&self, path: &Path, version: &Version) -> bool {
        if is_tagged(&version.meta) {
            return false;
        }
        let stripe = self.stripe(path).lock();
        let is_current = || self.current.peek(path).is_some_and(|it| std::ptr::eq(&*it, version));
        stripe.writes.contains(path)
            || self.was_forgotten(&stripe, path, version.since) && !is_current()
    }

    /// Whether a write to `path` may have been under way at any time `since`.
    pub(crate) fn was_written(&self, path: &Path, since: Generation) -> bool {
        let stripe = self.stripe(path).lock();
        stripe.writes.contains(path) || self.was_forgotten(&stripe, path, since)
    }

    fn was_forgotten(&self, stripe: &Stripe, path: &Path, since: Generation) -> bool {
        let (changes, hash) = (stripe.generation - since.0, self.hasher.hash_one(path));
        changes > REMEMBERED as u64
            || stripe.forgotten.iter().take(changes as usize).any(|&it| it == hash)
    }

    pub(crate) fn begin_write(&self, path: &Path) {
        self.stripe(path).lock().writes.push(path.clone());
    }

    pub(crate) fn end_write(&self, path: &Path) {
        // First, so that the old version is in doubt throughout.
        self.forget(path);
        let writes = &mut self.stripe(path).lock().writes;
        if let Some(index) = writes.iter().position(|written| written == path) {
            writes.swap_remove(index);
        }
    }

    pub(crate) fn forget(&self, path: &Path) {
        let mut stripe = self.stripe(path).lock();
        stripe.generation += 1;
        stripe.forgotten.truncate(REMEMBERED - 1);
        stripe.forgotten.push_front(self.hasher.hash_one(path));
        self.current.remove(path);
    }

    /// Forgets `stale`, unless another reader has already learnt of a newer version.
    pub(crate) fn forget_version(&self, path: &Path, stale: &Arc<Version>) {
        let _stripe = self.stripe(path).lock();
        if self.current.peek(path).is_some_and(|current| Arc::ptr_eq(&current, stale)) {
            self.current.remove(path);
        }
    }

    fn take_pages(&self, bytes: u64) -> Option<(FillableFile, u64)> {
        let (file, next) = &mut *self.unused.lock();
        let pages = Some(bytes.div_ceil(file.page_len() as u64));
        let pages = pages.filter(|&pages| pages <= FillableFile::PAGES)?;
        if pages > FillableFile::PAGES - *next {
            // The old file is retired when its last version is dropped.
            (*file, *next) = (self.pool.create_fillable(file.name()).ok()?, 0);
        }
        *next += pages;
        Some((file.clone(), *next - pages))
    }

    fn stripe(&self, path: &Path) -> &Mutex<Stripe> {
        &self.stripes[self.hasher.hash_one(path) as usize % STRIPES]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_counts_however_many_others_follow_it() {
        let pool = Pool::builder().size(1 << 20).background(false).build().unwrap();
        let (versions, path) = (Versions::new(&pool, "busy".into()).unwrap(), Path::from("own"));
        let since = versions.generation(&path);
        versions.forget(&path);
        for other in 0..4 * STRIPES * REMEMBERED {
            assert!(versions.was_written(&path, since));
            versions.forget(&Path::from(other.to_string()));
        }
    }

    #[test]
    fn no_page_is_given_twice_when_the_numbers_run_out() {
        let pool = Pool::builder().size(1 << 20).page_size(4096).background(false).build().unwrap();
        let versions = Versions::new(&pool, "huge".into()).unwrap();
        let half = FillableFile::PAGES / 2;
        let [first, second, third] = [(); 3].map(|()| versions.take_pages(half * 4096).unwrap());
        assert_eq!([first.1, second.1, third.1], [0, half, 0]);
        let numapool::Lookup::Missing(fill) = first.0.lookup(0).unwrap() else { panic!() };
        drop(fill.finish());
        assert!(third.0.try_read(0).unwrap().is_none());
        assert!(versions.take_pages(u64::MAX).is_none());
    }
}
