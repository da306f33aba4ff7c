//! What happens when the kernel says no, and across a fork.
//!
//! Each test runs in a process of its own, since neither a seccomp filter nor a fork may touch others.
#![cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsRawFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{env, thread};

use numapool_fs::{EngineChoice, FileEngine, FileStore, OpenError, OpenOptions};
use numapool_ids::NodeRank;
use numapool_store::{Engine, Operation, Transfer};
use seccompiler::SeccompCmpOp::{self, Eq, MaskedEq};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule,
};

const CHILD: &str = "NUMAPOOL_TEST_DIRECTORY";
/// Turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(60);

/// Runs the calling test again in a new process, where `test` gets the path for a new file.
fn in_child(test: impl FnOnce(&Path)) {
    if let Some(directory) = env::var_os(CHILD) {
        thread::spawn(|| {
            thread::sleep(PATIENCE);
            std::process::exit(2);
        });
        return test(&Path::new(&directory).join("table.db"));
    }
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", "--nocapture", thread::current().name().unwrap()])
        .env(CHILD, directory.path())
        .output()
        .unwrap();
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    assert!(String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"), "{}", output.status);
}

/// From now on the call fails in every thread, or only if an argument compares so.
fn refuse(call: i64, errno: i32, only_if: Option<(u8, SeccompCmpOp, i32)>) {
    let rule = only_if.map(|(argument, comparison, value)| {
        let condition =
            SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison, value as u64);
        SeccompRule::new(vec![condition.unwrap()]).unwrap()
    });
    let filter = SeccompFilter::new(
        [(call, Vec::from_iter(rule))].into(),
        SeccompAction::Allow,
        SeccompAction::Errno(errno as u32),
        env::consts::ARCH.try_into().unwrap(),
    );
    seccompiler::apply_filter_all_threads(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
}

struct Write(Arc<FileStore>, Vec<u8>, mpsc::Sender<(usize, thread::Thread)>);

impl Transfer for Write {
    fn operation(&mut self) -> Operation<'_> {
        Operation::write(&*self.0, 0, &self.1)
    }

    fn finish(self: Box<Self>, result: io::Result<usize>) {
        self.2.send((result.unwrap(), thread::current())).unwrap();
    }
}

/// Writes through the engine, checks the file, and names the thread that finished the transfer.
fn write(engine: &FileEngine, file: &Arc<FileStore>) -> String {
    let (bytes, (sender, receiver)) = (fastrand::u64(..).to_ne_bytes(), mpsc::channel());
    engine.submit(NodeRank::new(0), Box::new(Write(file.clone(), bytes.into(), sender)));
    let (count, finisher) = receiver.recv().unwrap();
    assert_eq!((count, fs::read(file.path()).unwrap()), (8, bytes.into()));
    finisher.name().unwrap().into()
}

fn create(path: &Path) -> Arc<FileStore> {
    Arc::new(OpenOptions::new().create(path).unwrap())
}

fn engine(choice: EngineChoice) -> io::Result<FileEngine> {
    FileEngine::new(choice, 1, |_| {})
}

#[cfg(feature = "io-uring")]
mod io_uring {
    use std::io::IoSliceMut;
    use std::os::fd::{AsFd, BorrowedFd};

    use numapool_fs::EngineKind;
    use numapool_store::Store;

    use super::*;

    const REFUSAL: &str = "io_uring is unavailable: Operation not permitted (os error 1)";

    fn assert_falls_back(auto: &FileEngine, file: &Arc<FileStore>) {
        assert_eq!([write(auto, file), write(auto, file)], ["numapool-io0"; 2]);
        assert_eq!(auto.kind(), EngineKind::Threads);
        assert_eq!(auto.fallback().unwrap().to_string(), REFUSAL);
        let error = engine(EngineChoice::Uring).unwrap_err();
        assert_eq!((error.kind(), &*error.to_string()), (ErrorKind::PermissionDenied, REFUSAL));
    }

    fn is_allowed() -> bool {
        engine(EngineChoice::Uring).inspect_err(|error| eprintln!("skipped: {error}")).is_ok()
    }

    #[test]
    fn a_refused_set_up_is_known_at_once() {
        in_child(|path| {
            refuse(libc::SYS_io_uring_setup, libc::EPERM, None);
            let auto = engine(EngineChoice::Auto).unwrap();
            assert_eq!(auto.kind(), EngineKind::Threads);
            assert_falls_back(&auto, &create(path));
        });
    }

    #[test]
    fn a_ring_that_may_be_made_but_not_entered_falls_back() {
        in_child(|path| {
            if is_allowed() {
                refuse(libc::SYS_io_uring_enter, libc::EPERM, None);
                assert_falls_back(&engine(EngineChoice::Auto).unwrap(), &create(path));
            }
        });
    }

