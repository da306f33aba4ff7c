//! `cargo xtask`: builds and checks the workspace. See `docs/testing.md`.

#![forbid(unsafe_code)]

mod checks;
mod circles;
mod guest;
mod layering;
mod process;
mod readmes;
mod suites;
mod unstable;
mod workspace;

use std::process::ExitCode;

use anyhow::Result;

use crate::process::{Run, cargo};
use crate::workspace::Workspace;

const USAGE: &str = "\
usage: cargo xtask TASK

  build              build every crate, example and test
  test               run the tests, doc tests and loom models
  loom [FILTER]      run the loom models
  ci [--no-tests]    run rustfmt, layering, check, clippy, rustdoc and readmes, then `test`
  layering           check that dependencies point down, and that no modules import in a circle
  readmes            check that each README's examples compile with that crate alone
  corpus             check the outside data in ../shared/data or $NUMAPOOL_CORPUS
  guest [FILTER]     run the guest tests on emulated multi-node machines
  kernel             fetch the guests' kernels and print their paths
  bench [ARGS]       measure the pool beside its peers
  sanitize [address|thread]
                     run the stress tests under one sanitizer or both
  aarch64            check that the libraries compile for 64-bit Arm
  features           check each published crate alone, with every choice of features";

fn main() -> ExitCode {
    let args: Vec<_> =
        std::env::args_os().skip(1).map(|arg| arg.to_string_lossy().into_owned()).collect();
    let args: Vec<_> = args.iter().map(String::as_str).collect();
    dispatch(&args).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn dispatch(args: &[&str]) -> Result<ExitCode> {
    let workspace = Workspace::enter()?;
    match *args {
        ["help" | "--help" | "-h"] => println!("{USAGE}"),
        ["build"] => cargo("build --all-targets").args(suites::EVERYTHING).run()?,
        ["test"] => suites::test(&workspace)?,
        ["loom"] | ["loom", _] => suites::loom(&workspace, &args[1..])?,
        ["ci"] => checks::scripts().and_then(|()| suites::test(&workspace))?,
        ["ci", "--no-tests"] => checks::scripts()?,
        ["layering"] => layering::check(&workspace.packages)?,
        ["readmes"] => readmes::check(&workspace)?,
        ["corpus"] => suites::corpus(&workspace)?,
        ["guest"] | ["guest", _] => guest::run(&workspace, args.get(1).unwrap_or(&""))?,
        ["kernel"] => guest::kernels()?.iter().for_each(|one| println!("{}", one.image.display())),
        ["bench", ..] => cargo("run --release --manifest-path crates/peers/Cargo.toml --")
            .args(&args[1..])
            .run()?,
        ["sanitize"] => unstable::sanitize(&workspace, &["address", "thread"])?,
        ["sanitize", "address" | "thread"] => unstable::sanitize(&workspace, &args[1..])?,
        ["aarch64"] => unstable::aarch64(&workspace)?,
        ["features"] => checks::features(&workspace)?,
        _ => {
            eprintln!("{USAGE}");
            return Ok(ExitCode::from(2));
        }
    }
    Ok(ExitCode::SUCCESS)
}
