//! What needs a process of its own: being killed, forking, and running into the limits of one.

use std::io::{BufRead, BufReader};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use numapool::store::MemoryStore;
use numapool::{ErrorKind, FileOptions, IoEngine, PageFile, Pool};

/// One page of the kernel's cache, which a kill cannot tear.
const PAGE: usize = 4096;
const PAGES: u64 = 300;

/// An engine and whether to use direct I/O. Only direct files send their writes through the engine.
const WAYS: [(IoEngine, bool); 3] =
    [(IoEngine::Auto, false), (IoEngine::Auto, true), (IoEngine::Threads, true)];

/// Runs the calling test again in a child, where [`task`] gives these arguments.
fn child(way: usize, path: &Path) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([std::thread::current().name().unwrap(), "--exact", "--nocapture", "--quiet"]);
    command.env("CHILD_WAY", way.to_string()).env("CHILD_PATH", path);
    command
}

#[track_caller]
fn run_child(way: usize, path: &Path) {
    let output = child(way, path).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

fn task() -> Option<(usize, PathBuf)> {
    Some((
        std::env::var("CHILD_WAY").ok()?.parse().unwrap(),
        std::env::var_os("CHILD_PATH")?.into(),
    ))
}

fn pool(way: usize) -> Pool {
    let builder = Pool::builder().size(128 * PAGE as u64).page_size(PAGE).io_engine(WAYS[way].0);
    builder.writer_delay(Duration::from_millis(1)).build().unwrap()
}

fn open(pool: &Pool, way: usize, path: &Path) -> numapool::Result<PageFile> {
    let options = FileOptions::new().checksums(true);
    match pool.open_with(path, &options.clone().direct(WAYS[way].1)) {
        Err(error) if error.to_string().contains("refuses direct I/O") => {
            pool.open_with(path, &options)
        }
        outcome => outcome,
    }
}

fn blank_file() -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    file.as_file().set_len(PAGES * PAGE as u64).unwrap();
    file
}

fn round_of(file: &PageFile, page: u64) -> u64 {
    u64::from_le_bytes(file.read(page).unwrap().as_chunks().0[0])
}

fn write_round(file: &PageFile, pages: impl Iterator<Item = u64>, round: u64) {
    pages.for_each(|page| file.write(page).unwrap().as_chunks_mut().0.fill(round.to_le_bytes()));
}

fn set_limit(resource: libc::__rlimit_resource_t, soft: u64) {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls get a valid `rlimit`.
    unsafe {
        assert_eq!(libc::getrlimit(resource, &mut limit), 0);
        limit.rlim_cur = soft.min(limit.rlim_max);
        assert_eq!(libc::setrlimit(resource, &limit), 0);
    }
}

#[test]
fn a_killed_process_loses_nothing_that_a_checkpoint_promised() {
    if let Some((way, path)) = task() {
        let pool = pool(way);
        let file = open(&pool, way, &path).unwrap();
        let last = (0..PAGES).map(|page| round_of(&file, page)).max().unwrap();
        for round in last + 1..last + 10_000 {
            std::thread::scope(|scope| {
                scope.spawn(|| write_round(&file, (0..PAGES).step_by(2), round));
                write_round(&file, (1..PAGES).rev().step_by(2), round);
            });
            pool.checkpoint().unwrap();
            println!("promised {round}");
        }
        return;
    }
    let (scratch, mut random) = (blank_file(), fastrand::Rng::with_seed(4));
    for way in (0..WAYS.len()).cycle().take(12) {
        let mut victim = child(way, scratch.path()).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(victim.stdout.take().unwrap()).lines().map_while(Result::ok);
        let mut promises =
            lines.filter_map(|line| line.strip_prefix("promised ")?.parse::<u64>().ok());
        let first = promises.next().expect("the child makes a checkpoint");
        let second_process =
            open(&pool(0), 0, scratch.path()).map(drop).map_err(|error| error.kind());
        std::thread::sleep(Duration::from_micros(random.u64(..60_000)));
        victim.kill().unwrap();
        victim.wait().unwrap();
        assert_eq!(second_process, Err(ErrorKind::Locked));

        let promised = promises.last().unwrap_or(first);
        // The kernel lets go of a dead process's ring, and so of its files, a moment later.
        let reopen = |_| {
            open(&pool(0), 0, scratch.path())
                .inspect_err(|_| std::thread::sleep(Duration::from_millis(10)))
                .ok()
        };
        let file = (0..3000).find_map(reopen).expect("the lock ends with its process");
        (0..PAGES).for_each(|page| {
            assert!(round_of(&file, page) >= promised, "page {page}, {:?}", WAYS[way])
        });
    }
}

