//! Each [`Report`] as a read-only virtual table that needs no `CREATE`.
//!
//! Every `unsafe` here rests on the contract of `sqlite3_module`: tables and cursors are the ones
//! that these methods made, and each pointer is valid for the use that `sqlite3.h` describes.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;

use crate::error::catch_panic;
use crate::ffi::{self, Code, Connection};
use crate::host::Host;
use crate::reports::{REPORTS, Report, Rows, Value};

#[repr(C)]
struct Table {
    base: ffi::Table,
    report: &'static Report,
}

#[repr(C)]
struct Cursor {
    base: ffi::Cursor,
    rows: Rows,
    row: usize,
}

static MODULE: ffi::Module = ffi::Module {
    version: 1,
    create: None,
    connect,
    best_index,
    disconnect,
    destroy: None,
    open,
    close,
    filter,
    next,
    eof,
    column,
    rowid,
    others: [None; 7],
};

/// # Safety
/// `connection` is open, and this thread may use it.
pub(crate) unsafe fn register(host: &Host, connection: *mut Connection) -> Code {
    let add = |report: &'static Report| {
        let data = ptr::from_ref(report).cast_mut().cast();
        // SAFETY: the caller's promise; the rest is static.
        ffi::check(unsafe { (host.create_module)(connection, report.name.as_ptr(), &MODULE, data) })
    };
    ffi::code(REPORTS.iter().try_for_each(add))
}

unsafe extern "C" fn connect(
    connection: *mut Connection,
    report: *mut c_void,
    _count: c_int,
    _arguments: *const *const c_char,
    table: *mut *mut ffi::Table,
    _message: *mut *mut c_char,
) -> Code {
    // SAFETY: the module's contract, and `report` is what `register` gave.
    let declare = || unsafe {
        let (host, report) = (Host::get(), &*report.cast::<Report>());
        let code = (host.declare_vtab)(connection, report.schema.as_ptr());
        if code == ffi::OK {
            // A trigger or view in somebody's file must not learn which others are open.
            (host.vtab_config)(connection, ffi::VTAB_DIRECTONLY);
            let base = ffi::Table { module: ptr::null(), references: 0, error: ptr::null_mut() };
            *table = Box::into_raw(Box::new(Table { base, report })).cast();
        }
        code
    };
    catch_panic(declare).unwrap_or(ffi::ERROR)
}

extern "C" fn best_index(_table: *mut ffi::Table, _plan: *mut c_void) -> Code {
    ffi::OK
}

unsafe extern "C" fn disconnect(table: *mut ffi::Table) -> Code {
    // SAFETY: the module's contract.
    drop(unsafe { Box::from_raw(table.cast::<Table>()) });
    ffi::OK
}

unsafe extern "C" fn open(table: *mut ffi::Table, cursor: *mut *mut ffi::Cursor) -> Code {
    let new = Cursor { base: ffi::Cursor { table }, rows: Rows::new(), row: 0 };
    // SAFETY: the module's contract.
    unsafe { *cursor = Box::into_raw(Box::new(new)).cast() };
    ffi::OK
}

unsafe extern "C" fn close(cursor: *mut ffi::Cursor) -> Code {
    // SAFETY: the module's contract.
    drop(unsafe { Box::from_raw(cursor.cast::<Cursor>()) });
    ffi::OK
}

unsafe extern "C" fn filter(
    cursor: *mut ffi::Cursor,
    _plan: c_int,
    _plan_text: *const c_char,
    _count: c_int,
    _arguments: *mut *mut c_void,
) -> Code {
    // SAFETY: the module's contract.
    let (report, cursor) =
        unsafe { ((*(*cursor).table.cast::<Table>()).report, &mut *cursor.cast::<Cursor>()) };
    let Some(rows) = catch_panic(report.rows) else { return ffi::ERROR };
    (cursor.rows, cursor.row) = (rows, 0);
    ffi::OK
}

unsafe extern "C" fn next(cursor: *mut ffi::Cursor) -> Code {
    // SAFETY: the module's contract.
    unsafe { (*cursor.cast::<Cursor>()).row += 1 };
    ffi::OK
}

unsafe extern "C" fn eof(cursor: *mut ffi::Cursor) -> c_int {
    // SAFETY: the module's contract.
    let cursor = unsafe { &*cursor.cast::<Cursor>() };
    c_int::from(cursor.row >= cursor.rows.len())
}

unsafe extern "C" fn column(
    cursor: *mut ffi::Cursor,
    context: *mut ffi::Context,
    index: c_int,
) -> Code {
    // SAFETY: the module's contract.
    let give = || unsafe {
        let (host, cursor) = (Host::get(), &*cursor.cast::<Cursor>());
        match &cursor.rows[cursor.row][index as usize] {
            Value::Null => {}
            Value::Count(count) => (host.result_int64)(context, *count as i64),
            Value::Real(real) => (host.result_double)(context, *real),
            Value::Text(text) => {
                let len = text.len() as c_int;
                (host.result_text)(context, text.as_ptr().cast(), len, ffi::TRANSIENT);
            }
        }
    };
    catch_panic(give).map_or(ffi::ERROR, |()| ffi::OK)
}

unsafe extern "C" fn rowid(cursor: *mut ffi::Cursor, rowid: *mut i64) -> Code {
    // SAFETY: the module's contract.
    unsafe { *rowid = (*cursor.cast::<Cursor>()).row as i64 };
    ffi::OK
}
