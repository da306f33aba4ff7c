//! Files that something else changes while they are open.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::SystemTime;

use numapool::{ErrorKind, PageFile, Store};
use tempfile::TempDir;

use crate::support::*;

/// A checkpointed file of four pages of 2s, beside a `backup` of 1s.
fn table() -> (TempDir, PageFile) {
    let dir = tempfile::tempdir().unwrap();
    let pool = small(16).on_error(|_| {}).build().unwrap();
    fs::write(dir.path().join("backup"), [1; 4 * PAGE]).unwrap();
    let file = pool.create(dir.path().join("table")).unwrap();
    (file.extend(4).unwrap()..4).for_each(|page| file.write(page).unwrap().fill(2));
    file.checkpoint().unwrap();
    (dir, file)
}

fn opened(path: &Path) -> File {
    File::options().append(true).open(path).unwrap()
}

/// Sets a time that no write of the test can have left, however coarse the clock.
fn touch(path: &Path) {
    opened(path).set_modified(SystemTime::UNIX_EPOCH).unwrap();
}

#[test]
fn every_kind_of_damage_fails_checkpoints_and_growth() {
    type Damage = fn(&Path, &Path);
    let damages: [(ErrorKind, &str, Damage); 7] = [
        (ErrorKind::Changed, "deleted", |path, _| fs::remove_file(path).unwrap()),
        (ErrorKind::Changed, "deleted", |path, backup| {
            fs::hard_link(path, backup.with_extension("link")).unwrap();
            fs::remove_file(path).unwrap();
        }),
        (ErrorKind::Changed, "replaced", |path, backup| fs::rename(backup, path).unwrap()),
        (ErrorKind::Changed, "replaced", |path, backup| {
            fs::rename(path, path.with_extension("old")).unwrap();
            fs::copy(backup, path).unwrap();
        }),
        (ErrorKind::Changed, "written over", |path, backup| {
            fs::copy(backup, path).unwrap();
            touch(path);
        }),
        (ErrorKind::Changed, "grown", |path, _| opened(path).write_all(b"more").unwrap()),
        (ErrorKind::CutShort, "cut", |path, _| opened(path).set_len(4 * PAGE as u64 - 1).unwrap()),
    ];
    for ((expected, word, damage), is_dirty) in
        damages.iter().flat_map(|one| [(one, false), (one, true)])
    {
        let (dir, file) = table();
        is_dirty.then(|| file.write(0).unwrap().fill(3));
        damage(file.name(), &dir.path().join("backup"));
        let before = fs::read(file.name()).ok();
        for outcome in
            [file.extend(1).map(drop), file.checkpoint(), file.checkpoint(), file.close()]
        {
            let error = outcome.unwrap_err();
            assert!(error.kind() == *expected && error.to_string().contains(word), "{error}");
        }
        let after = fs::read(file.name()).ok();
        // Pages within a file that only grew are still saved.
        let untouched = if *word == "grown" { PAGE } else { 0 };
        assert!(
            before.map(|bytes| bytes[untouched..].to_vec())
                == after.map(|bytes| bytes[untouched..].to_vec())
        );
        file.abandon().unwrap();
    }
}

#[test]
fn a_backup_is_noticed_before_the_pool_has_written_anything() {
    let (dir, file) = table();
    file.close().unwrap();
    let file = small(16).build().unwrap().open(file.name()).unwrap();
    file.write(2).unwrap().fill(3);
    fs::copy(dir.path().join("backup"), file.name()).unwrap();
    touch(file.name());
    assert_eq!(kind(file.flush()), ErrorKind::Changed);
    assert_eq!(fs::read(file.name()).unwrap(), [1; 4 * PAGE]);
    file.abandon().unwrap();
}

