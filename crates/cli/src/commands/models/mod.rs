//! `numapool simulate` and `numapool replay`, which run the real cache on a modelled machine.

mod chart;
mod config;
mod input;
pub(super) mod replay;
pub(super) mod simulate;

use anyhow::Result;
use numapool_sim::{ErrorKind, Machine};

use crate::failure::usage;
use crate::flags::MachineFlags;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Modelled machine")]
struct ModelledMachine {
    /// So many nodes, 90 ns from their own memory and 270 ns from each other's
    #[arg(long, value_name = "N", conflicts_with_all = ["sysroot", "numactl"])]
    nodes: Option<usize>,
    #[command(flatten)]
    described: MachineFlags,
}

impl ModelledMachine {
    /// The machine, if the user named one.
    fn get(&self) -> Result<Option<Machine>> {
        match self.nodes {
            Some(nodes) => Machine::uniform(nodes).map(Some).map_err(judge),
            None if self.described.is_given() => {
                Ok(Some(Machine::from_topology(&self.described.topology()?)?))
            }
            None => Ok(None),
        }
    }
}

/// A pool or a machine that cannot be modelled is mended by other arguments.
fn judge(error: numapool_sim::Error) -> anyhow::Error {
    if error.kind() == ErrorKind::Config { usage(error) } else { error.into() }
}

fn percent(ratio: f64) -> String {
    format!("{:.2}%", 100.0 * ratio)
}
