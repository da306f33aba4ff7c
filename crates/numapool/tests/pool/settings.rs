//! Settings by method, by name and from TOML.

use std::time::Duration;

use numapool::{Builder, ErrorKind, NodeId, Pool};

use crate::support::*;

#[test]
fn bad_settings_are_refused_with_their_cause() {
    let cases = [
        (small(15), "16"),
        (small(16).page_size(1000), "power of two"),
        (small(16).page_size(256), "512"),
        (small(16).page_size(4 << 20), "power of two"),
        (small(16).size(u64::MAX), "frames"),
        (small(16).partitions(0), "partition"),
        (small(16).partitions(17), "partition"),
        (small(16).nodes([NodeId::new(999)]), "999"),
        (small(16).writer_delay(Duration::ZERO), "delay"),
        (small(16).writer_multiplier(f64::NAN), "multiplier"),
        (small(16).balance_period(Duration::ZERO), "period"),
    ];
    for (builder, cause) in cases {
        let error = builder.build().unwrap_err();
        assert!(
            error.kind() == ErrorKind::Config && error.to_string().contains(cause),
            "{error:?}"
        );
    }
}

#[test]
fn a_pool_larger_than_the_machine_is_an_error() {
    assert_eq!(kind(Pool::builder().size(1 << 50).page_size(2 << 20).build()), ErrorKind::Memory);
}

#[test]
fn named_settings_reach_the_pool() {
    let named = [
        ("Pool_Size", "1 mb"),
        ("page-size", "4k"),
        ("partitions", "8"),
        ("balance", "Local"),
        ("replacement", "clock"),
        ("io-engine", "inline"),
    ];
    let builder = named
        .into_iter()
        .try_fold(Pool::builder(), |builder, (name, value)| builder.set(name, value));
    let stats = builder.unwrap().build().unwrap().stats();
    assert_eq!((stats.frames, stats.page_size, stats.partitions.len()), (256, 4096, 8));
    assert_eq!([stats.balance, stats.replacement, stats.io_engine], ["local", "clock", "inline"]);
}

#[test]
fn a_bad_name_or_value_is_told_with_what_is_accepted() {
    let unknown = Pool::builder().set("pool-sise", "1G").unwrap_err().to_string();
    assert!(unknown.contains("pool-sise") && unknown.contains("pool-size"));
    for setting in Builder::settings() {
        for value in ["", "-1", "wrong"] {
            let error = Pool::builder().set(setting.name(), value).unwrap_err().to_string();
            assert!(error.contains(setting.name()) && error.contains(setting.accepts()), "{error}");
        }
    }
}

#[test]
fn a_stated_default_changes_nothing() {
    let described = ["max-size", "partitions", "nodes", "node-sizes"];
    for setting in Builder::settings().iter().filter(|setting| !described.contains(&setting.name()))
    {
        let builder = Pool::builder().set(setting.name(), setting.default_value()).unwrap();
        let sized = |builder: Builder| format!("{:?}", builder.size(128 << 20));
        assert_eq!(sized(builder), sized(Pool::builder()), "{}", setting.name());
    }
}

#[cfg(feature = "toml")]
mod toml {
    use super::*;

    const CLEAN: &str = "# a pool\nnode_sizes = { 0 = '1MiB', 1 = 2_097_152 }\nwriter = false\nwriter-multiplier = 1.5\n";

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let expected =
            Pool::builder().node_sizes([(NodeId::new(0), 1 << 20), (NodeId::new(1), 2 << 20)]);
        let expected = format!("{:?}", expected.writer(false).writer_multiplier(1.5));
        let utf16 = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let latin1 = [b"# caf\xe9\n", CLEAN.as_bytes()].concat();
        let windows = format!("\u{feff}{}", CLEAN.replace('\n', "\r\n"));
        let file = tempfile::NamedTempFile::new().unwrap();
        let pasted = CLEAN.replace(' ', "\u{a0}");
        for bytes in [CLEAN.into(), pasted.into(), windows.into_bytes(), utf16, latin1] {
            std::fs::write(&file, bytes).unwrap();
            assert_eq!(format!("{:?}", Pool::builder().config_file(&file).unwrap()), expected);
        }
    }

    #[test]
    fn false_turns_huge_pages_off_as_it_does_a_switch() {
        let [written, meant] = [
            Pool::builder().toml("huge-pages = false").unwrap(),
            Pool::builder().huge_pages(numapool::HugePages::Off),
        ];
        assert_eq!(format!("{written:?}"), format!("{meant:?}"));
    }

    #[test]
    fn an_error_names_its_line() {
        let cases = [
            ("writer = true\nsise = 1", "line 2: there is no setting \"sise\""),
            ("\n\nbalance = 'fast'", "line 3: balance cannot be \"fast\""),
            ("size = '1G'\npool_size = '2G'", "line 2: pool-size is set twice"),
            ("writer = true\npool-size = 8GiB", "line 2: pool-size: "),
        ];
        for (text, start) in cases {
            let error = Pool::builder().toml(text).unwrap_err().to_string();
            assert!(error.starts_with(start), "{error}");
        }
        assert_eq!(kind(Pool::builder().config_file("/dev/zero")), ErrorKind::Limit);
    }
}
