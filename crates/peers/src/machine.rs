//! What the kernel says of the machine and of this process.

use std::{fmt, fs};

use anyhow::{Context, Result};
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
