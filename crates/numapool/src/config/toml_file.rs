//! Settings from TOML.

use std::io::Read;
use std::path::Path;

use toml::de::{DeTable, DeValue};

use super::{Builder, Setting, named};
use crate::{Error, ErrorKind, Result};

const MAX_BYTES: u64 = 1 << 20;

impl Builder {
    /// Applies the settings in TOML text, whose keys are those of [`set`](Self::set).
    ///
    /// ```
    /// numapool::Pool::builder().toml("pool-size = '8GiB'\nnodes = [0, 1]\nwriter = false")?;
    /// # Ok::<(), numapool::Error>(())
    /// ```
    pub fn toml(self, text: &str) -> Result<Self> {
        self.set_all(values(text)?)
    }

    /// Applies the settings in a TOML file of up to 1 MiB, in UTF-8 or marked UTF-16.
    pub fn config_file(self, path: impl AsRef<Path>) -> Result<Self> {
        self.set_all(Setting::values_in(path)?)
    }

    fn set_all(self, values: Vec<(&Setting, String)>) -> Result<Self> {
        values.iter().try_fold(self, |builder, (setting, value)| builder.set(setting.name(), value))
    }
}

impl Setting {
    /// The settings in a file, in its order, each with its value as [`Builder::set`] takes it.
    /// What [`Builder::config_file`] would refuse is refused in the same words.
    pub fn values_in(path: impl AsRef<Path>) -> Result<Vec<(&'static Self, String)>> {
        let (path, mut bytes) = (path.as_ref(), Vec::new());
        let refuse = |kind, message: &str| Error::new(kind, message).in_file(path);
        std::fs::File::open(path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|cause| refuse(ErrorKind::Io, "cannot read the settings").caused_by(cause))?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(refuse(ErrorKind::Limit, "a file of settings has at most 1 MiB"));
        }
        // Settings are ASCII, so bytes that are not text spoil only a comment or are refused by name.
        values(&encoding_rs::UTF_8.decode(&bytes).0).map_err(|error| error.in_file(path))
    }
}

fn values(text: &str) -> Result<Vec<(&'static Setting, String)>> {
    // Text that was copied from a web page has no-break spaces.
    let text = &text.trim_start_matches('\u{feff}').replace('\u{a0}', " ");
    let at = |offset: usize| {
        let line = text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
        Error::new(ErrorKind::Config, format!("line {line}"))
    };
    let table = DeTable::parse(text).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        let before = text.get(..offset).and_then(|before| before.rsplit('\n').next());
        let key = before.and_then(|line| line.split_once('=')).map(|(key, _)| key.trim());
        at(offset).caused_by(match key.and_then(|key| named::find(key).ok()) {
            Some(setting) => format!("{}: {}", setting.name(), error.message()),
            None => error.message().to_owned(),
        })
    })?;
    let mut entries: Vec<_> = table.get_ref().iter().collect();
    entries.sort_by_key(|(key, _)| key.span().start);
    let mut values: Vec<(&Setting, _)> = Vec::new();
    for (key, value) in entries {
        let on_line = |error: Error| at(key.span().start).caused_by(error);
        let setting = named::find(key.get_ref()).map_err(on_line)?;
        if values.iter().any(|(seen, _)| seen.name() == setting.name()) {
            return Err(at(key.span().start).caused_by(format!("{} is set twice", setting.name())));
        }
        let refused = || on_line(setting.refuse(text.get(value.span()).unwrap_or_default()));
        let value = as_text(value.get_ref()).ok_or_else(refused)?;
        // Checked here, where the line is known.
        let _ = Builder::default().set(setting.name(), &value).map_err(on_line)?;
        values.push((setting, value.trim().to_owned()));
    }
    Ok(values)
}

/// A value as a flag would give it.
fn as_text(value: &DeValue<'_>) -> Option<String> {
    let joined = |items: Option<Vec<String>>| Some(items?.join(","));
    match value {
        DeValue::String(text) => Some(text.to_string()),
        DeValue::Integer(number) => {
            Some(i128::from_str_radix(number.as_str(), number.radix()).ok()?.to_string())
        }
        DeValue::Float(number) => Some(number.as_str().to_owned()),
        DeValue::Boolean(switch) => Some(switch.to_string()),
        DeValue::Array(items) => joined(items.iter().map(|item| as_text(item.get_ref())).collect()),
        DeValue::Table(items) => joined(
            items
                .iter()
                .map(|(key, item)| Some(format!("{}:{}", key.get_ref(), as_text(item.get_ref())?)))
                .collect(),
        ),
        DeValue::Datetime(_) => None,
    }
}
