//! Torn pages are mended from their copies, and never from copies that are out of date.

use std::fs;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::PathBuf;

use numapool::fs::double_write_path;
use numapool::store::{Call, Fault, FaultDisk, MemoryStore};
use numapool::{BoxError, Codec, ErrorKind, FileOptions, PageFile, Pool, Result, Store};

use crate::support::{Spy, kind, small};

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
        bytes.iter_mut().for_each(|byte| *byte = !*byte);
        Ok(())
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
        for (half, junk) in
            [None, Some(0), Some(0x5a)].into_iter().flat_map(|junk| [(0, junk), (1, junk)])
        {
            let rig = Rig::new(options.clone());
            let old = fs::read(&rig.path).unwrap();
            rig.write_and_crash(&[2, 3]);
            let old = &old[PAGE + half * PAGE / 2..][..PAGE / 2];
            rig.put(half * PAGE / 2, &junk.map_or(old.to_vec(), |byte| vec![byte; PAGE / 2]));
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
            &xxhash_rust::xxh3::xxh3_64(&group[12..]).to_le_bytes()[..],
            &first[12..20],
            &4096u32.to_le_bytes(),
            &count.to_le_bytes(),
        ];
        assert_eq!(group[..28], fields.concat());
    }
    assert_eq!(second[28..44], [&1u64.to_le_bytes(), &old[2 * PAGE - 8..2 * PAGE]].concat());
    assert_eq!(second[4096..], new[PAGE..2 * PAGE]);
}

#[test]
fn a_torn_append_over_an_older_copy_of_the_same_page_is_not_taken_for_whole() {
    let rig = Rig::new(FileOptions::new());
    let copies = double_write_path(&rig.path);
    rig.write_and_crash(&[2, 3]);
    let voided = fs::read(&copies).unwrap();
    rig.write_and_crash(&[4, 5]);
    // The last group's header arrived, and its page did not.
    let (file, last) = (fs::File::options().write(true).open(&copies).unwrap(), 4 * PAGE);
    file.write_all_at(&voided[last..][..PAGE], last as u64).unwrap();
    rig.put(0, &fs::read(&copies).unwrap()[2 * PAGE..][..PAGE]);
    rig.put(0, &[9]);
    assert_eq!(rig.page_1().unwrap(), 4);
}

#[test]
fn a_page_that_was_cut_off_without_the_option_does_not_come_back() {
    let rig = Rig::new(FileOptions::new());
    rig.write_and_crash(&[2]);
    // The page was made anew, and only the start of its first write arrived.
    rig.put(0, &[0; PAGE]);
    rig.put(0, &[3; 512]);
    assert_eq!(kind(rig.page_1()), ErrorKind::Corrupt);
}

