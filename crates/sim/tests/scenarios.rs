//! Reading and playing scenarios.

use numapool_sim::{Contender, Error, Machine, Outcome, Policy, Scenario, Simulation};
use numapool_topology::Topology;

const LOOP: &str = "\
nodes = 4
partitions = 4
frames = 256
accesses = 8192
warmup = 4096

[[client]]
node = 1
pattern = \"loop\"
size = 16
data = \"Set #0;\"
";

fn read(text: &str) -> Result<Scenario, Error> {
    Scenario::read(text.as_bytes(), "test")
}

fn play(scenario: &Scenario, contender: Contender) -> Outcome {
    Simulation::new(scenario).replacement("clock".parse().unwrap()).run(contender, |_| ()).unwrap()
}

#[test]
fn a_scan_costs_what_the_model_says() {
    let scenario = read(LOOP).unwrap();
    let local = play(&scenario, Contender::Balanced(Policy::Local));
    assert_eq!((local.accesses(), local.miss_ratio(), local.remote_ratio()), (4096, 1.0, 0.0));
    assert_eq!(local.cost_ns(2500.0), 8800.0 + 20.0 * 90.0 + 2500.0);
    let global = play(&scenario, Contender::Global);
    assert_eq!((global.remote_ratio(), global.cost_ns(2500.0)), (0.75, 15_800.0));
}

#[test]
fn latency_follows_a_described_machines_distances() {
    let topology = Topology::synthetic(2).distances([[10, 21], [21, 10]]).build().unwrap();
    let scenario = read(LOOP).unwrap().on(&Machine::from_topology(&topology).unwrap()).unwrap();
    assert_eq!(play(&scenario, Contender::Global).cost_ns(0.0), 8800.0 + 10.0 * (90.0 + 189.0));
    let error = scenario.on(&Machine::uniform(1).unwrap()).unwrap_err();
    assert!(error.to_string().contains("node 1"), "{error}");
}

#[test]
fn a_seed_decides_the_outcome() {
    let scenario = read(&LOOP.replace("loop", "zipf")).unwrap();
    for &contender in Contender::ALL {
        let run = |seed| Simulation::new(&scenario).seed(seed).run(contender, |_| ()).unwrap();
        assert_eq!(run(1), run(1));
        assert_ne!(run(1), run(2));
    }
}

#[test]
fn clients_share_the_data_that_they_name_and_act_in_their_part_of_the_run() {
    let first = LOOP.replace("size = 16", "size = 0.125\nuntil = 0.5");
    let outcome = |data| {
        let second = format!(
            "[[client]]\nnode = 2\npattern = 'loop'\nsize = 0.125\nfrom = 0.75\ndata = '{data}'"
        );
        let outcome =
            play(&read(&format!("{first}{second}")).unwrap(), Contender::Balanced(Policy::Local));
        (outcome.accesses(), outcome.miss_ratio(), outcome.remote_ratio())
    };
    for spelling in ["Set #0;", "SET #0;", " set #0; ", "\u{ff33}et\u{a0}#0;."] {
        assert_eq!(outcome(spelling), (2048, 0.0, 1.0), "{spelling}");
    }
    assert_eq!(outcome("other"), (2048, 32.0 / 2048.0, 0.0));
}

#[test]
fn a_file_reads_the_same_as_people_save_it() {
    let variants = [
        format!("\u{feff}{}", LOOP.replace('\n', "\r\n")),
        format!("; why\n# how\n\n{}", LOOP.replace('\n', "; # note\n")),
        format!("```toml\n{}```\n", LOOP.replace(" =", "\u{a0}=")),
        LOOP.replace("client", "Client").replace("nodes", "NODES").replace("loop", "Loop"),
    ];
    for text in variants {
        assert_eq!(read(&text).expect(&text), read(LOOP).unwrap());
    }
}

#[test]
fn a_bad_line_is_an_error_with_its_number() {
    let cases = [
        ("nodes = 4", "nodes = 0", 1),
        ("nodes = 4", "nodes = 4\ndistances = [[10]]", 2),
        ("partitions = 4", "partitions = 3", 2),
        ("frames = 256", "frames = 99999999999", 3),
        ("accesses = 8192", "accesses = many", 4),
        ("warmup = 4096", "warmup = 8192", 5),
        ("node = 1", "node = 4", 8),
        ("\"loop\"", "\"spiral\"", 9),
        ("size = 16", "size = nan", 10),
        ("Set #0;", "caf\u{fffd}", 11),
        ("size = 16", "size = 16\nshear = 2", 11),
        ("size = 16", "size = 16\nfrom = 0.5\nuntil = 0.5", 12),
    ];
    for (good, bad, line) in cases {
        assert_eq!(read(&LOOP.replace(good, bad)).expect_err(bad).line(), Some(line), "{bad}");
    }
    assert!(read(&LOOP.replace("size = 16", "size = 16\nuntil = 0.1")).is_err());
}

#[test]
fn the_built_in_scenarios_fit_their_machines() {
    let everyday = [1, 2, 3, 64, 1024]
        .map(|nodes| Scenario::everyday(&Machine::uniform(nodes).unwrap()).pop().unwrap());
    for scenario in everyday.into_iter().chain(Scenario::awkward()) {
        assert_eq!(scenario.clone().on(scenario.machine()).unwrap(), scenario);
    }
}

#[test]
fn moves_bring_data_to_its_new_user_and_are_charged() {
    let client = |node, part| {
        format!(
            "[[client]]\nnode = {node}\npattern = 'uniform'\nsize = 0.25\ndata = 'set'\n{part} = 0.25\n"
        )
    };
    let text = format!(
        "nodes = 2\nframes = 1024\naccesses = 80000\nwarmup = 20000\n{}{}",
        client(0, "until"),
        client(1, "from")
    );
    let scenario = read(&text).unwrap();
    let [fixed, moving] = [Contender::NoMoves, Contender::Balanced(Policy::Adaptive)]
        .map(|contender| play(&scenario, contender));
    assert_eq!((fixed.moves(), fixed.remote_ratio()), (0, 1.0));
    assert_eq!((moving.moves(), moving.miss_ratio()), (2 * 256, 0.0));
    assert!(moving.remote_ratio() < 0.2, "{moving:?}");
    // What remains after the accesses and the copies is 30 ns for each sample.
    let accesses = 60_000.0 * (560.0 + 720.0 * moving.remote_ratio());
    let samples = (60_000.0 * moving.cost_ns(0.0) - accesses - 512.0 * 1940.0) / 30.0;
    assert!(
        (3.0 * 256.0..30_000.0).contains(&samples) && (samples - samples.round()).abs() < 1e-3,
        "{samples}"
    );
}
