//! A flag for each of the pool's settings, under the name that the builder and TOML give it.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Arg, ArgMatches, Command, value_parser};
use numapool::{Builder, Pool, Setting};

const HEADING: &str = "Pool";
const CONFIG: &str = "config";

/// What `-h` shows. `--help` shows all.
const COMMON: [&str; 8] = [
    "pool-size",
    "estimate",
    "page-size",
    "partitions",
    "huge-pages",
    "placement",
    "balance",
    "replacement",
];

#[derive(Clone, Debug, Default)]
pub(crate) struct PoolFlags {
    config: Option<PathBuf>,
    given: Vec<(&'static str, String)>,
}

impl PoolFlags {
    /// The pool's defaults, then the file, then the flags.
    pub(crate) fn builder(&self) -> Result<Builder> {
        self.apply_to(Pool::builder())
    }

    /// As [`builder`](Self::builder), over a command's own defaults.
    pub(crate) fn apply_to(&self, mut builder: Builder) -> Result<Builder> {
        if let Some(path) = &self.config {
            builder = builder.config_file(path)?;
        }
        Ok(self
            .given
            .iter()
            .try_fold(builder, |builder, (name, value)| builder.set(name, value))?)
    }

    /// The value of the flag `name`, if it was on the command line.
    pub(crate) fn given(&self, name: &str) -> Option<&str> {
        self.given.iter().find(|(given, _)| *given == name).map(|(_, value)| value.as_str())
    }
}

fn flag(setting: &'static Setting) -> Arg {
    let check = move |text: &str| match Pool::builder().set(setting.name(), text) {
        Ok(_) => Ok(text.to_owned()),
        Err(_) => Err(format!("give {}", setting.accepts())),
    };
    let (about, accepts, default) = (setting.about(), setting.accepts(), setting.default_value());
    Arg::new(setting.name())
        .long(setting.name())
        .value_name("VALUE")
        .value_parser(check)
        .help(format!("{about}: {accepts} [default: {default}]"))
        .help_heading(HEADING)
        .hide_short_help(!COMMON.contains(&setting.name()))
}

impl clap::Args for PoolFlags {
    fn augment_args(command: Command) -> Command {
        let config = Arg::new(CONFIG)
            .long(CONFIG)
            .value_name("FILE")
            .value_parser(value_parser!(PathBuf))
            .help("A TOML file whose keys are the names of these flags; flags win")
            .help_heading(HEADING);
        command.arg(config).args(Builder::settings().iter().map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for PoolFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let value = |name| Some((name, matches.get_one::<String>(name)?.clone()));
        let given = Builder::settings().iter().map(Setting::name).filter_map(value).collect();
        Ok(Self { config: matches.get_one(CONFIG).cloned(), given })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}
