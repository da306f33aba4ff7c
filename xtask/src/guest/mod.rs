//! Runs the tests of every `guest` target on the emulated machine that their module names, under
//! each kernel.

mod archive;
mod boot;
mod kernel;
mod shape;
mod test;

use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;
use std::{iter, thread};

use anyhow::{Result, ensure};
use serde::Deserialize;

use self::boot::Emulator;
use self::kernel::Kernel;
pub(crate) use self::kernel::kernels;
use self::shape::Shape;
use self::test::Test;
use crate::process::{Run, cargo};
use crate::suites::EVERYTHING;
use crate::workspace::{Target, Workspace};

/// A guest keeps little more than one core busy.
const AT_ONCE: usize = 2;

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
    let mut shapes = Shape::all();
    for test in &tests {
        let names: Vec<_> = shapes.iter().map(|shape| shape.name).collect();
        ensure!(shapes.iter().any(|shape| test.needs(shape)), "{test} must be in one of {names:?}");
    }
    tests.retain(|test| test.to_string().contains(filter));
    ensure!(!tests.is_empty(), "no guest test matches {filter:?}");

    let (emulator, kernels) = (Emulator::new(programs)?, kernels()?);
    // The widest take longest, so they must not be left for last.
    shapes.sort_by_key(Shape::nodes);
    let boots = shapes.iter().flat_map(|shape| kernels.iter().map(move |kernel| (kernel, shape)));
    let waiting = Mutex::new(Vec::from_iter(boots));
    let next = || waiting.lock().unwrap().pop();
    let boot = |(kernel, shape)| failures_on(&emulator, kernel, shape, &tests);
    let work = || iter::from_fn(next).flat_map(boot);
    let failures: Vec<_> = thread::scope(|scope| {
        let threads = [(); AT_ONCE].map(|()| scope.spawn(|| work().collect::<Vec<_>>()));
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    ensure!(failures.is_empty(), "guest tests failed:\n  {}", failures.join("\n  "));
    for kernel in &kernels {
        println!("guest: {} tests passed on {}", tests.len(), kernel.release);
    }
    Ok(())
}

fn failures_on(emulator: &Emulator, kernel: &Kernel, shape: &Shape, tests: &[Test]) -> Vec<String> {
    let tests: Vec<_> = tests.iter().filter(|test| test.needs(shape)).collect();
    if tests.is_empty() {
        return Vec::new();
    }
    let release = &kernel.release;
    println!("{} on {release}: booting", shape.name);
    match emulator.run(kernel, shape, &tests) {
        Ok(passed) => {
            let failed = tests.iter().zip(passed).filter(|&(_, passed)| !passed);
            failed.map(|(test, _)| format!("{test} on {release}")).collect()
        }
        Err(error) => vec![format!("{} on {release}: {error:#}", shape.name)],
    }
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
