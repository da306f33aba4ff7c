//! The host's SQLite, reached through the table of functions that it gives to extensions.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fmt::Display;
use std::sync::OnceLock;

use crate::error::Error;
use crate::ffi::{self, Code, Connection, Context};

/// 3.31.0, which brought `SQLITE_VTAB_DIRECTONLY`.
const OLDEST_VERSION: c_int = 3_031_000;

macro_rules! routines {
    ($($slot:literal $name:ident: $type:ty,)*) => {
        /// Functions of `sqlite3_api_routines`, whose slots never move.
        pub(crate) struct Host {
            table: usize,
            $(pub(crate) $name: $type,)*
        }

        impl Host {
            /// # Safety
            /// `table` is SQLite's own.
            unsafe fn read(table: *const c_void) -> Result<Self, Error> {
                // Each is read only if the version allows, so that one comes first.
                // SAFETY: every version of the table has `libversion_number` in this slot.
                let version = unsafe { table.cast::<unsafe extern "C" fn() -> c_int>().add(67).read()() };
                if version < OLDEST_VERSION {
                    return Err(Error::new("SQLite 3.31 or later is needed"));
                }
                let lacks = |name| Error::new(format!("this SQLite was built without {name}"));
                Ok(Self {
                    table: table.addr(),
                    // SAFETY: `sqlite3ext.h` gives the slot this type, or null.
                    $($name: unsafe { table.cast::<Option<$type>>().add($slot).read() }
                        .ok_or_else(|| lacks(stringify!($name)))?,)*
                })
            }
        }

        #[cfg(test)]
        const SLOTS: &[(usize, &str)] = &[(67, "libversion_number"), $(($slot, stringify!($name))),*];
    };
}

routines! {
    47 create_module: unsafe extern "C" fn(*mut Connection, *const c_char, *const ffi::Module, *mut c_void) -> Code,
    50 declare_vtab: unsafe extern "C" fn(*mut Connection, *const c_char) -> Code,
    55 exec: unsafe extern "C" fn(*mut Connection, *const c_char, ffi::Unused, *mut c_void, *mut *mut c_char) -> Code,
    69 mprintf: unsafe extern "C" fn(*const c_char, ...) -> *mut c_char,
    79 result_double: unsafe extern "C" fn(*mut Context, f64),
    83 result_int64: unsafe extern "C" fn(*mut Context, i64),
    85 result_text: unsafe extern "C" fn(*mut Context, *const c_char, c_int, isize),
    127 file_control: unsafe extern "C" fn(*mut Connection, *const c_char, c_int, *mut c_void) -> Code,
    141 vfs_find: unsafe extern "C" fn(*const c_char) -> *mut ffi::Vfs,
    142 vfs_register: unsafe extern "C" fn(*mut ffi::Vfs, c_int) -> Code,
    167 log: unsafe extern "C" fn(Code, *const c_char, ...),
    177 vtab_config: unsafe extern "C" fn(*mut Connection, c_int, ...) -> Code,
    187 uri_boolean: unsafe extern "C" fn(*const c_char, *const c_char, c_int) -> c_int,
    189 uri_parameter: unsafe extern "C" fn(*const c_char, *const c_char) -> *const c_char,
    192 auto_extension: unsafe extern "C" fn(ffi::EntryPoint) -> Code,
    245 uri_key: unsafe extern "C" fn(*const c_char, c_int) -> *const c_char,
    248 filename_wal: unsafe extern "C" fn(*const c_char) -> *const c_char,
}

static HOST: OnceLock<Host> = OnceLock::new();

impl Host {
    /// Remembers the SQLite that called an entry point.
    ///
    /// # Safety
    /// `table` is the entry point's third argument.
    pub(crate) unsafe fn init(table: *const c_void) -> Result<&'static Self, Error> {
        if table.is_null() {
            return Err(Error::new("this SQLite was built with SQLITE_OMIT_LOAD_EXTENSION"));
        }
        // SAFETY: the caller's promise.
        let caller = unsafe { Self::read(table) }?;
        let host = HOST.get_or_init(|| caller);
        match host.table == table.addr() {
            true => Ok(host),
            false => Err(Error::new("it already serves another copy of SQLite in this process")),
        }
    }

    pub(crate) fn known() -> Option<&'static Self> {
        HOST.get()
    }

    /// For callbacks, which only a known host makes.
    pub(crate) fn get() -> &'static Self {
        Self::known().expect("the host is met before anything is registered with it")
    }

    /// Writes to SQLite's error log.
    pub(crate) fn report(&self, code: Code, message: impl Display) {
        // SAFETY: the format takes one C string.
        unsafe { (self.log)(code, c"%s".as_ptr(), c_text(message).as_ptr()) }
    }

    /// A copy of `text` for SQLite to free.
    pub(crate) fn allocate(&self, text: impl Display) -> *mut c_char {
        // SAFETY: the format takes one C string.
        unsafe { (self.mprintf)(c"%s".as_ptr(), c_text(text).as_ptr()) }
    }

    pub(crate) fn find_vfs(&self, name: &CStr) -> *mut ffi::Vfs {
        // SAFETY: it takes any C string.
        unsafe { (self.vfs_find)(name.as_ptr()) }
    }
}

pub(crate) fn c_text(text: impl Display) -> CString {
    CString::new(text.to_string().replace('\0', "\u{fffd}")).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_slots_are_those_of_the_header() {
        let header = std::fs::read_to_string("/usr/include/sqlite3ext.h").unwrap();
        let (_, table) = header.split_once("struct sqlite3_api_routines {").unwrap();
        let name = |field| str::split(str::split_once(field, "(*")?.1, ')').next();
        let names: Vec<_> = table.split(';').filter_map(name).map(str::trim).collect();
        for &(slot, name) in super::SLOTS {
            assert_eq!(names[slot], name);
        }
    }
}
