//! The VFS: SQLite's `unix` with another `xOpen`.

use std::ffi::{CStr, OsStr, c_char, c_int};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::ptr::{self, NonNull};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::error::{Error, catch_panic};
use crate::ffi::{self, Code, Vfs};
use crate::handle::Handle;
use crate::host::Host;
use crate::inode::identify;
use crate::methods::{Role, Shim};
use crate::process::Process;
use crate::session::{Session, Source};
use crate::settings::Settings;
use crate::stock::StockFile;
use crate::version::Header;

const NAME: &CStr = c"numapool";

/// Whether programs that know nothing of the pool may come here.
static IS_DEFAULT: AtomicBool = AtomicBool::new(false);

pub(crate) fn register(host: &Host) -> Result<(), Error> {
    static OUTCOME: OnceLock<Result<(), Error>> = OnceLock::new();
    OUTCOME.get_or_init(|| register_once(host)).clone()
}

fn register_once(host: &Host) -> Result<(), Error> {
    if !host.find_vfs(NAME).is_null() {
        return Err(Error::new("another copy of it has registered the VFS already"));
    }
    let unix = host.find_vfs(c"unix");
    // SAFETY: a registered VFS lasts, and one of version 3 has every field. Only `next` changes.
    let ours = unsafe {
        if unix.is_null() || (*unix).version < 3 {
            return Err(Error::new("this SQLite has no `unix` VFS"));
        }
        Vfs {
            version: 3,
            file_size: size_of::<Shim>() as c_int + (*unix).file_size,
            longest_path: (*unix).longest_path,
            next: ptr::null_mut(),
            name: NAME.as_ptr(),
            app_data: unix.cast(),
            open,
            // None of these looks at the VFS that it is called on.
            others: (*unix).others,
        }
    };
    // SAFETY: it is complete, and never freed.
    registered(unsafe { (host.vfs_register)(Box::into_raw(Box::new(ours)), 0) })
}

/// Comes after [`register`].
pub(crate) fn make_default(host: &Host) -> Result<(), Error> {
    let ours = NonNull::new(host.find_vfs(NAME)).ok_or(Error::new("the VFS was unregistered"))?;
    IS_DEFAULT.store(true, Relaxed);
    // SAFETY: a registered VFS may be registered again.
    registered(unsafe { (host.vfs_register)(ours.as_ptr(), 1) })
}

fn registered(code: Code) -> Result<(), Error> {
    ffi::check(code)
        .map_err(|code| Error::new(format!("cannot register the VFS: SQLite's code {code}")))
}

unsafe extern "C" fn open(
    vfs: *mut Vfs,
    name: *const c_char,
    file: *mut ffi::File,
    flags: c_int,
    out_flags: *mut c_int,
) -> Code {
    // SAFETY: SQLite passes our VFS, and `file_size` bytes: room for a shim and a stock file.
    let (unix, inner) = unsafe {
        (*file).methods = ptr::null();
        ((*vfs).app_data.cast::<Vfs>(), NonNull::new_unchecked(file.byte_add(size_of::<Shim>())))
    };
    // SAFETY: these are the arguments that we were given, with room for a stock file.
    let open_at = |file| unsafe { ((*unix).open)(unix, name, file, flags, out_flags) };
    if flags & ffi::OPEN_WAL != 0
        && let Some(owner) = Shim::owner_of(name.addr())
    {
        // SAFETY: it is open, and closed only with the shim.
        let start =
            |()| unsafe { Shim::start(file, StockFile::new(inner), None, Role::Wal(owner)) };
        return ffi::code(ffi::check(open_at(inner.as_ptr())).map(start));
    }
    // Journals and temporary files are not ours at all.
    if flags & ffi::OPEN_MAIN_DB == 0 || name.is_null() {
        return open_at(file);
    }

    // A bad setting is refused before a file is created.
    let uri = Uri(name);
    let Some(Ok(settings)) = catch_panic(|| Settings::gather(uri.parameters()).map_err(refuse))
    else {
        return ffi::CANTOPEN;
    };
    // The stock VFS leaves nothing to close when it fails.
    if let Err(code) = ffi::check(open_at(inner.as_ptr())) {
        return code;
    }
    // SAFETY: it is open, and closed only below or with the shim.
    unsafe {
        let stock = StockFile::new(inner);
        match catch_panic(|| connect(stock, &uri, settings)).unwrap_or(Err(ffi::CANTOPEN)) {
            Ok(handle) => Shim::start(file, stock, handle, Role::Database(uri.wal_name().addr())),
            Err(code) => {
                stock.close();
                return code;
            }
        }
    }
    ffi::OK
}

fn refuse(error: Error) -> Code {
    Process::current().record_error(ffi::CANTOPEN, error);
    ffi::CANTOPEN
}

/// The program will never ask what went wrong, so only standard error can tell its user.
fn do_without_pool(error: Error) {
    static HAS_TOLD: AtomicBool = AtomicBool::new(false);
    if !HAS_TOLD.swap(true, Relaxed) {
        let _ = writeln!(std::io::stderr(), "{error}; reading without the pool");
    }
    refuse(error);
}

/// `None` if there is no pool, or no telling which file it is, as when it was moved while it was opened.
fn connect(stock: StockFile, uri: &Uri, settings: Settings) -> Result<Option<Handle>, Code> {
    stock.forbid_mapping();
    let process = Process::current();
    let page_size = if process.has_pool() { None } else { Header::read(stock)?.page_size() };
    let has_mapped_writers = settings.has_mapped_writers();
    let pool = match process.pool_for(settings, page_size) {
        Err(error) if IS_DEFAULT.load(Relaxed) && uri.parameters().all(|(key, _)| key != "vfs") => {
            do_without_pool(error);
            return Ok(None);
        }
        pool => pool.map_err(refuse)?,
    };
    let path = uri.path();
    let identity = identify(&path).filter(|_| !stock.has_moved());
    let shared = identity.and_then(|it| process.databases.connect(pool, &path, it));
    Ok(shared.map(|(database, inode)| {
        let mut source = Source::new(stock, path, inode, uri.is_immutable());
        source.has_mapped_writers = has_mapped_writers;
        Handle::new(process, Session::new(source, database))
    }))
}

/// The name that SQLite gives `xOpen` for a database: a full path, with its parameters behind it.
struct Uri(*const c_char);

impl Uri {
    fn path(&self) -> PathBuf {
        // SAFETY: the name is a C string.
        OsStr::from_bytes(unsafe { CStr::from_ptr(self.0) }.to_bytes()).into()
    }

    /// Each key with its value, which for a repeated key is the first.
    fn parameters(&self) -> impl Iterator<Item = (String, String)> {
        // SAFETY: the name is one that these functions take. The first gives null or a C string,
        // and the second gives a C string for a key that is there.
        (0..).map_while(|index| unsafe {
            let key = Some((Host::get().uri_key)(self.0, index)).filter(|key| !key.is_null())?;
            let [key, value] = [key, (Host::get().uri_parameter)(self.0, key)]
                .map(|text| CStr::from_ptr(text).to_string_lossy().into_owned());
            Some((key, value))
        })
    }

    fn wal_name(&self) -> *const c_char {
        // SAFETY: the name is one that this function takes.
        unsafe { (Host::get().filename_wal)(self.0) }
    }

    fn is_immutable(&self) -> bool {
        // SAFETY: the name is one that this function takes.
        unsafe { (Host::get().uri_boolean)(self.0, c"immutable".as_ptr(), 0) != 0 }
    }
}
