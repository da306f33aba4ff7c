//! `object_store`'s own integration suite: all of it that needs only an `ObjectStore`.

use object_store::integration::*;
use object_store::local::LocalFileSystem;
use object_store::memory::InMemory;
use object_store::{DynObjectStore, Error};

use crate::support::{both_kinds, pool};

async fn run(store: &DynObjectStore, can_update: bool) {
    put_get_delete_list(store).await;
    list_with_offset_exclusivity(store).await;
    get_opts(store).await;
    list_uses_directories_correctly(store).await;
    list_with_delimiter(store).await;
    rename_and_copy(store).await;
    copy_if_not_exists(store).await;
    copy_rename_nonexistent_object(store).await;
    stream_get(store).await;
    put_opts(store, can_update).await;
    put_get_attributes(store).await;
    multipart_race_condition(store, true).await;
    multipart_out_of_order(store).await;
    assert!(matches!(get_nonexistent_object(store, None).await, Err(Error::NotFound { .. })));
}

#[tokio::test]
async fn over_memory() {
    for make in both_kinds() {
        let pool = pool(1024);
        run(&make(&pool, InMemory::new()).unwrap(), true).await;
        assert!(pool.counters().hits > 0);
    }
}

#[tokio::test]
async fn over_local_files() {
    for make in both_kinds() {
        let (pool, folder) = (pool(1024), tempfile::tempdir().unwrap());
        let files = LocalFileSystem::new_with_prefix(folder.path()).unwrap();
        run(&make(&pool, files).unwrap(), false).await;
        assert!(pool.counters().hits > 0);
    }
}
