//! What all commands share.

use crate::support::{Run, numapool};

#[test]
fn it_tells_its_version() {
    let expected = format!("numapool {}\n", env!("CARGO_PKG_VERSION"));
    assert_eq!(numapool("--version").exits(0).stdout, expected);
}

#[test]
fn wrong_usage_is_status_2_and_plain_text() {
    assert!(numapool("").exits(2).stderr.contains("Usage"));
    let printed = numapool("verify --page-size").args(["\x1b[2J\x07", "file"]).exits(2);
    assert!(printed.stdout.is_empty());
    assert!(printed.stderr.contains("power of two"), "{printed:?}");
    assert!(!printed.stderr.contains(['\x1b', '\x07']), "{printed:?}");
}
