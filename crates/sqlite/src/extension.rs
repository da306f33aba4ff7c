//! The two ways in: as a loadable extension, and from a program that links SQLite.

use std::ffi::{c_char, c_void};
use std::ptr;

use crate::error::{Error, catch_panic};
use crate::ffi::{self, Code, Connection};
use crate::host::{Host, c_text};
use crate::methods::Shim;
use crate::settings::Settings;
use crate::{mmap_size, tables, vfs};

/// Registers the VFS, and the statistics tables for every connection that is opened afterwards.
/// Calling it again does nothing. The default VFS stays as it is.
///
/// The program must link SQLite, as any that uses `rusqlite` does.
///
/// # Errors
/// Fails if a `NUMAPOOL_*` variable has a bad value, or if this SQLite is older than 3.31 or
/// takes no extensions.
// Being inline keeps these symbols out of the shared library, whose host may not export them.
#[inline]
pub fn register() -> Result<(), Error> {
    unsafe extern "C" {
        fn sqlite3_auto_extension(entry: ffi::EntryPoint) -> Code;
        fn sqlite3_open(name: *const c_char, connection: *mut *mut Connection) -> Code;
        fn sqlite3_close(connection: *mut Connection) -> Code;
    }
    let mut connection = ptr::null_mut();
    // SAFETY: the declarations are those of `sqlite3.h`, and closing null is allowed.
    unsafe {
        // Opening any connection makes SQLite hand over its table.
        sqlite3_auto_extension(on_connection);
        sqlite3_open(c":memory:".as_ptr(), &mut connection);
        sqlite3_close(connection);
    }
    install(Host::known().ok_or_else(|| {
        Error::new("it needs SQLite 3.31 or later, with extensions and virtual tables")
    })?)
}

/// Like [`register`], and also makes this the VFS of every connection that names no other.
///
/// # Errors
/// The same as for [`register`].
#[inline]
pub fn register_as_default() -> Result<(), Error> {
    register()?;
    vfs::make_default(Host::get())
}

fn install(host: &'static Host) -> Result<(), Error> {
    // Here a bad variable can be told in words; an open can only give a code.
    Settings::gather([])?;
    vfs::register(host)
}

/// The entry point that SQLite derives from the name `libnumapool_sqlite.so`.
#[unsafe(no_mangle)]
unsafe extern "C" fn sqlite3_numapoolsqlite_init(
    connection: *mut Connection,
    message: *mut *mut c_char,
    table: *const c_void,
) -> Code {
    // SAFETY: these are an entry point's arguments.
    unsafe { load(connection, message, table, false) }
}

/// The entry point to name when the VFS is to be the default.
#[unsafe(no_mangle)]
unsafe extern "C" fn numapool_default(
    connection: *mut Connection,
    message: *mut *mut c_char,
    table: *const c_void,
) -> Code {
    // SAFETY: these are an entry point's arguments.
    unsafe { load(connection, message, table, true) }
}

/// # Safety
/// The first three are the arguments that SQLite gave an entry point.
unsafe fn load(
    connection: *mut Connection,
    message: *mut *mut c_char,
    table: *const c_void,
    as_default: bool,
) -> Code {
    let load = || {
        // SAFETY: SQLite gives an entry point its table and an open connection.
        unsafe {
            let host = Host::init(table)?;
            install(host)?;
            if as_default {
                vfs::make_default(host)?;
            }
            ffi::check(tables::register(host, connection))
                .and_then(|()| ffi::check((host.auto_extension)(on_connection)))
                .map_err(|code| Error::new(format!("cannot add its tables: SQLite's code {code}")))
        }
    };
    let explain = |error| {
        // SAFETY: the table is SQLite's, and `message` is null or takes text from its allocator.
        unsafe {
            if let (false, Ok(host)) = (message.is_null(), Host::init(table)) {
                *message = host.allocate(error);
            }
        }
        ffi::ERROR
    };
    catch_panic(|| load().map_or_else(explain, |()| ffi::OK_LOAD_PERMANENTLY)).unwrap_or(ffi::ERROR)
}

/// Runs for every new connection of the process, whatever its VFS.
unsafe extern "C" fn on_connection(
    connection: *mut Connection,
    _message: *mut *mut c_char,
    table: *const c_void,
) -> Code {
    // SAFETY: SQLite gives an entry point its table and an open connection.
    let prepare = || unsafe {
        // An unsuitable SQLite is for `register` to report, and must not stop others' connections.
        let Ok(host) = Host::init(table) else { return Ok(()) };
        ffi::check(tables::register(host, connection))?;
        read_in_place(host, connection)
    };
    catch_panic(prepare).map_or(ffi::ERROR, ffi::code)
}

/// Makes SQLite fetch the pages of the main database, if that is ours. An attached one may be the
/// stock VFS's, which would map it.
///
/// # Safety
/// `connection` is open, and this thread may use it.
unsafe fn read_in_place(host: &Host, connection: *mut Connection) -> Result<(), Code> {
    let mut file: *mut ffi::File = ptr::null_mut();
    // SAFETY: the caller's promise, and the arguments are as `sqlite3.h` asks.
    unsafe {
        (host.file_control)(
            connection,
            ptr::null(),
            ffi::FCNTL_FILE_POINTER,
            (&raw mut file).cast(),
        );
        if file.is_null() || !Shim::lacks_mmap_size(file) {
            return Ok(());
        }
        let sql = c_text(format_args!("PRAGMA main.mmap_size = {}", mmap_size::UNASKED));
        // A shared cache whose schema is locked refuses this, and pages are then copied.
        match (host.exec)(connection, sql.as_ptr(), None, ptr::null_mut(), ptr::null_mut()) {
            ffi::NOMEM => Err(ffi::NOMEM),
            _ => Ok(()),
        }
    }
}
