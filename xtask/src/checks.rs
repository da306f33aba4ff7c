//! Checks that run no tests.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::process::{Run, cargo, forget_own_package};
use crate::workspace::Workspace;

/// Runs the scripts in `ci/`, all of them even if one fails.
pub(crate) fn scripts() -> Result<()> {
    let mut failed = Vec::new();
    for name in ["rustfmt", "layering", "check", "clippy", "rustdoc", "readmes"] {
        let mut script = Command::new("sh");
        forget_own_package(&mut script);
        if let Err(error) = script.arg(format!("ci/{name}.sh")).run() {
            eprintln!("error: {error:#}");
            failed.push(name);
        }
    }
    ensure!(failed.is_empty(), "these checks failed: {}", failed.join(", "));
    Ok(())
}

/// Checks each crate alone, since a workspace build lends it the features that others ask for.
pub(crate) fn features(workspace: &Workspace) -> Result<()> {
    for package in workspace.published() {
        let names = package.features.keys().map(String::as_str);
        for choice in subsets(names.filter(|&name| name != "default")) {
            cargo("check --quiet --no-default-features --package")
                .args([&package.name, &format!("--features={}", choice.join(","))])
                .run()?;
        }
    }
    Ok(())
}

fn subsets<'a>(items: impl Iterator<Item = &'a str>) -> Vec<Vec<&'a str>> {
    items.fold(vec![Vec::new()], |without, item| {
        without.into_iter().flat_map(|set| [set.clone(), [set, vec![item]].concat()]).collect()
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_choice_of_features_comes_once() {
        let choices = super::subsets(["a", "b"].into_iter());
        assert_eq!(choices, [vec![], vec!["b"], vec!["a"], vec!["a", "b"]]);
    }
}
