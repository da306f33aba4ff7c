//! The methods of a database file or a WAL, as SQLite calls them.
//!
//! Every `unsafe` here rests on the contract of `sqlite3_io_methods`: the file is one that
//! [`Shim::start`] filled in and is not yet closed, one thread at a time calls on it, and each
//! pointer is valid for the use that `sqlite3.h` describes.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{self, NonNull};
use std::slice;

use crate::error::catch_panic;
use crate::ffi::{self, Code, File};
use crate::handle::Handle;
use crate::host::Host;
use crate::mmap_size::MmapSize;
use crate::pragmas;
use crate::process::Process;
use crate::stock::StockFile;
use crate::wal_index::WalIndex;

/// Our `sqlite3_file`. The stock VFS's own follows it in memory.
#[repr(C)]
pub(crate) struct Shim {
    base: File,
    stock: StockFile,
    /// `None` makes this a stock connection in all but name, which is always safe.
    handle: Option<Box<Handle>>,
    mmap_size: MmapSize,
    has_chunk_size: bool,
    role: Role,
}

#[derive(Clone, Copy)]
pub(crate) enum Role {
    /// With the address of its WAL's name.
    Database(usize),
    /// With its database. The rule: a connection closes its WAL first, and uses one file at a time.
    Wal(NonNull<Shim>),
}

impl Shim {
    /// # Safety
    /// `file` has room for a `Shim`, and `stock` stays open until `file` is closed.
    pub(crate) unsafe fn start(
        file: *mut File,
        stock: StockFile,
        handle: Option<Handle>,
        role: Role,
    ) {
        let (base, handle) = (File { methods: &METHODS }, handle.map(Box::new));
        let mmap_size = MmapSize::default();
        let shim = Self { base, stock, handle, mmap_size, has_chunk_size: false, role };
        // SAFETY: the caller's promise.
        unsafe { file.cast::<Self>().write(shim) }
        match role {
            Role::Database(wal_name) => {
                let mut owners = Process::current().wal_owners.lock();
                owners.entry(wal_name).or_insert(file.expose_provenance());
            }
            // SAFETY: the rule of `Role::Wal`.
            Role::Wal(mut owner) => unsafe { owner.as_mut() }.notify(Handle::wal_opened),
        }
    }

    /// The database that SQLite opens a WAL for under the name at this address.
    pub(crate) fn owner_of(wal_name: usize) -> Option<NonNull<Self>> {
        let address = *Process::current().wal_owners.lock().get(&wal_name)?;
        NonNull::new(ptr::with_exposed_provenance_mut(address))
    }

    /// Whether `file` is a shim that has no `mmap_size`.
    ///
    /// # Safety
    /// `file` is a connection's main file, open or not, and this thread may use it.
    pub(crate) unsafe fn lacks_mmap_size(file: *mut File) -> bool {
        // SAFETY: the caller's promise, and only a shim has our methods.
        unsafe { ptr::eq((*file).methods, &METHODS) && !(*file.cast::<Self>()).mmap_size.is_set }
    }

    /// Runs `call` on the handle, if there is one that this process may use.
    #[inline]
    fn pooled(&mut self, call: impl FnOnce(&mut Handle) -> Code) -> Option<Code> {
        let handle = self.handle.as_deref_mut().filter(|handle| !handle.is_inherited())?;
        Some(catch_panic(|| call(handle)).unwrap_or_else(|| {
            // It may have stopped between a write and the removal of its pages.
            catch_panic(|| handle.session().invalidate());
            ffi::IOERR
        }))
    }

    /// Tells the handle of something that goes ahead whatever it does.
    #[inline]
    fn notify(&mut self, event: impl FnOnce(&mut Handle)) {
        self.pooled(|handle| {
            event(handle);
            ffi::OK
        });
    }
}

/// Defines callbacks whose first argument is the [`Shim`].
macro_rules! callbacks {
    ($(fn $name:ident($shim:ident $(, $argument:ident: $type:ty)*) $(-> $output:ty)? $body:block)*) => {$(
        unsafe extern "C" fn $name(file: *mut File $(, $argument: $type)*) $(-> $output)? {
            // SAFETY: the module's contract.
            let $shim = unsafe { &mut *file.cast::<Shim>() };
            $body
        }
    )*};
}

static METHODS: ffi::IoMethods = ffi::IoMethods {
    version: 3,
    close,
    read,
    write,
    truncate,
    sync,
    file_size,
    lock,
    unlock,
    check_reserved_lock,
    file_control,
    sector_size,
    device_characteristics,
    shm_map: Some(shm_map),
    shm_lock: Some(shm_lock),
    shm_barrier: Some(shm_barrier),
    shm_unmap: Some(shm_unmap),
    fetch,
    unfetch,
};

