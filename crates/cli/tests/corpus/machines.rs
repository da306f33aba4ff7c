//! `topology` and `plan` on captures and pastes of real machines.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::support::{Run, numapool};

const HUGE_PAGE: u64 = 2 << 20;

/// Each machine's flag, its path and its answers.
fn machines() -> Vec<(&'static str, PathBuf, Value)> {
    let data = PathBuf::from(std::env::var_os("NUMAPOOL_CORPUS").expect("NUMAPOOL_CORPUS is set"));
    let list = |folder| fs::read_dir(data.join(folder)).unwrap().map(|entry| entry.unwrap().path());
    let answers = |path| serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    let mut found = Vec::new();
    for root in list("topologies").filter(|path| path.is_dir()) {
        found.push(("--sysroot", root.clone(), answers(root.join("expected.json"))));
    }
    let captures = found.len();
    for paste in list("numactl").filter(|path| path.extension().is_some_and(|e| e == "txt")) {
        found.push(("--numactl", paste.clone(), answers(paste.with_extension("json"))));
    }
    assert!(0 < captures && captures < found.len(), "{data:?} lacks captures or pastes");
    found
}

fn rows(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

#[test]
#[ignore = "needs outside data: cargo xtask corpus"]
fn topology_gives_the_answers() {
    for (flag, path, expected) in machines() {
        let found = numapool("topology --json").flag(flag, &path).exits(0).json();
        assert_eq!(found["nodes"], expected["nodes"], "{path:?}");
        let text = numapool("topology").flag(flag, &path).exits(0).stdout;
        assert!(text.lines().count() > rows(&expected["nodes"]).len(), "{path:?}: {text}");
    }
}

#[test]
#[ignore = "needs outside data: cargo xtask corpus"]
fn plan_spreads_every_frame_over_the_right_nodes() {
    const FRAMES: u64 = 20_011;
    let words = format!("plan --pool-size {}", FRAMES * 8192 + 77);
    for (flag, path, expected) in machines() {
        println!("{path:?}");
        numapool(&words).flag(flag, &path).exits(0);
        let plan = numapool(&words).arg("--json").flag(flag, &path).exits(0).json();
        let (nodes, partitions) = (rows(&plan["nodes"]), rows(&plan["partitions"]));
        check_nodes(nodes, &expected);

        let end = partitions.iter().fold(0, |next, partition| {
            assert_eq!(partition["first_frame"], next);
            next + number(&partition["frames"])
        });
        assert_eq!((end, number(&plan["frames"])), (FRAMES, FRAMES));
        assert_eq!(partitions.len(), nodes.len() * 4usize.div_ceil(nodes.len()));

        for node in nodes {
            let own = partitions.iter().filter(|partition| partition["node"] == node["id"]);
            let frames: u64 = own.map(|partition| number(&partition["frames"])).sum();
            assert!(frames.abs_diff(FRAMES / nodes.len() as u64) <= 1, "{node}");
            let bytes = number(&node["bytes"]);
            assert!((frames * 8192 + 1..frames * 8192 * 21 / 20).contains(&bytes), "{node}");
            match plan["huge_page_size"].as_u64() {
                Some(size) => assert_eq!(node["huge_pages"], bytes.div_ceil(size), "{node}"),
                None => assert!(node["huge_pages"] == 0 && offers_only_larger(&expected), "{node}"),
            }
        }
    }
}

/// The nodes are those that have CPUs and allowed memory, where CPUs have any such.
fn check_nodes(planned: &[Value], expected: &Value) {
    let allowed = expected["allowed"]["nodes"].as_array();
    let may_use = |node: &&Value| {
        node["memory_bytes"] != 0 && allowed.is_none_or(|allowed| allowed.contains(&node["id"]))
    };
    let candidates: Vec<_> = rows(&expected["nodes"]).iter().filter(may_use).collect();
    let with_cpus = candidates.iter().filter(|node| !rows(&node["cpus"]).is_empty());
    let with_cpus: Vec<_> = with_cpus.map(|node| &node["id"]).collect();
    let ids: Vec<_> = planned.iter().map(|node| &node["id"]).collect();
    if with_cpus.is_empty() {
        assert!(ids.iter().all(|&id| candidates.iter().any(|node| node["id"] == *id)), "{ids:?}");
    } else {
        assert_eq!(ids, with_cpus);
    }
}

fn offers_only_larger(expected: &Value) -> bool {
    let sizes = expected["nodes"][0]["huge_pages"].as_object().unwrap();
    !sizes.is_empty() && sizes.keys().all(|size| size.parse::<u64>().unwrap() > HUGE_PAGE)
}