#[test]
fn writes_that_the_kernel_refuses_are_made_once_it_takes_them() {
    if let Some((way, path)) = task() {
        // SAFETY: ignoring a signal installs no handler.
        unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
        let pool = pool(way);
        let file = open(&pool, way, &path).unwrap();
        set_limit(libc::RLIMIT_FSIZE, 150 * PAGE as u64);
        write_round(&file, (0..PAGES).step_by(3), 7);
        let error = pool.checkpoint().unwrap_err();
        assert_eq!(
            (error.page(), error.io_error().unwrap().raw_os_error()),
            (Some(150), Some(libc::EFBIG))
        );
        set_limit(libc::RLIMIT_FSIZE, u64::MAX);
        pool.checkpoint().unwrap();
        return file.abandon().unwrap();
    }
    for way in 0..WAYS.len() {
        let scratch = blank_file();
        run_child(way, scratch.path());
        let file = open(&pool(0), 0, scratch.path()).unwrap();
        (0..PAGES).step_by(3).for_each(|page| assert_eq!(round_of(&file, page), 7));
    }
}

#[test]
fn files_without_a_handle_take_no_descriptors() {
    if let Some((way, dir)) = task() {
        let pool = pool(way);
        set_limit(libc::RLIMIT_NOFILE, 24);
        for round in 1..=60 {
            let file = pool.create(dir.join(round.to_string())).unwrap();
            write_round(&file, file.extend(1).into_iter(), round);
        }
        let opened: Vec<_> = (1..=60).map(|round| pool.open(dir.join(round.to_string()))).collect();
        let error = opened.last().unwrap().as_ref().unwrap_err();
        assert_eq!(error.io_error().unwrap().raw_os_error(), Some(libc::EMFILE));
        assert_eq!(round_of(opened[0].as_ref().unwrap(), 0), 1);
        return;
    }
    let dir = tempfile::tempdir().unwrap();
    run_child(0, dir.path());
    (1..=60).for_each(|round| {
        assert_eq!(std::fs::read(dir.path().join(round.to_string())).unwrap()[0], round)
    });
}

#[test]
fn a_file_never_gets_a_standard_descriptor() {
    if let Some((way, path)) = task() {
        let pool = pool(way);
        // SAFETY: this child has no further use for them.
        assert_eq!(unsafe { [libc::close(0), libc::close(2)] }, [0, 0]);
        let _files =
            (open(&pool, way, &path).unwrap(), pool.create(path.with_extension("new")).unwrap());
        let is_open = |descriptor| Path::new(&format!("/proc/self/fd/{descriptor}")).is_symlink();
        return assert_eq!([0, 2].map(is_open), [false; 2]);
    }
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("old"), []).unwrap();
    run_child(0, &dir.path().join("old"));
}

#[test]
fn a_drop_that_cannot_save_says_so_on_standard_error() {
    if let Some((way, path)) = task() {
        // SAFETY: ignoring a signal installs no handler.
        unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
        let file = open(Box::leak(Box::new(pool(way))), way, &path).unwrap();
        set_limit(libc::RLIMIT_FSIZE, PAGE as u64);
        return write_round(&file, [0, 9].into_iter(), 7);
    }
    let scratch = blank_file();
    let told = String::from_utf8(child(0, scratch.path()).output().unwrap().stderr).unwrap();
    assert!(told.contains("not saved") && told.contains("page 9"), "{told}");
    assert_eq!(std::fs::read(scratch.path()).unwrap()[0], 7);
}