    #[test]
    fn a_ring_that_is_refused_after_use_falls_back() {
        in_child(|path| {
            if is_allowed() {
                let (auto, file) = (engine(EngineChoice::Auto).unwrap(), create(path));
                assert_eq!(write(&auto, &file), "numapool-ring0");
                refuse(libc::SYS_io_uring_enter, libc::EPERM, None);
                assert_falls_back(&auto, &file);
            }
        });
    }

    /// A store whose reads stay in flight until something is written to its pipe.
    struct Pipe(io::PipeReader);

    impl Store for Pipe {
        fn size(&self) -> io::Result<u64> {
            Ok(1)
        }
        fn set_size(&self, _: u64) -> io::Result<()> {
            Err(ErrorKind::Unsupported.into())
        }
        fn read_at(&self, _: &mut [u8], _: u64) -> io::Result<usize> {
            Err(io::Error::other("the ring should have read it"))
        }
        fn write_at(&self, _: &[u8], _: u64) -> io::Result<usize> {
            Err(ErrorKind::Unsupported.into())
        }
        fn sync(&self) -> io::Result<()> {
            Ok(())
        }
        fn descriptor(&self) -> Option<BorrowedFd<'_>> {
            Some(self.0.as_fd())
        }
    }

    struct ReadByte(Pipe, [u8; 1], mpsc::Sender<u8>);

    impl Transfer for ReadByte {
        fn operation(&mut self) -> Operation<'_> {
            Operation::read(&self.0, 0, vec![IoSliceMut::new(&mut self.1)])
        }

        fn finish(self: Box<Self>, result: io::Result<usize>) {
            result.map(|_| self.2.send(self.1[0])).unwrap().unwrap();
        }
    }

    #[test]
    fn a_read_that_is_in_flight_when_the_ring_is_forbidden_still_ends() {
        in_child(|path| {
            if is_allowed() {
                let (auto, file) = (engine(EngineChoice::Auto).unwrap(), create(path));
                let ((reader, mut writer), (sender, byte)) = (io::pipe().unwrap(), mpsc::channel());
                auto.submit(NodeRank::new(0), Box::new(ReadByte(Pipe(reader), [0], sender)));
                // The kernel takes requests in order, so it has the read once this has ended.
                write(&auto, &file);
                refuse(libc::SYS_io_uring_enter, libc::EPERM, None);
                assert_falls_back(&auto, &file);
                io::Write::write_all(&mut writer, &[7]).unwrap();
                assert_eq!(byte.recv().unwrap(), 7);
            }
        });
    }

    #[test]
    fn an_idle_ring_sleeps_outside_the_kernels_wait_for_io() {
        in_child(|path| {
            if is_allowed() {
                let auto = engine(EngineChoice::Auto).unwrap();
                write(&auto, &create(path));
                let read =
                    |task: &Path, name| fs::read_to_string(task.join(name)).unwrap_or_default();
                let mut tasks =
                    fs::read_dir("/proc/self/task").unwrap().map(|task| task.unwrap().path());
                let ring = tasks.find(|task| read(task, "comm") == "numapool-ring0\n").unwrap();
                let call = || read(&ring, "syscall").split(' ').next()?.parse::<i64>().ok();
                // If it slept in the ring for good, the test would run out of patience.
                while call() != Some(libc::SYS_ppoll) {
                    thread::yield_now();
                }
            }
        });
    }

    #[test]
    fn trying_a_ring_out_does_not_interrupt_the_caller() {
        in_child(|_| {
            if is_allowed() {
                // SAFETY: `event` is valid for a write, and the descriptor is this call's own.
                let woken = unsafe {
                    let mut event = std::mem::zeroed();
                    libc::epoll_wait(libc::epoll_create1(0), &mut event, 1, 300)
                };
                assert_eq!(woken, 0, "{}", io::Error::last_os_error());
            }
        });
    }
}

#[test]
fn the_submitter_does_a_transfer_whose_thread_cannot_start() {
    in_child(|path| {
        refuse(libc::SYS_clone, libc::EAGAIN, None);
        refuse(libc::SYS_clone3, libc::EAGAIN, None);
        let file = create(path);
        for choice in [EngineChoice::Auto, EngineChoice::Threads] {
            let engine = engine(choice).unwrap();
            for _ in 0..100 {
                assert_eq!(write(&engine, &file), thread::current().name().unwrap());
            }
        }
    });
}

#[test]
fn refused_direct_io_is_a_clear_error_and_leaves_things_as_they_were() {
    in_child(|path| {
        let sets_direct = (2, MaskedEq(libc::O_DIRECT as u64), libc::O_DIRECT);
        refuse(libc::SYS_fcntl, libc::EINVAL, Some(sets_direct));
        let direct = OpenOptions::new().direct(4096);
        assert!(matches!(direct.create(path), Err(OpenError::DirectRefused)));
        assert!(!path.exists());

        fs::write(path, "precious").unwrap();
        let error = io::Error::from(direct.open(path).unwrap_err());
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert!(error.to_string().contains("refuses direct I/O"), "{error}");
        assert_eq!(fs::read(OpenOptions::new().open(path).unwrap().path()).unwrap(), b"precious");
    });
}

