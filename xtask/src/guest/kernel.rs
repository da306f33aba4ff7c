//! The kernels that the guests boot.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::process::Run;

const PREFIX: &str = "linux-image-";
const FLAVOUR: &str = "-cloud-amd64";

pub(crate) struct Kernel {
    pub(super) release: String,
    pub(crate) image: PathBuf,
}

/// The image that `NUMAPOOL_KERNEL` names, or else the latest of the oldest and of the newest
/// series that Debian offers, each unpacked once into the user's cache.
pub(crate) fn kernels() -> Result<Vec<Kernel>> {
    if let Some(image) = env::var_os("NUMAPOOL_KERNEL").map(PathBuf::from) {
        ensure!(image.is_file(), "NUMAPOOL_KERNEL names {image:?}, which is not a file");
        let release = image.file_name().unwrap_or_default().to_string_lossy().into_owned();
        return Ok(vec![Kernel { release, image: std::path::absolute(image)? }]);
    }
    let cache = env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache"))).context("HOME is unset")?;
    let folder = std::path::absolute(cache.join("numapool"))?;
    fs::create_dir_all(&folder)?;

    // What was fetched before serves where the package lists are gone.
    let mut packages =
        Command::new("apt-cache").args(["pkgnames", PREFIX]).read().unwrap_or_default();
    for entry in fs::read_dir(&folder)? {
        packages += &format!("\n{}", entry?.file_name().to_string_lossy());
    }
    let kernel = |package: &str| {
        let image = folder.join(package);
        if !image.is_file() {
            fetch(package, &image)?;
        }
        Ok(Kernel { release: package[PREFIX.len()..].replace(FLAVOUR, ""), image })
    };
    let chosen = oldest_and_newest(packages.lines()).context("no package list has one");
    chosen.and_then(|chosen| chosen.into_iter().map(kernel).collect()).context(
        "cannot fetch a kernel; run `apt-get update`, or set NUMAPOOL_KERNEL to an x86-64 image",
    )
}

fn oldest_and_newest<'a>(packages: impl Iterator<Item = &'a str>) -> Option<Vec<&'a str>> {
    let mut images: Vec<_> = packages.filter_map(|name| Some((version(name)?, name))).collect();
    images.sort();
    let oldest_series = images.chunk_by(|a, b| a.0[..2] == b.0[..2]).next()?;
    let mut chosen = vec![oldest_series.last()?.1, images.last()?.1];
    chosen.dedup();
    Some(chosen)
}

/// The numbers in the name of a package that holds an image. A metapackage has two at most.
fn version(package: &str) -> Option<Vec<u32>> {
    let release = package.strip_prefix(PREFIX)?.strip_suffix(FLAVOUR)?;
    let numbers = release.split(|c: char| !c.is_ascii_digit()).filter_map(|n| n.parse().ok());
    Some(Vec::from_iter(numbers)).filter(|numbers| numbers.len() > 2)
}

fn fetch(package: &str, image: &Path) -> Result<()> {
    let scratch = tempfile::tempdir_in(image.parent().context("the cache has no folder")?)?;
    let scratch = scratch.path();
    Command::new("apt-get").args(["download", "-qq", package]).current_dir(scratch).run()?;
    let deb = fs::read_dir(scratch)?.next().context("nothing was downloaded")??.path();
    Command::new("dpkg-deb").arg("--extract").arg(deb).arg(scratch).run()?;
    Ok(fs::rename(scratch.join("boot").join(package.replace(PREFIX, "vmlinuz-")), image)?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn versions_are_compared_as_numbers_and_metapackages_are_passed_over() {
        let releases =
            ["6.1.0-9", "6.1.0-10", "6.9.7+bpo", "6.12.99+deb12", "6.12.100+deb12", "6.16"];
        let packages = releases.map(|release| format!("linux-image-{release}-cloud-amd64"));
        let chosen = |count| super::oldest_and_newest(packages[..count].iter().map(String::as_str));
        assert_eq!(chosen(6).unwrap(), [&packages[1], &packages[4]]);
        assert_eq!(chosen(2).unwrap(), [&packages[1]]);
        assert_eq!(chosen(0), None);
    }
}
