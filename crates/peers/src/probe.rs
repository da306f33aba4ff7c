//! Work that runs in a process of its own: to be measured from a clean start, or under valgrind.

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use numapool::{PageFile, Pool};

use crate::bench::Bench;
use crate::data::{PAGE, word_at};

/// As the first argument, this makes the program a probe.
const FLAG: &str = "--probe";

pub const SPARSE_PAGES: u64 = (1 << 40) / PAGE as u64;

pub struct Probe {
    pub case: String,
    pub number: u64,
    /// Where it may make a file, which it removes.
    pub path: PathBuf,
}

/// A command that runs a probe of `section`, under `wrapper` if that is not empty.
pub fn command(
    bench: &Bench,
    wrapper: &[&str],
    section: &str,
    case: &str,
    number: u64,
) -> Result<Command> {
    let mut words = wrapper.iter().map(OsString::from).chain([std::env::current_exe()?.into()]);
    let mut command = Command::new(words.next().expect("the program is among them"));
    command.args(words).args([
        FLAG,
        section,
        case,
        &number.to_string(),
        &format!("{section}-probe"),
    ]);
    command.current_dir(bench.scratch(""));
    Ok(command)
}

/// The section and the probe that the command line names, if it names one.
pub fn asked() -> Result<Option<(String, Probe)>> {
    if std::env::args_os().nth(1).is_none_or(|first| first != FLAG) {
        return Ok(None);
    }
    let arguments = <[String; 4]>::try_from(std::env::args().skip(2).collect::<Vec<_>>());
    let [section, case, number, path] = arguments.ok().context("a probe takes four arguments")?;
    Ok(Some((section, Probe { case, number: number.parse()?, path: path.into() })))
}

/// Opens a new file of 1 TiB that is all a hole.
pub fn sparse_file(pool: &Pool, path: &Path) -> Result<PageFile> {
    File::create_new(path)?.set_len(SPARSE_PAGES * PAGE as u64)?;
    Ok(pool.open(path)?)
}

#[inline(always)]
pub fn read_hole(file: &PageFile, page: u64) {
    assert_eq!(word_at(&file.read(page).expect("the pool reads a hole"), 0), 0);
}
