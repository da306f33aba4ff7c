//! Runs the tests of every `guest` target on the emulated machine that their module names.

mod archive;
mod boot;
mod kernel;
mod shape;

use std::fmt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde::Deserialize;

use self::boot::Emulator;
pub(crate) use self::kernel::kernel;
use self::shape::Shape;
use crate::process::{Run, cargo};
use crate::suites::EVERYTHING;
use crate::workspace::{Target, Workspace};

struct Test {
    /// The folder of the crate that it belongs to.
    owner: String,
    program: PathBuf,
    name: String,
}

impl Test {
    fn needs(&self, shape: &Shape) -> bool {
        self.name.split("::").next() == Some(shape.name)
    }
}

impl fmt::Display for Test {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.owner, self.name)
    }
}

/// Cargo's message about a program that it built.
#[derive(Deserialize)]
struct Built {
    manifest_path: PathBuf,
    target: Target,
    executable: PathBuf,
}

/// Runs the tests whose crate or name holds `filter`.
pub(crate) fn run(workspace: &Workspace, filter: &str) -> Result<()> {
    ensure!(cfg!(target_arch = "x86_64"), "the guests run this machine's programs, and are x86-64");
    let (mut tests, programs) = build(workspace)?;
    let shapes = Shape::all();
    for test in &tests {
        let names: Vec<_> = shapes.iter().map(|shape| shape.name).collect();
        ensure!(shapes.iter().any(|shape| test.needs(shape)), "{test} must be in one of {names:?}");
    }
    tests.retain(|test| test.to_string().contains(filter));
    ensure!(!tests.is_empty(), "no guest test matches {filter:?}");

    let emulator = Emulator::new(programs)?;
    let mut failures = Vec::new();
    for shape in &shapes {
        let tests: Vec<_> = tests.iter().filter(|test| test.needs(shape)).collect();
        if tests.is_empty() {
            continue;
        }
        println!("{}: booting", shape.name);
        let start = Instant::now();
        match emulator.run(shape, &tests) {
            Ok(passed) => {
                let failed = tests.iter().zip(passed).filter(|&(_, passed)| !passed);
                failures.extend(failed.map(|(test, _)| test.to_string()));
            }
            Err(error) => failures.push(format!("{}: {error:#}", shape.name)),
        }
        println!("{}: done in {:.0?}", shape.name, start.elapsed());
    }
    ensure!(failures.is_empty(), "guest tests failed:\n  {}", failures.join("\n  "));
    println!("guest: {} tests passed", tests.len());
    Ok(())
}

/// The guest tests, and the `numapool` program.
fn build(workspace: &Workspace) -> Result<(Vec<Test>, Vec<PathBuf>)> {
    let mut build = cargo("build --test guest --message-format json-render-diagnostics");
    let mut targets = workspace.packages.iter().flat_map(|package| &package.targets);
    if targets.any(|target| target.is("bin") && target.name == "numapool") {
        build.args(["--bin", "numapool"]);
    }
    let (mut tests, mut programs) = (Vec::new(), Vec::new());
    for message in build.args(EVERYTHING).read()?.lines() {
        let Ok(built) = serde_json::from_str::<Built>(message) else { continue };
        if built.target.is("test") {
            let folder = built.manifest_path.iter().nth_back(1).unwrap_or_default();
            let listing = Command::new(&built.executable).arg("--list").read()?;
            let names = listing.lines().filter_map(|line| line.strip_suffix(": test"));
            tests.extend(names.map(|name| Test {
                owner: folder.to_string_lossy().into_owned(),
                program: built.executable.clone(),
                name: name.to_owned(),
            }));
        } else if built.target.name == "numapool" {
            programs.push(built.executable);
        }
    }
    tests.sort_by_key(Test::to_string);
    Ok((tests, programs))
}
