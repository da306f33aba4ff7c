//! One schedule: two checksummed files and a log on one faulty disk, behind a pool of 16 frames.

use std::io;
use std::sync::Mutex;
use std::time::Duration;

use numapool::store::{Fault, FaultDisk, FaultStore, write_fully};
use numapool::{
    Checkpoint, ErrorKind, FileOptions, IoEngine, PageFile, Pool, Replacement, Ring, RingKind,
    Store,
};

use crate::oracle::{PAGE, Promise, Verdict, positions, stamp};

const NAMES: [&str; 2] = ["table", "index"];
const SPILL: &str = "spill";
const STEPS: usize = 80;
const MOST_FRAMES: u64 = 48;

#[derive(Clone, Debug, Default)]
pub(crate) struct Trouble {
    /// The operation that fails.
    pub(crate) fault: Option<u64>,
    /// Whether all after it fail too, with a full disk.
    pub(crate) for_good: bool,
    /// The operation at which the power goes, unless the workload ends first.
    pub(crate) power_cut: Option<u64>,
    pub(crate) partial_transfers: bool,
    /// Whether the pool changes its size every few steps.
    pub(crate) resizes: bool,
}

/// A safeguard to leave out, to show that the oracle misses it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Sabotage {
    None,
    NoSync,
    NoLog,
    NoMending,
}

#[derive(Debug)]
pub(crate) struct Schedule {
    pub(crate) seed: u64,
    pub(crate) engine: IoEngine,
    pub(crate) double_write: bool,
    pub(crate) trouble: Trouble,
    pub(crate) sabotage: Sabotage,
}

struct NeverSynced(FaultStore);

impl Store for NeverSynced {
    fn size(&self) -> io::Result<u64> {
        self.0.size()
    }

    fn set_size(&self, bytes: u64) -> io::Result<()> {
        self.0.set_size(bytes)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.0.read_at(buffer, offset)
    }

    fn write_at(&self, buffer: &[u8], offset: u64) -> io::Result<usize> {
        self.0.write_at(buffer, offset)
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}

struct Table {
    file: PageFile,
    /// The position of each page's last change.
    pages: Vec<u64>,
    promised: Promise,
    /// What the checkpoint that is under way will promise.
    pending: Promise,
    /// For each truncation, the pages that it kept and where the log ended.
    cuts: Vec<(usize, u64)>,
}

impl Table {
    fn resized(&mut self, pages: usize) {
        self.pages.resize(pages, 0);
        self.promised.resized(pages);
        self.pending.resized(pages);
    }

    fn check(&self, page: u64, bytes: &[u8]) -> Verdict {
        let (found, expected) = (positions(bytes, page)?, self.pages[page as usize]);
        found
            .iter()
            .all(|&position| position == expected)
            .then_some(())
            .ok_or(format!("page {page} reads {found:?}, not {expected}"))
    }
}

struct Run {
    pool: Pool,
    ring: Ring,
    tables: Vec<Table>,
    /// A file whose rows have moved to the tables, until it is removed.
    spill: Option<(PageFile, FaultStore)>,
    /// Where the log ended when that happened.
    removed_at: u64,
    checkpoint: Option<Checkpoint>,
    log_end: u64,
    random: fastrand::Rng,
    /// Chooses the pages that change frames between steps, in every other pair of seeds.
    mover: Option<fastrand::Rng>,
}

impl Schedule {
    /// Gives the number of operations that the workload made.
    pub(crate) fn run(&self) -> Verdict<u64> {
        let disk = FaultDisk::new(self.seed);
        let mut run = self.start(&disk);
        let start = disk.operations();
        if let Some(fault) = self.trouble.fault.map(|operation| Fault::at(start + operation)) {
            disk.inject(if self.trouble.for_good { fault.disk_full().for_good() } else { fault });
        }
        self.trouble.power_cut.inspect(|&operation| disk.cut_power_at(start + operation));
        disk.set_partial_transfers(self.trouble.partial_transfers);
        for step in (0..STEPS).take_while(|_| disk.power_cuts() == 0) {
            run.move_pages();
            let resizes = self.trouble.resizes && step % 8 == 7;
            if let Err(error) = if resizes { run.resize() } else { run.step()? }
                && disk.failures() + disk.power_cuts() == 0
            {
                return Err(format!("without a fault: {error}"));
            }
        }
        let operations = disk.operations() - start;
        disk.heal();
        if self.trouble.power_cut.is_none() {
            run.recover_from_faults()?;
        }
        disk.cut_power();
        disk.set_partial_transfers(false);
        run.tables.iter().for_each(|table| table.file.abandon().unwrap());
        if self.double_write && self.sabotage != Sabotage::NoMending {
            self.mend(&run.pool, &disk);
        }
        run.check_survivors(&disk, !self.double_write).map(|()| operations)
    }

