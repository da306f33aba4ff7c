//! The structures and constants of `sqlite3.h` that this crate needs.

use std::ffi::{c_char, c_int, c_void};

/// One of SQLite's result codes.
pub(crate) type Code = c_int;

pub(crate) const OK: Code = 0;
pub(crate) const ERROR: Code = 1;
pub(crate) const NOMEM: Code = 7;
pub(crate) const READONLY: Code = 8;
pub(crate) const IOERR: Code = 10;
pub(crate) const CANTOPEN: Code = 14;
pub(crate) const WARNING: Code = 28;
pub(crate) const IOERR_SHORT_READ: Code = IOERR | 2 << 8;
pub(crate) const OK_LOAD_PERMANENTLY: Code = 1 << 8;

pub(crate) const OPEN_MAIN_DB: c_int = 0x100;
pub(crate) const OPEN_WAL: c_int = 0x8_0000;

pub(crate) const LOCK_NONE: c_int = 0;
pub(crate) const LOCK_EXCLUSIVE: c_int = 4;

pub(crate) const SHM_LOCK: c_int = 2;
pub(crate) const SHM_EXCLUSIVE: c_int = 8;

/// The index's lock for the one writer of the WAL.
pub(crate) const WAL_WRITE_LOCK: c_int = 0;
/// The index's lock for the one checkpointer. Recovery takes it too.
pub(crate) const WAL_CHECKPOINT_LOCK: c_int = 1;

pub(crate) const FCNTL_SIZE_HINT: c_int = 5;
pub(crate) const FCNTL_CHUNK_SIZE: c_int = 6;
pub(crate) const FCNTL_FILE_POINTER: c_int = 7;
pub(crate) const FCNTL_VFSNAME: c_int = 12;
pub(crate) const FCNTL_PRAGMA: c_int = 14;
pub(crate) const FCNTL_MMAP_SIZE: c_int = 18;
pub(crate) const FCNTL_HAS_MOVED: c_int = 20;
pub(crate) const FCNTL_SYNC: c_int = 21;
pub(crate) const FCNTL_COMMIT_PHASETWO: c_int = 22;
pub(crate) const FCNTL_CKPT_DONE: c_int = 37;
pub(crate) const FCNTL_CKPT_START: c_int = 39;

pub(crate) const VTAB_DIRECTONLY: c_int = 3;
/// As a destructor: SQLite copies the value at once.
pub(crate) const TRANSIENT: isize = -1;

/// `sqlite3`.
pub(crate) type Connection = c_void;
/// `sqlite3_context`.
pub(crate) type Context = c_void;
/// A function pointer that this crate never calls.
pub(crate) type Unused = Option<unsafe extern "C" fn()>;

pub(crate) type EntryPoint =
    unsafe extern "C" fn(*mut Connection, *mut *mut c_char, *const c_void) -> Code;

/// `sqlite3_file`.
#[repr(C)]
pub(crate) struct File {
    pub(crate) methods: *const IoMethods,
}

pub(crate) type ShmMap =
    unsafe extern "C" fn(*mut File, c_int, c_int, c_int, *mut *mut c_void) -> Code;

