//! The pool's settings, from a URI and from the environment. The program's `--sqlite` flag follows this.

use std::collections::HashMap;
use std::env;

use numapool::{Builder, IoEngine, Pool};

use crate::error::Error;

/// Each is `pool_NAME` in a URI and `NUMAPOOL_NAME` in the environment.
const NAMES: &[&str] = &[
    "size",
    "max_size",
    "page_size",
    "nodes",
    "node_sizes",
    "partitions",
    "placement",
    "huge_pages",
    "balance",
    "moves",
    "replacement",
];

/// This one is a connection's and not the pool's, so in a URI it has no prefix.
const MAPPED_WRITERS: &str = "mapped_writers";

/// SQLite's own default.
const USUAL_PAGE_SIZE: usize = 4096;

/// The settings that were given, with their values.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    of_pool: Vec<(&'static str, String)>,
    mapped_writers: Option<bool>,
}

impl Settings {
    /// Takes each setting from `uri`, or else from the environment, and checks its value.
    pub(crate) fn gather(uri: impl IntoIterator<Item = (String, String)>) -> Result<Self, Error> {
        let mut in_uri = HashMap::new();
        for (key, value) in uri {
            if let Some(name) = name_in(&key)? {
                in_uri.entry(name).or_insert((key, value));
            }
        }
        let mut given = |name| {
            in_uri.remove(name).or_else(|| {
                let variable = variable(name);
                let value = env::var_os(&variable).filter(|value| !value.is_empty())?;
                Some((variable, value.to_string_lossy().into_owned()))
            })
        };
        let mut of_pool = Vec::new();
        for &name in NAMES {
            let Some((source, value)) = given(name) else { continue };
            if let Err(cause) = Pool::builder().set(name, &value) {
                return Err(Error::new(format!("{source}: {cause}")));
            }
            of_pool.push((name, value));
        }
        let mapped_writers = given(MAPPED_WRITERS).map(|(source, value)| switch(&source, &value));
        Ok(Self { of_pool, mapped_writers: mapped_writers.transpose()? })
    }

    /// Only the user can know that a file has none.
    pub(crate) fn has_mapped_writers(&self) -> bool {
        self.mapped_writers.unwrap_or(true)
    }

    /// A setting of the pool that is given here, and was not given so in `other`.
    pub(crate) fn unmet_by(&self, other: &Self) -> Option<&'static str> {
        let plain = |(name, value): &(&'static str, String)| {
            (*name, String::from_iter(value.split_whitespace()).to_ascii_lowercase())
        };
        let in_force = Vec::from_iter(other.of_pool.iter().map(plain));
        self.of_pool.iter().map(plain).find(|it| !in_force.contains(it)).map(|(name, _)| name)
    }

    /// Unless a page size was given, it is the first database's, if the pool can have that.
    pub(crate) fn build(&self, database_page_size: Option<usize>) -> Result<Pool, Error> {
        let build = |page_size| self.builder(page_size)?.build();
        let fitted = database_page_size.filter(|&size| size != USUAL_PAGE_SIZE);
        let fitted = fitted.and_then(|size| build(size).ok());
        fitted.map_or_else(|| build(USUAL_PAGE_SIZE), Ok).map_err(Error::new)
    }

    fn builder(&self, page_size: usize) -> numapool::Result<Builder> {
        // No page needs writing back. And when frames are scarce or held, going to the file is better
        // than waiting.
        let builder =
            Pool::builder().page_size(page_size).writer(false).io_engine(IoEngine::Inline);
        let builder = builder.set("full-timeout", "0s")?.set("wait-timeout", "1s")?;
        self.of_pool.iter().try_fold(builder, |builder, (name, value)| builder.set(name, value))
    }
}

fn variable(name: &str) -> String {
    format!("NUMAPOOL_{name}").to_uppercase()
}

/// A warning for each variable that looks like ours and is not. It is no error, since other tools
/// have variables with this prefix.
pub(crate) fn unread_variables() -> Vec<Error> {
    let names = Vec::from_iter(NAMES.iter().copied().chain([MAPPED_WRITERS]));
    let is_unread = |found: &String| {
        found.to_uppercase().starts_with("NUMAPOOL_")
            && names.iter().all(|it| variable(it) != *found)
    };
    // SQLite's log cuts a message at about 200 bytes.
    let known = names.join(", ").to_uppercase();
    let warning =
        |found| Error::new(format!("the VFS ignores {found}; it reads NUMAPOOL_ with {known}"));
    let found = env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned());
    found.filter(is_unread).map(warning).collect()
}

/// Takes the same words as the pool's own switches.
pub(crate) fn switch(name: &str, value: &str) -> Result<bool, Error> {
    match &*value.trim().to_ascii_lowercase() {
        "on" | "true" | "yes" | "1" => Ok(true),
        "off" | "false" | "no" | "0" => Ok(false),
        _ => Err(Error::new(format!("{} takes on or off, not {value:?}", name.trim()))),
    }
}

/// The setting that a URI's key names. One that does not begin with `pool_` is somebody else's,
/// unless it lacks only the `_`.
fn name_in(key: &str) -> Result<Option<&'static str>, Error> {
    let normal = key.trim().to_ascii_lowercase().replace('-', "_");
    if normal == MAPPED_WRITERS {
        return Ok(Some(MAPPED_WRITERS));
    }
    let is_ours = |rest: &&str| rest.starts_with('_') || NAMES.contains(rest);
    let Some(rest) = normal.strip_prefix("pool").filter(is_ours) else { return Ok(None) };
    let name = NAMES.iter().copied().find(|&name| rest.strip_prefix('_') == Some(name));
    name.map(Some).ok_or_else(|| {
        let known = NAMES.join(", pool_");
        Error::new(format!("there is no parameter {key:?}; the pool's are pool_{known}"))
    })
}
