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

/// What the shell prints, with its log, when it opens a database with these settings and runs `lines`.
fn opened_with(variable: [&str; 2], parameters: &str, lines: &[&str]) -> String {
    let file = Scratch::new();
    ledger::create(&file.stock(), 4096, "wal");
    let open = format!(".open 'file:{}?vfs=numapool&{parameters}'", file.path.display());
    let mut shell = shell(&[".log stderr", &open]);
    let output = shell.args(lines).env(variable[0], variable[1]).env("DB", &file.path).output();
    output.map(|it| String::from_utf8([it.stdout, it.stderr].concat()).unwrap()).unwrap()
}

#[test]
fn mapped_writers_is_read_like_any_switch() {
    let lines = [
        "SELECT * FROM head",
        r#".system sqlite3 $DB "UPDATE head SET commits = 1; PRAGMA wal_checkpoint" >/dev/null"#,
        "SELECT * FROM head",
        "SELECT value FROM numapool_stats WHERE name = 'invalidations'",
    ];
    for (variable, parameter, outcome) in [
        ("", "", "0\n1\n1\n"),
        ("Off", "", "0\n1\n0\n"),
        (" 0 ", "", "0\n1\n0\n"),
        ("no", "mapped_writers=TRUE", "0\n1\n1\n"),
        ("1", " Mapped-Writers = false ", "0\n1\n0\n"),
        ("never", "", "NUMAPOOL_MAPPED_WRITERS takes on or off, not \"never\""),
        ("0", "mapped_writers=none", "mapped_writers takes on or off, not \"none\""),
    ] {
        let said = opened_with(["NUMAPOOL_MAPPED_WRITERS", variable], parameter, &lines);
        assert!(said.contains(outcome), "{variable:?}, {parameter:?}: {said}");
    }
}

#[test]
fn letter_case_and_spaces_change_no_setting() {
    let parameters = " Pool-Size = 2 mib &pool_moves=OFF&pool_replacement= Clock&pool_huge_pages=Off \
        &pool_placement=AUTO&pool_balance=Local&pool_partitions= 2&pool_page_size=4 kib";
    let lines = [
        "PRAGMA numapool_size; PRAGMA numapool_estimate = ' On '",
        "ATTACH 'file:' || (SELECT file FROM pragma_database_list) || '?pool_size=2MiB' AS again",
    ];
    assert_eq!(opened_with(["NUMAPOOL_MAX_SIZE", " 4 MIB "], parameters, &lines), "2097152\n1\n");
}

#[test]
fn a_misspelt_variable_is_in_the_error_log() {
    for name in ["NUMAPOOL_POOL_SIZE", "numapool_size"] {
        let said = opened_with([name, "1MiB"], "", &["PRAGMA numapool_size"]);
        let start = format!("134217728\n(28) numapool: the VFS ignores {name}; it reads");
        assert!(said.starts_with(&start) && said.ends_with("MAPPED_WRITERS\n"), "{said}");
    }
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
