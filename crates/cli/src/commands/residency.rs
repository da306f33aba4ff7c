//! `numapool residency`: which nodes hold files' page cache, or a process's memory.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, Metadata};
use std::iter;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use numapool::NodeId;
use numapool::placement::Size;
use numapool::topology::Topology;
use numapool_segment::Residency;
use serde::Serialize;

use crate::output::{Output, Table, plain, spinner};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Files, or folders of them. Pages that are not cached stay so
    #[arg(value_name = "FILE", required_unless_present = "pid", conflicts_with = "pid")]
    files: Vec<PathBuf>,
    /// A process, in place of files
    #[arg(long)]
    pid: Option<u32>,
}

#[derive(Debug, Serialize)]
struct Report {
    #[serde(flatten)]
    total: Spread,
    #[serde(flatten)]
    subject: Subject,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
enum Subject {
    Process { pid: u32, huge_bytes: u64 },
    Files { files: Vec<FileReport>, errors: Vec<String> },
}

#[derive(Debug, Serialize)]
struct FileReport {
    file: String,
    size: u64,
    #[serde(flatten)]
    cached: Spread,
}

/// Resident bytes, in all and on every node that has memory.
#[derive(Debug, Serialize)]
struct Spread {
    bytes: u64,
    nodes: Vec<NodeBytes>,
}

#[derive(Debug, Serialize)]
struct NodeBytes {
    id: u32,
    bytes: u64,
}

pub(crate) fn run(args: &Args, output: Output) -> Result<()> {
    let machine = Topology::detect().context("cannot read this machine's topology")?;
    let report = match args.pid {
        Some(pid) => of_process(pid, &machine)?,
        None => of_files(&args.files, &machine),
    };
    let errors = match &report.subject {
        Subject::Files { files, errors } if files.is_empty() => bail!("{}", errors.join("\n")),
        Subject::Files { errors, .. } => &errors[..],
        Subject::Process { .. } => &[],
    };
    output.result(&report, || report.text())?;
    ensure!(errors.is_empty(), "some files are not counted:\n{}", errors.join("\n"));
    Ok(())
}

fn of_process(pid: u32, machine: &Topology) -> Result<Report> {
    ensure!(Path::new(&format!("/proc/{pid}")).exists(), "there is no process {pid}");
    let found = Residency::of_process(pid)
        .with_context(|| format!("only its owner or root can look at process {pid}"))?;
    let subject = Subject::Process { pid, huge_bytes: found.huge_bytes() };
    Ok(Report { total: Spread::new(&found, &listed_nodes(machine, &found)), subject })
}

fn of_files(paths: &[PathBuf], machine: &Topology) -> Report {
    let _busy = spinner("looking");
    let mut walk = Walk::default();
    let sums: Vec<_> = paths.iter().filter_map(|path| Some((path, walk.sum(path)?))).collect();
    let nodes = listed_nodes(machine, &walk.total.cached);
    let report = |(path, Sum { size, cached, .. })| FileReport {
        file: plain(path),
        size,
        cached: Spread::new(&cached, &nodes),
    };
    let files = sums.into_iter().map(report).collect();
    let subject = Subject::Files { files, errors: walk.errors };
    Report { total: Spread::new(&walk.total.cached, &nodes), subject }
}

fn listed_nodes(machine: &Topology, found: &Residency) -> BTreeSet<NodeId> {
    let with_memory = machine.nodes().iter().filter(|node| node.has_memory());
    with_memory.map(|node| node.id()).chain(found.nodes().map(|(id, _)| id)).collect()
}

/// Files added up, each once however many names it has.
#[derive(Debug, Default)]
struct Sum {
    size: u64,
    cached: Residency,
    inodes: HashSet<(u64, u64)>,
}

impl Sum {
    fn add(&mut self, file: &Metadata, cached: &Residency) {
        if self.inodes.insert((file.dev(), file.ino())) {
            self.size += file.len();
            self.cached.add(cached);
        }
    }
}

#[derive(Debug, Default)]
struct Walk {
    total: Sum,
    errors: Vec<String>,
}

impl Walk {
    /// The file at `root`, or those below it. `None` if `root` itself cannot be read.
    fn sum(&mut self, root: &Path) -> Option<Sum> {
        let (mut sum, mut pending) = (Sum::default(), vec![root.to_owned()]);
        while let Some(path) = pending.pop() {
            if let Err(error) = self.visit(&path, &mut sum, &mut pending) {
                self.errors.push(error.to_string());
                if path == root {
                    return None;
                }
            }
        }
        Some(sum)
    }

    fn visit(&mut self, path: &Path, sum: &mut Sum, pending: &mut Vec<PathBuf>) -> Result<()> {
        let unreadable = |cause| anyhow::anyhow!("cannot read {path:?}: {cause}");
        let metadata = fs::metadata(path).map_err(unreadable)?;
        if !metadata.is_dir() {
            let cached = Residency::of_file(path)?;
            sum.add(&metadata, &cached);
            self.total.add(&metadata, &cached);
            return Ok(());
        }
        for entry in fs::read_dir(path).map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            // Links may loop, and sockets and pipes have no cache.
            if entry.file_type().is_ok_and(|kind| kind.is_file() || kind.is_dir()) {
                pending.push(entry.path());
            }
        }
        Ok(())
    }
}

impl Spread {
    fn new(found: &Residency, nodes: &BTreeSet<NodeId>) -> Self {
        let on = |&id: &NodeId| NodeBytes { id: id.get(), bytes: found.bytes_on(id) };
        Self { bytes: found.bytes(), nodes: nodes.iter().map(on).collect() }
    }

    fn cells(&self) -> impl Iterator<Item = String> {
        let bytes = iter::once(self.bytes).chain(self.nodes.iter().map(|node| node.bytes));
        bytes.map(|bytes| Size(bytes).to_string())
    }
}

impl Report {
    fn text(&self) -> String {
        match &self.subject {
            Subject::Files { files, .. } => self.file_table(files),
            Subject::Process { pid, huge_bytes } => {
                let mut table = Table::new(["node", "resident", "share"]);
                for &NodeBytes { id, bytes } in &self.total.nodes {
                    let share = 100.0 * bytes as f64 / self.total.bytes.max(1) as f64;
                    table.row([id.to_string(), Size(bytes).to_string(), format!("{share:.1}%")]);
                }
                let (all, huge) = (Size(self.total.bytes), Size(*huge_bytes));
                format!("{table}\n\nProcess {pid} has {all} resident, {huge} of it in huge pages.")
            }
        }
    }

    fn file_table(&self, files: &[FileReport]) -> String {
        let nodes = self.total.nodes.iter().map(|node| format!("node {}", node.id));
        let heads = ["file", "size", "cached"].map(String::from).into_iter().chain(nodes);
        let mut table = Table::new(heads).left([0]);
        for FileReport { file, size, cached } in files {
            table.row([file.clone(), Size(*size).to_string()].into_iter().chain(cached.cells()));
        }
        if files.len() > 1 {
            table.row(["total".into(), String::new()].into_iter().chain(self.total.cells()));
        }
        table.to_string()
    }
}
