//! The shared library, in the stock shell and in Debian's Python.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use crate::ledger;
use crate::support::{Scratch, command, one, succeed};

/// Cargo builds it beside the tests. SQLite adds the `.so`.
fn library() -> PathBuf {
    env::current_exe().unwrap().with_file_name("libnumapool_sqlite")
}

fn shell(lines: &[&str]) -> Command {
    let mut shell = command("sqlite3");
    shell.args(["-init", "/dev/null", "-batch", "-bail", ":memory:"]);
    shell.arg(format!(".load {}", library().display())).args(lines);
    shell
}

#[test]
fn the_shell_loads_it_and_opens_a_database() {
    let file = Scratch::new();
    ledger::create(&file.stock(), 4096, "wal");
    let printed = succeed(
        shell(&[
            &format!(".load {}", library().display()),
            "SELECT value FROM numapool_stats WHERE name = 'frames'",
            &format!(".open file:{}?vfs=numapool", file.path.display()),
            ".vfsname",
            &ledger::commit_sql(),
            "VACUUM; PRAGMA integrity_check",
            "SELECT value FROM numapool_stats WHERE name = 'size'",
            "SELECT resident > 50 FROM numapool_files",
        ])
        .env("NUMAPOOL_SIZE", "3 MiB"),
    );
    assert_eq!(printed, "0\nnumapool/unix\nok\n3145728\n1\n");
    assert_eq!(ledger::audit(&file.stock()), 1);
}

#[test]
fn a_second_entry_point_makes_it_the_default() {
    let file = Scratch::new();
    let open = format!(".open {}", file.path.display());
    let load = format!(".load {} numapool_default", library().display());
    let printed = succeed(&mut shell(&[&open, ".vfsname", &load, &open, ".vfsname"]));
    assert_eq!(printed, "unix\nnumapool/unix\n");
}

isolated! {
    fn a_rust_program_makes_it_the_default() {
        let file = Scratch::new();
        numapool_sqlite::register_as_default().unwrap();
        ledger::create(&rusqlite::Connection::open(&file.path).unwrap(), 4096, "delete");
        assert!(one::<u64>(&file.stock(), "SELECT resident FROM numapool_files") > 50);
    }
}

/// Cargo builds it with the tests, unless they are chosen by `--test`.
fn preloaded(program: &str) -> Command {
    let library = library().parent().unwrap().with_file_name("examples/libnumapool_preload.so");
    assert!(library.exists(), "run `cargo build -p numapool-sqlite --examples` first");
    let mut program = command(program);
    program.env("LD_PRELOAD", library);
    program
}

#[test]
fn preloading_puts_unchanged_programs_on_the_pool() {
    const SQL: &str = "SELECT count(*), (SELECT resident > 0 FROM numapool_files) FROM ledger";
    let file = Scratch::new();
    ledger::create(&file.stock(), 4096, "wal");
    let mut shell = preloaded("sqlite3");
    assert_eq!(succeed(shell.args(["-init", "/dev/null"]).arg(&file.path).arg(SQL)), "240|1\n");
    let script = "import sqlite3, sys; print(*sqlite3.connect(sys.argv[1]).execute(sys.argv[2]))";
    let mut python = preloaded("/usr/bin/python3");
    assert_eq!(succeed(python.args(["-c", script]).arg(&file.path).arg(SQL)), "(240, 1)\n");
}

#[test]
fn preloading_with_a_bad_variable_says_so_and_leaves_the_stock_vfs() {
    let file = Scratch::new();
    let mut shell = preloaded("sqlite3");
    shell.args(["-init", "/dev/null"]).arg(&file.path).args(["VACUUM", ".vfsname"]);
    let output = shell.env("NUMAPOOL_SIZE", "big").output().unwrap();
    assert_eq!(output.stdout, b"unix\n");
    assert!(String::from_utf8_lossy(&output.stderr).contains("NUMAPOOL_SIZE"));
}

#[test]
fn preloading_fails_no_open_that_the_stock_vfs_allows() {
    let script = "import sqlite3, sys
open = lambda: sqlite3.connect(f'file:{sys.argv[1]}?cache=shared&pooling=true', uri=True)
first = open()
first.executescript('PRAGMA mmap_size = 0; BEGIN; CREATE TABLE t(x)')
print(bool(open()))";
    for nodes in ["", "77"] {
        let (file, mut python) = (Scratch::new(), preloaded("/usr/bin/python3"));
        let output = python
            .args(["-c", script])
            .arg(&file.path)
            .env("NUMAPOOL_NODES", nodes)
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert_eq!(
            (&*output.stdout, said.matches("77").count()),
            (&b"True\n"[..], nodes.len() / 2),
            "{said}"
        );
    }
}

#[test]
fn a_bad_variable_fails_the_load_by_name() {
    let output = shell(&[]).env("NUMAPOOL_SIZE", "big").output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1));
    assert!(said.contains("NUMAPOOL_SIZE: pool-size cannot be \"big\": it takes a size"), "{said}");
}

#[test]
fn a_bad_parameter_is_in_the_error_log() {
    let file = Scratch::new();
    let attach = format!("ATTACH 'file:{}?vfs=numapool&pool_size=big' AS a", file.path.display());
    let output = shell(&[".log stderr", &attach]).output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(said.contains("(14) numapool: pool_size: pool-size cannot be \"big\""), "{said}");
}

#[test]
fn it_links_no_sqlite_of_its_own() {
    let mut symbols = Command::new("readelf");
    let listed = succeed(
        symbols.args(["-W", "--dynamic", "--dyn-syms"]).arg(library().with_extension("so")),
    );
    let mentions: Vec<_> =
        listed.split_whitespace().filter(|word| word.contains("sqlite3")).collect();
    assert_eq!(mentions, ["sqlite3_numapoolsqlite_init"]);
}

#[test]
fn python_uses_it_from_threads_and_forked_children() {
    let file = Scratch::new();
    let mut python = command("/usr/bin/python3");
    python.args(["-c", include_str!("client.py")]).arg(library()).arg(&file.path);
    assert_eq!(succeed(&mut python), "done\n");
}
