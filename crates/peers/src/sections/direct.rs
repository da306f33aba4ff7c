//! Random reads past the page cache, 32 in flight. `fio` replays the same list of pages.

use std::fmt::Write;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use numapool::{FileOptions, IoEngine, Pool};

use crate::bench::Bench;
use crate::contenders::POOL;
use crate::contenders::pool::builder;
use crate::data::{DataFile, PAGE, word_at};
use crate::machine::{has, output_of};
use crate::sequence::{Access, Pattern};

const DEPTH: usize = 32;

pub fn run(bench: &mut Bench) -> Result<()> {
    if !has("fio") {
        bench.notice("skipped: fio is not installed");
        return Ok(());
    }
    let data = bench.data()?;
    let reads = (bench.options.ops() / 10).min(data.pages as usize);
    let pool = builder(data.pages / 4).build()?;
    let options = FileOptions::new().read_only(true).direct(true);

    let prepare = |round| each_page_once(&data, round, reads);
    let title = format!("{reads} reads at depth {DEPTH}");
    let mut case =
        bench.interleave(title, "ns/read", &[POOL, "fio"], prepare, |accesses, who| {
            if who == 1 {
                return fio(&data, accesses, &pool, DEPTH);
            }
            let file = pool.open_with(&data.path, &options)?;
            let (misses, start) = (pool.counters().misses, Instant::now());
            let mut scan = file.scan(accesses.iter().map(|access| access.page())).depth(DEPTH);
            for access in accesses {
                let page = scan.next_page()?.context("the scan ended early")?;
                access.check(word_at(&page, access.offset()));
            }
            let elapsed = start.elapsed();
            drop(scan);
            ensure!(pool.counters().misses - misses >= reads as u64, "some reads were hits");
            file.close()?;
            Ok(elapsed.as_nanos() as f64 / reads as f64)
        })?;
    let (pools, engine) = (pool.io_engine(), fio_engine(&pool));
    case.notes
        .push(format!("the pool uses {pools}; fio uses {engine}, and does not check the bytes"));
    case.speed_target("fio", 0.85);
    bench.record(case);
    Ok(())
}

/// No page comes twice, and the pool forgets the file between rounds: every read is a miss.
pub fn each_page_once(data: &DataFile, round: u64, reads: usize) -> Vec<Access> {
    let mut pages: Vec<_> = (0..data.pages).collect();
    fastrand::Rng::with_seed(round).shuffle(&mut pages);
    let offsets = Pattern::OnePage(0).sequence(round, reads);
    pages.into_iter().zip(offsets).map(|(page, at)| Access::new(page, at.offset())).collect()
}

fn fio_engine(pool: &Pool) -> &'static str {
    if pool.io_engine() == IoEngine::Uring { "io_uring" } else { "libaio" }
}

/// By fio's own clock, which leaves its start-up out.
pub fn fio(data: &DataFile, accesses: &[Access], pool: &Pool, depth: usize) -> Result<f64> {
    let engine = fio_engine(pool);
    let dir = data.path.parent().context("the data is in a directory")?;
    let name = data.path.file_name().context("the data has a name")?.display();
    let mut log = format!("fio version 2 iolog\n{name} add\n{name} open\n");
    for access in accesses {
        writeln!(log, "{name} read {} {PAGE}", access.page() * PAGE as u64)?;
    }
    std::fs::write(dir.join("reads.log"), log)?;
    let mut fio = Command::new("fio");
    fio.current_dir(dir).args(["--readonly", "--output-format=json", "--output=fio.json"]);
    fio.args(["--name=reads", "--read_iolog=reads.log", "--direct=1", "--gtod_reduce=1"]);
    output_of(fio.arg(format!("--ioengine={engine}")).arg(format!("--iodepth={depth}")))?;
    let report: serde_json::Value = serde_json::from_slice(&std::fs::read(dir.join("fio.json"))?)?;
    let read = &report["jobs"][0]["read"];
    let counted = read["io_bytes"].as_u64().unwrap_or(0) as usize / PAGE;
    // It leaves out the reads that are in flight when the list ends.
    ensure!(accesses.len().abs_diff(counted) <= depth, "fio read {counted} pages");
    Ok(1e9 / read["iops"].as_f64().context("fio gave no rate")?)
}
