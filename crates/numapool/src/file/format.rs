//! Refusing to open a file as something that it is not. `docs/formats.md` defines the record.

use std::fmt;

use numapool_fs::{first_data, read_label, write_label};
use numapool_store::{ChecksummedPage, Crc32c, call_store, catch_panic};

use crate::{Error, ErrorKind, FileOptions, FormatCheck, Result, Store};

const VERSION: &str = "1";
const LONGEST_NAME: usize = 200;

/// What decides how a file's bytes are read.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Format {
    page_size: usize,
    checksums: bool,
    /// The codec's name, which is empty if it declares none.
    codec: Option<String>,
}

impl Format {
    fn of(options: &FileOptions, page_size: usize) -> Self {
        let codec = options.codecs.first().map(|codec| codec.name().unwrap_or_default().to_owned());
        Self { page_size, checksums: options.checksums, codec }
    }

    fn record(&self) -> String {
        let checksums = if self.checksums { "NPC1" } else { "none" };
        let codec = self.codec.as_ref().map(|name| format!(" codec={name}")).unwrap_or_default();
        format!("{VERSION} page-size={} checksums={checksums}{codec}", self.page_size)
    }

    fn from_record(record: &str) -> Option<Self> {
        let mut fields = record.splitn(4, ' ');
        (fields.next()? == VERSION).then_some(())?;
        let page_size = fields.next()?.strip_prefix("page-size=")?.parse().ok()?;
        let checksums = match fields.next()? {
            "checksums=NPC1" => true,
            "checksums=none" => false,
            _ => return None,
        };
        let codec = match fields.next() {
            Some(field) => Some(field.strip_prefix("codec=")?.to_owned()),
            None => None,
        };
        Some(Self { page_size, checksums, codec })
    }

    /// A codec may have been given its name since the file was made.
    fn accepts(&self, given: &Self) -> bool {
        let unnamed = Self { codec: given.codec.as_ref().map(|_| String::new()), ..given.clone() };
        self == given || *self == unnamed
    }

    fn refuse(&self, given: &Self) -> Error {
        let message = format!(
            "the file was made with {self}, and cannot be opened with {given}; \
             `FileOptions::format_check` overrides this"
        );
        Error::new(ErrorKind::Config, message)
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let checksums = if self.checksums { "checksums" } else { "no checksums" };
        write!(f, "pages of {} bytes, {checksums} and ", self.page_size)?;
        match self.codec.as_deref() {
            None => f.write_str("no codec"),
            Some("") => f.write_str("a codec without a name"),
            Some(name) => write!(f, "the codec {name:?}"),
        }
    }
}

/// Compares the options with what `store` tells of its format, and records them if it is new.
pub(super) fn check(store: &dyn Store, options: &FileOptions, page_size: usize) -> Result<()> {
    let given = Format::of(options, page_size);
    if given.codec.as_ref().is_some_and(|name| name.len() > LONGEST_NAME) {
        let message = format!("a codec's name has at most {LONGEST_NAME} bytes");
        return Err(Error::new(ErrorKind::Limit, message));
    }
    let file = store.descriptor();
    let record = || match file.filter(|_| !options.read_only) {
        Some(file) => write_label(file, &given.record()).map_err(|cause| {
            Error::new(ErrorKind::Io, "cannot record the file's format").caused_by(cause)
        }),
        None => Ok(()),
    };
    match options.format_check {
        FormatCheck::Enforce => {}
        FormatCheck::Skip => return Ok(()),
        FormatCheck::Replace => return record(),
    }
    let recorded = file.map_or(Ok(None), read_label).map_err(|cause| {
        Error::new(ErrorKind::Io, "cannot read the record of the file's format").caused_by(cause)
    })?;
    if let Some(text) = &recorded {
        let made = Format::from_record(text).ok_or_else(|| {
            let message =
                format!("the file's format is one that this release does not know: {text:?}");
            Error::new(ErrorKind::Config, message)
        })?;
        if !made.accepts(&given) {
            // An empty file has nothing to misread, but must not lose its cipher by mistake.
            let keeps_codec = made.codec.is_none() || given.codec.is_some();
            if keeps_codec && store.size().is_ok_and(|size| size == 0) {
                return record();
            }
            return Err(made.refuse(&given));
        }
    }
    match file.map_or(Some(0), first_data) {
        Some(start) => check_pages(store, start, options, &given),
        // What an older file was made with is not known, and a guess could lock its owner out.
        None if recorded.is_none() => record(),
        None => Ok(()),
    }
}

/// A checksummed page speaks for itself, wherever it was copied to.
fn check_pages(store: &dyn Store, start: u64, options: &FileOptions, given: &Format) -> Result<()> {
    // A store that cannot be read still opens, so that its pages can be overwritten.
    let found = call_store(|| ChecksummedPage::find(store, start, store.size()?));
    let Ok(Some(mut page)) = found else { return Ok(()) };
    let made = Format { page_size: page.bytes.len(), checksums: true, codec: None };
    // A codec of the user's may end its pages with these checksums.
    let is_understood = made.page_size == given.page_size
        && options.whole_codec().is_some_and(|codec| {
            codec.reserved() >= Crc32c::RESERVED
                && catch_panic(|| codec.decode(page.number, &mut page.bytes)).is_ok()
        });
    if is_understood { Ok(()) } else { Err(made.refuse(given)) }
}
