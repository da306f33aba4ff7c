#![doc = include_str!("../README.md")]

mod bench;
mod case;
mod chart;
mod contenders;
mod data;
mod machine;
mod mixed;
mod options;
mod probe;
mod sections;
mod sequence;
mod stamps;
mod threads;

use anyhow::{Context, Result};
use clap::builder::PossibleValue;

fn main() -> Result<()> {
    if let Some((section, probe)) = probe::asked()? {
        return match &*section {
            "instructions" => sections::instructions::probe(&probe),
            "lines" => sections::lines::probe(&probe),
            "memory" => sections::memory::probe(&probe),
            _ => anyhow::bail!("{section} has no probe"),
        };
    }
    let names = sections::ALL.iter().map(|s| PossibleValue::new(s.name).help(s.about));
    let options = options::Options::read(names.collect(), contenders::PEERS);
    let mut bench = bench::Bench::new(options.clone())?;
    let mut failed = Vec::new();
    for section in sections::ALL.iter().filter(|section| options.runs(section.name)) {
        bench.begin(section.name, section.about);
        if let Err(error) = (section.run)(&mut bench) {
            bench.notice(format!("failed: {error:#}"));
            failed.push(section.name);
        }
    }
    let report = bench.finish();
    if let Some(path) = &options.json {
        std::fs::write(path, serde_json::to_string_pretty(&report)? + "\n")
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    if let Some(path) = &options.svg {
        std::fs::write(path, chart::hits(&report)?)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    anyhow::ensure!(failed.is_empty(), "these sections failed: {}", failed.join(", "));
    Ok(())
}
