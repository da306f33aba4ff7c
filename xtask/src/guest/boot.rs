//! One boot of one machine under QEMU.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::archive::Archive;
use super::kernel::Kernel;
use super::shape::Shape;
use super::test::Test;
use crate::process::find;

const BOOT_SECONDS: usize = 120;
const TEST_SECONDS: usize = 120;

/// An empty disk, with which a test can fill a node's page cache.
const DISK_BYTES: u64 = 1 << 30;

/// With `erms` or `fsrm`, memory would be cleared and copied one emulated byte at a time.
const QEMU_ARGS: &str = "-accel tcg -cpu max,la57=off,erms=off,fsrm=off -nodefaults -display none \
    -no-reboot -initrd root.cpio -serial file:console -serial file:output -serial file:verdicts \
    -drive file=disk,format=raw,if=none,id=disk -device nvme,drive=disk,serial=disk";

/// A panic ends QEMU. The rest skips work that is slow or unreliable under emulation: with
/// random addresses, QEMU would translate each test's code anew.
const KERNEL_ARGS: &str =
    "console=ttyS0 quiet panic=-1 mitigations=off no_timer_check cryptomgr.notests norandmaps";

pub(super) struct Emulator {
    qemu: PathBuf,
    busybox: PathBuf,
    programs: Vec<PathBuf>,
}

impl Emulator {
    /// Its guests have `programs`, `numactl` and BusyBox on their `PATH`.
    pub(super) fn new(mut programs: Vec<PathBuf>) -> Result<Self> {
        programs.push(find("numactl", "numactl")?);
        Ok(Self {
            qemu: find("qemu-system-x86_64", "qemu-system-x86")?,
            busybox: find("busybox", "busybox-static")?,
            programs,
        })
    }

    /// Runs `tests` in order, prints what they said, and tells for each whether it passed.
    pub(super) fn run(&self, kernel: &Kernel, shape: &Shape, tests: &[&Test]) -> Result<Vec<bool>> {
        let (scratch, start) = (tempfile::tempdir()?, Instant::now());
        fs::write(scratch.path().join("root.cpio"), self.root(shape, tests)?)?;
        fs::File::create(scratch.path().join("disk"))?.set_len(DISK_BYTES)?;
        let status = Command::new("timeout")
            .args(["--foreground", "--kill-after=5"])
            .arg((BOOT_SECONDS + TEST_SECONDS * tests.len()).to_string())
            .arg(&self.qemu)
            .args(QEMU_ARGS.split_whitespace())
            .args(shape.qemu_args())
            .args(["-append", &format!("{KERNEL_ARGS} {}", shape.kernel_args()), "-kernel"])
            .arg(&kernel.image)
            .current_dir(&scratch)
            .stdin(Stdio::null())
            .status()
            .context("cannot start QEMU")?;

        let port = |name| {
            String::from_utf8_lossy(&fs::read(scratch.path().join(name)).unwrap_or_default())
                .into_owned()
        };
        let (name, release, time) = (shape.name, &kernel.release, start.elapsed());
        print!("{name} on {release}: done in {time:.0?}\n{}", port("output"));
        let passed: Vec<_> = port("verdicts").lines().map(|verdict| verdict == "pass").collect();
        ensure!(
            status.success() && passed.len() == tests.len(),
            "the guest stopped after {} of {} tests ({status}; 124 is a timeout). Its console:\n{}",
            passed.len(),
            tests.len(),
            port("console"),
        );
        Ok(passed)
    }

    fn root(&self, shape: &Shape, tests: &[&Test]) -> Result<Vec<u8>> {
        let mut root = Archive::default();
        for folder in ["/bin", "/dev", "/proc", "/sys", "/tmp"] {
            root.add_folder(folder.as_ref());
        }
        root.add_program("/busybox/busybox".as_ref(), &self.busybox)?;
        for program in &self.programs {
            root.add_program(&within("/usr/bin", program), program)?;
        }

        let mut init = include_str!("init.sh").to_owned();
        for cpu in shape.late_cpus() {
            init += &format!("echo 1 >/sys/devices/system/cpu/cpu{cpu}/online\n");
        }
        for same_program in tests.chunk_by(|a, b| a.program == b.program) {
            let path = within("/tests", &same_program[0].program);
            root.add_program(&path, &same_program[0].program)?;
            for test in same_program {
                init +=
                    &format!("run {TEST_SECONDS} '{}' '{}' '{test}'\n", path.display(), test.name);
            }
        }
        root.add_script("/init".as_ref(), &init);
        Ok(root.finish())
    }
}

fn within(folder: &str, program: &Path) -> PathBuf {
    Path::new(folder).join(program.file_name().unwrap_or_default())
}
