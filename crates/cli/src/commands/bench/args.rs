//! The flags of `numapool bench`.

use std::path::PathBuf;
use std::time::Duration;

use clap::value_parser;

use super::configuration::Configuration;
use super::pinning::Pinning;
use super::workload::Workload;
use crate::flags::{self, PoolFlags};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// What the threads do [default: point]
    #[arg(long, value_name = "NAME", value_delimiter = ',', ignore_case = true)]
    pub(super) workload: Vec<Workload>,
    /// How many threads do it, up to 4096 [default: one for each CPU]
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = value_parser!(u32).range(1..=4096))]
    pub(super) threads: Vec<u32>,
    /// Where the threads run [default: none]
    #[arg(long, value_name = "MODE", value_delimiter = ',', ignore_case = true)]
    pub(super) pin: Vec<Pinning>,
    /// How long to measure [default: 8s; 2s for each run of a matrix]
    #[arg(long, value_name = "TIME", value_parser = flags::duration)]
    pub(super) duration: Option<Duration>,
    /// How long to run before measuring [default: until the pool is full, and a little longer]
    #[arg(long, value_name = "TIME", value_parser = warmup)]
    pub(super) warmup: Option<Duration>,
    /// How much data to make [default: about twice the pool; four times for update]
    #[arg(long, value_name = "SIZE", value_parser = data_size)]
    pub(super) data_size: Option<u64>,
    /// Where to make it; it is removed afterwards [default: $TMPDIR or /tmp]
    #[arg(long, value_name = "DIR")]
    pub(super) dir: Option<PathBuf>,
    /// Read this existing file instead, without changing it. Not for a matrix
    #[arg(long, value_name = "FILE", conflicts_with_all = ["data_size", "dir", "matrix"])]
    pub(super) file: Option<PathBuf>,
    /// Bypass the kernel's page cache
    #[arg(long)]
    pub(super) direct: bool,
    /// Show the partition table live, on standard error
    #[arg(long, conflicts_with = "matrix")]
    pub(super) watch: bool,

    #[command(flatten)]
    pub(super) load: LoadFlags,
    #[command(flatten)]
    pub(super) matrix: MatrixFlags,
    #[command(flatten)]
    pub(super) pool: PoolFlags,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "A steady load")]
pub(super) struct LoadFlags {
    /// Start this many operations a second, over all threads [default: as many as possible]
    #[arg(long, value_name = "N", conflicts_with = "matrix", value_parser = value_parser!(u32).range(1..=1_000_000_000))]
    pub(super) rate: Option<u32>,
    /// Make every read and write of the files take this long, up to 1s
    #[arg(long, value_name = "TIME", conflicts_with_all = ["direct", "matrix"], value_parser = latency)]
    pub(super) store_latency: Option<Duration>,
    /// How many of those slow transfers each file serves at once
    #[arg(long, value_name = "N", default_value = "8", requires = "store_latency", value_parser = value_parser!(u32).range(1..=4096))]
    pub(super) store_depth: u32,
    /// Send this percentage of all allocations to partition 0, by fixed weights
    #[arg(long, value_name = "PERCENT", conflicts_with = "matrix", value_parser = value_parser!(u32).range(0..=100))]
    pub(super) skew: Option<u32>,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Matrix")]
pub(super) struct MatrixFlags {
    /// Compare pool configurations against two baselines. --workload, --threads and --pin then take lists
    #[arg(long = "matrix", id = "matrix")]
    pub(super) wanted: bool,
    /// Which to compare; the baselines always run [default: all]
    #[arg(
        long,
        value_name = "NAME",
        value_delimiter = ',',
        ignore_case = true,
        requires = "matrix"
    )]
    pub(super) configurations: Vec<Configuration>,
    /// How many times each cell runs
    #[arg(long, value_name = "N", default_value = "5", requires = "matrix", value_parser = value_parser!(u32).range(1..=1000))]
    pub(super) repeats: u32,
    /// Print CSV instead of tables
    #[arg(long, requires = "matrix")]
    pub(super) csv: bool,
    /// Also save the cells in this new file, as CSV if its name ends in .csv and otherwise as JSON
    #[arg(long, value_name = "FILE", requires = "matrix")]
    pub(super) output: Option<PathBuf>,
}

fn warmup(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(Duration::ZERO) => Ok(Duration::ZERO),
        _ => flags::duration(text),
    }
}

fn data_size(text: &str) -> Result<u64, String> {
    let bytes = Some(flags::size(text)?).filter(|bytes| (1..=1 << 50).contains(bytes));
    bytes.ok_or("give a size above zero and up to 1PiB".into())
}

fn latency(text: &str) -> Result<Duration, String> {
    let time = flags::duration(text).ok().filter(|time| *time <= Duration::from_secs(1));
    time.ok_or("give a time such as 200us or 2ms, above zero and up to 1s".into())
}
