//! The file's methods, called directly.

use std::ffi::{CStr, c_char};
use std::{fs, ptr, slice};

use fastrand::Rng;
use rusqlite::{Connection, ffi};

use crate::ledger;
use crate::support::{Scratch, growth, one, run, stat};

pub(crate) fn control<T>(db: &Connection, operation: i32, mut value: T) -> T {
    // SAFETY: each caller gives the type that its operation takes.
    let code = unsafe {
        ffi::sqlite3_file_control(db.handle(), c"main".as_ptr(), operation, (&raw mut value).cast())
    };
    assert_eq!(code, ffi::SQLITE_OK);
    value
}

/// Calls a method of a connection's file.
macro_rules! call {
    ($db:ident.$method:ident($($argument:expr),*)) => {{
        let file: *mut ffi::sqlite3_file = control(&$db, ffi::SQLITE_FCNTL_FILE_POINTER, ptr::null_mut());
        // SAFETY: the file is open, and the arguments are as `sqlite3.h` asks.
        unsafe { (*(*file).pMethods).$method.unwrap()(file, $($argument),*) }
    }};
}

isolated! {
    fn any_bytes_are_read_written_and_cut_as_in_a_plain_file() {
        let (file, rng) = (Scratch::new(), &mut Rng::with_seed(3));
        let (db, mut model) = (file.pooled(), Vec::new());
        for level in [ffi::SQLITE_LOCK_SHARED, ffi::SQLITE_LOCK_RESERVED, ffi::SQLITE_LOCK_EXCLUSIVE] {
            assert_eq!(call!(db.xLock(level)), ffi::SQLITE_OK);
        }
        for _ in 0..3000 {
            let (offset, len) = (rng.usize(2..40_000), rng.usize(1..9000));
            let mut bytes = vec![rng.u8(1..); len];
            match rng.u32(..10) {
                0 => {
                    assert_eq!(call!(db.xTruncate(offset as i64)), ffi::SQLITE_OK);
                    model.resize(offset, 0);
                }
                1 | 2 => {
                    assert_eq!(call!(db.xWrite(bytes.as_ptr().cast(), len as i32, offset as i64)), ffi::SQLITE_OK);
                    model.resize(model.len().max(offset + len), 0);
                    model[offset..][..len].copy_from_slice(&bytes);
                }
                _ => {
                    let code = call!(db.xRead(bytes.as_mut_ptr().cast(), len as i32, offset as i64));
                    let is_short = offset + len > model.len();
                    assert_eq!(code, if is_short { ffi::SQLITE_IOERR_SHORT_READ } else { ffi::SQLITE_OK });
                    let mut expected = model.get(offset..).unwrap_or_default().to_vec();
                    expected.resize(len, 0);
                    assert!(bytes == expected);
                }
            }
        }
        assert!(fs::read(&file.path).unwrap() == model);
        assert!(stat::<u64>("hits") > 1000);
    }

    fn connections_fetch_the_same_frame_and_a_write_leaves_it_whole() {
        let file = Scratch::new();
        let (first, second) = (file.pooled(), file.pooled());
        ledger::create(&first, 4096, "delete");
        let stored = fs::read(&file.path).unwrap();
        let fetch = |db: &Connection, offset: i64, len: i32| {
            let mut address = ptr::dangling_mut();
            assert_eq!(call!(db.xFetch(offset, len, &mut address)), ffi::SQLITE_OK);
            address
        };
        assert!(fetch(&first, 8192, 4096).is_null(), "it has no lock");
        for db in [&first, &second] { run(db, "BEGIN"); ledger::audit(db); }
        assert!(fetch(&first, 8192, 1024).is_null() && fetch(&first, 8192, 8192).is_null());
        assert!(fetch(&first, stored.len() as i64, 4096).is_null());
        let address = fetch(&first, 8192, 4096);
        assert!(!address.is_null());
        assert_eq!(growth("hits", || assert_eq!(fetch(&second, 8192, 4096), address)), 1);

        let page = [7u8; 4096];
        assert_eq!(call!(first.xWrite(page.as_ptr().cast(), 4096, 8192)), ffi::SQLITE_OK);
        let newer = fetch(&first, 8192, 4096);
        // SAFETY: both are still fetched.
        let [old, new] = [address, newer].map(|at| unsafe { slice::from_raw_parts(at.cast::<u8>(), 4096) });
        assert!(old == &stored[8192..][..4096] && new == page);
        for (db, address) in [(&first, address), (&first, newer), (&second, address)] {
            assert_eq!(call!(db.xUnfetch(8192, address)), ffi::SQLITE_OK);
        }
        let partitions = numapool_sqlite::pool().unwrap().stats().partitions;
        assert_eq!(partitions.iter().flat_map(|partition| &partition.pinned).sum::<u64>(), 0);
    }

    fn pages_are_read_in_place_unasked_and_then_as_far_as_mmap_size_says() {
        let file = Scratch::new();
        ledger::create(&file.stock(), 4096, "wal");
        for (pragma, expected) in [("", [true; 2]), ("= 12288", [true, false]), ("= 0", [false; 2])] {
            let db = file.pooled();
            run(&db, &format!("PRAGMA mmap_size {pragma}; BEGIN"));
            ledger::audit(&db);
            let is_fetched = |offset| {
                let mut address = ptr::null_mut();
                assert_eq!(call!(db.xFetch(offset, 4096, &mut address)), ffi::SQLITE_OK);
                !address.is_null() && call!(db.xUnfetch(offset, address)) == ffi::SQLITE_OK
            };
            assert_eq!([8192, 12288].map(is_fetched), expected, "{pragma}");
        }
        let db = file.pooled();
        let mut scan = db.prepare("SELECT id FROM ledger").unwrap();
        let mut rows = scan.query([]).unwrap();
        rows.next().unwrap();
        let partitions = numapool_sqlite::pool().unwrap().stats().partitions;
        assert_eq!(partitions.iter().flat_map(|partition| &partition.pinned).sum::<u64>(), 2);
    }

    fn mmap_size_answers_as_on_the_stock_vfs() {
        let file = Scratch::new();
        ledger::create(&file.stock(), 4096, "delete");
        let [stock, pooled] = [file.stock(), file.pooled()].map(|db| {
            let ask = |value: &str| one::<i64>(&db, &format!("PRAGMA mmap_size {value}"));
            let idle = ["", "= 9999999999999", "= -1", "= 0", "= 500000"].map(ask);
            let mut scan = db.prepare("SELECT id FROM ledger").unwrap();
            let mut rows = scan.query([]).unwrap();
            rows.next().unwrap();
            (idle, ask("= 7000"))
        });
        assert_eq!(pooled, stock);
    }

    fn file_controls_reach_the_stock_file() {
        let file = Scratch::new();
        let db = file.pooled();
        control(&db, ffi::SQLITE_FCNTL_CHUNK_SIZE, 1i32 << 20);
        ledger::create(&db, 4096, "delete");
        assert_eq!(ledger::audit(&db), 0);
        assert_eq!(fs::metadata(&file.path).unwrap().len(), 1 << 20);
        assert_eq!(control(&db, ffi::SQLITE_FCNTL_LOCKSTATE, -1i32), ffi::SQLITE_LOCK_NONE);

        let name: *mut c_char = control(&db, ffi::SQLITE_FCNTL_VFSNAME, ptr::null_mut());
        // SAFETY: it is a C string from SQLite's allocator.
        unsafe {
            assert_eq!(CStr::from_ptr(name), c"numapool/unix");
            ffi::sqlite3_free(name.cast());
        }
    }
}
