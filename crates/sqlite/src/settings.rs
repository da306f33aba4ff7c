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

/// SQLite's own default.
const USUAL_PAGE_SIZE: usize = 4096;

/// The settings that were given, with their values.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings(Vec<(&'static str, String)>);

impl Settings {
    /// Takes each setting from `uri`, or else from the environment, and checks its value.
    pub(crate) fn gather(uri: impl IntoIterator<Item = (String, String)>) -> Result<Self, Error> {
        let mut in_uri = HashMap::new();
        for (key, value) in uri {
            if let Some(name) = name_in(&key)? {
                in_uri.entry(name).or_insert((key, value));
            }
        }
        let mut given = Vec::new();
        for &name in NAMES {
            let variable = format!("NUMAPOOL_{name}").to_uppercase();
            let exported = env::var_os(&variable).filter(|value| !value.is_empty());
            let (source, value) = match (in_uri.remove(name), exported) {
                (Some(parameter), _) => parameter,
                (None, Some(value)) => (variable, value.to_string_lossy().into_owned()),
                (None, None) => continue,
            };
            if let Err(cause) = Pool::builder().set(name, &value) {
                return Err(Error::new(format!("{source}: {cause}")));
            }
            given.push((name, value));
        }
        Ok(Self(given))
    }

    /// A setting that is given here, and was not given so in `other`.
    pub(crate) fn unmet_by(&self, other: &Self) -> Option<&'static str> {
        self.0.iter().find(|setting| !other.0.contains(setting)).map(|(name, _)| *name)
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
        self.0.iter().try_fold(builder, |builder, (name, value)| builder.set(name, value))
    }
}

/// The setting that a URI's key names. One that does not begin with `pool_` is somebody else's,
/// unless it lacks only the `_`.
fn name_in(key: &str) -> Result<Option<&'static str>, Error> {
    let normal = key.to_ascii_lowercase().replace('-', "_");
    let is_ours = |rest: &&str| rest.starts_with('_') || NAMES.contains(rest);
    let Some(rest) = normal.strip_prefix("pool").filter(is_ours) else { return Ok(None) };
    let name = NAMES.iter().copied().find(|&name| rest.strip_prefix('_') == Some(name));
    name.map(Some).ok_or_else(|| {
        let known = NAMES.join(", pool_");
        Error::new(format!("there is no parameter {key:?}; the pool's are pool_{known}"))
    })
}
