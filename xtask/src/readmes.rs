//! Each library's README compiles for a reader who has added only that crate.

use std::fs;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::process::{Run, cargo};
use crate::workspace::{Package, Workspace};

/// Checks each README as a project of its own. They share a target folder, and nothing is linked.
pub(crate) fn check(workspace: &Workspace) -> Result<()> {
    let mut failed = Vec::new();
    for package in workspace.published().filter(|p| p.targets.iter().any(|t| t.is("lib"))) {
        let readme = fs::read_to_string(package.manifest_path.with_file_name("README.md"))?;
        let (name, source) = (&package.name, examples(&readme));
        ensure!(!source.is_empty(), "the README of {name} has no example");
        let folder = workspace.target_directory.join("readmes").join(name);
        fs::create_dir_all(folder.join("src"))?;
        fs::write(folder.join("src/lib.rs"), source)?;
        fs::write(folder.join("Cargo.toml"), manifest(workspace, package, &readme)?)?;
        fs::copy("Cargo.lock", folder.join("Cargo.lock"))?;
        let checked = cargo("check --quiet --manifest-path")
            .arg(folder.join("Cargo.toml"))
            .env("CARGO_TARGET_DIR", workspace.target_directory.join("readmes/target"))
            .run();
        failed.extend(checked.err().map(|_| name.as_str()));
    }
    ensure!(failed.is_empty(), "these READMEs do not compile alone: {}", failed.join(", "));
    Ok(())
}

/// Each Rust block as the body of a closure, with the lines that rustdoc hides.
fn examples(readme: &str) -> String {
    let blocks = readme.split("\n```rust").skip(1).map(|block| {
        let lines = block.lines().skip(1).take_while(|line| !line.starts_with("```"));
        let lines = lines.map(|line| line.trim_start().strip_prefix("# ").unwrap_or(line));
        let body = lines.collect::<Vec<_>>().join("\n");
        format!("#[allow(unused)]\nconst _: () = {{ let _ = || {{\n{body}\n}}; }};\n")
    });
    blocks.collect()
}

/// The crates that the README's `cargo add` commands name, each with the features that follow it.
fn added(readme: &str) -> Vec<(&str, Vec<&str>)> {
    let mut crates: Vec<(_, Vec<_>)> = Vec::new();
    for command in readme.split("cargo add ").skip(1) {
        let command = command.split(['`', '\n', '#']).next().unwrap_or_default();
        let mut words = command.split([' ', '=']).filter(|word| !word.is_empty());
        while let Some(word) = words.next() {
            match (word, crates.last_mut()) {
                ("--features" | "-F", Some((_, features))) => {
                    features.extend(words.next().unwrap_or_default().split(','));
                }
                ("--git" | "--path", _) => drop(words.next()),
                _ if word.starts_with('-') => {}
                _ => crates.push((word.split('@').next().unwrap_or(word), Vec::new())),
            }
        }
    }
    crates
}

fn manifest(workspace: &Workspace, package: &Package, readme: &str) -> Result<String> {
    let mut crates = std::collections::BTreeMap::from([(&*package.name, Vec::new())]);
    for (name, features) in added(readme) {
        crates.entry(name).or_default().extend(features);
    }
    let mut text = format!("[package]\nname = \"{}-readme\"\n", package.name);
    text += "edition = \"2024\"\n[workspace]\n[dependencies]\n";
    for (name, features) in crates {
        let source = match workspace.packages.iter().find(|own| own.name == name) {
            Some(own) => format!("path = {}", json!(own.manifest_path.parent())),
            None => {
                let used = package.dependencies.iter().find(|used| used.name == name);
                let used = used.with_context(|| format!("{} never uses {name}", package.name))?;
                format!("version = {}", json!(used.req))
            }
        };
        text += &format!("{name} = {{ {source}, features = {} }}\n", json!(features));
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_crates_that_the_reader_is_told_to_add_are_added() {
        let readme = "Run `cargo add a --git URL` for b.\n\ncargo add c@2 --features x,y # not d";
        assert_eq!(super::added(readme), [("a", vec![]), ("c", vec!["x", "y"])]);
    }
}
