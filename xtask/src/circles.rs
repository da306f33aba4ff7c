//! No crate has an import circle between its modules.
//!
//! Each import is an edge between the two siblings, files or folders, at which the user's path and
//! the definition's part. The code in a folder's own `mod.rs` counts as one more sibling.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};
use syn::{Attribute, Expr, Item, Token, UseTree, Visibility};

type Names = Vec<String>;

#[derive(Default)]
struct Module {
    /// The names that `use` brings in, with their paths as written.
    imports: Vec<(String, Names)>,
    /// Every path that the code uses. A re-export is not a use.
    uses: Vec<Names>,
}

#[derive(Default)]
struct Modules(BTreeMap<Names, Module>);

/// The circles in the crate whose `lib.rs` or `main.rs` is `root`, as in `a -> b -> a`.
pub(crate) fn find(root: &Path) -> Result<Vec<String>> {
    let mut modules = Modules::default();
    modules.read(root, &root.with_file_name(""), Names::new())?;
    let mut edges = BTreeMap::<String, BTreeSet<String>>::new();
    for (user, module) in &modules.0 {
        for used in module.uses.iter().map(|path| modules.resolve(user, path, 8)) {
            let shared = user.iter().zip(&used).take_while(|(a, b)| a == b).count();
            let sibling = |path: &Names| match path.get(..=shared) {
                Some(child) => child.join("/"),
                None => [&path[..], &["mod.rs".into()]].concat().join("/"),
            };
            if *user != used {
                edges.entry(sibling(user)).or_default().insert(sibling(&used));
            }
        }
    }
    Ok(edges.keys().filter_map(|start| shortest_circle(&edges, start)).collect())
}

/// Only a circle's first member by name reports it, so that it is told once.
fn shortest_circle(edges: &BTreeMap<String, BTreeSet<String>>, start: &str) -> Option<String> {
    let (mut routes, mut next) = (vec![(start, start.to_owned())], 0);
    while let Some((end, route)) = routes.get(next).cloned() {
        for step in edges.get(end).into_iter().flatten().map(String::as_str) {
            if step == start {
                return Some(format!("{route} -> {step}"));
            } else if step > start && routes.iter().all(|(seen, _)| *seen != step) {
                routes.push((step, format!("{route} -> {step}")));
            }
        }
        next += 1;
    }
    None
}

impl Modules {
    fn read(&mut self, file: &Path, folder: &Path, name: Names) -> Result<()> {
        let text = fs::read_to_string(file).with_context(|| format!("cannot read {file:?}"))?;
        let parsed = syn::parse_file(&text).with_context(|| format!("cannot parse {file:?}"))?;
        self.add(&parsed.items, folder, name)
    }

    fn add(&mut self, items: &[Item], folder: &Path, name: Names) -> Result<()> {
        let mut module = Module::default();
        for item in items {
            match item {
                Item::Mod(child) if !is_for_tests(&child.attrs) => {
                    let folder = folder.join(child.ident.to_string());
                    let name = [&name[..], &[child.ident.to_string()]].concat();
                    let files = [folder.with_extension("rs"), folder.join("mod.rs")];
                    if let Some((_, items)) = &child.content {
                        self.add(items, &folder, name)?;
                    } else if let Some(file) = files.iter().find(|file| file.is_file()) {
                        self.read(file, &folder, name)?;
                    }
                }
                Item::Mod(_) => {}
                _ => module.visit_item(item),
            }
        }
        self.0.insert(name, module);
        Ok(())
    }

    /// The module that defines `path` as written in `user`, or `user` if it is of another crate.
    /// `hops` bounds the re-exports followed, since `use name::name` would lead to itself.
    fn resolve(&self, user: &Names, path: &[String], hops: u8) -> Names {
        let mut at = user.clone();
        for (index, name) in path.iter().enumerate() {
            let child = [&at[..], std::slice::from_ref(name)].concat();
            match name.as_str() {
                "crate" => at.clear(),
                "super" => drop(at.pop()),
                "self" => {}
                _ if self.0.contains_key(&child) => at = child,
                _ => {
                    let import = self.0.get(&at).and_then(|module| {
                        module.imports.iter().find(|(own, _)| own == name && hops > 0)
                    });
                    let Some((_, source)) = import else { break };
                    let rest = [source, &path[index + 1..]].concat();
                    let is_ours = ["crate", "super", "self"].contains(&&*source[0])
                        || self.0.contains_key(&[&at[..], &source[..1]].concat());
                    return if is_ours { self.resolve(&at, &rest, hops - 1) } else { user.clone() };
                }
            }
        }
        at
    }
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    let mut lists = attributes.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    lists.any(|list| {
        let condition = list.tokens.to_string().replace(' ', "");
        list.path.is_ident("cfg") && (condition == "test" || condition.starts_with("all(test,"))
    })
}

fn flatten(tree: &UseTree, prefix: &[String]) -> Vec<(String, Names)> {
    let with = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
    match tree {
        UseTree::Path(path) => flatten(&path.tree, &with(&path.ident)),
        UseTree::Name(leaf) => vec![(leaf.ident.to_string(), with(&leaf.ident))],
        UseTree::Rename(leaf) => vec![(leaf.rename.to_string(), with(&leaf.ident))],
        UseTree::Glob(_) => vec![("*".into(), prefix.into())],
        UseTree::Group(all) => all.items.iter().flat_map(|tree| flatten(tree, prefix)).collect(),
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        if !is_for_tests(&item.attrs) {
            let imports = flatten(&item.tree, &[]);
            if matches!(item.vis, Visibility::Inherited) {
                self.uses.extend(imports.iter().map(|(_, path)| path.clone()));
            }
            self.imports.extend(imports);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let names: Names = path.segments.iter().map(|segment| segment.ident.to_string()).collect();
        // A lone lower-case name is a variable, even if a module is called the same.
        if names.len() > 1 || names[0].starts_with(char::is_uppercase) {
            self.uses.push(names);
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        let arguments = call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated);
        arguments.iter().flatten().for_each(|argument| self.visit_expr(argument));
    }

    fn visit_visibility(&mut self, _: &Visibility) {}
}

#[cfg(test)]
mod tests {
    fn circles(source: &str) -> Vec<String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, source).unwrap();
        super::find(file.path()).unwrap()
    }

    #[test]
    fn a_circle_is_found_through_re_exports_and_at_any_level() {
        let files = "pub use a::A; mod a { use crate::b::B; } mod b { fn f(_: crate::A) {} }";
        assert_eq!(circles(files), ["a -> b -> a"]);
        let folders = "mod a { mod x { use crate::b::Y; } } mod b { mod y { use crate::a::Z; } }";
        assert_eq!(circles(folders), ["a -> b -> a"]);
        let inner = "mod a { mod x { use super::A; } struct A(x::X); }";
        assert_eq!(circles(inner), ["a/mod.rs -> a/x -> a/mod.rs"]);
    }

    #[test]
    fn re_exports_and_tests_make_no_circle() {
        let source = "pub use {a::A, b::B, std::fs}; mod a { use crate::{B, fs}; }
            mod b { #[cfg(test)] mod tests { use crate::A; } }";
        assert_eq!(circles(source), [""; 0]);
    }
}
