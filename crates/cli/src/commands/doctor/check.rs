//! One finding.

use std::fmt;

use serde::Serialize;

use crate::output::plain;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Status {
    Ok,
    /// The pool works, and could be better.
    Warn,
    /// The pool cannot be had as asked.
    Fail,
}

#[derive(Debug, Serialize)]
pub(super) struct Check {
    pub(super) name: &'static str,
    pub(super) status: Status,
    detail: String,
    /// Shell commands that mend it.
    commands: Vec<String>,
}

impl Check {
    pub(super) fn new(name: &'static str, status: Status, detail: impl Into<String>) -> Self {
        Self { name, status, detail: detail.into(), commands: Vec::new() }
    }

    pub(super) fn mended_by(self, commands: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { commands: commands.into_iter().map(Into::into).collect(), ..self }
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = match self.status {
            Status::Ok => "ok",
            Status::Warn => "WARN",
            Status::Fail => "FAIL",
        };
        write!(f, "{status:6}{:24}{}", self.name, plain(&self.detail))?;
        self.commands.iter().try_for_each(|command| write!(f, "\n{:32}{}", "", plain(command)))
    }
}
