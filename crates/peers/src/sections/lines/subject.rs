//! The operations that are traced.

use std::io::Write;
use std::mem::MaybeUninit;
use std::sync::Barrier;
use std::sync::atomic::{AtomicU8, Ordering, compiler_fence};

use anyhow::{Result, bail, ensure};
use fastrand::Rng;
use numapool_cache::{Cache, FileSettings, Memory, Settings};
use numapool_ids::NodeRank;
use numapool_segment::{Pages, Segment};

use super::trace::Marker;
use crate::contenders::pool::{Resident, builder};
use crate::data::{PAGE, fill, word_at};
use crate::probe::{Probe, SPARSE_PAGES, read_hole, sparse_file};
use crate::sequence::Access;
use crate::stamps::Stamps;
use crate::threads::on_threads;

pub const NODES: usize = 4;
pub const WINDOWS: usize = 8;
pub const OPERATIONS: usize = 128;
/// Small, as the filling is traced too. A larger pool shares fewer lines by chance.
const FRAMES: usize = 4096;

static MARKERS: [AtomicU8; 3] = [const { AtomicU8::new(0) }; 3];

/// `number` threads run the case.
pub fn probe(probe: &Probe) -> Result<()> {
    let threads = probe.number as usize;
    announce("markers", format_args!("{:x}", MARKERS.as_ptr().addr()));
    announce("base", format_args!("{:x}", program_base()?));
    match &*probe.case {
        "hot" | "unbiased" => {
            let builder = builder(16).reader_bias(probe.case == "hot");
            let Resident { file, .. } = &Resident::new(builder, probe.path.clone(), fill)?;
            let hit = |_: &(), _| {
                Access::new(0, 0).check(word_at(&file.read(0).expect("the pool reads a page"), 0));
            };
            trace(threads, 1000, |_| (), hit);
        }
        "miss" => {
            // Under the trace, a period of the clock passes every few misses.
            let pool = builder(FRAMES as u64).background(false).build()?;
            let file = sparse_file(&pool, &probe.path)?;
            trace(threads, FRAMES * 5 / 4 / threads, |_| (), |_, page| read_hole(&file, page));
            file.remove()?;
        }
        "nodes" => {
            let row = |from| (0..threads).map(|to| if from == to { 10 } else { 20 }).collect();
            let share = |node| (NodeRank::from_index(node), (FRAMES / threads) as u32);
            let shares: Vec<_> = (0..threads).map(share).collect();
            let memory = Memory::heap(&shares, (0..threads).map(row).collect());
            // The heap would zero the frames under the trace, which takes minutes.
            let arena =
                || Segment::map(2 * FRAMES * PAGE, Pages::Ordinary).map(Segment::into_arena);
            let arenas = (0..threads).map(|_| arena()).collect::<Result<Vec<_>, _>>()?;
            let memory = memory.in_arenas(|node| arenas[node.index()].clone(), arena()?);
            let cache = Cache::new(Settings::new(PAGE), memory)?;
            let file = cache.open("stamps", Stamps::default(), FileSettings::default())?;
            let worker = |node| cache.worker(NodeRank::from_index(node)).expect("a worker");
            trace(threads, FRAMES * 5 / 4 / threads, worker, |worker, page| {
                let bytes = file.read(worker, page).expect("the cache reads a page");
                Access::new(page, 0).check(word_at(&bytes, 0));
            });
        }
        other => bail!("there is no case {other}"),
    }
    Ok(())
}

/// Each thread does `lead_in` operations on random pages, and then the marked ones. The threads
/// keep in step, and all live to the end, so that none inherits another's record or stack.
fn trace<W>(
    threads: usize,
    lead_in: usize,
    worker: impl Fn(usize) -> W + Sync,
    operation: impl Fn(&W, u64) + Sync,
) {
    // A thread that panicked alone would leave the others at the barrier.
    std::panic::set_hook(Box::new(|panic| {
        eprintln!("{panic}");
        std::process::exit(1)
    }));
    let barrier = Barrier::new(threads);
    on_threads(threads, |index| {
        let (worker, mut rng) = (worker(index), Rng::with_seed(index as u64));
        let (start, size) = own_stack();
        announce("stack", format_args!("{start:x},{size}"));
        for _ in 0..lead_in.div_ceil(OPERATIONS) {
            (0..OPERATIONS).for_each(|_| operation(&worker, rng.u64(..SPARSE_PAGES)));
            barrier.wait();
        }
        for _ in 0..WINDOWS {
            mark(Marker::NextWindow);
            for _ in 0..OPERATIONS {
                let page = rng.u64(..SPARSE_PAGES);
                mark(Marker::Begin);
                operation(&worker, page);
                mark(Marker::End);
            }
            barrier.wait();
        }
    });
}

fn mark(marker: Marker) {
    compiler_fence(Ordering::SeqCst);
    MARKERS[marker as usize].store(1, Ordering::Relaxed);
    compiler_fence(Ordering::SeqCst);
}

/// In one write, as the trace goes to the same pipe.
fn announce(what: &str, place: std::fmt::Arguments) {
    let line = format!("@{what} {place}\n");
    std::io::stderr().write_all(line.as_bytes()).expect("the trace is being read");
}

/// The start and the size of the calling thread's stack, with its thread-locals.
fn own_stack() -> (usize, usize) {
    let (mut attributes, mut start, mut size) = (MaybeUninit::uninit(), std::ptr::null_mut(), 0);
    // SAFETY: the attributes are read and destroyed only after they were filled.
    unsafe {
        assert_eq!(libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()), 0);
        assert_eq!(libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut size), 0);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
    }
    (start.addr(), size)
}

fn program_base() -> Result<usize> {
    let mut info = MaybeUninit::uninit();
    // SAFETY: `dladdr` only compares the address, and has filled `info` unless it returns 0.
    unsafe {
        ensure!(libc::dladdr(MARKERS.as_ptr().cast(), info.as_mut_ptr()) != 0, "dladdr failed");
        Ok(info.assume_init().dli_fbase.addr())
    }
}
