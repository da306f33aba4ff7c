//! The flags, JSON keys and CSV columns that scripts rely on. `surface.txt` lists them, and
//! `cargo xtask semver` checks that the list only grows.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;

use crate::support::{Run, numapool};

const SMALL: &str = "--pool-size 1M --duration 20ms --warmup 0s --threads 1";
/// A pool that falls back everywhere, so that the keys of notices show.
const NOTICED: &str = "--pool-size 1M --huge-pages 8KiB";
const MATRIX: &str = "--workload point --repeats 2 --configurations adaptive";

#[derive(Default)]
struct Surface {
    /// Lines such as `bench --pin` and `bench .latency_ns.p50`.
    found: BTreeSet<String>,
    /// Those whose value is null or empty here, and may have keys on another machine.
    hollow: BTreeSet<String>,
}

impl Surface {
    fn add_flags(&mut self, command: &str) {
        let help = numapool(&format!("{command} --help")).exits(0).stdout;
        let mut flag = String::new();
        for line in help.lines().map(str::trim) {
            let mut words = line.split([' ', ',', ']']);
            if let Some(value) = line.strip_prefix("- ").and_then(|line| line.split(':').next()) {
                self.found.insert(format!("{flag}={value}"));
            } else if line.starts_with('-') {
                flag = format!("{command} {}", words.find(|word| word.starts_with("--")).unwrap());
                self.found.insert(flag.clone());
            }
            let alias =
                line.split_once("[alias").and_then(|(_, rest)| rest.split([' ', ']']).nth(1));
            self.found.extend(alias.map(|alias| format!("{command} {alias}")));
        }
    }

    /// An array stands for its items, and `*` for a key that is a number.
    fn add_keys(&mut self, path: String, value: &Value) {
        match value {
            Value::Array(items) if !items.is_empty() => {
                items.iter().for_each(|item| self.add_keys(path.clone(), item));
            }
            Value::Object(fields) if !fields.is_empty() => {
                for (key, value) in fields {
                    let key = if key.parse::<u64>().is_ok() { "*" } else { key };
                    self.found.insert(format!("{path}.{key}"));
                    self.add_keys(format!("{path}.{key}"), value);
                }
            }
            Value::Null | Value::Array(_) | Value::Object(_) => drop(self.hollow.insert(path)),
            _ => {}
        }
    }

    fn of_this_program() -> Self {
        let (mut surface, folder) = (Self::default(), tempfile::tempdir().unwrap());
        let scenario = "nodes = 2\nframes = 64\naccesses = 99\n\
            [[client]]\nnode = 0\npattern = 'loop'\nsize = 2\n";
        for (name, text) in [("pages", "1\n".repeat(256)), ("scenario", scenario.to_owned())] {
            fs::write(folder.path().join(name), text).unwrap();
        }
        let run = |words: &str, status| {
            numapool(words).current_dir(&folder).env("TMPDIR", folder.path()).exits(status)
        };
        let help = run("--help", 0).stdout;
        let commands = help.lines().skip_while(|line| *line != "Commands:").skip(1);
        let commands = commands.map_while(|line| line.split_whitespace().next());
        commands.filter(|name| *name != "help").for_each(|name| surface.add_flags(name));

        for (name, flags, status) in [
            ("bench", format!("{SMALL} --store-latency 1us --rate 9999 --skew 50"), 0),
            ("bench", format!("{NOTICED} --file pages --duration 1100ms --warmup 0s"), 0),
            ("bench --matrix", format!("{SMALL} {MATRIX}"), 0),
            ("doctor", NOTICED.into(), 1),
            ("plan", NOTICED.into(), 0),
            ("replay", "pages --frames 16".into(), 0),
            ("residency", "pages missing".into(), 1),
            ("residency", format!("--pid {}", std::process::id()), 0),
            ("simulate", "scenario".into(), 0),
            ("topology", String::new(), 0),
            ("verify", "pages --page-size 512".into(), 1),
        ] {
            let report = run(&format!("{name} --json {flags}"), status).json();
            surface.add_keys(format!("{name} "), &report);
        }
        let csv = run(&format!("bench --matrix --csv {SMALL} {MATRIX}"), 0).stdout;
        let columns = csv.lines().next().unwrap().split(',').zip(1..);
        surface.found.extend(columns.map(|(name, at)| format!("bench --csv {at:02} {name}")));
        surface
    }
}

#[test]
fn every_flag_and_key_is_listed_and_none_has_gone() {
    let Surface { found, hollow } = Surface::of_this_program();
    let listed: BTreeSet<_> = include_str!("surface.txt").lines().map(String::from).collect();
    let is_hidden = |line: &String| hollow.iter().any(|path| line.starts_with(&format!("{path}.")));
    let gone: Vec<_> = listed.difference(&found).filter(|line| !is_hidden(line)).collect();
    assert!(gone.is_empty(), "scripts may rely on these: {gone:#?}");
    let new: Vec<_> = found.difference(&listed).map(String::as_str).collect();
    assert!(new.is_empty(), "add these to surface.txt:\n{}\n", new.join("\n"));
}
