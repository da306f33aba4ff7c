//! Puts memory on a node, and prints where the kernel says it is.

use std::error::Error;
use std::process::ExitCode;

use numapool_segment::{Headroom, NodeId, Pages, Segment};

const USAGE: &str = "usage: place MIB ordinary|transparent|HUGE_PAGE_KIB NODE";

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("{error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn run() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [mib, pages, node] = &arguments[..] else { return Err(USAGE.into()) };
    let number = |text: &str| text.parse::<u32>().map_err(|_| USAGE);
    let (len, node) = ((number(mib)? as usize) << 20, NodeId::new(number(node)?));
    let (pages, room) = match pages.as_str() {
        "ordinary" => (Pages::Ordinary, Headroom::memory()),
        "transparent" => (Pages::Transparent, Headroom::memory()),
        kib => (Pages::Explicit((number(kib)? as usize) << 10), None),
    };
    if let Some(room) = room.filter(|room| room.bytes() < len as u64) {
        return Err(format!("{} has room for {} MiB", room.limit(), room.bytes() >> 20).into());
    }

    let segment = Segment::map(len, pages)?;
    match segment.place(node) {
        Err(error) if error.is_refusal() => {
            eprintln!("not bound: {error}");
            segment.populate()?;
        }
        placed => placed?,
    }

    let residency = segment.region().audit()?;
    for (node, bytes) in residency.nodes() {
        println!("node {node}: {} KiB", bytes >> 10);
    }
    println!("in huge pages: {} KiB", residency.huge_bytes() >> 10);
    Ok(())
}
