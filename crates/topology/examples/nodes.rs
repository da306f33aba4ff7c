//! Shows where a program's memory should go: on this machine, in a captured folder, or in a file
//! that holds the output of `numactl --hardware`.
//!
//! `cargo run --example nodes [FOLDER | FILE]`

use std::error::Error;
use std::fs::File;
use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

use numapool_topology::Topology;

fn main() -> ExitCode {
    match show(std::env::args_os().nth(1).map(PathBuf::from)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn show(source: Option<PathBuf>) -> Result<(), Box<dyn Error>> {
    let machine = match source {
        None => Topology::detect()?,
        Some(folder) if folder.is_dir() => Topology::from_sysroot(folder)?,
        Some(path) => {
            let file = File::open(&path).map_err(|cause| format!("{path:?}: {cause}"))?;
            Topology::read_numactl(file, path)?
        }
    };
    let usable = machine.usable_nodes();
    let mut out = stdout().lock();
    writeln!(out, "node  CPUs        MiB  allocate on  distances")?;
    for node in machine.nodes() {
        let known = |value: Option<String>| value.unwrap_or_else(|| "-".into());
        let memory = known(node.memory_bytes().map(|bytes| (bytes >> 20).to_string()));
        let home = known(machine.nearest(node.id(), &usable).map(|id| format!("node {id}")));
        let distances: Vec<_> = node.distances().iter().map(|&(_, distance)| distance).collect();
        let (id, cpus) = (node.id(), node.cpus().len());
        writeln!(out, "{id:>4}  {cpus:>4}  {memory:>9}  {home:<11}  {distances:?}")?;
    }
    Ok(())
}
