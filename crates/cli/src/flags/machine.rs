//! Which machine a command is about.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use numapool::topology::Topology;

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct MachineFlags {
    /// A folder holding a captured sys/ and proc/
    #[arg(long, value_name = "DIR", conflicts_with = "numactl")]
    sysroot: Option<PathBuf>,
    /// The text of `numactl --hardware`; - is standard input
    #[arg(long, value_name = "FILE")]
    numactl: Option<PathBuf>,
}

impl MachineFlags {
    /// Whether the user named a machine.
    pub(crate) fn is_given(&self) -> bool {
        self.sysroot.is_some() || self.numactl.is_some()
    }

    pub(crate) fn topology(&self) -> Result<Topology> {
        match (&self.sysroot, &self.numactl) {
            (Some(root), _) => Topology::from_sysroot(root)
                .context("--sysroot needs a folder holding a captured sys/ and proc/"),
            (_, Some(paste)) => {
                read_numactl(paste).context("--numactl needs the text of `numactl --hardware`")
            }
            _ => Topology::detect().context("cannot read this machine's topology"),
        }
    }
}

fn read_numactl(path: &Path) -> Result<Topology> {
    if path == "-" {
        return Ok(Topology::read_numactl(io::stdin().lock(), "standard input")?);
    }
    let file = File::open(path).with_context(|| format!("cannot open {path:?}"))?;
    Ok(Topology::read_numactl(file, path)?)
}
