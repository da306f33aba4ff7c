//! One run: its options, scratch files, interleaved rounds and results.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use serde::Serialize;
use tempfile::TempDir;

use crate::case::Case;
use crate::data::DataFile;
use crate::machine::Machine;
use crate::options::Options;

#[derive(Serialize)]
pub struct Report {
    pub machine: Machine,
    pub mib: u64,
    pub rounds: usize,
    pub ops: usize,
    pub sections: Vec<SectionReport>,
}

#[derive(Serialize)]
pub struct SectionReport {
    pub name: &'static str,
    pub notices: Vec<String>,
    pub cases: Vec<Case>,
}

pub struct Bench {
    pub options: Options,
    data: Option<Arc<DataFile>>,
    scratch: TempDir,
    report: Report,
    started: Instant,
}

impl Bench {
    pub fn new(options: Options) -> Result<Self> {
        // The system's temporary directory is often in memory, and then refuses direct I/O.
        let dir = match &options.dir {
            Some(dir) => dir.clone(),
            None => std::env::current_exe()?.with_file_name(""),
        };
        let scratch = TempDir::with_prefix_in("scratch-", &dir)
            .with_context(|| format!("cannot make a scratch directory in {}", dir.display()))?;
        let (mib, rounds, ops) = (options.bytes() >> 20, options.rounds(), options.ops());
        let machine = Machine::this()?;
        println!("{machine}\n{mib} MiB of 8 KiB pages, {rounds} interleaved rounds");
        println!("Figures are median (least-most). A ratio is taken within each round.");
        let report = Report { machine, mib, rounds, ops, sections: Vec::new() };
        Ok(Self { options, data: None, scratch, report, started: Instant::now() })
    }

    /// A path in a directory that is removed when the run ends.
    pub fn scratch(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    /// The file that all reading sections share. It is written when first asked for.
    pub fn data(&mut self) -> Result<Arc<DataFile>> {
        if let Some(data) = &self.data {
            return Ok(data.clone());
        }
        let data = DataFile::create(self.scratch("data"), self.options.pages())?;
        Ok(self.data.insert(Arc::new(data)).clone())
    }

    /// Measures each of `names` once in each round, and pairs the others with the first.
    ///
    /// `prepare` makes a round's work from its number. `measure` is given that work and an index
    /// into `names`, and returns a cost in `unit`. Who goes first rotates, and one more round,
    /// at the start, is thrown away.
    pub fn interleave<W>(
        &self,
        title: impl Into<String>,
        unit: &'static str,
        names: &[&str],
        mut prepare: impl FnMut(u64) -> W,
        mut measure: impl FnMut(&W, usize) -> Result<f64>,
    ) -> Result<Case> {
        let mut samples = vec![Vec::new(); names.len()];
        for round in 0..=self.options.rounds() {
            let work = prepare(round as u64);
            for turn in 0..names.len() {
                let who = (round + turn) % names.len();
                let cost = measure(&work, who).with_context(|| names[who].to_owned())?;
                samples[who].extend((round > 0).then_some(cost));
            }
        }
        Ok(Case::paired(title, unit, names, samples))
    }

    /// Prints a finished case and keeps it for the report.
    pub fn record(&mut self, case: Case) {
        print!("\n{case}");
        self.section().cases.push(case);
    }

    /// Says what was skipped, or what makes a figure doubtful.
    pub fn notice(&mut self, text: impl Into<String>) {
        let text = text.into();
        println!("notice: {text}");
        self.section().notices.push(text);
    }

    pub fn begin(&mut self, name: &'static str, about: &str) {
        println!("\n== {name}: {about}");
        self.report.sections.push(SectionReport { name, notices: vec![], cases: vec![] });
    }

    fn section(&mut self) -> &mut SectionReport {
        self.report.sections.last_mut().expect("a section has begun")
    }

    pub fn finish(self) -> Report {
        let (mut met, mut missed) = (0, 0);
        println!();
        for section in &self.report.sections {
            for case in &section.cases {
                for target in &case.targets {
                    if target.met {
                        met += 1;
                    } else {
                        missed += 1;
                        println!("{}, {}: {target}", section.name, case.title);
                    }
                }
            }
        }
        println!("{met} targets met, {missed} missed, in {} s", self.started.elapsed().as_secs());
        self.report
    }
}
