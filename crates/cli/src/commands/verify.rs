//! `numapool verify`: checks every page of a checksummed file, without a pool.

use std::fmt::Write;
use std::fs::{File, TryLockError};
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use numapool::fs::{OpenError, OpenOptions, double_write_path};
use numapool::placement::Size;
use numapool::store::{Crc32c, DoubleWrite};
use numapool_ids::counted;
use serde::Serialize;

use crate::flags;
use crate::output::{Output, grouped, note, plain, progress, spinner};

/// A multiple of every page size.
const CHUNK: usize = 2 << 20;
/// How many bad pages are explained. `bad_pages` has the numbers of all.
const EXPLAINED: usize = 20;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A file that was written with checksums. It is only read
    file: PathBuf,
    /// The page size that it was written with
    #[arg(long, value_name = "SIZE", default_value = "8KiB", value_parser = flags::page_size)]
    page_size: usize,
}

#[derive(Debug, Default, Serialize)]
struct Report {
    file: String,
    page_size: usize,
    pages: u64,
    /// Pages of zeros, which are valid.
    unwritten_pages: u64,
    bad_pages: Vec<u64>,
    /// Those of them that opening the file with double-write would restore.
    mendable_pages: Vec<u64>,
    /// What is wrong with the first bad pages.
    faults: Vec<Fault>,
}

#[derive(Debug, Serialize)]
struct Fault {
    page: u64,
    detail: String,
}

pub(crate) fn run(args: &Args, output: Output) -> Result<()> {
    let path = &args.file;
    let file = File::open(path).with_context(|| format!("cannot open {path:?}"))?;
    let mut report = Report { file: plain(path), page_size: args.page_size, ..Report::default() };
    report
        .read(&file)
        .with_context(|| format!("cannot read {path:?} from page {}", report.pages))?;
    if !report.bad_pages.is_empty() {
        report.mendable_pages = mendable(path, args.page_size).unwrap_or_else(|error| {
            note(format!("warning: cannot tell which pages can be mended: {error}"));
            Vec::new()
        });
    }
    output.result(&report, || report.text())?;
    if report.bad_pages.is_empty() {
        return Ok(());
    }
    let (bad, pages) = (grouped(report.bad_pages.len() as u64), grouped(report.pages));
    bail!("{path:?}: bad pages: {bad} of {pages}; {}", report.advice(&file))
}

fn mendable(path: &Path, page_size: usize) -> Result<Vec<u64>> {
    let open = |path: &Path| OpenOptions::new().read_only(true).open(path);
    let copies = match open(&double_write_path(path.canonicalize()?)) {
        Err(OpenError::Io(cause)) if cause.kind() == std::io::ErrorKind::NotFound => {
            return Ok(Vec::new());
        }
        copies => copies?,
    };
    Ok(DoubleWrite::new(copies, Arc::new(Crc32c), page_size).mendable(&open(path)?)?)
}

impl Report {
    fn read(&mut self, file: &File) -> std::io::Result<()> {
        let bar = match file.metadata()?.len() {
            0 => spinner("checking"),
            bytes => progress("checking", bytes),
        };
        let mut chunk = Vec::with_capacity(CHUNK);
        while file.take(CHUNK as u64).read_to_end(&mut chunk)? > 0 {
            chunk.chunks(self.page_size).for_each(|page| self.check(page));
            bar.inc(chunk.len() as u64);
            if chunk.len() < CHUNK {
                break;
            }
            chunk.clear();
        }
        Ok(())
    }

    fn check(&mut self, bytes: &[u8]) {
        let page = self.pages;
        self.pages += 1;
        if bytes.len() < self.page_size {
            return self.refuse(
                page,
                format!("the file ends {} into the page", counted(bytes.len(), "byte")),
            );
        }
        match Crc32c::verify(page, bytes) {
            Ok(()) => self.unwritten_pages += u64::from(is_unmarked(bytes)),
            Err(fault) => self.refuse(page, fault),
        }
    }

    fn refuse(&mut self, page: u64, fault: impl ToString) {
        self.bad_pages.push(page);
        if self.faults.len() < EXPLAINED {
            self.faults.push(Fault { page, detail: fault.to_string() });
        }
    }

    fn sound_pages(&self) -> u64 {
        self.pages - self.unwritten_pages - self.bad_pages.len() as u64
    }

    fn advice(&self, file: &File) -> String {
        if matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)) {
            return "a running pool has the file open, so close it and check again".into();
        }
        match self.mendable_pages.len() {
            0 => {}
            all if all == self.bad_pages.len() => {
                return "opening it with double-write mends all of them".into();
            }
            some => {
                return format!(
                    "opening it with double-write mends {some}; restore the others from a log or a backup"
                );
            }
        }
        let other_size = (self.sound_pages() == 0).then(|| self.fitting_page_size(file));
        match other_size {
            Some(Some(size)) => format!("it seems to have been written with --page-size {size:#}"),
            Some(None) => {
                "no page has a valid checksum, so it may have been written without checksums".into()
            }
            None => "restore them from a log or a backup".into(),
        }
    }

    /// A page size under which the start of the first bad page has a valid checksum.
    fn fitting_page_size(&self, file: &File) -> Option<Size> {
        let offset = self.bad_pages.first()? * self.page_size as u64;
        (9..=CHUNK.ilog2()).map(|power| Size(1 << power)).find(|&Size(size)| {
            let (page, mut bytes) = (offset / size, vec![0; size as usize]);
            file.read_exact_at(&mut bytes, page * size).is_ok()
                && !is_unmarked(&bytes)
                && Crc32c::verify(page, &bytes).is_ok()
        })
    }

    fn text(&self) -> String {
        let mut text = String::new();
        for Fault { page, detail } in &self.faults {
            let remedy = if self.mendable_pages.contains(page) { " (can be mended)" } else { "" };
            let _ = writeln!(text, "page {page}: {detail}{remedy}");
        }
        if let more @ 1.. = self.bad_pages.len() - self.faults.len() {
            let _ = writeln!(text, "and {} more, which --json lists", grouped(more as u64));
        }
        let [pages, sound, unwritten, bad] =
            [self.pages, self.sound_pages(), self.unwritten_pages, self.bad_pages.len() as u64]
                .map(grouped);
        let (file, size) = (&self.file, Size(self.page_size as u64));
        let noun = if self.pages == 1 { "page" } else { "pages" };
        format!(
            "{text}{file}: {pages} {noun} of {size}: {sound} sound, {unwritten} never written, {bad} bad"
        )
    }
}

fn is_unmarked(page: &[u8]) -> bool {
    page.ends_with(&[0; Crc32c::RESERVED])
}
