//! Misses: uniform reads of four times what fits, served by the kernel's page cache.

use std::sync::Mutex;

use anyhow::Result;
use numapool_ids::counted;

use crate::bench::Bench;
use crate::case::Spread;
use crate::contenders::array::Array;
use crate::contenders::kernel::Pread;
use crate::contenders::pool::Pooled;
use crate::contenders::{self, CACHES, Contender, POOL};
use crate::data::{PAGE, word_at};
use crate::machine::DiskWatch;
use crate::sequence::{Access, Pattern};
use crate::threads::{time_each, with_idle_threads};

const BARE: &str = "bare pread";
const TO_FRAMES: &str = "pread to frames";

pub fn run(bench: &mut Bench) -> Result<()> {
    let (data, ops) = (bench.data()?, bench.options.ops() / 6);
    let (frames, pattern) = (data.pages / 4, Pattern::Uniform(data.pages));
    let pool = Pooled::new(&data, frames)?;
    let peers = contenders::peers(bench, CACHES, frames as usize)?;
    let mut caches: Vec<(_, &dyn Contender)> = vec![(POOL, &pool)];
    caches.extend(peers.iter().map(|(name, peer)| (*name, &**peer)));
    let filling = pattern.sequence(u64::MAX, 3 * frames as usize);
    for (_, cache) in &caches {
        cache.warm(true)?;
        cache.read(&filling);
    }
    let floor = Floor::new(Pread(data.clone()), frames)?;
    let names: Vec<_> = caches.iter().map(|c| c.0).chain([BARE, TO_FRAMES]).collect();

    for threads in [1, 2] {
        let (mut shares, mut disk) = (vec![Vec::new(); caches.len()], DiskWatch::default());
        let prepare = |round| pattern.sequences(round << 8 | threads as u64, threads, ops);
        let mut case = bench.interleave(
            counted(threads, "thread"),
            "ns/op",
            &names,
            prepare,
            |work, who| {
                let Some((_, cache)) = caches.get(who) else {
                    data.warm()?;
                    let read = if names[who] == BARE { Floor::bare } else { Floor::to_frames };
                    return Ok(disk.during(|| time_each(work, |accesses| read(&floor, accesses))));
                };
                cache.warm(true)?;
                let loads = cache.loads();
                let time = disk.during(|| time_each(work, |accesses| cache.read(accesses)));
                shares[who].push(100.0 * (cache.loads() - loads) as f64 / (threads * ops) as f64);
                Ok(time)
            },
        )?;
        let missed =
            names.iter().zip(shares).map(|(n, s)| format!("{n} {:.1}%", Spread::of(s).median));
        case.notes
            .push(format!("misses: {}, the preads 75%", missed.collect::<Vec<_>>().join(", ")));
        case.notes.extend(disk.note());
        case.speed_target(TO_FRAMES, 0.88);
        bench.record(case);
    }
    beside_idle_threads(bench, &pool, &Pooled::new(&data, frames)?, &Pattern::zipf(data.pages))
}

/// Under Zipf's law some victims were once biased, so their evictors look at other threads' slots.
fn beside_idle_threads(
    bench: &mut Bench,
    pool: &Pooled,
    crowded: &Pooled,
    pattern: &Pattern,
) -> Result<()> {
    let (pools, names, ops) = ([pool, crowded], [POOL, "256 idle"], bench.options.ops());
    let filling = pattern.sequence(u64::MAX, 8 * pool.pool.frames());
    pools.iter().for_each(|pool| pool.read(&filling));
    let prepare = |round| pattern.sequences(round << 8, 2, ops);
    let race = || {
        bench.interleave("zipf, 2 threads", "ns/op", &names, prepare, |work, who| {
            pools[who].warm(true)?;
            Ok(time_each(work, |accesses| pools[who].read(accesses)))
        })
    };
    let mut case = with_idle_threads(256, || crowded.read(&filling[..100]), race)?;
    case.cost_target(names[1], 1.05);
    bench.record(case);
    Ok(())
}

/// Only the misses' system calls. Under uniform reads every policy misses alike, so the first
/// quarter of the file stands for what is cached, and costs nothing.
struct Floor {
    pread: Pread,
    cached: u64,
    /// For each of two threads, half a pool's memory and the next frame in it.
    halves: [Mutex<(Array, usize)>; 2],
}

impl Floor {
    fn new(pread: Pread, frames: u64) -> Result<Self> {
        let half =
            || Array::filled(frames / 2, |_, bytes| bytes.fill(1)).map(|a| Mutex::new((a, 0)));
        Ok(Self { pread, cached: frames, halves: [half()?, half()?] })
    }

    fn misses<'a>(&self, accesses: &'a [Access]) -> impl Iterator<Item = &'a Access> {
        accesses.iter().filter(|access| access.page() >= self.cached)
    }

    /// Into one buffer, which stays in the CPU's cache.
    fn bare(&self, accesses: &[Access]) {
        self.misses(accesses).for_each(|at| at.check(self.pread.word(at.page(), at.offset())));
    }

    /// Into one frame after another, as anything that keeps its pages must.
    fn to_frames(&self, accesses: &[Access]) {
        let free = self.halves.iter().cycle().find_map(|half| half.try_lock().ok());
        let (frames, next) = &mut *free.expect("the search is endless");
        let frames = frames.bytes_mut();
        for access in self.misses(accesses) {
            *next = if *next + PAGE < frames.len() { *next + PAGE } else { 0 };
            let frame = &mut frames[*next..][..PAGE];
            self.pread.read_into(access.page(), frame);
            access.check(word_at(frame, access.offset()));
        }
    }
}