    /// The pages that change frames if nothing goes wrong.
    pub(crate) fn moves(&self) -> u64 {
        let mut run = self.start(&FaultDisk::new(self.seed));
        for _ in 0..STEPS {
            run.move_pages();
            run.step().unwrap().unwrap();
        }
        run.pool.counters().moves
    }

    /// Opens each table until that succeeds, with the power going at seeded moments.
    fn mend(&self, pool: &Pool, disk: &FaultDisk) {
        let mut random = fastrand::Rng::with_seed(self.seed);
        for name in NAMES {
            for patience in (8..).step_by(40) {
                disk.cut_power_at(disk.operations() + random.u64(..patience));
                let opened = pool.attach_with(name, disk.open(name), &self.options(disk, name));
                let is_mended = opened.and_then(|file| file.abandon()).is_ok();
                disk.cut_power();
                if is_mended {
                    break;
                }
                assert!(patience < 10_000, "{name} cannot be mended");
            }
        }
    }

    fn options(&self, disk: &FaultDisk, name: &str) -> FileOptions {
        let options = FileOptions::new().checksums(true);
        options
            .double_write_to(disk.open(&format!("copies of {name}")))
            .double_write(self.double_write)
    }

    fn start(&self, disk: &FaultDisk) -> Run {
        let rule = [Replacement::Probation, Replacement::Clock][self.seed as usize % 2];
        let builder = Pool::builder().size(16 * PAGE as u64).page_size(PAGE).replacement(rule);
        let mut builder = builder.background(false).io_engine(self.engine).on_error(|_| {});
        if self.trouble.resizes {
            // A disk that has failed for good is not worth waiting for.
            builder = builder.max_size(MOST_FRAMES * PAGE as u64).wait_timeout(Duration::ZERO);
        }
        if self.sabotage != Sabotage::NoLog {
            // All that matters of a log here is how far it is durable.
            let (log, durable) = (disk.open("log"), Mutex::new(0));
            builder = builder.flush_log(move |position| {
                let mut durable = durable.lock().unwrap();
                if position > *durable {
                    write_fully(&log, &position.to_le_bytes(), 0).and_then(|()| log.sync())?;
                    *durable = position;
                }
                Ok(())
            });
        }
        let pool = builder.build().unwrap();
        let table = |name| {
            let options = self.options(disk, name);
            let file = match self.sabotage {
                Sabotage::NoSync => pool.attach_with(name, NeverSynced(disk.open(name)), &options),
                _ => pool.attach_with(name, disk.open(name), &options),
            };
            let mut table = Table {
                file: file.unwrap(),
                pages: Vec::new(),
                promised: Promise::default(),
                pending: Promise::default(),
                cuts: Vec::new(),
            };
            table.file.extend(20).unwrap();
            table.resized(20);
            table
        };
        let (tables, random) = (NAMES.map(table).into(), fastrand::Rng::with_seed(self.seed));
        let spill = pool.attach(SPILL, disk.open(SPILL)).unwrap();
        spill.extend(1).and_then(|_| spill.checkpoint()).unwrap();
        Run {
            spill: Some((spill, disk.open(SPILL))),
            removed_at: 0,
            ring: pool.ring(RingKind::BulkWrite),
            pool,
            tables,
            checkpoint: None,
            log_end: 0,
            random,
            mover: (self.seed & 2 != 0).then(|| fastrand::Rng::with_seed(!self.seed)),
        }
    }
}

impl Run {
    fn move_pages(&mut self) {
        let Some(random) = &mut self.mover else { return };
        let file = &self.tables[random.usize(..2)].file;
        if let Some(page) = random.choice(file.resident_pages()) {
            file.move_page(page, random.usize(..4)).unwrap();
        }
    }