callbacks! {
    fn close(shim) -> Code {
        if let Role::Database(wal_name) = shim.role
            && Shim::owner_of(wal_name) == Some(NonNull::from(&*shim))
        {
            Process::current().wal_owners.lock().remove(&wal_name);
        }
        shim.notify(Handle::closing);
        match shim.handle.take() {
            Some(handle) if handle.is_inherited() => std::mem::forget(handle),
            handle => _ = catch_panic(|| drop(handle)),
        }
        // SAFETY: the handle is gone, and SQLite makes no more calls.
        let close = || unsafe { shim.stock.close() };
        let Role::Wal(mut owner) = shim.role else { return close() };
        // SAFETY: the rule of `Role::Wal`.
        unsafe { owner.as_mut() }.pooled(|handle| handle.close_wal(close)).unwrap_or_else(close)
    }

    fn read(shim, buffer: *mut c_void, len: c_int, offset: i64) -> Code {
        // SAFETY: the module's contract. The bytes are only written.
        let buffer = unsafe { slice::from_raw_parts_mut(buffer.cast(), len as usize) };
        let (stock, offset) = (shim.stock, offset as u64);
        let code = match shim.role {
            Role::Database(_) => shim.pooled(|handle| ffi::code(handle.read(buffer, offset))),
            // SAFETY: the rule of `Role::Wal`.
            Role::Wal(mut owner) => unsafe { owner.as_mut() }
                .pooled(|handle| ffi::code(handle.read_wal(stock, buffer, offset))),
        };
        code.unwrap_or_else(|| stock.read(buffer, offset))
    }

    fn write(shim, bytes: *const c_void, len: c_int, offset: i64) -> Code {
        // SAFETY: the module's contract.
        let bytes = unsafe { slice::from_raw_parts(bytes.cast(), len as usize) };
        shim.pooled(|handle| handle.write(bytes, offset as u64))
            .unwrap_or_else(|| shim.stock.write(bytes, offset as u64))
    }

    fn truncate(shim, size: i64) -> Code {
        shim.pooled(|handle| handle.truncate(size as u64))
            .unwrap_or_else(|| shim.stock.truncate(size as u64))
    }

    fn sync(shim, flags: c_int) -> Code {
        shim.stock.sync(flags)
    }

    fn file_size(shim, size: *mut i64) -> Code {
        let answer = |found: Result<u64, Code>| {
            // SAFETY: the module's contract.
            ffi::code(found.map(|bytes| unsafe { *size = bytes as i64 }))
        };
        shim.pooled(|handle| answer(handle.size())).unwrap_or_else(|| answer(shim.stock.size()))
    }

    fn lock(shim, level: c_int) -> Code {
        shim.pooled(|handle| handle.session().lock(level)).unwrap_or_else(|| shim.stock.lock(level))
    }

    fn unlock(shim, level: c_int) -> Code {
        shim.notify(|handle| handle.session().unlocking(level));
        shim.stock.unlock(level)
    }

    fn check_reserved_lock(shim, reserved: *mut c_int) -> Code {
        // SAFETY: the module's contract.
        shim.stock.check_reserved_lock(unsafe { &mut *reserved })
    }

    fn file_control(shim, operation: c_int, argument: *mut c_void) -> Code {
        // SAFETY: the module's contract.
        let pass_on = |stock: StockFile| unsafe { stock.control(operation, argument) };
        match operation {
            ffi::FCNTL_MMAP_SIZE => {
                // SAFETY: this operation takes the new limit, and gives the old.
                let limit = unsafe { &mut *argument.cast::<i64>() };
                // Like the stock VFS, it keeps its limit while a page is fetched.
                let is_fixed = shim.handle.as_deref().is_some_and(Handle::has_fetched);
                *limit = shim.mmap_size.replace(if is_fixed { -1 } else { *limit }, shim.stock);
                return ffi::OK;
            }
            ffi::FCNTL_VFSNAME => {
                let name = catch_panic(|| Host::get().allocate("numapool/unix"));
                // SAFETY: this operation gives text from SQLite's allocator.
                unsafe { *argument.cast::<*mut c_char>() = name.unwrap_or(ptr::null_mut()) };
                return ffi::OK;
            }
            ffi::FCNTL_PRAGMA => {
                // SAFETY: this operation takes three pointers to text.
                if let Some(code) = unsafe { pragma(&mut *argument.cast()) } {
                    return code;
                }
            }
            ffi::FCNTL_CHUNK_SIZE => shim.has_chunk_size = true,
            // Only with a chunk size does it grow the file, since the stock VFS maps nothing.
            ffi::FCNTL_SIZE_HINT if shim.has_chunk_size => {
                return shim.pooled(|handle| handle.session().writing(pass_on))
                    .unwrap_or_else(|| pass_on(shim.stock));
            }
            ffi::FCNTL_COMMIT_PHASETWO => shim.notify(|handle| handle.session().committed()),
            ffi::FCNTL_CKPT_START => shim.notify(|handle| handle.session().set_batch(true)),
            ffi::FCNTL_CKPT_DONE | ffi::FCNTL_SYNC => shim.notify(|handle| handle.session().set_batch(false)),
            _ => {}
        }
        pass_on(shim.stock)
    }

    fn sector_size(shim) -> c_int {
        shim.stock.sector_size()
    }

    fn device_characteristics(shim) -> c_int {
        shim.stock.device_characteristics()
    }

    fn shm_map(shim, region: c_int, size: c_int, grow: c_int, at: *mut *mut c_void) -> Code {
        let mut start = ptr::null_mut();
        let code = shim.stock.shm_map(region, size, grow, &mut start);
        if let (0, Some(start)) = (region, NonNull::new(start)) {
            // SAFETY: it stays mapped until `shm_unmap`, where the handle gives it up first.
            shim.notify(|handle| handle.session().mapped(unsafe { WalIndex::new(start.cast()) }));
        }
        // SAFETY: the module's contract.
        unsafe { *at = start };
        code
    }

    fn shm_lock(shim, first: c_int, count: c_int, flags: c_int) -> Code {
        shim.pooled(|handle| handle.session().shm_lock(first, count, flags))
            .unwrap_or_else(|| shim.stock.shm_lock(first, count, flags))
    }

    fn shm_barrier(shim) {
        shim.stock.shm_barrier();
    }

    fn shm_unmap(shim, delete: c_int) -> Code {
        shim.notify(|handle| handle.session().unmapping());
        shim.stock.shm_unmap(delete)
    }

    fn fetch(shim, offset: i64, len: c_int, at: *mut *mut c_void) -> Code {
        let mut address = None;
        let fetch = |handle: &mut Handle| {
            ffi::code(handle.fetch(offset as u64, len as usize).map(|found| address = found))
        };
        let code = if shim.mmap_size.covers(offset + i64::from(len)) { shim.pooled(fetch) } else { None };
        // SAFETY: the module's contract.
        unsafe { *at = address.map_or(ptr::null_mut(), |address| address.as_ptr().cast()) };
        code.unwrap_or(ffi::OK)
    }

    fn unfetch(shim, _offset: i64, address: *mut c_void) -> Code {
        shim.notify(|handle| handle.unfetch(address));
        ffi::OK
    }
}

