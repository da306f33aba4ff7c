//! Running the program.

#![allow(dead_code)]

use std::ffi::OsStr;
use std::process::Command;

use serde_json::Value;

/// The program with the arguments in `words`, which are split at spaces.
pub(crate) fn numapool(words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_numapool"));
    command.args(words.split_whitespace());
    command
}

/// What a run printed.
#[derive(Debug)]
pub(crate) struct Printed {
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Printed {
    /// Standard output, which must be one JSON object and nothing else.
    pub(crate) fn json(&self) -> Value {
        let value: Value = serde_json::from_str(&self.stdout).expect(&self.stdout);
        assert!(value.is_object(), "{value}");
        value
    }
}

pub(crate) trait Run {
    /// Runs to the end, which must come with this exit status.
    fn exits(&mut self, status: i32) -> Printed;

    /// Adds a flag with a value that may hold spaces.
    fn flag(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self;
}

impl Run for Command {
    #[track_caller]
    fn exits(&mut self, status: i32) -> Printed {
        let output = self.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).expect("the program prints UTF-8");
        let printed = Printed { stdout: text(output.stdout), stderr: text(output.stderr) };
        assert_eq!(output.status.code(), Some(status), "{self:?}: {printed:#?}");
        printed
    }

    fn flag(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.arg(name).arg(value)
    }
}
