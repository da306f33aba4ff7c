//! A file opens only as what it is, and codecs leak nothing.

use std::fs;
use std::path::Path;

use numapool::store::{Crc32c, MemoryStore};
use numapool::{BoxError, Codec, ErrorKind, FileOptions, FormatCheck, Pool, Store};

use crate::support::*;

/// A stream cipher, which may have a name.
struct Cipher(u8, Option<&'static str>);

impl Codec for Cipher {
    fn decode(&self, page: u64, bytes: &mut [u8]) -> Result<(), BoxError> {
        self.encode(page, bytes)
    }

    fn encode(&self, _: u64, bytes: &mut [u8]) -> Result<(), BoxError> {
        bytes.iter_mut().for_each(|byte| *byte ^= self.0);
        Ok(())
    }

    fn name(&self) -> Option<&str> {
        self.1
    }
}

fn ciphered(name: Option<&'static str>) -> FileOptions {
    FileOptions::new().codec(Cipher(0x5a, name))
}

fn checksummed() -> FileOptions {
    FileOptions::new().checksums(true)
}

fn pool_of(page_size: usize) -> Pool {
    small(16).page_size(page_size).size(16 * page_size as u64).build().unwrap()
}

/// A folder on a file system that has extended attributes.
fn folder() -> tempfile::TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

fn make(path: &Path, page_size: usize, options: &FileOptions) {
    let file = pool_of(page_size).create_with(path, options).unwrap();
    (file.extend(4).unwrap()..4).for_each(|page| file.write(page).unwrap().fill(7));
    file.close().unwrap();
}

#[test]
fn a_file_opens_with_its_own_format_and_names_it_to_any_other() {
    let formats = [
        (512, FileOptions::new(), "512 bytes, no checksums and no codec"),
        (1024, FileOptions::new(), "1024 bytes, no checksums and no codec"),
        (512, checksummed(), "512 bytes, checksums and no codec"),
        (512, ciphered(Some("xor, key 1")), "512 bytes, no checksums and the codec \"xor, key 1\""),
        (512, ciphered(Some("xor\n2")), "512 bytes, no checksums and the codec \"xor\\n2\""),
        (512, ciphered(None).checksums(true), "512 bytes, checksums and a codec without a name"),
    ];
    let dir = folder();
    for (made, (page_size, options, words)) in formats.iter().enumerate() {
        let path = dir.path().join(made.to_string());
        make(&path, *page_size, options);
        for (given, (page_size, options, _)) in formats.iter().enumerate() {
            match pool_of(*page_size).open_with(&path, options) {
                Ok(file) => assert_eq!((given, file.read(3).unwrap()[0]), (made, 7)),
                Err(error) => assert!(
                    given != made
                        && error.to_string().contains(&format!("made with pages of {words}")),
                    "{error}"
                ),
            }
        }
    }
}

#[test]
fn the_check_can_be_skipped_and_the_record_replaced() {
    let dir = folder();
    let (pool, path) = (pool_of(PAGE), dir.path().join("table"));
    make(&path, PAGE, &ciphered(None));
    let first_byte =
        |options: FileOptions| pool.open_with(&path, &options).map(|file| file.read(0).unwrap()[0]);
    assert_eq!(first_byte(FileOptions::new().format_check(FormatCheck::Skip)).unwrap(), 7 ^ 0x5a);
    let raw = pool.open_with(&path, &FileOptions::new().format_check(FormatCheck::Skip));
    assert_eq!(kind(first_byte(FileOptions::new())), ErrorKind::Config);
    drop(raw);
    assert_eq!(first_byte(ciphered(Some("named since"))).unwrap(), 7);

    first_byte(ciphered(Some("xor")).format_check(FormatCheck::Replace)).unwrap();
    assert_eq!(kind(first_byte(ciphered(None))), ErrorKind::Config);
    let store = numapool::fs::OpenOptions::new().open(&path).unwrap();
    assert_eq!(kind(pool.attach("by hand", store)), ErrorKind::Config);
}

#[test]
fn a_file_without_a_record_gets_one_only_while_it_is_blank() {
    let dir = folder();
    let [blank, old] = ["blank", "old"].map(|name| dir.path().join(name));
    fs::File::create(&blank).unwrap().set_len(4096).unwrap();
    fs::write(&old, [1; 4096]).unwrap();
    for path in [&blank, &old] {
        pool_of(512).open(path).unwrap().write(0).unwrap()[0] = 1;
    }
    assert_eq!([&blank, &old].map(|path| pool_of(1024).open(path).is_ok()), [false, true]);
}

#[test]
fn an_emptied_file_takes_a_new_format_unless_that_would_drop_its_codec() {
    let dir = folder();
    let opens = [checksummed(), ciphered(None)].map(|options| {
        let path = dir.path().join(format!("{options:?}"));
        make(&path, 1024, &options);
        fs::File::create(&path).unwrap();
        pool_of(512).open(&path).is_ok()
    });
    assert_eq!(opens, [true, false]);
}

#[test]
fn checksummed_pages_tell_their_size_wherever_they_are() {
    let dir = folder();
    for (page_size, pages, written) in
        [(512, 3, 1), (8192, 9000, 4000), (256 << 10, 3, 0), (2 << 20, 2, 0)]
    {
        let (store, path) = (MemoryStore::new(), dir.path().join(page_size.to_string()));
        let mut page = vec![7; page_size];
        Crc32c.encode(written, &mut page).unwrap();
        let raw = numapool::fs::OpenOptions::new().create(&path).unwrap();
        for copy in [&store as &dyn Store, &raw] {
            copy.set_size(pages * page_size as u64).unwrap();
            copy.write_at(&page, written * page_size as u64).unwrap();
        }
        drop(raw);
        for (size, options) in
            [(page_size, FileOptions::new()), (page_size, ciphered(None)), (4096, checksummed())]
        {
            let error = pool_of(size).open_with(&path, &options).unwrap_err();
            assert!(
                error
                    .to_string()
                    .contains(&format!("made with pages of {page_size} bytes, checksums"))
            );
            // Only a real file can say where its data begins.
            assert_eq!(
                pool_of(size).attach_with("", store.clone(), &options).is_err(),
                written < 2
            );
        }
        pool_of(page_size)
            .open_with(&path, &checksummed())
            .unwrap()
            .read(written)
            .map(drop)
            .unwrap();
    }
}

#[test]
fn a_cipher_and_checksums_both_apply_in_any_order() {
    let orders = [
        ciphered(None).checksums(true),
        checksummed().codec(Cipher(0x5a, None)),
        ciphered(None).codec(Crc32c),
    ];
    for options in orders {
        let (pool, store) = (pool_of(PAGE), MemoryStore::new());
        let file = pool.attach_with("", store.clone(), &options).unwrap();
        file.write(file.extend(2).unwrap()).unwrap()[..6].copy_from_slice(b"secret");
        file.close().unwrap();
        let mut stored = [0; PAGE];
        store.read_at(&mut stored, 0).unwrap();
        assert_ne!(&stored[..6], b"secret");
        assert_eq!(Crc32c::verify(0, &stored.map(|byte| byte ^ 0x5a)), Ok(()));

        store.write_at(&[!stored[9]], 9).unwrap();
        let file = pool.attach_with("", store, &options).unwrap();
        assert_eq!(kind(file.read(0)), ErrorKind::Corrupt);
        assert_eq!(*file.read(1).unwrap(), [0; PAGE - 8]);
    }
    let two = ciphered(None).codec(Cipher(1, None));
    assert_eq!(kind(pool_of(PAGE).attach_with("", MemoryStore::new(), &two)), ErrorKind::Config);
}

#[test]
fn a_page_of_zeros_is_never_deciphered_and_may_still_be_rejected() {
    struct Strict;
    impl Codec for Strict {
        fn decode(&self, _: u64, bytes: &mut [u8]) -> Result<(), BoxError> {
            if bytes[0] == 0 { Err("wiped".into()) } else { Ok(()) }
        }

        fn encode(&self, _: u64, _: &mut [u8]) -> Result<(), BoxError> {
            Ok(())
        }
    }
    let pool = pool_of(PAGE);
    let blank =
        |options| pool.attach_with("", MemoryStore::with_size(PAGE as u64), &options).unwrap();
    assert_eq!(kind(blank(FileOptions::new().codec(Strict)).read(0)), ErrorKind::Corrupt);
    let file = blank(ciphered(None));
    assert_eq!(*file.read(0).unwrap(), [0; PAGE]);

    // This page would be stored as zeros, and so come back as another.
    file.write(0).unwrap().fill(0x5a);
    assert_eq!(kind(file.checkpoint()), ErrorKind::Corrupt);
    file.abandon().unwrap();
}

#[test]
fn a_partial_page_is_not_deciphered() {
    let store = MemoryStore::new();
    store.write_at(&[1; 10], 0).unwrap();
    let file = pool_of(PAGE).attach_with("", store, &ciphered(None)).unwrap();
    assert_eq!(kind(file.read(0)), ErrorKind::Corrupt);
}

/// The files were written by release 18537c8, with pages of 512 bytes. Byte i of page n is n + i
/// modulo 251, except that page 2 was never written.
#[test]
fn the_files_of_the_first_release_open_whole() {
    let files: [(&[u8], _); 4] = [
        (include_bytes!("released/plain.pages"), FileOptions::new()),
        (include_bytes!("released/checksummed.pages"), checksummed()),
        // That release kept only the later of a codec and checksums.
        (include_bytes!("released/codec-then-checksums.pages"), checksummed()),
        (include_bytes!("released/checksums-then-codec.pages"), ciphered(None)),
    ];
    let dir = folder();
    for (index, (bytes, options)) in files.into_iter().enumerate() {
        let path = dir.path().join(index.to_string());
        fs::write(&path, bytes).unwrap();
        let both = pool_of(PAGE).open_with(&path, &ciphered(None).checksums(true));
        assert!(both.and_then(|file| file.read(0).map(drop)).is_err());

        let file = pool_of(PAGE).open_with(&path, &options).unwrap();
        assert_eq!(file.pages(), 4);
        for page in 0..4 {
            let mut guard = file.write(page).unwrap();
            let expected = (page..).map(|byte| if page == 2 { 0 } else { (byte % 251) as u8 });
            assert!(guard.iter().copied().eq(expected.take(file.page_len())));
            (page != 2).then(|| guard[0] = page as u8);
        }
        file.close().unwrap();
        assert!(fs::read(&path).unwrap() == bytes, "writing a page again gives the same bytes");
    }
}