#[test]
fn a_backup_that_is_restored_over_an_open_checksummed_file_fails_every_checkpoint() {
    for double_write in [false, true] {
        let rig = Rig::new(FileOptions::new());
        let backup = fs::read(&rig.path).unwrap();
        let file =
            rig.pool.open_with(&rig.path, &rig.options.clone().double_write(double_write)).unwrap();
        file.write(0).unwrap().fill(2);
        file.checkpoint().unwrap();
        fs::write(&rig.path, backup).unwrap();
        fs::File::open(&rig.path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        file.write(1).unwrap().fill(3);
        assert_eq!([(); 3].map(|()| kind(file.checkpoint())), [ErrorKind::Changed; 3]);
        file.abandon().unwrap();
    }
}

#[test]
fn the_copies_follow_a_file_that_is_renamed() {
    let mut rig = Rig::new(FileOptions::new());
    let (file, old_path) = (rig.open(), rig.path.clone());
    rig.path.set_file_name("renamed");
    fs::rename(&old_path, &rig.path).unwrap();
    file.write(1).unwrap().fill(2);
    file.flush().and_then(|()| file.abandon()).unwrap();
    rig.put(0, &[9]);
    assert_eq!((rig.page_1().unwrap(), double_write_path(&old_path).exists()), (2, false));

    let _file = rig.open();
    fs::rename(&rig.path, &old_path).unwrap();
    rig.pool.create_with(&rig.path, &rig.options).unwrap();
}

#[test]
fn a_full_disk_can_be_truncated_and_an_unreadable_page_overwritten() {
    let (disk, pool) = (FaultDisk::new(1), small(16).on_error(|_| {}).build().unwrap());
    let options = FileOptions::new().checksums(true).double_write_to(disk.open("copies"));
    let file = pool.attach_with("table", disk.open("table"), &options).unwrap();
    file.extend(4).unwrap();
    disk.inject(Fault::next(Call::Write).on("table").disk_full().for_good());
    file.overwrite(3).unwrap().fill(1);
    assert_eq!(kind(file.checkpoint()), ErrorKind::Io);
    file.truncate(2).and_then(|()| file.checkpoint()).unwrap();

    disk.heal();
    disk.inject(Fault::next(Call::Read).on("table").for_good());
    file.overwrite(1).unwrap().fill(1);
    file.close().unwrap();
}

#[test]
fn two_files_cannot_keep_their_copies_in_one_store() {
    let pool = small(16).build().unwrap();
    let with = |copies| FileOptions::new().checksums(true).double_write_to(copies);
    let (known, unknown) = (MemoryStore::new(), with(Box::new(Spy::default()) as Box<dyn Store>));
    let clones = [(); 2].map(|()| with(Box::new(known.clone())));
    for [first, second] in [clones, [unknown.clone(), unknown]] {
        let file = pool.attach_with("first", MemoryStore::new(), &first).unwrap();
        let attach = || pool.attach_with("second", MemoryStore::new(), &second);
        assert_eq!(kind(attach()), ErrorKind::Locked);
        file.close().unwrap();
        attach().unwrap();
    }
    let both = MemoryStore::new();
    let outcome = pool.attach_with("both", both.clone(), &with(Box::new(both)));
    assert_eq!(kind(outcome), ErrorKind::Config);
}

#[test]
fn a_file_whose_copies_lose_their_name_gets_it_back() {
    for (is_renamed, is_taken_over) in [(false, false), (true, false), (true, true)] {
        let mut rig = Rig::new(FileOptions::new());
        let (file, old_path) = (rig.open(), rig.path.clone());
        if is_renamed {
            rig.path.set_file_name("renamed");
            fs::rename(&old_path, &rig.path).unwrap();
            file.checkpoint().unwrap();
        }
        if is_taken_over {
            let other = rig.pool.create_with(old_path.with_extension("new"), &rig.options).unwrap();
            fs::rename(other.name(), &old_path).unwrap();
            other.close().unwrap();
        } else {
            fs::remove_file(double_write_path(&old_path)).unwrap();
        }
        for (page, version) in [(1, 2), (2, 3)] {
            file.write(page).unwrap().fill(version);
            file.flush().unwrap();
        }
        file.abandon().unwrap();
        rig.put(0, &[9]);
        assert_eq!(rig.page_1().unwrap(), 2);
    }
}

#[test]
fn a_file_that_was_replaced_leaves_its_successors_copies_alone() {
    let mut rig = Rig::new(FileOptions::new());
    let (old, backup) = (rig.open(), fs::read(&rig.path).unwrap());
    rig.path.set_file_name("renamed");
    fs::rename(old.name(), &rig.path).unwrap();
    old.checkpoint().unwrap();
    fs::remove_file(&rig.path).and_then(|()| fs::write(&rig.path, backup)).unwrap();
    rig.write_and_crash(&[2]);

    old.write(1).unwrap().fill(3);
    old.flush().and_then(|()| old.abandon()).unwrap();
    rig.put(0, &[9]);
    assert_eq!(rig.page_1().unwrap(), 2);
}

#[test]
fn a_file_is_removed_although_its_copies_are_gone() {
    let rig = Rig::new(FileOptions::new());
    let file = rig.open();
    fs::remove_file(double_write_path(&rig.path)).unwrap();
    file.remove().unwrap();
}
