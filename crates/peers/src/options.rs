//! The command line.

use std::path::PathBuf;

use clap::builder::PossibleValue;
use clap::{CommandFactory, FromArgMatches, Parser, value_parser};

use crate::data::PAGE;

/// Measures numapool side by side with its peers.
#[derive(Clone, Debug, Parser)]
#[command(name = "cargo xtask bench", bin_name = "cargo xtask bench")]
pub struct Options {
    /// The sections to run [default: all]
    #[arg(value_delimiter = ',')]
    sections: Vec<String>,
    /// The peers to run beside the pool [default: all]
    #[arg(long, value_delimiter = ',')]
    peers: Vec<String>,
    /// A smoke run, whose figures mean little: other defaults for the sizes and rounds
    #[arg(long)]
    pub quick: bool,
    /// Timed rounds of each case [default: 7]
    #[arg(long, value_parser = value_parser!(u32).range(1..=1000))]
    rounds: Option<u32>,
    /// MiB of data [default: 1024]
    #[arg(long, value_parser = value_parser!(u64).range(16..=1 << 20))]
    mib: Option<u64>,
    /// Hits by each thread in a round; other work is scaled from it [default: 300000]
    #[arg(long, value_parser = value_parser!(u32).range(1000..=100_000_000))]
    ops: Option<u32>,
    /// Where scratch files go [default: beside this program]
    #[arg(long)]
    pub dir: Option<PathBuf>,
    /// Write the results, with every round's sample, to this file
    #[arg(long)]
    pub json: Option<PathBuf>,
    /// Draw the `hits` section into this file
    #[arg(long)]
    pub svg: Option<PathBuf>,
}

impl Options {
    /// Reads the command line, which may name these sections and peers.
    pub fn read(sections: Vec<PossibleValue>, peers: [&'static str; 8]) -> Self {
        let command = Self::command()
            .mut_arg("sections", |arg| arg.value_parser(sections))
            .mut_arg("peers", |arg| arg.value_parser(peers));
        Self::from_arg_matches(&command.get_matches()).unwrap_or_else(|error| error.exit())
    }

    pub fn runs(&self, section: &str) -> bool {
        self.sections.is_empty() || self.sections.iter().any(|name| name == section)
    }

    pub fn wants(&self, peer: &str) -> bool {
        self.peers.is_empty() || self.peers.iter().any(|name| name == peer)
    }

    pub fn rounds(&self) -> usize {
        self.rounds.unwrap_or(if self.quick { 3 } else { 7 }) as usize
    }

    pub fn bytes(&self) -> u64 {
        self.mib.unwrap_or(if self.quick { 64 } else { 1024 }) << 20
    }

    pub fn pages(&self) -> u64 {
        self.bytes() / PAGE as u64
    }

    pub fn ops(&self) -> usize {
        self.ops.unwrap_or(if self.quick { 20_000 } else { 300_000 }) as usize
    }
}