/// Carries out a pragma of ours, and leaves its result or its error in `answer`.
///
/// # Safety
/// `name` is a C string, and `value` is one or is null.
unsafe fn pragma([answer, name, value]: &mut [*mut c_char; 3]) -> Option<Code> {
    let text = |text: *mut c_char| {
        // SAFETY: the caller's promise.
        (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy())
    };
    let run = || {
        let (code, text) = match pragmas::run(&text(*name)?, text(*value).as_deref())? {
            Ok(result) => (ffi::OK, result),
            Err(error) => (ffi::ERROR, error.to_string()),
        };
        *answer = Host::get().allocate(text);
        Some(code)
    };
    catch_panic(run).unwrap_or(Some(ffi::ERROR))
}

#[cfg(test)]
mod tests {
    use rusqlite::ffi::{SQLITE_FCNTL_FILE_POINTER, sqlite3_file_control};

    use super::*;

    #[test]
    fn a_panic_is_an_io_error_and_drops_the_pages() {
        crate::register().unwrap();
        let folder = tempfile::tempdir().unwrap();
        let uri = format!("file:{}/db?vfs=numapool&pool_size=1MiB", folder.path().display());
        let db = rusqlite::Connection::open(uri).unwrap();
        db.execute_batch("CREATE TABLE t(x); INSERT INTO t VALUES (1)").unwrap();
        let files = || crate::pool().unwrap().stats().files.len();
        assert_eq!(files(), 1);

        let mut file: *mut File = ptr::null_mut();
        // SAFETY: the operation gives the connection's file, which is a shim.
        let shim = unsafe {
            sqlite3_file_control(
                db.handle(),
                ptr::null(),
                SQLITE_FCNTL_FILE_POINTER,
                (&raw mut file).cast(),
            );
            &mut *file.cast::<Shim>()
        };
        assert_eq!(shim.pooled(|_| panic!("planted")), Some(ffi::IOERR));
        assert_eq!(files(), 0);
        assert_eq!(db.query_row("SELECT x FROM t", [], |row| row.get(0)), Ok(1));
    }
}
