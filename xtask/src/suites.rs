//! The test suites that run on this machine.

use std::path::{PathBuf, absolute};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::process::{Run, cargo};
use crate::workspace::Workspace;

/// One selection for all debug builds, so that they share their artifacts.
pub(crate) const EVERYTHING: [&str; 2] = ["--workspace", "--all-features"];

fn has_nextest() -> bool {
    cargo("nextest --version").works()
}

/// A test runner for suites whose tests may take minutes.
pub(crate) fn long_runner() -> Command {
    cargo(if has_nextest() { "nextest run --profile long" } else { "test --no-fail-fast" })
}

pub(crate) fn test(workspace: &Workspace) -> Result<()> {
    if has_nextest() {
        cargo("nextest run").args(EVERYTHING).run()?;
        cargo("test --doc").args(EVERYTHING).run()?;
    } else {
        cargo("test --no-fail-fast").args(EVERYTHING).run()?;
    }
    loom(workspace, &[])
}

pub(crate) fn loom(workspace: &Workspace, filter: &[&str]) -> Result<()> {
    long_runner()
        .args(workspace.select_tests("loom")?)
        .args([if has_nextest() { "--cargo-profile" } else { "--profile" }, "loom", "--target-dir"])
        .arg(workspace.target_directory.join("loom"))
        .args(filter)
        .rustflags("--cfg loom")
        // A model that runs out of time or permutations reports a pass.
        .env_remove("LOOM_MAX_DURATION")
        .env_remove("LOOM_MAX_PERMUTATIONS")
        .run()
}

pub(crate) fn corpus(workspace: &Workspace) -> Result<()> {
    let named = std::env::var_os("NUMAPOOL_CORPUS").map(PathBuf::from);
    let data = absolute(named.as_deref().unwrap_or("../shared/data".as_ref()))?;
    if !data.is_dir() {
        ensure!(named.is_none(), "NUMAPOOL_CORPUS names {data:?}, which is not a folder");
        println!("corpus: SKIPPED. There is no outside data at {data:?}, so nothing was checked.");
        return Ok(());
    }
    let run = |runner: &mut Command| {
        runner.args(["--", "--include-ignored"]).env("NUMAPOOL_CORPUS", &data).run()
    };
    run(long_runner().args(EVERYTHING).arg("--test=corpus"))?;
    run(long_runner().args(workspace.select_tests("heavy_corpus")?).arg("--release"))
}
