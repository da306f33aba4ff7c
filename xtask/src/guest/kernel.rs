//! The kernel that the guests boot.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::process::Run;

const PACKAGE: &str = "linux-image-cloud-amd64";

/// The image that `NUMAPOOL_KERNEL` names, or else Debian's, unpacked once into the user's cache.
pub(crate) fn kernel() -> Result<PathBuf> {
    if let Some(image) = env::var_os("NUMAPOOL_KERNEL").map(PathBuf::from) {
        ensure!(image.is_file(), "NUMAPOOL_KERNEL names {image:?}, which is not a file");
        return Ok(image);
    }
    let cache = env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache"))).context("HOME is unset")?;
    let (folder, image) = (cache.join("numapool"), cache.join("numapool").join(PACKAGE));
    if !image.is_file() {
        fs::create_dir_all(&folder)?;
        let scratch = tempfile::tempdir_in(folder)?;
        let fetched = fetch(scratch.path().to_owned()).context(
            "cannot fetch a kernel; run `apt-get update`, or set NUMAPOOL_KERNEL to an x86-64 image",
        )?;
        fs::rename(fetched, &image)?;
    }
    Ok(image)
}

fn fetch(scratch: PathBuf) -> Result<PathBuf> {
    let depends = Command::new("apt-cache").args(["depends", PACKAGE]).read()?;
    let release =
        depends.split_whitespace().find(|&w| w.starts_with("linux-image-") && w != PACKAGE);
    let release = release.with_context(|| format!("{PACKAGE} depends on no kernel"))?;
    Command::new("apt-get").args(["download", "-qq", release]).current_dir(&scratch).run()?;
    let deb = fs::read_dir(&scratch)?.next().context("nothing was downloaded")??.path();
    Command::new("dpkg-deb").arg("--extract").arg(deb).arg(&scratch).run()?;
    Ok(scratch.join("boot").join(release.replace("linux-image", "vmlinuz")))
}
