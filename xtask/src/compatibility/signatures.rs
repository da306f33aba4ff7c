//! The types in the public API, which `cargo-semver-checks` does not compare.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::process::{Run, cargo};

/// By a path such as `numapool::Pool::frames`. Items of one name in several modules share an entry.
pub(super) type Signatures = BTreeMap<String, BTreeSet<String>>;

/// Those of the workspace at `root`, from rustdoc's JSON.
pub(super) fn read(root: &Path, target: &Path) -> Result<Signatures> {
    cargo("doc --quiet --workspace --lib --all-features --no-deps --target-dir")
        .arg(target)
        .current_dir(root)
        .env("RUSTC_BOOTSTRAP", "1")
        .env("RUSTDOCFLAGS", "-Zunstable-options --output-format json")
        .run()?;
    let mut signatures = Signatures::new();
    for entry in fs::read_dir(target.join("doc"))? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "json") {
            let docs: Value = serde_json::from_slice(&fs::read(path)?)?;
            let root = &docs["index"][docs["root"].to_string()];
            collect(&docs["index"], root, "", &mut signatures);
        }
    }
    let known = "numapool::Pool::builder";
    ensure!(signatures.contains_key(known), "rustdoc's JSON has changed: {known} was not found");
    Ok(signatures)
}

/// The items that are still there, with other types. Widening one counts too, since it can break
/// inference. What has gone is left to `cargo-semver-checks`, which follows re-exports.
pub(super) fn changed<'a>(
    before: &'a Signatures,
    after: &'a Signatures,
) -> impl Iterator<Item = &'a String> {
    let differs = |(path, old): &(&String, &BTreeSet<String>)| {
        after.get(*path).is_some_and(|new| !old.is_subset(new))
    };
    before.iter().filter(differs).map(|(path, _)| path)
}

fn collect(index: &Value, item: &Value, owner: &str, found: &mut Signatures) {
    let Some((kind, inner)) = item["inner"].as_object().and_then(|inner| inner.iter().next())
    else {
        return;
    };
    let path = match (item["name"].as_str(), &**kind) {
        (Some(name), _) if owner.is_empty() => name.to_owned(),
        (None, _) | (_, "module") => owner.to_owned(),
        (Some(name), _) => format!("{owner}::{name}"),
    };
    let signature = match &**kind {
        "impl" if !inner["blanket_impl"].is_null() => return,
        "function" => {
            let inputs = inner["sig"]["inputs"].as_array().into_iter().flatten();
            let types: Vec<_> = inputs.map(|name_and_type| &name_and_type[1]).collect();
            json!([types, inner["sig"]["output"], inner["generics"]])
        }
        "struct_field" => inner.clone(),
        "constant" | "static" | "assoc_const" | "assoc_type" | "type_alias" => {
            inner["type"].clone()
        }
        _ => Value::Null,
    };
    if !signature.is_null() {
        found.entry(path.clone()).or_default().insert(comparable(signature).to_string());
    }
    let shape = &inner["kind"];
    let lists = [&inner["items"], &inner["impls"], &inner["variants"], &shape["tuple"]];
    let lists = lists.into_iter().chain([&shape["plain"]["fields"], &shape["struct"]["fields"]]);
    let exported = (kind == "use").then_some(&inner["id"]);
    for id in lists.filter_map(Value::as_array).flatten().chain(exported) {
        collect(index, &index[id.to_string()], &path, found);
    }
}

/// Drops what differs between two builds of one type: ids, and how its path was spelt.
fn comparable(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(comparable).collect(),
        Value::Object(fields) => fields
            .into_iter()
            .filter(|(key, _)| key != "id")
            .map(|(key, value)| match value.as_str() {
                Some(path) if key == "path" => (key, path.rsplit("::").next().into()),
                _ => (key, comparable(value)),
            })
            .collect(),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of a crate with this source, by the real rustdoc.
    fn of(source: &str) -> Signatures {
        let root = tempfile::tempdir().unwrap();
        let manifest = "[workspace]\n[package]\nname = 'numapool'\nedition = '2024'\n\
            [lib]\npath = 'lib.rs'\n";
        let pool = "pub struct Pool; impl Pool { pub fn builder() {} }";
        fs::write(root.path().join("Cargo.toml"), manifest).unwrap();
        let source = format!("mod inner {{ {pool} {source} }} pub use inner::*;");
        fs::write(root.path().join("lib.rs"), source).unwrap();
        read(root.path(), &root.path().join("target")).unwrap()
    }

    #[test]
    fn a_changed_type_is_found_wherever_it_stands_and_a_new_spelling_is_none() {
        let source = |number: &str, kept: &str| {
            of(&format!(
                "impl Pool {{ pub fn get(&self) -> {number} {{ 0 }} pub fn kept({kept}) {{}} }}
                pub fn set(_: Option<{number}>) {{}}
                pub const MOST: {number} = 1;
                pub struct Stats {{ pub hits: {number} }}
                pub enum Wish {{ Node({number}) }}
                pub trait Store {{ fn size() -> {number}; }}"
            ))
        };
        let (before, after) =
            (source("u32", "_a: String"), source("u64", "_b: std::string::String"));
        let expected = ["MOST", "Pool::get", "Stats::hits", "Store::size", "Wish::Node::0", "set"];
        let expected = expected.map(|item| format!("numapool::{item}"));
        assert_eq!(changed(&before, &after).cloned().collect::<Vec<_>>(), expected);
    }
}
