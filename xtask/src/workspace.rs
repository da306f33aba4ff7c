//! The workspace as `cargo metadata` describes it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::process::{Run, cargo};

#[derive(Deserialize)]
pub(crate) struct Workspace {
    pub(crate) packages: Vec<Package>,
    pub(crate) target_directory: PathBuf,
    pub(crate) workspace_root: PathBuf,
}

#[derive(Default, Deserialize)]
pub(crate) struct Package {
    pub(crate) name: String,
    pub(crate) manifest_path: PathBuf,
    pub(crate) dependencies: Vec<Dependency>,
    pub(crate) features: BTreeMap<String, Vec<String>>,
    pub(crate) targets: Vec<Target>,
    /// The registries that it may go to; `None` means any.
    pub(crate) publish: Option<Vec<String>>,
}

#[derive(Deserialize)]
pub(crate) struct Dependency {
    pub(crate) name: String,
    pub(crate) req: String,
    /// `dev`, `build`, or `None` for a normal dependency.
    pub(crate) kind: Option<String>,
    pub(crate) path: Option<PathBuf>,
}

#[derive(Deserialize)]
pub(crate) struct Target {
    pub(crate) name: String,
    pub(crate) src_path: PathBuf,
    kind: Vec<String>,
    #[serde(default, rename = "required-features")]
    required_features: Vec<String>,
}

impl Target {
    pub(crate) fn is(&self, kind: &str) -> bool {
        self.kind.iter().any(|own| own == kind)
    }
}

impl Workspace {
    /// Reads the workspace and makes its root the current folder.
    pub(crate) fn enter() -> Result<Self> {
        let json = cargo("metadata --no-deps --format-version 1").read()?;
        let workspace: Self = serde_json::from_str(&json)?;
        std::env::set_current_dir(&workspace.workspace_root)?;
        Ok(workspace)
    }

    pub(crate) fn published(&self) -> impl Iterator<Item = &Package> {
        self.packages.iter().filter(|package| !package.publish.as_ref().is_some_and(Vec::is_empty))
    }

    /// Cargo's arguments for every test target called `name`, and for no other package.
    pub(crate) fn select_tests(&self, name: &str) -> Result<Vec<String>> {
        let mut args = Vec::new();
        for package in &self.packages {
            for target in package.targets.iter().filter(|t| t.is("test") && t.name == name) {
                args.push(format!("--package={}", package.name));
                let features = target.required_features.iter();
                args.extend(features.map(|f| format!("--features={}/{f}", package.name)));
            }
        }
        ensure!(!args.is_empty(), "no crate has a test target called `{name}`");
        args.push(format!("--test={name}"));
        Ok(args)
    }
}