#[test]
fn a_file_system_without_locks_is_named_as_the_cause() {
    in_child(|path| {
        refuse(libc::SYS_flock, libc::ENOSYS, None);
        let error = OpenOptions::new().create(path).unwrap_err();
        assert!(error.to_string().contains("cannot lock") && !path.exists(), "{error}");
    });
}

#[test]
fn opening_waits_until_a_lease_is_given_up() {
    in_child(|path| {
        fs::write(path, "served").unwrap();
        let served = File::open(path).unwrap();
        // SAFETY: these commands take no pointer.
        let lease = |command, kind: i32| unsafe { libc::fcntl(served.as_raw_fd(), command, kind) };
        // SAFETY: ignoring a signal installs no handler.
        unsafe { libc::signal(libc::SIGIO, libc::SIG_IGN) };
        assert_eq!(lease(libc::F_SETLEASE, libc::F_RDLCK), 0);
        thread::scope(|scope| {
            let opener = scope.spawn(|| OpenOptions::new().open(path));
            while lease(libc::F_GETLEASE, 0) == libc::F_RDLCK {
                thread::yield_now();
            }
            lease(libc::F_SETLEASE, libc::F_UNLCK);
            opener.join().unwrap().unwrap();
        });
    });
}

/// Fails the sync of whichever file is opened after `earlier` others.
fn refuse_sync(path: &Path, earlier: usize) {
    let next: Vec<_> = (0..=earlier).map(|_| File::open(path.parent().unwrap()).unwrap()).collect();
    refuse(libc::SYS_fsync, libc::EIO, Some((0, Eq, next[earlier].as_raw_fd())));
}

const UNSYNCED: &str = "cannot sync the file's directory: Input/output error (os error 5)";

#[test]
fn creating_syncs_the_directory_and_the_file() {
    in_child(|path| {
        for (earlier, message) in [(1, UNSYNCED), (0, "Input/output error (os error 5)")] {
            refuse_sync(path, earlier);
            assert_eq!(OpenOptions::new().create(path).unwrap_err().to_string(), message);
            assert!(!path.exists());
        }
    });
}

#[test]
fn removing_syncs_the_directory_once_the_name_is_gone() {
    in_child(|path| {
        let file = create(path);
        refuse_sync(path, 0);
        assert_eq!(file.remove().unwrap_err().to_string(), UNSYNCED);
        assert!(!path.exists());
    });
}

#[test]
fn a_removal_that_could_not_be_synced_is_not_begun() {
    in_child(|path| {
        let file = create(path);
        refuse(libc::SYS_openat, libc::EMFILE, None);
        assert_eq!(file.remove().unwrap_err().raw_os_error(), Some(libc::EMFILE));
        assert!(path.exists());
    });
}

/// Forks. The child passes `inherited` to `child` and ends; the parent gets it back, with a way to wait.
fn fork<T>(inherited: T, child: impl FnOnce(T)) -> (T, impl FnOnce()) {
    // SAFETY: the process runs this test alone, and the C library's allocator is usable after a fork.
    let pid = unsafe { libc::fork() };
    if pid == 0 {
        let failed = catch_unwind(AssertUnwindSafe(|| child(inherited))).is_err();
        // SAFETY: it only ends the process.
        unsafe { libc::_exit(failed.into()) };
    }
    assert!(pid > 0);
    (inherited, move || {
        let mut status = 0;
        // SAFETY: the pointer is to a live integer.
        assert_eq!(unsafe { libc::waitpid(pid, &raw mut status, 0) }, pid);
        assert_eq!(status, 0);
    })
}

#[test]
fn a_forked_child_does_not_keep_the_lock() {
    in_child(|path| {
        let (mut from_parent, to_child) = io::pipe().unwrap();
        let ((file, to_child), wait) = fork((create(path), to_child), |(_file, to_child)| {
            drop(to_child);
            assert_eq!(from_parent.read(&mut [0]).unwrap(), 0);
        });
        drop(file);
        OpenOptions::new().open(path).unwrap();
        drop(to_child);
        wait();
    });
}

#[test]
fn a_forked_child_may_drop_the_file_and_the_engine_without_harm_to_its_parent() {
    in_child(|path| {
        for choice in [EngineChoice::Auto, EngineChoice::Threads] {
            let (engine, file) = (engine(choice).unwrap(), create(path));
            write(&engine, &file);
            // The transfer's own reference would keep the child from dropping the store.
            while Arc::strong_count(&file) > 1 {
                thread::yield_now();
            }
            let ((engine, file), wait) = fork((engine, file), drop);
            wait();
            assert!(matches!(OpenOptions::new().open(path), Err(OpenError::Locked)));
            write(&engine, &file);
            file.remove().unwrap();
        }
    });
}
