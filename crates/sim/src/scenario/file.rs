//! Scenario files.

use std::fmt::Display;
use std::io::Read;
use std::ops::{Range, RangeInclusive};

use numapool_ids::NodeRank;
use serde::Deserialize;
use toml::Spanned;

use super::{Client, Pattern, Scenario};
use crate::error::{Error, Result};
use crate::input::Lines;
use crate::machine::Machine;
use crate::rig;
use crate::text::folded;

/// Room for the distances of the largest machine.
const MAX_BYTES: usize = 8 << 20;
const MAX_CLIENTS: usize = 4096;
const MAX_ACCESSES: u64 = 10_000_000_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ScenarioKeys {
    nodes: Spanned<usize>,
    distances: Option<Spanned<Vec<Vec<u32>>>>,
    partitions: Option<Spanned<usize>>,
    frames: Spanned<u64>,
    accesses: Spanned<u64>,
    warmup: Option<Spanned<u64>>,
    #[serde(default)]
    client: Vec<ClientKeys>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ClientKeys {
    node: Spanned<u32>,
    share: Option<Spanned<f64>>,
    pattern: Spanned<String>,
    size: Spanned<f64>,
    data: Option<Spanned<String>>,
    from: Option<Spanned<f64>>,
    until: Option<Spanned<f64>>,
}

impl Scenario {
    /// Reads a scenario in TOML. Keys and names may be in any letter case, and a semicolon may
    /// start a comment or end a line.
    pub fn read(reader: impl Read, name: impl Into<String>) -> Result<Self> {
        let source = Source::read(reader)?;
        let keys = toml::from_str(&source.0)
            .map_err(|error| source.blame(error.span().unwrap_or(0..0), error.message()))?;
        source.scenario(keys, name.into())
    }
}

/// A file as strict TOML, line for line.
struct Source(String);

impl Source {
    fn read(reader: impl Read) -> Result<Self> {
        let (mut lines, mut text) = (Lines::new(reader)?, String::new());
        while lines.advance()? {
            // Text that was copied from a web page has no-break spaces.
            let line = String::from_utf8_lossy(lines.line()).replace('\u{a0}', " ");
            let code = without_comment(&line);
            let (key, value) = code.split_at(code.find(['=', '"', '\'']).unwrap_or(code.len()));
            text.extend([key.trim_start().to_ascii_lowercase().as_str(), value, "\n"]);
            if text.len() > MAX_BYTES {
                return Err(Error::input(format!("a scenario has at most {MAX_BYTES} bytes")));
            }
        }
        Ok(Self(text))
    }

    fn blame(&self, span: Range<usize>, message: impl Display) -> Error {
        let before = self.0.bytes().take(span.start).filter(|&byte| byte == b'\n');
        Error::at_line(before.count() as u64 + 1, message)
    }

    fn within<T: Copy + PartialOrd + Display>(
        &self,
        key: &str,
        value: &Spanned<T>,
        range: RangeInclusive<T>,
    ) -> Result<T> {
        let (given, least, most) = (*value.get_ref(), range.start(), range.end());
        let refusal = || format!("{key} is {given}: give {least} to {most}");
        range.contains(&given).then_some(given).ok_or_else(|| self.blame(value.span(), refusal()))
    }

    fn scenario(&self, keys: ScenarioKeys, name: String) -> Result<Scenario> {
        let nodes = self.within("nodes", &keys.nodes, 1..=Machine::MAX_NODES)?;
        let machine = match keys.distances {
            None => Machine::uniform(nodes)?,
            Some(rows) if rows.get_ref().len() != nodes => {
                return Err(self.blame(rows.span(), "distances needs one row for each node"));
            }
            Some(rows) => Machine::with_distances(rows.get_ref().clone())
                .map_err(|error| self.blame(rows.span(), error))?,
        };
        let frames = *keys.frames.get_ref();
        rig::lay_out(nodes, frames, None).map_err(|error| self.blame(keys.frames.span(), error))?;
        if let Some(count) = &keys.partitions {
            rig::lay_out(nodes, frames, Some(*count.get_ref()))
                .map_err(|error| self.blame(count.span(), error))?;
        }
        let accesses = self.within("accesses", &keys.accesses, 1..=MAX_ACCESSES)?;
        let warmup =
            keys.warmup.map_or(Ok(0), |given| self.within("warmup", &given, 0..=accesses - 1))?;
        if !(1..=MAX_CLIENTS).contains(&keys.client.len()) {
            return Err(Error::input(format!(
                "a scenario has 1 to {MAX_CLIENTS} [[client]] tables"
            )));
        }
        let clients = keys.client.into_iter().map(|keys| self.client(keys, nodes));
        let clients = clients.collect::<Result<_>>()?;
        let partitions = keys.partitions.map(Spanned::into_inner);
        let scenario = Scenario { name, machine, partitions, frames, accesses, warmup, clients };
        if !scenario.phases().any(|phase| phase.steps.end > warmup) {
            return Err(Error::input("no client is active after the warm-up"));
        }
        Ok(scenario)
    }

    fn client(&self, keys: ClientKeys, nodes: usize) -> Result<Client> {
        const POSITIVE: RangeInclusive<f64> = 1e-9..=1e9;
        let optional = |key, value: &Option<Spanned<f64>>, range, default| {
            value.as_ref().map_or(Ok(default), |value| self.within(key, value, range))
        };
        let pattern = match folded(keys.pattern.get_ref()).as_str() {
            "uniform" => Pattern::Uniform,
            "loop" => Pattern::Loop,
            "zipf" => Pattern::Zipf,
            other => {
                let message = format!("unknown pattern {other:?}: use uniform, loop or zipf");
                return Err(self.blame(keys.pattern.span(), message));
            }
        };
        let from = optional("from", &keys.from, 0.0..=1.0, 0.0)?;
        let until = optional("until", &keys.until, 0.0..=1.0, 1.0)?;
        if let Some(given) = keys.until.or(keys.from).filter(|_| until <= from) {
            return Err(self.blame(given.span(), "until must be after from"));
        }
        // Names in another encoding would lose the letters that tell them apart.
        if let Some(name) = keys.data.as_ref().filter(|name| name.get_ref().contains('\u{fffd}')) {
            return Err(self.blame(name.span(), "data is not UTF-8: save the file as UTF-8"));
        }
        Ok(Client {
            node: NodeRank::new(self.within("node", &keys.node, 0..=nodes as u32 - 1)?),
            share: optional("share", &keys.share, POSITIVE, 1.0)?,
            pattern,
            size: self.within("size", &keys.size, POSITIVE)?,
            data: keys.data.map(|name| folded(name.get_ref())),
            active: from..until,
        })
    }
}

/// Cuts a line at a `#` outside quotes, and at a `;` that starts it or has nothing after it.
/// A code fence is a comment too.
fn without_comment(line: &str) -> &str {
    let (mut quote, mut escaped) = (None, false);
    let starts_comment = |c: char| {
        match quote {
            Some('"') if escaped || c == '\\' => escaped = !escaped,
            Some(open) if c == open => quote = None,
            None if c == '"' || c == '\'' => quote = Some(c),
            _ => {}
        }
        quote.is_none() && c == '#'
    };
    let code = line.split(starts_comment).next().unwrap_or_default().trim();
    if code.starts_with(';') || code.starts_with("```") { "" } else { code.trim_end_matches(';') }
}