#[test]
fn a_backup_is_noticed_that_lacks_only_the_clearing_of_pages() {
    let clearings: [fn(&PageFile) -> numapool::Result<()>; 2] = [
        |file| file.deallocate(2..4),
        |file| file.truncate(2).and_then(|()| file.extend(2).map(drop)),
    ];
    for clear in clearings {
        let (_dir, file) = table();
        file.write(0).unwrap().fill(3);
        file.checkpoint().unwrap();
        let backup = fs::read(file.name()).unwrap();
        clear(&file).unwrap();
        opened(file.name()).set_modified(SystemTime::now()).unwrap();
        file.checkpoint().unwrap();

        fs::write(file.name(), backup).unwrap();
        touch(file.name());
        assert_eq!(kind(file.checkpoint()), ErrorKind::Changed);
        file.abandon().unwrap();
    }
}

#[test]
fn what_leaves_the_contents_alone_fails_nothing() {
    let (dir, file) = table();
    let (path, moved) = (file.name(), dir.path().join("moved"));
    let harmless: [&dyn Fn(); 4] = [
        &|| touch(path),
        &|| fs::hard_link(path, dir.path().join("link")).unwrap(),
        &|| fs::rename(path, &moved).unwrap(),
        &|| fs::write(path, b"the old name is free again").unwrap(),
    ];
    for (round, step) in (3..).zip(harmless) {
        step();
        file.write(file.extend(1).unwrap()).unwrap().fill(round);
        file.checkpoint().unwrap();
    }
    assert_eq!(fs::read(moved).unwrap().last(), Some(&6));
}

#[test]
fn a_draft_may_be_renamed_into_place_and_its_name_used_again() {
    let (dir, pool) = (tempfile::tempdir().unwrap(), small(16).build().unwrap());
    std::os::unix::fs::symlink(".", dir.path().join("here")).unwrap();
    let _segments = [("draft", "1"), ("here/draft", "2")].map(|(draft, name)| {
        let file = pool.create(dir.path().join(draft)).unwrap();
        fs::rename(file.name(), dir.path().join(name)).unwrap();
        file
    });
    let _draft = pool.create(dir.path().join("draft")).unwrap();
    pool.close().unwrap();
}

#[test]
fn a_cut_is_remembered_when_the_file_grows_over_it_again() {
    let (file, spy) = numbered(&small(16).build().unwrap(), 8);
    let (other, store) = (file.clone(), spy.bytes.clone());
    stamp(&mut file.write(7).unwrap(), 70);
    spy.before(move |call| {
        if call == Call::Write(7, 1) {
            store.set_size(0)?;
            assert_eq!(kind(other.extend(1)), ErrorKind::CutShort);
        }
        Ok(())
    });
    assert_eq!(kind(file.checkpoint()), ErrorKind::CutShort);
    assert_eq!(spy.bytes.size().unwrap(), 8 * PAGE as u64);
    spy.heal();
    file.abandon().unwrap();
}

#[test]
fn the_log_of_a_replaced_file_is_kept_until_the_new_one_is_recovered() {
    let (dir, pool) = (tempfile::tempdir().unwrap(), small(16).build().unwrap());
    let file = pool.create(dir.path().join("table")).unwrap();
    file.overwrite(file.extend(1).unwrap()).unwrap().set_log_position(5);
    fs::write(dir.path().join("backup"), [1; PAGE]).unwrap();
    fs::rename(dir.path().join("backup"), file.name()).unwrap();
    assert_eq!(kind(file.close()), ErrorKind::Unsaved);

    let restored = pool.open(file.name()).unwrap();
    assert_eq!(kind(pool.checkpoint()), ErrorKind::Unsaved);
    assert_eq!(pool.oldest_dirty_position().unwrap(), Some(5));
    restored.mark_recovered().unwrap();
    pool.close().unwrap();
}

#[test]
fn a_renamed_file_is_removed_under_its_new_name() {
    let (dir, file) = table();
    fs::rename(file.name(), dir.path().join("moved")).unwrap();
    file.remove().unwrap();
    assert!(!dir.path().join("moved").exists());
}
