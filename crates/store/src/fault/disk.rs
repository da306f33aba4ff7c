//! What the stores of one disk share: a count of operations, faults and power.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{fmt, io};

use fastrand::Rng;

use super::file::{SECTOR, SimulatedFile};
use super::plan::{Call, Fault};

/// A simulated disk whose named stores fail together. Clones are the same disk.
///
/// The same seed and the same operations in the same order give the same outcome.
///
/// - A failed read, write or change of size has no effect.
/// - A failed sync drops some or all of that store's unsynced writes for good. They may stay readable until the next
///   power cut, and a later sync succeeds without them.
/// - A power cut keeps or loses each unsynced change of size, and each 512-byte sector of each unsynced write.
///   It never damages a sector, nor loses a store's name.
///
/// ```
/// use numapool_store::{Call, Fault, FaultDisk, Store, write_fully};
///
/// let disk = FaultDisk::new(7);
/// let log = disk.open("log");
/// write_fully(&log, b"promised", 0)?;
/// log.sync()?;
///
/// disk.inject(Fault::next(Call::Write).disk_full());
/// assert!(write_fully(&log, b"refused", 8).is_err());
/// write_fully(&log, b"at risk", 8)?;
///
/// disk.cut_power();
/// assert!(log.size().is_err(), "old handles are dead");
/// let mut survivor = [0; 8];
/// disk.open("log").read_at(&mut survivor, 0)?;
/// assert_eq!(&survivor, b"promised");
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone)]
pub struct FaultDisk(Arc<Mutex<Disk>>);

pub(super) struct Disk {
    rng: Rng,
    files: BTreeMap<String, SimulatedFile>,
    faults: Vec<Fault>,
    partial: bool,
    cut_at: Option<u64>,
    operations: u64,
    failures: u64,
    power_cuts: u64,
}

impl FaultDisk {
    /// An empty, healthy disk.
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(Disk {
            rng: Rng::with_seed(seed),
            files: BTreeMap::new(),
            faults: Vec::new(),
            partial: false,
            cut_at: None,
            operations: 0,
            failures: 0,
            power_cuts: 0,
        })))
    }

    /// Adds a fault. It outlasts power cuts.
    pub fn inject(&self, fault: Fault) {
        self.lock().faults.push(fault);
    }

    /// Removes every fault, and a power cut that has yet to come.
    pub fn heal(&self) {
        let mut disk = self.lock();
        disk.faults.clear();
        disk.cut_at = None;
    }

    /// Makes reads and writes stop short or fail with `Interrupted`, by seed. A write stops only at the end of a sector.
    pub fn set_partial_transfers(&self, partial: bool) {
        self.lock().partial = partial;
    }

    /// Cuts the power and restores it. Every handle fails from now on; [`open`](Self::open) gives what survived.
    pub fn cut_power(&self) {
        self.lock().cut_power();
    }

    /// Cuts the power in place of the operation with this number, unless it is cut before.
    pub fn cut_power_at(&self, operation: u64) {
        self.lock().cut_at = Some(operation);
    }

    /// How many calls live handles have made, on all stores: also the next operation's number.
    pub fn operations(&self) -> u64 {
        self.lock().operations
    }

    /// How many operations an injected fault has struck.
    pub fn failures(&self) -> u64 {
        self.lock().failures
    }

    /// How often the power was cut.
    pub fn power_cuts(&self) -> u64 {
        self.lock().power_cuts
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Disk> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for FaultDisk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let disk = self.lock();
        f.debug_struct("FaultDisk")
            .field("stores", &disk.files.keys())
            .field("operations", &disk.operations)
            .field("faults", &disk.faults)
            .field("power_cuts", &disk.power_cuts)
            .finish_non_exhaustive()
    }
}

/// One opening of a store.
#[derive(Clone, Debug)]
pub(super) struct Descriptor {
    pub(super) name: Arc<str>,
    /// The disk's count when this was opened. The descriptor is dead once they differ.
    pub(super) power_cuts: u64,
}

impl Disk {
    /// Counts an operation, and fails it if its time has come.
    pub(super) fn admit(&mut self, store: &Descriptor, call: Call) -> io::Result<()> {
        let number = self.operations;
        if store.power_cuts == self.power_cuts {
            self.operations += 1;
            if self.cut_at.is_some_and(|at| number >= at) {
                self.cut_power();
            }
        }
        if store.power_cuts != self.power_cuts {
            return Err(io::Error::other("the simulated disk lost power"));
        }

        let strikes = |fault: &Fault| fault.strikes(number, call, &store.name);
        let Some(index) = self.faults.iter().position(strikes) else { return Ok(()) };
        let error = self.faults[index].error();
        if !self.faults[index].lasting {
            let _ = self.faults.remove(index);
        }
        self.failures += 1;
        if call == Call::Sync && error.kind() != io::ErrorKind::Interrupted {
            let (file, rng) = self.file(store);
            file.fail_sync(rng);
        }
        Err(error)
    }

    /// Admits a read or a write, and says how many of its `length` bytes it may move.
    pub(super) fn admit_transfer(
        &mut self,
        store: &Descriptor,
        call: Call,
        offset: u64,
        length: usize,
    ) -> io::Result<usize> {
        self.admit(store, call)?;
        if !self.partial || length == 0 || self.rng.bool() {
            return Ok(length);
        }
        if self.rng.u8(..3) == 0 {
            return Err(io::ErrorKind::Interrupted.into());
        }
        let part = self.rng.usize(1..=length);
        if call == Call::Read {
            return Ok(part);
        }
        // Half a sector's write, made durable by a power cut, would be a version that nobody wrote.
        let before = (offset % SECTOR as u64) as usize;
        Ok(length.min((before + part).next_multiple_of(SECTOR) - before))
    }

    pub(super) fn file(&mut self, store: &Descriptor) -> (&mut SimulatedFile, &mut Rng) {
        (self.files.entry(store.name.to_string()).or_default(), &mut self.rng)
    }

    fn cut_power(&mut self) {
        self.files.values_mut().for_each(|file| file.lose_power(&mut self.rng));
        self.cut_at = None;
        self.power_cuts += 1;
    }
}
