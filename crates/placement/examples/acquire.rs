//! Plans and acquires a pool's memory on this machine, and prints where the kernel put it.

use std::error::Error;
use std::process::ExitCode;

use numapool_ids::NodeId;
use numapool_placement::{Request, Size};
use numapool_topology::Topology;

const USAGE: &str =
    "usage: acquire SIZE [placement=P] [huge-pages=H] [partitions=N] [nodes=A,B] [plan]";

fn main() -> ExitCode {
    let Err(error) = run() else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

fn run() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let Size(size) = arguments.next().ok_or(USAGE)?.parse()?;
    let mut request =
        Request::new().size(size).metadata(64, 4096).shared_bytes(|layout| layout.frames() * 32);
    let mut only_plan = false;
    for argument in arguments {
        match argument.split_once('=') {
            Some(("placement", value)) => request = request.placement(value.parse()?),
            Some(("huge-pages", value)) => request = request.huge_pages(value.parse()?),
            Some(("partitions", value)) => request = request.partitions(value.parse()?),
            Some(("nodes", list)) => {
                let nodes = list.split(',').map(|id| id.parse().map(NodeId::new));
                request = request.nodes(nodes.collect::<Result<Vec<_>, _>>()?);
            }
            None if argument == "plan" => only_plan = true,
            _ => return Err(USAGE.into()),
        }
    }

    let machine = Topology::detect()?;
    if only_plan {
        for node in request.plan(&machine)?.nodes() {
            println!("# node {}: {}, {} huge pages", node.id, Size(node.bytes), node.huge_pages);
            node.reserve_command.iter().for_each(|command| println!("{command}"));
        }
    } else {
        let memory = request.acquire(&machine)?;
        println!("{}\n{}", memory.report(), memory.audit()?);
    }
    Ok(())
}
