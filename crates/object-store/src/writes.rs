//! Forgetting an object when a write to it ends: by success, by failure or by being dropped, since
//! any of those may have changed it.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::stream::{BoxStream, StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStore, PutPayload, PutResult, Result, UploadPart};
use parking_lot::Mutex;

use crate::versions::Versions;

/// A write that is under way.
pub(crate) struct Changing<'a>(&'a Versions, &'a Path);

impl<'a> Changing<'a> {
    pub(crate) fn begin(versions: &'a Versions, path: &'a Path) -> Self {
        versions.begin_write(path);
        Self(versions, path)
    }
}

impl Drop for Changing<'_> {
    fn drop(&mut self) {
        self.0.end_write(self.1);
    }
}

pub(crate) struct Upload {
    pub(crate) inner: Box<dyn MultipartUpload>,
    pub(crate) versions: Arc<Versions>,
    pub(crate) path: Path,
}

#[async_trait]
impl MultipartUpload for Upload {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        self.inner.put_part(data)
    }

    async fn complete(&mut self) -> Result<PutResult> {
        let _changing = Changing::begin(&self.versions, &self.path);
        self.inner.complete().await
    }

    async fn abort(&mut self) -> Result<()> {
        self.inner.abort().await
    }
}

impl fmt::Debug for Upload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}

/// The paths that a store has taken for deletion and not confirmed, each with how often.
struct Deleting {
    versions: Arc<Versions>,
    paths: Mutex<HashMap<Path, usize>>,
}

pub(crate) fn delete(
    store: &dyn ObjectStore,
    versions: &Arc<Versions>,
    paths: BoxStream<'static, Result<Path>>,
) -> BoxStream<'static, Result<Path>> {
    let deleting = Arc::new(Deleting { versions: versions.clone(), paths: Mutex::default() });
    let taken = deleting.clone();
    let paths =
        paths.inspect_ok(move |path| *taken.paths.lock().entry(path.clone()).or_default() += 1);
    store.delete_stream(paths.boxed()).inspect(move |outcome| deleting.ended(outcome)).boxed()
}

impl Deleting {
    fn ended(&self, outcome: &Result<Path>) {
        // An error does not say which path it is about.
        let Ok(path) = outcome else { return self.forget_all() };
        self.versions.forget(path);
        let mut paths = self.paths.lock();
        if let Some((path, count @ 2..)) = paths.remove_entry(path) {
            paths.insert(path, count - 1);
        }
    }

    fn forget_all(&self) {
        self.paths.lock().keys().for_each(|path| self.versions.forget(path));
    }
}

impl Drop for Deleting {
    fn drop(&mut self) {
        self.forget_all();
    }
}
