//! Pastes of `numactl --hardware`: made up, mangled as mail mangles them, and damaged.

use fastrand::Rng;
use numapool_topology::{Error, Topology};

const CLEAN: &str = "available: 2 nodes (0,8)
node 0 cpus: 0 1 4 5
node 0 size: 1000 MB
node 0 free: 900 MB
node 8 cpus:
node 8 size: 0 MB
node 8 free: 0 MB
node distances:
node   0   8
  0:  10  40
  8:  41  10
";

fn read(bytes: &[u8]) -> Result<Topology, Error> {
    Topology::read_numactl(bytes, "paste.txt")
}

/// A node's id, CPUs, MiB and distances.
type Facts = (u32, Vec<u32>, u64, Vec<u32>);

fn facts(machine: &Topology) -> Vec<Facts> {
    let nodes = machine.nodes().iter().map(|node| {
        let cpus = node.cpus().iter().map(|cpu| cpu.get()).collect();
        let distances = node.distances().iter().map(|&(_, distance)| distance).collect();
        (node.id().get(), cpus, node.memory_bytes().unwrap() >> 20, distances)
    });
    nodes.collect()
}

fn random_machine(rng: &mut Rng) -> Vec<Facts> {
    let count = rng.u32(1..7);
    let nodes = (0..count).map(|rank| {
        let cpus = (0..rng.u32(u32::from(rank == 0)..40)).map(|n| n * 200 + rank).collect();
        let distances = (0..count).map(|_| rng.u32(10..256)).collect();
        (rank * 170 + rng.u32(..170), cpus, rng.u64(..3) * rng.u64(..1 << 22), distances)
    });
    nodes.collect()
}

fn print(nodes: &[Facts]) -> String {
    let join = |list: &[u32], gap| list.iter().map(u32::to_string).collect::<Vec<_>>().join(gap);
    let ids: Vec<_> = nodes.iter().map(|node| node.0).collect();
    let mut text = format!("available: {} nodes ({})\n", ids.len(), join(&ids, ","));
    for (id, cpus, size, _) in nodes {
        text += &format!("node {id} cpus: {}\n", join(cpus, " "));
        text += &format!("node {id} size: {size} MB\nnode {id} free: 0 MB\n");
    }
    text += &format!("node distances:\nnode {}\n", join(&ids, " "));
    nodes.iter().fold(text, |text, node| text + &format!("{}: {}\n", node.0, join(&node.3, " ")))
}

fn mangle(text: &str, rng: &mut Rng) -> Vec<u8> {
    let quote = rng.choice(["", "> ", ">> > ", "\t", " | ", "# ", "Ann> ", "&gt; "]).unwrap();
    let gap = rng.choice([" ", "\t", "   ", "\u{a0}"]).unwrap();
    let end = rng.choice(["\n", "\r\n", "\r", " \n\n"]).unwrap();
    let encoding = rng.u8(..4);
    let mut mail = String::from(if encoding < 3 { "\u{feff}" } else { "" });
    mail += &format!("On node 0 we see 2 stalls:{end}");
    for line in text.lines() {
        for words in line.split(' ').collect::<Vec<_>>().chunks(rng.usize(1..30)) {
            mail += &format!("{quote}{}{end}", words.join(gap));
        }
    }
    mail += "2 of them are slow.";
    match encoding {
        0 => mail.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        1 => mail.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        _ => mail.into_bytes(),
    }
}

#[test]
fn any_machine_survives_any_mail_program() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let nodes = random_machine(&mut rng);
        let machine = read(&mangle(&print(&nodes), &mut rng));
        assert_eq!(facts(&machine.unwrap_or_else(|e| panic!("seed {seed}: {e}"))), nodes, "{seed}");
    }
}

#[test]
fn damage_gives_a_machine_or_a_harmless_message_with_a_place() {
    for seed in 0..2000 {
        let mut rng = Rng::with_seed(seed);
        let mut bytes = CLEAN.as_bytes().to_vec();
        for _ in 0..rng.u8(1..4) {
            bytes[rng.usize(..CLEAN.len())] = rng.u8(..);
        }
        match read(&bytes).map_err(|error| error.to_string()) {
            Ok(machine) => assert!(!machine.cpus().is_empty(), "seed {seed}"),
            Err(message) => {
                assert!(message.starts_with("paste.txt, line "), "seed {seed}: {message}");
                assert!(!message.contains(char::is_control), "seed {seed}");
            }
        }
    }
}

#[test]
fn other_spellings_read_alike() {
    let clean = Topology::from_numactl(CLEAN).unwrap();
    for paste in [
        CLEAN.replace("0 1 4 5", "0-1, 4-5 (4)"),
        CLEAN.replace("4 5", "4 5  <-- 4 cores"),
        CLEAN.replace('\n', " "),
        CLEAN.repeat(2),
    ] {
        assert_eq!(Topology::from_numactl(&paste).unwrap(), clean, "{paste}");
    }
}

#[test]
fn errors_name_the_line() {
    let cut = |before| CLEAN[..CLEAN.find(before).unwrap()].to_owned();
    for (paste, line, cause) in [
        (CLEAN.replace("1 4", "... 4"), 2, "expected a CPU number"),
        (CLEAN.replace("4 5", "4\n8192"), 3, "past the limit"),
        (CLEAN.replace("1000", "1,000"), 3, "whole number"),
        (CLEAN.replace("1000", "99999999999999999"), 3, "too large"),
        (CLEAN.replace("node 8 cpus", "node 9 cpus"), 5, "not among"),
        (cut("node 8 cpus"), 1, "describes 1"),
        (cut("node 8 size"), 5, "is missing"),
        (cut("  8:"), 10, "ends before"),
        (CLEAN.to_owned() + &CLEAN.replace("1000", "2000"), 12, "different machine"),
        (String::new(), 1, "numactl --hardware"),
    ] {
        let error = read(paste.as_bytes()).unwrap_err();
        assert!(error.line() == Some(line) && error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn endless_input_is_refused() {
    let error = Topology::read_numactl(std::io::repeat(b'0'), "pipe").unwrap_err();
    assert!(error.to_string().contains("16 MiB"), "{error}");
}
