//! Sizes and options as text.

use numapool_placement::{HugePages, Placement, Size};

#[test]
fn sizes_are_binary_in_every_spelling() {
    for text in ["8GB", "8 gib", "8G", " 8Gi\r\n", "8192m", "8589934592", "8.0\tGiB"] {
        assert_eq!(text.parse(), Ok(Size(8 << 30)), "{text}");
    }
    assert_eq!("1.5k".parse(), Ok(Size(1536)));
    for text in ["", "G", ".", "-1", "1.2.3G", "8.192", "1,5G", "8 GBs", "16E", "8é", "8 ib"] {
        assert!(text.parse::<Size>().is_err(), "{text}");
    }
}

#[test]
fn sizes_are_shown_rounded_or_exactly() {
    let shown = [0, 1023, 1536 << 20, 1 << 30].map(|bytes| Size(bytes).to_string());
    assert_eq!(shown, ["0 B", "1023 B", "1.5 GiB", "1 GiB"]);
    for size in [0, 1025, 1536 << 20, u64::MAX].map(Size) {
        assert_eq!(format!("{size:#}").parse(), Ok(size));
    }
}

#[test]
fn options_read_back_as_they_are_shown() {
    for name in ["auto", "off", "transparent", "64KiB", "2MiB", "1GiB"] {
        assert_eq!(name.to_uppercase().parse::<HugePages>().unwrap().to_string(), name);
    }
    for name in ["auto", "strict", "interleave", "first-touch"] {
        assert_eq!(name.to_uppercase().parse::<Placement>().unwrap().to_string(), name);
    }
    assert!(["3MiB", "2", "0", "on"].iter().all(|text| text.parse::<HugePages>().is_err()));
    assert!("local".parse::<Placement>().is_err());
}

#[cfg(feature = "serde")]
#[test]
fn options_are_strings_and_ids_are_numbers_in_json() {
    use serde_json::{from_value, json, to_value};

    assert_eq!(from_value::<HugePages>(json!("2 mb")).unwrap(), HugePages::Explicit(2 << 20));
    assert_eq!(from_value::<Size>(json!(8192)).unwrap(), Size(8192));
    let request = numapool_placement::Request::new().size(1 << 20).placement(Placement::FirstTouch);
    let memory = request.acquire(&numapool_topology::Topology::detect().unwrap()).unwrap();
    let report = to_value(memory.report()).unwrap();
    assert_eq!((&report["placement"], &report["frames"]), (&json!("first-touch"), &json!(128)));
    assert_eq!(report["regions"][0]["rank"], 0);
    assert!(to_value(memory.audit().unwrap()).unwrap()["regions"][0]["nodes"][0].is_u64());
}