/// `sqlite3_io_methods`, version 3.
#[repr(C)]
pub(crate) struct IoMethods {
    pub(crate) version: c_int,
    pub(crate) close: unsafe extern "C" fn(*mut File) -> Code,
    pub(crate) read: unsafe extern "C" fn(*mut File, *mut c_void, c_int, i64) -> Code,
    pub(crate) write: unsafe extern "C" fn(*mut File, *const c_void, c_int, i64) -> Code,
    pub(crate) truncate: unsafe extern "C" fn(*mut File, i64) -> Code,
    pub(crate) sync: unsafe extern "C" fn(*mut File, c_int) -> Code,
    pub(crate) file_size: unsafe extern "C" fn(*mut File, *mut i64) -> Code,
    pub(crate) lock: unsafe extern "C" fn(*mut File, c_int) -> Code,
    pub(crate) unlock: unsafe extern "C" fn(*mut File, c_int) -> Code,
    pub(crate) check_reserved_lock: unsafe extern "C" fn(*mut File, *mut c_int) -> Code,
    pub(crate) file_control: unsafe extern "C" fn(*mut File, c_int, *mut c_void) -> Code,
    pub(crate) sector_size: unsafe extern "C" fn(*mut File) -> c_int,
    pub(crate) device_characteristics: unsafe extern "C" fn(*mut File) -> c_int,
    /// This and the next three are absent from a SQLite that was built without WAL mode.
    pub(crate) shm_map: Option<ShmMap>,
    pub(crate) shm_lock: Option<unsafe extern "C" fn(*mut File, c_int, c_int, c_int) -> Code>,
    pub(crate) shm_barrier: Option<unsafe extern "C" fn(*mut File)>,
    pub(crate) shm_unmap: Option<unsafe extern "C" fn(*mut File, c_int) -> Code>,
    pub(crate) fetch: unsafe extern "C" fn(*mut File, i64, c_int, *mut *mut c_void) -> Code,
    pub(crate) unfetch: unsafe extern "C" fn(*mut File, i64, *mut c_void) -> Code,
}

/// `sqlite3_vfs`, version 3.
#[repr(C)]
pub(crate) struct Vfs {
    pub(crate) version: c_int,
    pub(crate) file_size: c_int,
    pub(crate) longest_path: c_int,
    pub(crate) next: *mut Vfs,
    pub(crate) name: *const c_char,
    pub(crate) app_data: *mut c_void,
    pub(crate) open:
        unsafe extern "C" fn(*mut Vfs, *const c_char, *mut File, c_int, *mut c_int) -> Code,
    /// From `xDelete` to `xNextSystemCall`.
    pub(crate) others: [Unused; 15],
}

/// `sqlite3_vtab`.
#[repr(C)]
pub(crate) struct Table {
    pub(crate) module: *const Module,
    pub(crate) references: c_int,
    pub(crate) error: *mut c_char,
}

/// `sqlite3_vtab_cursor`.
#[repr(C)]
pub(crate) struct Cursor {
    pub(crate) table: *mut Table,
}

/// `sqlite3_module`, version 1.
#[repr(C)]
pub(crate) struct Module {
    pub(crate) version: c_int,
    pub(crate) create: Unused,
    pub(crate) connect: unsafe extern "C" fn(
        *mut Connection,
        *mut c_void,
        c_int,
        *const *const c_char,
        *mut *mut Table,
        *mut *mut c_char,
    ) -> Code,
    pub(crate) best_index: unsafe extern "C" fn(*mut Table, *mut c_void) -> Code,
    pub(crate) disconnect: unsafe extern "C" fn(*mut Table) -> Code,
    pub(crate) destroy: Unused,
    pub(crate) open: unsafe extern "C" fn(*mut Table, *mut *mut Cursor) -> Code,
    pub(crate) close: unsafe extern "C" fn(*mut Cursor) -> Code,
    pub(crate) filter:
        unsafe extern "C" fn(*mut Cursor, c_int, *const c_char, c_int, *mut *mut c_void) -> Code,
    pub(crate) next: unsafe extern "C" fn(*mut Cursor) -> Code,
    pub(crate) eof: unsafe extern "C" fn(*mut Cursor) -> c_int,
    pub(crate) column: unsafe extern "C" fn(*mut Cursor, *mut Context, c_int) -> Code,
    pub(crate) rowid: unsafe extern "C" fn(*mut Cursor, *mut i64) -> Code,
    /// From `xUpdate` to `xRename`.
    pub(crate) others: [Unused; 7],
}

pub(crate) fn check(code: Code) -> Result<(), Code> {
    if code == OK { Ok(()) } else { Err(code) }
}

#[inline]
pub(crate) fn code(outcome: Result<(), Code>) -> Code {
    outcome.err().unwrap_or(OK)
}
