//! Dependent look-ups, as down a B+tree: each word of a page holds a child's number and hint.

use anyhow::{Result, ensure};
use numapool::FrameHint;
use numapool_ids::counted;

use crate::bench::Bench;
use crate::contenders::array::Array;
use crate::contenders::pool::{Resident, builder};
use crate::contenders::{Contender, POOL};
use crate::data::{PAGE, set_word, word_at};
use crate::sequence::{Access, Pattern};
use crate::threads::time_each;

/// The steps between two checks of where the chain has got to.
const LEG: usize = 256;

struct Leg {
    offsets: [u16; LEG],
    /// The page that it starts at, and the sum of those that it reaches.
    start: u64,
    sum: u64,
}

pub fn run(bench: &mut Bench) -> Result<()> {
    let (pages, ops) = (bench.options.pages(), bench.options.ops());
    let resident = Resident::new(builder(pages), bench.scratch("chain"), |_, _| ())?;
    let file = &resident.file;
    let hints = (0..pages).map(|page| Ok(file.read(page)?.hint())).collect::<Result<Vec<_>>>()?;
    let link = |child: u64| child | u64::from(hints[child as usize].to_bits()) << 32;
    let fill = |page: u64, bytes: &mut [u8]| {
        for offset in (0..PAGE).step_by(8) {
            set_word(bytes, offset, link(child(pages, page, offset)));
        }
    };
    for page in 0..pages {
        fill(page, &mut file.write(page)?);
    }
    let array = Array::filled(pages, fill)?;
    let misses = resident.pool.counters().misses;

    for threads in [1, 2] {
        let prepare = |round| -> Vec<Vec<Leg>> {
            let sequences = Pattern::Uniform(pages).sequences(round, threads, ops.max(8 * LEG));
            sequences.iter().map(|accesses| plan(pages, accesses)).collect()
        };
        let names = [POOL, "without hints", "array"];
        let mut case = bench.interleave(
            counted(threads, "thread"),
            "ns/op",
            &names,
            prepare,
            |legs, who| {
                Ok(match who {
                    0 => walk(legs, link, |page, hint, offset| {
                        word_at(
                            &file.read_hinted(page, hint).expect("the pool reads a page"),
                            offset,
                        )
                    }),
                    1 => walk(legs, link, |page, _, offset| {
                        word_at(&file.read(page).expect("the pool reads a page"), offset)
                    }),
                    _ => walk(legs, link, |page, _, offset| array.word(page, offset)),
                })
            },
        )?;
        case.time_target("array", 1.25);
        bench.record(case);
    }
    ensure!(resident.pool.counters().misses == misses, "the pool missed");
    Ok(())
}

fn child(pages: u64, page: u64, offset: usize) -> u64 {
    fastrand::Rng::with_seed(page * PAGE as u64 + offset as u64).u64(..pages)
}

/// One unbroken chain from the first access's page, by each access's offset.
fn plan(pages: u64, accesses: &[Access]) -> Vec<Leg> {
    let mut page = accesses[0].page();
    let leg = |steps: &[Access]| {
        let offsets: [u16; LEG] = std::array::from_fn(|step| steps[step].offset() as u16);
        let (start, mut sum) = (page, 0);
        for offset in offsets {
            page = child(pages, page, offset.into());
            sum += page;
        }
        Leg { offsets, start, sum }
    };
    accesses.chunks_exact(LEG).map(leg).collect()
}

/// The links are checked by their sum. Comparing each with its known value would let the compiler
/// go on from that value, and the look-ups would no longer depend on each other.
fn walk(
    chains: &[Vec<Leg>],
    link_to: impl Fn(u64) -> u64 + Sync,
    read: impl Fn(u64, FrameHint, usize) -> u64 + Sync,
) -> f64 {
    let per_leg = time_each(chains, |legs| {
        let mut link = link_to(legs[0].start);
        for leg in legs {
            let mut sum = 0;
            for offset in leg.offsets {
                let hint = FrameHint::from_bits((link >> 32) as u32);
                link = read(u64::from(link as u32), hint, offset.into());
                sum += u64::from(link as u32);
            }
            assert_eq!(sum, leg.sum, "the chain went astray");
        }
    });
    per_leg / LEG as f64
}
