//! What the kernel says of the machine and of this process.

use std::process::Command;
use std::{fmt, fs};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

#[derive(Serialize)]
pub struct Machine {
    cpu: String,
    cpus: usize,
    nodes: usize,
    kernel: String,
}

impl Machine {
    pub fn this() -> Result<Self> {
        let nodes = fs::read_dir("/sys/devices/system/node").into_iter().flatten().flatten();
        let nodes = nodes.filter(|node| node.path().join("cpulist").exists()).count().max(1);
        Ok(Self {
            cpu: field("/proc/cpuinfo", "model name").unwrap_or(std::env::consts::ARCH.into()),
            cpus: std::thread::available_parallelism()?.get(),
            nodes,
            kernel: fs::read_to_string("/proc/sys/kernel/osrelease")?.trim().into(),
        })
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { cpu, cpus, nodes, kernel } = self;
        let plural = if *nodes == 1 { "" } else { "s" };
        write!(f, "{cpu}, {cpus} CPUs, {nodes} node{plural}, Linux {kernel}")
    }
}

fn field(path: &str, name: &str) -> Result<String> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?;
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    let found = fields.find(|(key, _)| key.trim() == name);
    Ok(found.with_context(|| format!("{path} has no {name}"))?.1.trim().into())
}

/// A `name: value` line of a file under `/proc`, in bytes.
pub fn proc_bytes(path: &str, name: &str) -> Result<u64> {
    let value = field(path, name)?;
    Ok(match value.strip_suffix(" kB") {
        Some(kib) => kib.parse::<u64>()? << 10,
        None => value.parse()?,
    })
}

/// What this process has had fetched from a disk, or 0 if the kernel does not count that.
fn bytes_from_disk() -> u64 {
    proc_bytes("/proc/self/io", "read_bytes").unwrap_or(0)
}

/// Notices when a file that should be in the page cache was read from the disk.
#[derive(Default)]
pub struct DiskWatch(u64);

impl DiskWatch {
    pub fn during<R>(&mut self, work: impl FnOnce() -> R) -> R {
        let before = bytes_from_disk();
        let outcome = work();
        self.0 += bytes_from_disk().saturating_sub(before);
        outcome
    }

    pub fn note(&self) -> Option<String> {
        (self.0 > 0)
            .then(|| format!("doubtful: {} KiB came from the disk while timed", self.0 >> 10))
    }
}

/// Whether a program is installed.
pub fn has(program: &str) -> bool {
    Command::new(program).arg("--version").output().is_ok_and(|output| output.status.success())
}

/// Runs a command to its end, and gives what it printed.
pub fn output_of(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "{program} ended with {}: {}",
        output.status,
        complaint.trim()
    );
    Ok(String::from_utf8(output.stdout)?)
}