    /// The pool may fail, which is the inner error. It may not give a wrong page.
    fn step(&mut self) -> Verdict<numapool::Result<()>> {
        let table = &mut self.tables[self.random.usize(..2)];
        let (file, page) = (table.file.clone(), self.random.u64(..table.pages.len() as u64));
        Ok(match self.random.u8(..100) {
            kind @ 0..58 => {
                let guard = match kind {
                    0..6 => file.overwrite(page),
                    6..14 => self.ring.write(&file, page),
                    _ => file.write(page),
                };
                guard.map(|mut guard| {
                    self.log_end += 1;
                    stamp(&mut guard, page, self.log_end);
                    guard.set_log_position(self.log_end);
                    table.pages[page as usize] = self.log_end;
                })
            }
            58..72 => match file.read(page) {
                Ok(guard) => Ok(table.check(page, &guard)?),
                Err(error) => Err(error),
            },
            72..75 => {
                let mut scan = file.scan(page..file.pages().min(page + 8));
                while let Ok(Some(guard)) = scan.next_page() {
                    table.check(guard.page(), &guard)?;
                }
                Ok(())
            }
            75..79 => file.extend(5).map(|first| table.resized(first as usize + 5)),
            79..82 => file.truncate(page + 1).map(|()| {
                table.cuts.push((page as usize + 1, self.log_end));
                table.resized(page as usize + 1);
            }),
            82 => self.remove_spill(),
            83..87 => {
                self.pool.step_writer(self.pool.nodes()[0], Duration::from_millis(200)).map(drop)
            }
            87..91 => file
                .checkpoint()
                .map(|()| table.promised = Promise::new(&table.pages, self.log_end)),
            _ => self.advance_checkpoint(),
        })
    }

    fn resize(&mut self) -> numapool::Result<()> {
        self.pool.resize(self.random.u64(16..=MOST_FRAMES) * PAGE as u64)
    }

    /// The simulated disk has no names to delete, so an empty store stands for a deleted one.
    fn remove_spill(&mut self) -> numapool::Result<()> {
        if let Some((file, store)) = &self.spill {
            file.remove()?;
            let _ = store.set_size(0);
            (self.spill, self.removed_at) = (None, self.log_end);
        }
        Ok(())
    }

    /// A checkpoint of both files, in two halves with other work between them.
    fn advance_checkpoint(&mut self) -> numapool::Result<()> {
        let Some(checkpoint) = self.checkpoint.take() else {
            self.tables
                .iter_mut()
                .for_each(|table| table.pending = Promise::new(&table.pages, self.log_end));
            return self.checkpoint.insert(self.pool.begin_checkpoint()?).step(4).map(drop);
        };
        checkpoint.finish()?;
        for table in self
            .tables
            .iter_mut()
            .filter(|table| table.pending.log_end() > table.promised.log_end())
        {
            table.promised = table.pending.clone();
        }
        Ok(())
    }

    /// Once the cause is gone everything becomes durable, unless a sync has failed.
    fn recover_from_faults(&mut self) -> Verdict {
        for table in &mut self.tables {
            // The first may only be telling of the writer's failure.
            match table.file.checkpoint().or_else(|_| table.file.checkpoint()) {
                Ok(()) => table.promised = Promise::new(&table.pages, self.log_end),
                Err(error) if error.kind() == ErrorKind::SyncFailed => {}
                Err(error) => return Err(format!("a healed disk still fails: {error}")),
            }
        }
        Ok(())
    }

    fn check_survivors(&self, disk: &FaultDisk, may_tear: bool) -> Verdict {
        let mut log = [0; 8];
        disk.open("log").read_at(&mut log, 0).unwrap();
        let durable_log = u64::from_le_bytes(log);
        if disk.open(SPILL).size().unwrap() == 0 && durable_log < self.removed_at {
            return Err(format!("a removal at {} is ahead of the log", self.removed_at));
        }
        self.tables.iter().zip(NAMES).try_for_each(|(table, name)| {
            let reopened = self.pool.attach_with(
                name,
                disk.open(name),
                &FileOptions::new().checksums(true).read_only(true),
            );
            let reopened = reopened.unwrap();
            // Only a truncation to this length or less can have made the file so short.
            let mut cuts = table.cuts.iter().filter(|(kept, _)| *kept as u64 <= reopened.pages());
            if let Some((_, at)) = cuts.next()
                && reopened.pages() < table.promised.pages()
                && durable_log < *at
            {
                return Err(format!("{name}: a truncation at {at} is ahead of the log"));
            }
            let verdict = table.promised.check(&disk.open(name), &reopened, durable_log, may_tear);
            verdict.map_err(|violation| format!("{name}: {violation}"))
        })
    }
}