#[test]
fn frames_are_in_a_core_dump_only_on_request() {
    let is_dumped = |builder: numapool::Builder| {
        let pool = builder.size(1 << 20).build().unwrap();
        let file = pool.attach("memory", MemoryStore::with_size(1 << 20)).unwrap();
        let address = file.read(0).unwrap().as_ptr().addr();
        let holds_it = |line: &str| {
            let (start, end) = line.split_once(' ')?.0.split_once('-')?;
            let [start, end] = [start, end].map(|hex| usize::from_str_radix(hex, 16).ok());
            Some((start?..end?).contains(&address))
        };
        let maps = std::fs::read_to_string("/proc/self/smaps").unwrap();
        let mut lines = maps.lines().skip_while(|line| holds_it(line) != Some(true));
        !lines.find(|line| line.starts_with("VmFlags")).unwrap().contains(" dd")
    };
    assert_eq!([Pool::builder(), Pool::builder().core_dump(true)].map(is_dumped), [false, true]);
}

#[test]
fn growth_is_as_strict_about_transparent_pages_as_the_start() {
    if task().is_none() {
        return run_child(0, Path::new(""));
    }
    let builder = Pool::builder().size(4 << 20).max_size(16 << 20);
    let builder = builder.huge_pages(numapool::HugePages::Transparent);
    let strict = builder.clone().placement(numapool::Placement::Strict);
    let Ok(pool) = strict.clone().build() else {
        return eprintln!("skipped: this machine cannot give a strict pool transparent huge pages");
    };
    let lenient = builder.build().unwrap();
    // SAFETY: it takes no pointer.
    assert_eq!(unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, 1usize, 0usize, 0usize, 0usize) }, 0);
    for error in [strict.build().unwrap_err(), pool.resize(16 << 20).unwrap_err()] {
        assert_eq!(error.kind(), ErrorKind::Memory);
        assert!(error.to_string().contains("transparent huge pages are off"), "{error}");
    }
    assert_eq!(pool.size(), 4 << 20);
    pool.resize(2 << 20).and(lenient.resize(16 << 20)).unwrap();
}

#[test]
fn statistics_tell_of_huge_pages_after_growth_where_that_takes_an_audit() {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
    if task().is_none() {
        return run_child(0, Path::new(""));
    }
    // As before Linux 6.7, which cannot be asked about the huge pages of one range.
    let calls = [(libc::SYS_ioctl, Vec::new())].into();
    let (refusal, arch) = (SeccompAction::Errno(libc::ENOTTY as u32), std::env::consts::ARCH);
    let filter = SeccompFilter::new(calls, SeccompAction::Allow, refusal, arch.try_into().unwrap());
    seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();

    let pool = Pool::builder().size(4 << 20).max_size(16 << 20);
    let pool = pool.huge_pages(numapool::HugePages::Transparent).build().unwrap();
    // The second changes nothing.
    for _ in 0..2 {
        pool.resize(16 << 20).unwrap();
        assert!(pool.stats().nodes.iter().all(|node| node.huge_bytes.is_some()));
    }
}

