//! Connections, processes and hooks.

use std::env;
use std::ffi::CStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::Duration;

use rusqlite::types::FromSql;
use rusqlite::{Connection, ffi};
use tempfile::TempDir;

const ISOLATED: &str = "ISOLATED_TEST";

/// A command that inherits none of the pool's settings.
pub(crate) fn command(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in
        env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"NUMAPOOL_"))
    {
        command.env_remove(name);
    }
    command
}

/// This program again, running one test.
pub(crate) fn rerun(test: &str) -> Command {
    let mut command = command(env::current_exe().unwrap());
    command.args(["--exact", test, "--nocapture", "--include-ignored"]).env(ISOLATED, "1");
    command
}

pub(crate) fn isolate(path: &str, test: impl FnOnce()) {
    if env::var_os(ISOLATED).is_some() {
        numapool_sqlite::register().unwrap();
        return test();
    }
    let printed = succeed(&mut rerun(path.split_once("::").unwrap().1));
    assert!(printed.contains("1 passed"), "{printed}");
}

pub(crate) fn succeed(command: &mut Command) -> String {
    let Output { status, stdout, stderr } =
        command.output().unwrap_or_else(|e| panic!("{command:?}: {e}"));
    let [stdout, stderr] =
        [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(status.success(), "{command:?}: {status}\n{stdout}\n{stderr}");
    stdout
}

/// A database file that goes when this does.
pub(crate) struct Scratch {
    pub(crate) path: PathBuf,
    _folder: TempDir,
}

impl Scratch {
    pub(crate) fn new() -> Self {
        let folder = TempDir::new().unwrap();
        Self { path: folder.path().join("test.db"), _folder: folder }
    }

    pub(crate) fn stock(&self) -> Connection {
        open(&self.path, "vfs=unix").unwrap()
    }

    /// Through a pool that holds the whole of any test's database.
    pub(crate) fn pooled(&self) -> Connection {
        self.pooled_with("pool_size=8MiB&pool_page_size=4096")
    }

    pub(crate) fn pooled_with(&self, parameters: &str) -> Connection {
        open(&self.path, &format!("vfs=numapool&{parameters}")).unwrap()
    }

    /// The stock shell on this file, in another process.
    pub(crate) fn shell(&self, sql: &str) -> Command {
        let mut shell = command("sqlite3");
        shell.args(["-init", "/dev/null", "-batch", "-bail"]).arg(&self.path).arg(sql);
        shell
    }
}

/// A connection with hardly any cache of its own, so that its reads reach the VFS.
pub(crate) fn open(path: &Path, parameters: &str) -> rusqlite::Result<Connection> {
    let db = Connection::open(format!("file:{}?{parameters}", path.display()))?;
    db.busy_timeout(Duration::from_secs(100))?;
    db.execute_batch("PRAGMA cache_size = 5; PRAGMA synchronous = OFF")?;
    Ok(db)
}

#[track_caller]
pub(crate) fn one<T: FromSql>(db: &Connection, sql: &str) -> T {
    db.query_row(sql, [], |row| row.get(0)).unwrap()
}

#[track_caller]
pub(crate) fn run(db: &Connection, sql: &str) {
    db.execute_batch(sql).unwrap();
}

#[track_caller]
pub(crate) fn assert_intact(db: &Connection) {
    assert_eq!(one::<String>(db, "PRAGMA integrity_check"), "ok");
}

/// A row of `numapool_stats`.
pub(crate) fn stat<T: FromSql>(name: &str) -> T {
    let db = Connection::open_in_memory().unwrap();
    one(&db, &format!("SELECT value FROM numapool_stats WHERE name = '{name}'"))
}

/// How much a count grows during `work`.
pub(crate) fn growth(name: &str, work: impl FnOnce()) -> u64 {
    let before: u64 = stat(name);
    work();
    stat::<u64>(name) - before
}

pub(crate) fn code<T: std::fmt::Debug>(outcome: rusqlite::Result<T>) -> i32 {
    outcome.unwrap_err().sqlite_error().unwrap().extended_code
}

pub(crate) type Transfer = unsafe extern "C" fn(i32, *mut libc::c_void, usize, i64) -> isize;

/// Makes the `unix` VFS call `hook` in place of `pread` or `pwrite`.
pub(crate) fn replace_system_call(names: [&CStr; 2], hook: Transfer) {
    // SAFETY: the hook has the call's signature.
    assert!(names.map(|name| unsafe { replace(name, hook as *const ()) }).contains(&true));
}

/// Makes every `mmap` of the `unix` VFS fail.
pub(crate) fn refuse_mappings() {
    extern "C" fn refuse(_: usize, _: usize, _: i32, _: i32, _: i32, _: i64) -> *mut libc::c_void {
        libc::MAP_FAILED
    }
    // SAFETY: the hook has the call's signature.
    assert!(unsafe { replace(c"mmap", refuse as *const ()) });
}

/// # Safety
/// `hook` is a function with the signature of the call.
unsafe fn replace(name: &CStr, hook: *const ()) -> bool {
    // SAFETY: the caller's promise, and no other thread uses SQLite.
    unsafe {
        let unix = ffi::sqlite3_vfs_find(c"unix".as_ptr());
        let hook = std::mem::transmute::<*const (), unsafe extern "C" fn()>(hook);
        (*unix).xSetSystemCall.unwrap()(unix, name.as_ptr(), Some(hook)) == ffi::SQLITE_OK
    }
}
