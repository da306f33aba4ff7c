//! Torn pages are mended from their copies, and never from copies that are out of date.

use std::fs;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::PathBuf;

use numapool::fs::double_write_path;
use numapool::store::MemoryStore;
use numapool::{BoxError, Codec, ErrorKind, FileOptions, PageFile, Pool, Result};

use crate::support::{kind, small};

const PAGE: usize = 4096;

struct Rig {
    pool: Pool,
    path: PathBuf,
    options: FileOptions,
    _dir: tempfile::TempDir,
}

impl Rig {
    /// Four durable pages of ones.
    fn new(options: FileOptions) -> Self {
        let (dir, pool) =
            (tempfile::tempdir().unwrap(), small(128).page_size(PAGE).build().unwrap());
        let options = options.checksums(true).double_write(true);
        let rig = Self { pool, path: dir.path().join("table"), options, _dir: dir };
        let file = rig.pool.create_with(&rig.path, &rig.options).unwrap();
        file.extend(4).unwrap();
        (0..4).for_each(|page| file.write(page).unwrap().fill(1));
        file.close().map(|()| rig).unwrap()
    }

    fn open(&self) -> PageFile {
        self.pool.open_with(&self.path, &self.options).unwrap()
    }

    /// Writes each version of page 1 in turn, and ends as a crash would.
    fn write_and_crash(&self, versions: &[u8]) {
        let file = self.open();
        for &version in versions {
            file.write(1).unwrap().fill(version);
            file.flush().unwrap();
        }
        file.abandon().unwrap();
    }

    fn put(&self, offset: usize, bytes: &[u8]) {
        let file = fs::File::options().write(true).open(&self.path).unwrap();
        file.write_all_at(bytes, (PAGE + offset) as u64).unwrap();
    }

    fn page_1(&self) -> Result<u8> {
        let file = self.open();
        let page = file.read(1)?;
        assert!(page.iter().all(|&byte| byte == page[0]));
        Ok(page[0])
    }
}

struct Inverted;

impl Codec for Inverted {
    fn decode(&self, _: u64, bytes: &mut [u8]) -> std::result::Result<(), BoxError> {
        Ok(bytes.iter_mut().for_each(|byte| *byte = !*byte))
    }

    fn encode(&self, page: u64, bytes: &mut [u8]) -> std::result::Result<(), BoxError> {
        self.decode(page, bytes)
    }

    fn reserved(&self) -> usize {
        12
    }
}

#[test]
fn a_page_is_restored_from_its_newest_copy_however_it_was_torn() {
    for options in [FileOptions::new(), FileOptions::new().codec(Inverted)] {
        for (half, junk) in [(0, false), (1, false), (0, true), (1, true)] {
            let rig = Rig::new(options.clone());
            let old = fs::read(&rig.path).unwrap();
            rig.write_and_crash(&[2, 3]);
            let old = &old[PAGE + half * PAGE / 2..][..PAGE / 2];
            rig.put(half * PAGE / 2, if junk { &[0x5a; PAGE / 2] } else { old });
            let read_only =
                rig.pool.open_with(&rig.path, &rig.options.clone().read_only(true)).unwrap();
            assert_eq!(kind(read_only.read(1)), ErrorKind::Corrupt);
            drop(read_only);
            assert_eq!(rig.page_1().unwrap(), 3);
        }
    }
}

#[test]
fn a_damaged_backup_does_not_get_a_page_of_the_file_that_it_replaced() {
    let rig = Rig::new(FileOptions::new());
    let backup = fs::read(&rig.path).unwrap();
    rig.write_and_crash(&[2]);
    assert_eq!(rig.page_1().unwrap(), 2);
    rig.write_and_crash(&[3]);
    fs::write(&rig.path, backup).unwrap();
    rig.put(0, &[9]);
    assert_eq!(kind(rig.page_1()), ErrorKind::Corrupt);
}

#[test]
fn a_page_that_was_written_without_the_option_does_not_go_back() {
    let rig = Rig::new(FileOptions::new());
    rig.write_and_crash(&[2]);
    let plain = rig.pool.open_with(&rig.path, &FileOptions::new().checksums(true)).unwrap();
    plain.write(1).unwrap().fill(3);
    plain.close().unwrap();
    rig.put(0, &[9]);
    assert_eq!(kind(rig.page_1()), ErrorKind::Corrupt);
}

#[test]
fn no_copy_outlives_a_checkpoint_a_truncation_or_a_deallocation() {
    let endings: [fn(&PageFile) -> Result<()>; 3] = [
        PageFile::checkpoint,
        |file| file.truncate(1).and_then(|()| file.extend(3).map(drop)),
        |file| file.deallocate(1..2),
    ];
    for end in endings {
        let rig = Rig::new(FileOptions::new());
        let file = rig.open();
        file.write(1).unwrap().fill(2);
        file.flush().and_then(|()| end(&file)).and_then(|()| file.abandon()).unwrap();
        rig.put(0, &[9; PAGE]);
        assert_eq!(kind(rig.page_1()), ErrorKind::Corrupt);
    }
}

#[test]
fn the_copies_stay_small_and_as_private_as_the_file() {
    let rig = Rig::new(FileOptions::new());
    let copies = double_write_path(&rig.path);
    fs::remove_file(&copies).unwrap();
    fs::set_permissions(&rig.path, fs::Permissions::from_mode(0o600)).unwrap();
    rig.write_and_crash(&[2; 100]);
    let found = copies.metadata().unwrap();
    assert_eq!(found.permissions().mode() & 0o777, 0o600);
    assert!(found.len() <= (4 * 16 + 3) * PAGE as u64, "{} bytes", found.len());
    rig.open().close().unwrap();
    assert_eq!(copies.metadata().unwrap().len(), 4096);
}

#[test]
fn what_cannot_work_is_refused_with_its_cause() {
    let rig = Rig::new(FileOptions::new());
    let refusal = |outcome: Result<PageFile>| outcome.unwrap_err().to_string();
    let unchecked = FileOptions::new().double_write(true);
    assert!(refusal(rig.pool.open_with(&rig.path, &unchecked)).contains("needs checksums"));
    assert!(
        refusal(rig.pool.attach_with("table", MemoryStore::new(), &rig.options))
            .contains("double_write_to")
    );
    for (contents, cause) in [("NPD2", "version"), ("my notes", "something else")] {
        fs::write(double_write_path(&rig.path), contents).unwrap();
        assert!(refusal(rig.pool.open_with(&rig.path, &rig.options)).contains(cause));
        assert_eq!(fs::read_to_string(double_write_path(&rig.path)).unwrap(), contents);
    }
}

#[test]
fn the_copies_have_the_documented_format() {
    let rig = Rig::new(FileOptions::new());
    let old = fs::read(&rig.path).unwrap();
    rig.write_and_crash(&[2]);
    let (new, copies) =
        (fs::read(&rig.path).unwrap(), fs::read(double_write_path(&rig.path)).unwrap());
    let (first, second) = copies.split_at(4096);
    for (group, count) in [(first, 0u32), (second, 1)] {
        let fields = [
            b"NPD1",
            &crc32c::crc32c(&group[8..]).to_le_bytes()[..],
            &first[8..16],
            &4096u32.to_le_bytes(),
            &count.to_le_bytes(),
        ];
        assert_eq!(group[..24], fields.concat());
    }
    assert_eq!(second[24..40], [&1u64.to_le_bytes(), &old[2 * PAGE - 8..2 * PAGE]].concat());
    assert_eq!(second[4096..], new[PAGE..2 * PAGE]);
}
