//! The pool's settings that a model obeys, from a file of all of them.

use std::path::Path;
use std::str::FromStr;

use anyhow::Result;
use numapool::Setting;

use crate::failure::usage;
use crate::flags;

/// The values in a `--config` file, as the text that their flags would take.
#[derive(Debug)]
pub(super) struct Config(Vec<(&'static Setting, String)>);

impl Config {
    pub(super) fn read(path: Option<&Path>) -> Result<Self> {
        Ok(Self(path.map(Setting::values_in).transpose()?.unwrap_or_default()))
    }

    pub(super) fn get<T: FromStr>(&self, key: &str) -> Result<Option<T>> {
        self.get_by(key, |text| text.parse().map_err(|_| format!("a model cannot use {text:?}")))
    }

    /// The pool's bytes. A model's nodes are alike, so of `node-sizes` only the sum counts.
    pub(super) fn pool_size(&self) -> Result<Option<u64>> {
        let sum = |list: &str| {
            let sizes = list.split(',').filter_map(|item| item.rsplit([':', '=']).next());
            sizes.map(flags::size).try_fold(0, |sum: u64, size| Ok(sum.saturating_add(size?)))
        };
        Ok(self.get_by("pool-size", flags::size)?.or(self.get_by("node-sizes", sum)?))
    }

    pub(super) fn get_by<T>(
        &self,
        key: &str,
        parse: fn(&str) -> Result<T, String>,
    ) -> Result<Option<T>> {
        let value =
            self.0.iter().find(|(setting, _)| setting.name() == key).map(|(_, text)| parse(text));
        value.transpose().map_err(|why| usage(format!("{key} in the --config file: {why}")))
    }
}
