//! Dependencies point down the layers, between crates and within each.

use anyhow::{Result, ensure};

use crate::circles;
use crate::workspace::Package;

/// Lowest first. A crate may depend only on those before it.
#[rustfmt::skip]
const LAYERS: &[&str] = &[
    "ids", "sync", "arena", "topology", "segment", "layout", "placement", "descriptor", "table",
    "sweep", "balancer", "allocator", "mover", "estimator", "pacer", "store", "fs", "cache",
    "numapool", "sim", "cli", "sqlite", "redb", "object-store", "manual", "peers", "xtask",
];

pub(crate) fn check(packages: &[Package]) -> Result<()> {
    let mut faults: Vec<_> = packages.iter().flat_map(faults).collect();
    for Package { name, targets, .. } in packages {
        for target in targets.iter().filter(|target| target.is("lib") || target.is("bin")) {
            let found = circles::find(&target.src_path)?;
            faults.extend(found.iter().map(|circle| format!("{name} has a circle: {circle}")));
        }
    }
    ensure!(faults.is_empty(), "the layering is broken:\n  {}", faults.join("\n  "));
    println!("layering: {} crates depend only on lower layers, with no circles", packages.len());
    Ok(())
}

fn layer(name: &str) -> Option<usize> {
    let short = name.strip_prefix("numapool-").unwrap_or(name);
    LAYERS.iter().position(|&layer| layer == short)
}

fn faults(package: &Package) -> Vec<String> {
    let name = &package.name;
    let Some(own) = layer(name) else {
        return vec![format!("{name} has no layer; give it one in xtask/src/layering.rs")];
    };
    let shipped = package.dependencies.iter().filter(|d| d.kind.as_deref() != Some("dev"));
    shipped
        .filter(|used| used.path.is_some() || used.name.starts_with("numapool"))
        .filter(|used| layer(&used.name).is_none_or(|theirs| theirs >= own))
        .map(|used| format!("{name} depends on {}, which is not in a lower layer", used.name))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workspace::Dependency;

    fn passes(name: &str, used: &str, kind: Option<&str>) -> bool {
        let path = used.starts_with("numapool").then(|| "..".into());
        let (kind, req) = (kind.map(Into::into), String::new());
        let dependencies = vec![Dependency { name: used.into(), req, kind, path }];
        check(&[Package { name: name.into(), dependencies, ..Package::default() }]).is_ok()
    }

    #[test]
    fn only_tests_may_reach_upwards() {
        assert!(passes("numapool", "numapool-cache", None));
        assert!(!passes("numapool-cache", "numapool", None));
        assert!(!passes("numapool-cache", "numapool", Some("build")));
        assert!(passes("numapool-cache", "numapool", Some("dev")));
    }

    #[test]
    fn an_unknown_crate_fails_at_either_end() {
        assert!(!passes("numapool-new", "libc", None));
        assert!(!passes("numapool-cli", "numapool-new", None));
    }

    #[test]
    fn an_outside_crate_may_share_a_name_with_a_layer() {
        assert!(passes("numapool-redb", "redb", None));
    }
}
