//! Checks that what worked at an earlier commit still does.

mod signatures;

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::process::{Run, cargo};
use crate::workspace::Workspace;

/// The program's flags and keys. One of its tests keeps the list true.
const SURFACE: &str = "crates/cli/tests/cli/surface.txt";

pub(crate) fn check(workspace: &Workspace, revision: &str) -> Result<()> {
    ensure!(
        cargo("semver-checks --version").works(),
        "cargo-semver-checks is missing; try `cargo install --locked cargo-semver-checks`"
    );
    let scratch = workspace.target_directory.join("compatibility");
    let (then, now) = (scratch.join("tree"), Path::new("."));
    unpack(revision, &then)?;

    let (before, after) = (fs::read_to_string(then.join(SURFACE)), fs::read_to_string(SURFACE)?);
    let before = before.with_context(|| format!("{revision} has no {SURFACE}"))?;
    let gone = before.lines().filter(|line| !after.lines().any(|kept| kept == *line));
    let mut breaks: Vec<_> = gone.map(|line| format!("`numapool {line}` is gone")).collect();

    let before = signatures::read(&then, &scratch.join("then"))?;
    let after = signatures::read(now, &scratch.join("now"))?;
    breaks
        .extend(signatures::changed(&before, &after).map(|item| format!("{item} has other types")));
    ensure!(breaks.is_empty(), "since {revision}:\n  {}", breaks.join("\n  "));
    println!("semver: no flag or key is gone, and {} items keep their types", before.len());

    // As a minor release, so that no change of version number excuses a break.
    cargo("semver-checks --workspace --all-features --release-type minor --baseline-rev")
        .arg(revision)
        .run()
}

fn unpack(revision: &str, folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    fs::create_dir_all(folder)?;
    let archive = folder.join("tree.tar");
    let mut git = Command::new("git");
    git.args(["archive", "--output"]).arg(&archive).args(["--end-of-options", revision]).run()?;
    // With the commit's own times, Cargo would take another commit's build for this one's.
    Command::new("tar").args(["--touch", "-xf", "tree.tar"]).current_dir(folder).run()
}
