//! Checks that may have to rebuild the standard library, with the compiler's unstable options.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::process::{Run, cargo};
use crate::suites::long_runner;
use crate::workspace::Workspace;

/// The thread sanitizer sees a race only in a run where it happens.
const THREAD_RUNS: usize = 5;

pub(crate) fn sanitize(workspace: &Workspace, sanitizers: &[&str]) -> Result<()> {
    let host = rustc_print(&["host-tuple"])?;
    for &sanitizer in sanitizers {
        let mut tests = long_runner();
        tests
            .args(workspace.select_tests("stress")?)
            // Naming the target keeps the sanitizer out of build scripts and macros.
            .args(["--target", &host, "--target-dir"])
            .arg(workspace.target_directory.join(sanitizer))
            .env("RUSTC_BOOTSTRAP", "1")
            .rustflags(&format!("-Zsanitizer={sanitizer}"));
        if sanitizer == "thread" {
            build_std(&mut tests)?;
            (0..THREAD_RUNS).try_for_each(|_| tests.run())?;
        } else {
            tests.run()?;
        }
    }
    Ok(())
}

pub(crate) fn aarch64(workspace: &Workspace) -> Result<()> {
    const TARGET: &str = "aarch64-unknown-linux-gnu";
    let mut check = cargo("check --lib --all-features --target");
    check.arg(TARGET);
    let libraries = workspace.published().filter(|p| p.targets.iter().any(|t| t.is("lib")));
    check.args(libraries.map(|package| format!("--package={}", package.name)));
    if !PathBuf::from(rustc_print(&["target-libdir", "--target", TARGET])?).is_dir() {
        build_std(&mut check)?;
        check.arg("--target-dir").arg(workspace.target_directory.join("aarch64"));
    }
    check.run()
}

fn build_std(command: &mut Command) -> Result<()> {
    let prefix = match env::var_os("NUMAPOOL_RUST_SRC") {
        Some(prefix) => PathBuf::from(prefix),
        None => rustc_print(&["sysroot"])?.into(),
    };
    let source = prefix.join("lib/rustlib/src/rust/library");
    ensure!(
        source.is_dir(),
        "the standard library's source is not at {source:?}; run `rustup component add rust-src`, \
         or set NUMAPOOL_RUST_SRC to a prefix that holds the rust-src package of this compiler"
    );
    command.arg("-Zbuild-std").env("RUSTC_BOOTSTRAP", "1");
    command.env("__CARGO_TESTS_ONLY_SRC_ROOT", source);
    Ok(())
}

fn rustc_print(what: &[&str]) -> Result<String> {
    Ok(Command::new("rustc").arg("--print").args(what).read()?.trim().to_owned())
}
