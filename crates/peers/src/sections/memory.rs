//! What a pool takes beyond its frames, by the kernel's count for a process that does nothing else.

use anyhow::{Result, bail};

use crate::bench::Bench;
use crate::case::{Bound, Case, Spread};
use crate::contenders::pool::{Resident, builder};
use crate::data::fill;
use crate::machine::{output_of, proc_bytes};
use crate::probe::{self, Probe, SPARSE_PAGES, read_hole, sparse_file};

const CASES: [(&str, &str); 3] = [
    ("empty", "just built"),
    ("dirty", "all dirty, in a checkpoint"),
    ("sparse", "1 TiB read at random"),
];

pub fn run(bench: &mut Bench) -> Result<()> {
    let (frames, bytes) = (bench.options.pages(), bench.options.bytes() as f64);
    let mut case = Case::new("heap, stacks and mappings beyond the frames");
    let mut most = 0.0_f64;
    for (name, title) in CASES {
        let taken = output_of(&mut probe::command(bench, &[], "memory", name, frames)?)?;
        let percent = 100.0 * (taken.trim().parse::<f64>()? - bytes) / bytes;
        anyhow::ensure!(percent >= 0.0, "{title}: not all of the frames were in memory");
        case.add(title, "% of the pool", vec![percent]);
        most = most.max(percent);
    }
    case.notes.push("rounding up to huge pages is counted too".into());
    if bench.options.bytes() >= 1 << 30 {
        case.target("the greatest percentage", Spread::of([most]), Bound::AtMost(1.5));
    } else {
        case.notes.push("the target is for pools of 1 GiB and more".into());
    }
    bench.record(case);
    Ok(())
}

/// Prints by how many bytes a pool of `number` frames grows the process.
pub fn probe(probe: &Probe) -> Result<()> {
    let (builder, before) = (builder(probe.number), in_memory()?);
    let after = match &*probe.case {
        "empty" => {
            let _pool = builder.build()?;
            in_memory()?
        }
        "dirty" => {
            let resident = Resident::new(builder, probe.path.clone(), fill)?;
            let mut checkpoint = resident.pool.begin_checkpoint()?;
            checkpoint.step(256)?;
            in_memory()?
        }
        "sparse" => {
            let file = sparse_file(&builder.build()?, &probe.path)?;
            let mut rng = fastrand::Rng::with_seed(0);
            (0..2 * probe.number).for_each(|_| read_hole(&file, rng.u64(..SPARSE_PAGES)));
            let after = in_memory()?;
            file.remove()?;
            after
        }
        other => bail!("there is no case {other}"),
    };
    println!("{}", after - before);
    Ok(())
}

/// Everything resident but the pages of files, which here are the program's code.
fn in_memory() -> Result<u64> {
    let kinds = ["Anonymous", "Pss_Shmem", "Private_Hugetlb", "Shared_Hugetlb"];
    kinds.iter().map(|kind| proc_bytes("/proc/self/smaps_rollup", kind)).sum()
}
