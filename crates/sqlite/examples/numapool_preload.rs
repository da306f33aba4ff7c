//! A library for `LD_PRELOAD` that makes the pool the default VFS of a program that knows nothing of it.
//!
//! It stands in for SQLite's three functions that open a connection. Registering any earlier would
//! initialise SQLite before the program has configured it, and load it into programs that have none.
//!
//! Every `unsafe` here rests on `sqlite3.h` and `dlfcn.h`: a symbol has the type that they declare,
//! and the program's own arguments are passed on unchanged.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::io::Write;
use std::sync::{Mutex, Once, PoisonError};
use std::{mem, ptr};

use numapool_sqlite as _;

type Pointer = *mut c_void;
type EntryPoint = unsafe extern "C" fn(Pointer, *mut *mut c_char, Pointer) -> c_int;

const SQLITE_OK: c_int = 0;
const SQLITE_ERROR: c_int = 1;

static REGISTERED: Once = Once::new();

thread_local! {
    /// Registering runs the program's automatic extensions, which may open connections.
    static IS_REGISTERING: Cell<bool> = const { Cell::new(false) };
}

/// Calls a function of the SQLite `library`, or gives `None` if it has none of that name.
macro_rules! call {
    ($library:expr, $name:ident($($argument:expr => $type:ty),*) -> $output:ty) => {{
        let symbol = libc::dlsym($library, concat!(stringify!($name), "\0").as_ptr().cast());
        mem::transmute::<Pointer, Option<unsafe extern "C" fn($($type),*) -> $output>>(symbol)
            .map(|function| function($($argument),*))
    }};
}

macro_rules! interpose {
    ($($name:ident($($argument:ident: $type:ty),*) -> $connection:ident;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> c_int {
            // SAFETY: the module's contract. Callers use what is stored there even after an error.
            if let Some(connection) = unsafe { $connection.as_mut() } {
                *connection = ptr::null_mut();
            }
            let Some(library) = callers_sqlite() else { return SQLITE_ERROR };
            if !IS_REGISTERING.replace(true) {
                REGISTERED.call_once(|| register(library));
                IS_REGISTERING.set(false);
            }
            // SAFETY: the module's contract.
            unsafe { call!(library, $name($($argument => $type),*) -> c_int) }.unwrap_or(SQLITE_ERROR)
        }
    )*};
}

interpose! {
    sqlite3_open(name: Pointer, connection: *mut Pointer) -> connection;
    sqlite3_open16(name: Pointer, connection: *mut Pointer) -> connection;
    sqlite3_open_v2(name: Pointer, connection: *mut Pointer, flags: c_int, vfs: Pointer) -> connection;
}

/// The library that the caller would have reached without this one. `RTLD_NEXT` alone would miss
/// one that came with a plug-in, as Python's does, and a plug-in may have a SQLite of its own.
fn callers_sqlite() -> Option<Pointer> {
    static KNOWN: Mutex<Vec<([usize; DEPTH], usize)>> = Mutex::new(Vec::new());
    /// Enough to get past this library's frames.
    const DEPTH: usize = 3;

    let mut frames = [ptr::null_mut(); DEPTH];
    // SAFETY: there is room for so many.
    unsafe { libc::backtrace(frames.as_mut_ptr(), DEPTH as c_int) };
    let key = frames.map(Pointer::addr);
    let known = || KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(&(_, library)) = known().iter().find(|(frames, _)| *frames == key) {
        return Some(ptr::with_exposed_provenance_mut(library));
    }
    let ours = file_of(callers_sqlite as Pointer);
    let caller = frames.into_iter().map(file_of).find(|&file| file != ours).flatten();
    // SAFETY: the module's contract. The handles are never closed.
    let library = unsafe {
        let loaded = |file: &CStr| libc::dlopen(file.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        let has_sqlite = |&library: &Pointer| {
            let open = libc::dlsym(library, c"sqlite3_open_v2".as_ptr());
            !open.is_null() && file_of(open) != ours
        };
        let [of_caller, of_system] = [caller, Some(c"libsqlite3.so.0")]
            .map(|file| file.map(loaded).filter(|library| !library.is_null()));
        [Some(libc::RTLD_NEXT), of_caller, of_system].into_iter().flatten().find(has_sqlite)?
    };
    known().push((key, library.expose_provenance()));
    Some(library)
}

fn file_of(address: Pointer) -> Option<&'static CStr> {
    // SAFETY: the module's contract. The name lasts while the code that we were called from does.
    unsafe {
        let mut found: libc::Dl_info = mem::zeroed();
        let is_known = libc::dladdr(address, &mut found) != 0 && !found.dli_fname.is_null();
        is_known.then(|| CStr::from_ptr(found.dli_fname))
    }
}

/// If this fails, the program goes on with the stock VFS, and only standard error can tell its user.
fn register(library: Pointer) {
    unsafe extern "C" {
        fn numapool_default(
            connection: Pointer,
            message: *mut *mut c_char,
            table: Pointer,
        ) -> c_int;
    }
    unsafe extern "C" fn load(connection: Pointer, _: *mut *mut c_char, table: Pointer) -> c_int {
        let mut message = ptr::null_mut();
        // SAFETY: the module's contract. A message is a C string, which is left unfreed.
        unsafe {
            numapool_default(connection, &mut message, table);
            if !message.is_null() {
                let message = CStr::from_ptr(message).to_string_lossy();
                let _ = writeln!(std::io::stderr(), "{message}; using the stock VFS");
            }
        }
        SQLITE_OK
    }
    let (name, mut connection) = (c":memory:".as_ptr(), ptr::null_mut());
    // SAFETY: the module's contract.
    unsafe {
        // Opening any connection makes SQLite hand over its table of functions.
        call!(library, sqlite3_auto_extension(load => EntryPoint) -> c_int);
        call!(library, sqlite3_open(name => *const c_char, &mut connection => *mut Pointer) -> c_int);
        call!(library, sqlite3_cancel_auto_extension(load => EntryPoint) -> c_int);
        call!(library, sqlite3_close(connection => Pointer) -> c_int);
    }
}