/// Runs `work` in each of `children` forked children, and requires that all end well.
fn fork(children: usize, work: impl Fn(usize)) {
    let start = |index| {
        // SAFETY: the process's other threads only sleep, and the C library readies `malloc`.
        let pid = unsafe { libc::fork() };
        if pid == 0 {
            // SAFETY: it takes no pointer, and turns a hang into a failure.
            unsafe { libc::alarm(60) };
            let failed = catch_unwind(AssertUnwindSafe(|| work(index))).is_err();
            // SAFETY: it ends the child without running the parent's destructors.
            unsafe { libc::_exit(failed.into()) }
        }
        assert!(pid > 0);
        pid
    };
    let wait = |pid| {
        let mut status = 0;
        // SAFETY: `status` is valid for a write.
        assert_eq!(unsafe { libc::waitpid(pid, &mut status, 0) }, pid);
        status
    };
    let pids: Vec<_> = (0..children).map(start).collect();
    assert_eq!(pids.into_iter().map(wait).collect::<Vec<_>>(), vec![0; children]);
}

#[test]
fn a_forked_child_may_build_a_pool_of_its_own() {
    if task().is_none() {
        return run_child(0, Path::new(""));
    }
    let with_file = |builder: numapool::Builder| {
        let pool = builder.size(1 << 20).io_engine(IoEngine::Inline).build().unwrap();
        pool.attach("memory", MemoryStore::with_size(1 << 20)).unwrap()
    };
    let asleep = Pool::builder().writer(false).balance_period(Duration::from_secs(600));
    let parents = with_file(asleep);
    assert_eq!(round_of(&parents, 0), 0);
    std::thread::sleep(Duration::from_millis(100));
    fork(64, |index| {
        // Where a sleeper is listed depends on its address.
        (0..index * 16).for_each(|size| std::mem::forget(vec![1_u8; size % 16 * 16]));
        let own = with_file(Pool::builder().writer(false).balance_period(Duration::from_millis(5)));
        std::thread::scope(|scope| drop(scope.spawn(|| write_round(&own, 0..1, 7))));
        // This thread's first call is a hit, which starts from the worker that it used last.
        assert_eq!(round_of(&own, 0), 7);
        std::thread::sleep(Duration::from_millis(50));
    });
}

#[test]
fn a_forked_child_is_refused_its_parents_pool_and_may_drop_it() {
    let Some((way, path)) = task() else { return run_child(0, blank_file().path()) };
    let pool = pool(way);
    let file = open(&pool, way, &path).unwrap();
    write_round(&file, 0..1, 7);
    let inherited = std::cell::Cell::new(Some((pool, file)));
    fork(1, |_| {
        let (pool, file) = inherited.take().unwrap();
        let outcomes = [
            file.extend(1).map(drop),
            file.truncate(0),
            file.read(0).map(drop),
            file.checkpoint(),
            pool.open(&path).map(drop),
            pool.close(),
        ];
        assert!(
            outcomes
                .iter()
                .all(|outcome| outcome.as_ref().unwrap_err().kind() == ErrorKind::Closed)
        );
    });
    inherited.take().unwrap().0.close().unwrap();
    assert_eq!(std::fs::metadata(&path).unwrap().len(), PAGES * PAGE as u64);
}

#[test]
fn a_forked_child_finds_its_parents_pool_empty() {
    if task().is_none() {
        return run_child(0, Path::new(""));
    }
    let pool = pool(0);
    let file = pool.attach("memory", MemoryStore::with_size(1 << 20)).unwrap();
    let fillable = pool.create_fillable("fillable").unwrap();
    write_round(&file, 0..1, 7);
    fork(1, |_| {
        pool.set_estimate(true);
        pool.set_balance(numapool::Policy::Local);
        pool.step_balancer();
        pool.reset_counters();
        assert_eq!(pool.counters(), numapool::Counters::default());
        assert!(pool.stats().files.is_empty() && pool.stats().to_string().contains("0 frames"));
        assert!(file.resident_pages().is_empty());
        assert_eq!([file.node_of(0), fillable.node_of(0)], [None; 2]);
        let outcomes = [pool.set_weights(0, &[1; 4]), pool.audit().map(drop)];
        assert_eq!(outcomes.map(|outcome| outcome.unwrap_err().kind()), [ErrorKind::Closed; 2]);
    });
    assert_eq!(file.resident_pages(), [0]);
}
