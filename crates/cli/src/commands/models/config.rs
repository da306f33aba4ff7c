//! The pool's settings that a model obeys, from a file of all of them.

use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result};
use numapool::Pool;
use toml::{Table, Value};

use crate::failure::usage;

/// The values in a `--config` file, as the text that their flags would take.
#[derive(Debug, Default)]
pub(super) struct Config(Vec<(String, String)>);

impl Config {
    pub(super) fn read(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else { return Ok(Self::default()) };
        let text =
            std::fs::read_to_string(path).with_context(|| format!("cannot read {path:?}"))?;
        // A file that a real pool would refuse is refused here, in the same words.
        let _ = Pool::builder().toml(&text).with_context(|| format!("{path:?}"))?;
        let table: Table = text.trim_start_matches('\u{feff}').parse()?;
        let entry = |(key, value): (String, Value)| {
            let key = key.trim().to_ascii_lowercase().replace('_', "-");
            let key = if key == "size" { "pool-size".into() } else { key };
            (key, value.as_str().map_or_else(|| value.to_string(), String::from))
        };
        Ok(Self(table.into_iter().map(entry).collect()))
    }

    pub(super) fn get<T: FromStr>(&self, key: &str) -> Result<Option<T>> {
        self.get_by(key, |text| text.parse().map_err(|_| format!("a model cannot use {text:?}")))
    }

    pub(super) fn get_by<T>(
        &self,
        key: &str,
        parse: fn(&str) -> Result<T, String>,
    ) -> Result<Option<T>> {
        let value = self.0.iter().find(|(name, _)| name == key).map(|(_, text)| parse(text));
        value.transpose().map_err(|why| usage(format!("{key} in the --config file: {why}")))
    }
}
