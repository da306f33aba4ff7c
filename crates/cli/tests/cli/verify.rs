//! `numapool verify`, on files that a pool wrote.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use numapool::{FileOptions, Pool};
use serde_json::json;
use tempfile::{TempDir, tempdir};

use crate::support::{Printed, Run, numapool};

const PAGE: u64 = 8192;

/// 300 pages, which is more than one read. Page 2 is never written.
fn checksummed(page_size: u64) -> (TempDir, PathBuf) {
    let folder = tempdir().unwrap();
    let path = folder.path().join("data");
    let pool = Pool::builder().page_size(page_size as usize).size(1 << 20).build().unwrap();
    let file = pool.create_with(&path, &FileOptions::new().checksums(true)).unwrap();
    file.extend(300).unwrap();
    (0..300).filter(|&page| page != 2).for_each(|page| file.write(page).unwrap().fill(7));
    pool.close().unwrap();
    (folder, path)
}

fn verify(path: &Path, flags: &str, status: i32) -> Printed {
    numapool(&format!("verify {flags}")).arg(path).exits(status)
}

#[test]
fn a_sound_file_passes() {
    let (_folder, path) = checksummed(PAGE);
    let report = verify(&path, "--json", 0).json();
    assert_eq!((&report["pages"], &report["unwritten_pages"]), (&json!(300), &json!(1)));
    assert_eq!(report["bad_pages"], json!([]));
    assert!(verify(&path, "", 0).stdout.contains("299 sound, 1 never written, 0 bad"));
    fs::write(&path, "").unwrap();
    assert_eq!(verify(&path, "--json", 0).json()["pages"], 0);
}

#[test]
fn flipped_misplaced_and_cut_pages_are_named() {
    let (_folder, path) = checksummed(PAGE);
    let first = fs::read(&path).unwrap()[..PAGE as usize].to_vec();
    let file = File::options().write(true).open(&path).unwrap();
    file.write_all_at(&[6], 5 * PAGE + 100).unwrap();
    file.write_all_at(&first, 270 * PAGE).unwrap();
    file.set_len(300 * PAGE - 1).unwrap();
    assert_eq!(verify(&path, "--json", 1).json()["bad_pages"], json!([5, 270, 299]));
    assert!(verify(&path, "", 1).stdout.contains("page 299: the file ends 8191 bytes into"));

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let printed = numapool("verify").arg(&path).stdout(writer).exits(1);
    assert!(printed.stderr.contains("3 of 300"), "a closed pipe does not hide it: {printed:?}");
}

#[test]
fn pages_that_their_copies_can_mend_are_told_from_the_others() {
    let (_folder, path) = checksummed(PAGE);
    let pool = Pool::builder().size(1 << 20).build().unwrap();
    let file =
        pool.open_with(&path, &FileOptions::new().checksums(true).double_write(true)).unwrap();
    file.write(5).unwrap().fill(8);
    file.flush().and_then(|()| file.abandon()).unwrap();
    let damage = |page: u64| {
        File::options().write(true).open(&path)?.write_all_at(&[7; 512], page * PAGE + 1)
    };
    damage(5).unwrap();
    assert!(verify(&path, "", 1).stderr.contains("mends all of them"));
    damage(2).unwrap();
    let report = verify(&path, "--json", 1).json();
    assert_eq!((&report["bad_pages"], &report["mendable_pages"]), (&json!([2, 5]), &json!([5])));
    assert_eq!(verify(&path, "", 1).stdout.matches("(can be mended)").count(), 1);
}

#[test]
fn the_right_page_size_is_suggested() {
    let (_folder, path) = checksummed(4096);
    for wrong in ["", "--page-size 512"] {
        assert!(verify(&path, wrong, 1).stderr.contains("--page-size 4KiB"));
    }
    verify(&path, "--page-size 4k", 0);
}

#[test]
fn what_cannot_be_read_fails_by_name() {
    let folder = tempdir().unwrap();
    assert!(verify(&folder.path().join("absent"), "--json", 1).stderr.contains("absent"));
    assert!(verify(folder.path(), "", 1).stderr.contains("Is a directory"));
}

#[test]
fn an_odd_name_stays_plain_text() {
    let folder = tempdir().unwrap();
    let path = folder.path().join(OsStr::from_bytes(b"a\x1b[2J\n\xff"));
    fs::write(&path, [1; 512]).unwrap();
    let printed = verify(&path, "", 1);
    assert!(!(printed.stdout + &printed.stderr).contains('\x1b'));
    let report = verify(&path, "--json", 1).json();
    assert!(report["file"].as_str().unwrap().ends_with(r"a\u{1b}[2J\n\xff"), "{report}");
}
