//! Instructions by callgrind's count: a long run less a short one, so that set-up cancels out.

use std::hint::black_box;

use anyhow::{Context, Result, bail, ensure};

use crate::bench::Bench;
use crate::case::Case;
use crate::contenders::Contender;
use crate::contenders::array::Array;
use crate::contenders::pool::{Resident, builder};
use crate::data::{fill, word_at};
use crate::machine::{has, output_of};
use crate::probe::{self, Probe, SPARSE_PAGES, read_hole, sparse_file};
use crate::sequence::{Access, Pattern};

const FRAMES: u64 = 2048;
const SHORT: u64 = 20_000;
const LONG: u64 = 2 * SHORT;

const CASES: [(&str, &str); 4] =
    [("biased", "hit"), ("unbiased", "hit, bias off"), ("miss", "miss"), ("array", "array")];

pub fn run(bench: &mut Bench) -> Result<()> {
    if !has("valgrind") {
        bench.notice("skipped: valgrind is not installed");
        return Ok(());
    }
    let mut case = Case::new("in user space, with the loop and the check of each read");
    let mut each = Vec::new();
    for (name, title) in CASES {
        let difference = count(bench, name, LONG)? - count(bench, name, SHORT)?;
        let instructions = difference / (LONG - SHORT) as f64;
        case.add(title, "instructions", vec![instructions]);
        each.push(instructions);
    }
    // The pool does not tell whether a page is biased, but one path cannot give two counts.
    ensure!((each[0] - each[1]).abs() >= 1.0, "the hot page never became reader-biased");
    case.notes
        .push("the array shows what the loop takes; the pool has no background threads".into());
    bench.record(case);
    Ok(())
}

fn count(bench: &Bench, case: &str, operations: u64) -> Result<f64> {
    let callgrind = ["valgrind", "--tool=callgrind", "--callgrind-out-file=callgrind.out"];
    output_of(&mut probe::command(bench, &callgrind, "instructions", case, operations)?)?;
    let counts = std::fs::read_to_string(bench.scratch("callgrind.out"))?;
    let total = counts.lines().find_map(|line| line.strip_prefix("summary:"));
    Ok(total.context("callgrind gave no summary")?.trim().parse()?)
}

/// Does `number` operations, after a set-up that does not depend on it.
pub fn probe(probe: &Probe) -> Result<()> {
    let builder = builder(FRAMES).background(false);
    let sequence = |pattern: Pattern| {
        let mut accesses = pattern.sequence(1, LONG as usize);
        accesses.truncate(probe.number as usize);
        black_box(accesses)
    };
    match &*probe.case {
        "array" => Array::filled(FRAMES, fill)?.read(&sequence(Pattern::Uniform(FRAMES))),
        "biased" | "unbiased" => {
            let builder = builder.reader_bias(probe.case == "biased");
            let resident = Resident::new(builder, probe.path.clone(), fill)?;
            hit(&resident, &Pattern::OnePage(0).sequence(0, SHORT as usize));
            hit(&resident, &sequence(Pattern::OnePage(0)));
            ensure!(resident.pool.counters().hits >= SHORT + probe.number, "not all were hits");
        }
        "miss" => {
            let pool = builder.build()?;
            let file = sparse_file(&pool, &probe.path)?;
            let pattern = || Pattern::Uniform(SPARSE_PAGES);
            for accesses in [pattern().sequence(0, 3 * FRAMES as usize), sequence(pattern())] {
                accesses.iter().for_each(|access| read_hole(&file, access.page()));
            }
            ensure!(pool.counters().hit_ratio() < 0.001, "the reads were not misses");
            file.remove()?;
        }
        other => bail!("there is no case {other}"),
    }
    Ok(())
}

#[inline(never)]
fn hit(resident: &Resident, accesses: &[Access]) {
    for access in accesses {
        let page = resident.file.read(access.page()).expect("the pool reads a page");
        access.check(word_at(&page, access.offset()));
    }
}
