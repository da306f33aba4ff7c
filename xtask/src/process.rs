//! Running other programs.

use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// Cargo, with arguments that are parted by spaces.
pub(crate) fn cargo(args: &str) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.args(args.split_whitespace());
    forget_own_package(&mut command);
    command
}

/// Build scripts that watch these variables would otherwise rerun after every plain `cargo`.
pub(crate) fn forget_own_package(command: &mut Command) {
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(&name);
        }
    }
}

/// Where `program` is on the `PATH`. Debian's `package` provides it.
pub(crate) fn find(program: &str, package: &str) -> Result<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .map(|folder| folder.join(program))
        .find(|path| path.is_file())
        .with_context(|| format!("{program} is missing; try `apt-get install {package}`"))
}

pub(crate) trait Run {
    /// Shows the command and runs it. Any status but success is an error.
    fn run(&mut self) -> Result<()>;

    /// Runs the command for its standard output.
    fn read(&mut self) -> Result<String>;

    /// Whether the command succeeds, in silence.
    fn works(&mut self) -> bool;

    /// Adds to the user's own `RUSTFLAGS`.
    fn rustflags(&mut self, flags: &str) -> &mut Self;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let line = command_line(self);
        eprintln!("$ {line}");
        let status = self.status().with_context(|| format!("cannot start `{line}`"))?;
        ensure!(status.success(), "`{line}` failed ({status})");
        Ok(())
    }

    fn read(&mut self) -> Result<String> {
        let line = command_line(self);
        let output = self.stderr(Stdio::inherit()).output();
        let output = output.with_context(|| format!("cannot start `{line}`"))?;
        ensure!(output.status.success(), "`{line}` failed ({})", output.status);
        Ok(String::from_utf8(output.stdout)?)
    }

    fn works(&mut self) -> bool {
        self.output().is_ok_and(|output| output.status.success())
    }

    fn rustflags(&mut self, flags: &str) -> &mut Self {
        let own = env::var("RUSTFLAGS").unwrap_or_default();
        self.env("RUSTFLAGS", format!("{own} {flags}").trim())
    }
}

fn command_line(command: &Command) -> String {
    let program = std::path::Path::new(command.get_program()).file_name().unwrap_or_default();
    let words = [program].into_iter().chain(command.get_args());
    words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}
