//! The `numapool` program, and the shell commands that it and the pool suggest.

use std::process::Command;

use serde_json::Value;

use super::require_guest;

pub(crate) fn command(arguments: &str) -> Command {
    require_guest();
    let mut command = Command::new("numapool");
    command.args(arguments.split(' '));
    command
}

/// The output of a command that must succeed.
#[track_caller]
pub(crate) fn json(arguments: &str) -> Value {
    json_of(&mut command(arguments), 0)
}

#[track_caller]
pub(crate) fn json_of(command: &mut Command, exit_code: i32) -> Value {
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    let errors = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(exit_code), "{}\n{text}\n{errors}", output.status);
    serde_json::from_str(&text).unwrap()
}

/// The status and the detail of one of `doctor`'s checks.
#[track_caller]
pub(crate) fn check<'a>(report: &'a Value, name: &str) -> (&'a str, &'a str) {
    let found = report["checks"].as_array().unwrap().iter().find(|check| check["name"] == name);
    let found = found.unwrap_or_else(|| panic!("there is no check {name:?} in {report}"));
    println!("{found}");
    (found["status"].as_str().unwrap(), found["detail"].as_str().unwrap())
}

/// Runs the `echo` commands that a message gives between backticks.
#[track_caller]
pub(crate) fn follow_advice(message: &str) {
    let commands: Vec<_> = message.split('`').filter(|part| part.starts_with("echo ")).collect();
    assert!(!commands.is_empty(), "there is no command in: {message}");
    commands.into_iter().for_each(shell);
}

#[track_caller]
pub(crate) fn shell(line: &str) {
    require_guest();
    // The tests are root, and the guest has no sudo.
    let status = Command::new("sh").args(["-c", &line.replace("sudo ", "")]).status().unwrap();
    assert!(status.success(), "{line}: {status}");
}
