//! The pool that the SQLite VFS would build. This follows `settings.rs` in `numapool-sqlite`.

use std::env;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use numapool::{Builder, IoEngine, Pool};

use crate::failure::usage;
use crate::output::{note, plain};

/// Each is read from `NUMAPOOL_NAME`.
const NAMES: &str = "size max_size page_size nodes node_sizes partitions placement huge_pages balance moves replacement";
/// That of a new database.
const USUAL_PAGE_SIZE: usize = 4096;

#[derive(Debug, clap::Args)]
pub(crate) struct SqliteFlag {
    /// Take the pool that the SQLite VFS would build: from its NUMAPOOL_* variables, and with the page
    /// size of DATABASE if one is given. The pool's flags win
    #[arg(long, value_name = "DATABASE", help_heading = "Pool")]
    sqlite: Option<Option<PathBuf>>,
}

impl SqliteFlag {
    /// What the pool's flags are applied to.
    pub(crate) fn builder(&self) -> Result<Builder> {
        let Some(database) = &self.sqlite else { return Ok(Pool::builder()) };
        warn_of_unread_variables();
        check_mapped_writers()?;
        let page_size = database.as_deref().map_or(Ok(USUAL_PAGE_SIZE), page_size_of)?;
        let builder =
            Pool::builder().page_size(page_size).writer(false).io_engine(IoEngine::Inline);
        NAMES.split(' ').try_fold(builder, |builder, name| {
            let variable = format!("NUMAPOOL_{name}").to_uppercase();
            match env::var_os(&variable).filter(|value| !value.is_empty()) {
                Some(value) => builder.set(name, &value.to_string_lossy()).context(variable),
                None => Ok(builder),
            }
        })
    }
}

/// `NUMAPOOL_POOL_SIZE` would otherwise leave the pool at its default size, and nobody told.
fn warn_of_unread_variables() {
    let names = NAMES.split(' ').chain(["mapped_writers"]);
    let known = Vec::from_iter(names.map(|name| format!("NUMAPOOL_{name}").to_uppercase()));
    for variable in env::vars_os().map(|(name, _)| plain(name)) {
        if variable.to_uppercase().starts_with("NUMAPOOL_") && !known.contains(&variable) {
            note(format!("warning: the VFS ignores {variable}; it reads {}", known.join(", ")));
        }
    }
}

/// It shapes no pool, but the VFS refuses to load with a bad value.
fn check_mapped_writers() -> Result<()> {
    const VARIABLE: &str = "NUMAPOOL_MAPPED_WRITERS";
    let value = env::var_os(VARIABLE).unwrap_or_default();
    let value = value.to_string_lossy();
    // Every switch takes the same words.
    if value.is_empty() || Pool::builder().set("moves", &value).is_ok() {
        return Ok(());
    }
    Err(usage(format!("{VARIABLE} takes on or off, not {value:?}")))
}

fn page_size_of(database: &Path) -> Result<usize> {
    let mut header = Vec::new();
    File::open(database)
        .and_then(|file| file.take(18).read_to_end(&mut header))
        .with_context(|| format!("cannot read {}", database.display()))?;
    let size = match header.strip_prefix(b"SQLite format 3\0") {
        // 65,536 is stored as 1.
        Some(&[high, low]) => usize::from(high) << 8 | usize::from(low) << 16,
        _ if header.is_empty() => USUAL_PAGE_SIZE,
        _ => 0,
    };
    ensure!(size.is_power_of_two(), "{} is not a SQLite database", database.display());
    Ok(size)
}
