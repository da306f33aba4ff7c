//! The simulator and the replacement rules against outside data, in `$NUMAPOOL_CORPUS`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::time::Duration;

use numapool_sim::{
    Contender, Machine, Outcome, Policy, Replacement, Replay, Replayed, Scenario, Simulation,
    Trace, Trial,
};

const READ_NS: [f64; 2] = [2500.0, 80_000.0];

fn path(name: &str) -> PathBuf {
    let root = std::env::var_os("NUMAPOOL_CORPUS").expect("NUMAPOOL_CORPUS names the data folder");
    PathBuf::from(root).join(name)
}

/// The rows of a CSV file, grouped by their first field.
fn rows(name: &str) -> BTreeMap<String, Vec<Vec<String>>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for line in fs::read_to_string(path(name)).unwrap().lines().skip(1) {
        let mut fields = line.split(',').map(String::from);
        groups.entry(fields.next().unwrap()).or_default().push(fields.collect());
    }
    groups
}

fn trace(name: &str) -> Trace<'static> {
    let file = File::open(path("traces").join(name)).unwrap();
    match name.ends_with(".zst") {
        true => Trace::new(zstd::Decoder::new(file).unwrap()).unwrap(),
        false => Trace::new(file).unwrap(),
    }
}

/// Misses under `replacement` over the reference's misses under `clock`, by trace and size.
fn misses_against_reference(
    replacement: Replacement,
    partitions: Option<usize>,
) -> Vec<(String, f64)> {
    let mut ratios = Vec::new();
    for (name, mut rows) in rows("traces/reference.csv") {
        rows.retain(|row| row[2] == "clock");
        let trial =
            |row: &Vec<String>| Trial::new(row[0].parse().unwrap(), replacement, Policy::default());
        let trials: Vec<_> = rows.iter().map(trial).collect();
        let results = Replay::default().partitions(partitions).run(trace(&name), &trials).unwrap();
        for (row, result) in rows.iter().zip(results) {
            assert_eq!(result.requests.to_string(), row[1], "requests of {name}");
            let ratio = result.misses as f64 / row[3].parse::<f64>().unwrap();
            ratios.push((format!("{name} in {} frames", row[0]), ratio));
        }
    }
    assert_eq!(ratios.len(), 18);
    ratios
}

#[test]
#[ignore = "needs the corpus"]
fn one_clock_misses_exactly_as_the_reference() {
    for (case, ratio) in misses_against_reference(Replacement::Clock, Some(1)) {
        assert_eq!(ratio, 1.0, "{case}");
    }
}

#[test]
#[ignore = "needs the corpus"]
fn the_default_misses_8_percent_less_and_never_5_percent_more() {
    let ratios = misses_against_reference(Replacement::default(), None);
    ratios.iter().for_each(|(case, ratio)| println!("{case:40} {ratio:.4}"));
    let mean = ratios.iter().map(|(_, ratio)| ratio).sum::<f64>() / ratios.len() as f64;
    println!("mean {mean:.4}");
    assert!(mean <= 0.92, "{mean}");
    assert!(ratios.iter().all(|&(_, ratio)| ratio <= 1.05));
}

#[test]
#[ignore = "needs the corpus"]
fn the_estimates_are_within_3_points_of_a_replay_on_average() {
    let replacement = Replacement::default();
    let mut errors = Vec::new();
    for (name, rows) in rows("traces/reference.csv") {
        let sizes = rows.iter().filter(|row| row[2] == "clock").map(|row| row[0].parse().unwrap());
        // A pool has at least 16 frames, and a quarter of it must be replayed too.
        let sizes = sizes.map(|frames: u64| frames.max(64));
        let scaled =
            sizes.flat_map(|frames| [4, 1, 2, 8, 16].map(|quarters| frames * quarters / 4));
        let trials: Vec<_> =
            scaled.map(|frames| Trial::new(frames, replacement, Policy::default())).collect();
        for results in
            Replay::default().estimate(true).run(trace(&name), &trials).unwrap().chunks(5)
        {
            let points = |(estimate, real): (u64, &Replayed)| {
                100.0 * (estimate as f64 - real.misses as f64) / real.requests as f64
            };
            let estimates = results[0].estimated_misses.unwrap().into_iter();
            let found: Vec<_> = estimates.zip(&results[1..]).map(points).collect();
            println!("{name:20} {:7} {found:+5.1?}", results[0].trial.frames);
            errors.extend(found.into_iter().map(f64::abs));
        }
    }
    let mean = errors.iter().sum::<f64>() / errors.len() as f64;
    println!("mean {mean:.2}, worst {:.2}", errors.iter().copied().fold(0.0, f64::max));
    assert!(errors.len() == 72 && mean <= 3.0);
}

const ADAPTIVE: Contender = Contender::Balanced(Policy::Adaptive);
/// These move nothing, so the time of a read changes only their costs.
const OTHERS: [Contender; 4] = [
    Contender::Global,
    Contender::Balanced(Policy::Local),
    Contender::Balanced(Policy::Proportional),
    Contender::Balanced(Policy::Threshold),
];

fn play(scenario: &Scenario, rule: Replacement, contender: Contender, read_ns: f64) -> Outcome {
    let simulation = Simulation::new(scenario).replacement(rule);
    simulation.read_time(Duration::from_nanos(read_ns as u64)).run(contender, |_| ()).unwrap()
}

/// The cost of `adaptive` with every default.
fn cost(scenario: &Scenario, read_ns: f64) -> f64 {
    play(scenario, Replacement::default(), ADAPTIVE, read_ns).cost_ns(read_ns)
}

/// What is wrong with one scenario's costs, given its rows of the model.
fn faults(name: &str, model: &[Vec<String>]) -> Vec<String> {
    let file = File::open(path(&format!("scenarios/{name}.toml"))).unwrap();
    let scenario = Scenario::read(file, name).unwrap();
    let others: Vec<_> =
        OTHERS.map(|other| (other, play(&scenario, Replacement::Clock, other, 0.0))).into();

    let mut faults = Vec::new();
    for read_ns in READ_NS {
        for (contender, outcome) in &others[..2] {
            let key = [read_ns.to_string(), contender.to_string()];
            let row = model.iter().find(|row| row[..2] == key).unwrap();
            let ratio = outcome.cost_ns(read_ns) / row[2].parse::<f64>().unwrap();
            if !(0.95..=1.05).contains(&ratio) {
                faults.push(format!("{name} at {read_ns}: {contender} is {ratio:.3} of the model"));
            }
        }
        let best = others.iter().map(|(_, other)| other.cost_ns(read_ns)).fold(f64::MAX, f64::min);
        for rule in [Replacement::Clock, Replacement::default()] {
            let ratio = play(&scenario, rule, ADAPTIVE, read_ns).cost_ns(read_ns) / best;
            let figure =
                format!("{name:20} at {read_ns:5}, {rule:9}: {ratio:.3} of the best other");
            println!("{figure}");
            faults.extend((ratio > 1.05).then_some(figure));
        }
    }
    faults
}

#[test]
#[ignore = "needs the corpus"]
fn baselines_match_the_model_and_adaptive_is_within_5_percent_of_the_best() {
    let model = rows("scenarios/model.csv");
    assert_eq!(model.len(), 15);
    let faults: Vec<String> = std::thread::scope(|scope| {
        let runs = model.iter().map(|(name, rows)| scope.spawn(|| faults(name, rows)));
        runs.collect::<Vec<_>>().into_iter().flat_map(|run| run.join().unwrap()).collect()
    });
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
#[ignore = "needs the corpus"]
fn moves_are_within_3_percent_of_their_model() {
    let model = rows("moves/model.csv");
    assert_eq!(model.len(), 10);
    for (name, rows) in model {
        let file = File::open(path(&format!("moves/{name}.toml"))).unwrap();
        let scenario = Scenario::read(file, &name).unwrap();
        for row in rows.iter().filter(|row| row[1] == "moving") {
            let [read_ns, modelled] = [0, 2].map(|column| row[column].parse::<f64>().unwrap());
            let cost = cost(&scenario, read_ns);
            println!("{name:20} at {read_ns:5}: {cost:.0}, {:.3} of the model", cost / modelled);
            assert!(cost <= 1.03 * modelled, "{name} at {read_ns}: {cost} against {modelled}");
        }
    }
}

/// The figures are those of `adaptive` with every default, before it moved any page.
#[test]
#[ignore = "needs the corpus"]
fn adaptive_costs_at_most_2_percent_more_than_before_it_had_moves() {
    let built_in = [Scenario::everyday(&Machine::uniform(4).unwrap()), Scenario::awkward()];
    let outside = rows("scenarios/model.csv").into_keys().map(|name| {
        Scenario::read(File::open(path(&format!("scenarios/{name}.toml"))).unwrap(), &name).unwrap()
    });
    let mut faults = Vec::new();
    for scenario in built_in.into_iter().flatten().chain(outside) {
        let name = scenario.name();
        let mut lines = include_str!("costs_before_moves.csv").lines();
        let row = lines.find_map(|line| line.strip_prefix(name)?.strip_prefix(',')).expect(name);
        for (read_ns, before) in READ_NS.into_iter().zip(row.split(',')) {
            let ratio = cost(&scenario, read_ns) / before.parse::<f64>().unwrap();
            let figure = format!("{name:24} at {read_ns:5}: {ratio:.3} of the cost before");
            println!("{figure}");
            faults.extend((ratio > 1.02).then_some(figure));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
#[ignore = "is slow unless optimised"]
fn adaptive_follows_a_load_that_changes() {
    let limits =
        [("2-swap", 1.03), ("2-takeover", 1.03), ("3-shrinking", 1.03), ("8-restless", 1.25)];
    for (name, limit) in limits {
        let scenario = Scenario::awkward().into_iter().find(|each| each.name() == name).unwrap();
        let others = OTHERS.map(|other| play(&scenario, Replacement::default(), other, 0.0));
        for read_ns in READ_NS {
            let best = others.iter().map(|other| other.cost_ns(read_ns)).fold(f64::MAX, f64::min);
            let ratio = cost(&scenario, read_ns) / best;
            println!("{name:20} at {read_ns:5}: {ratio:.3} of the best other");
            assert!(ratio <= limit, "{name} at {read_ns}: {ratio}");
        }
    }
}

/// The constants of the rule were not chosen on these.
#[test]
#[ignore = "is slow unless optimised"]
fn in_other_scenarios_moves_add_neither_cost_nor_misses() {
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/scenarios")).unwrap();
    let paths: Vec<_> = files.map(|entry| entry.unwrap().path()).collect();
    assert_eq!(paths.len(), 8);
    for path in paths {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let scenario = Scenario::read(File::open(&path).unwrap(), name).unwrap();
        let fixed = play(&scenario, Replacement::default(), Contender::NoMoves, 0.0);
        for read_ns in READ_NS {
            let moving = play(&scenario, Replacement::default(), ADAPTIVE, read_ns);
            let (before, after) = (fixed.cost_ns(read_ns), moving.cost_ns(read_ns));
            println!("{name:24} at {read_ns:5}: {before:.0} without moves, {after:.0} with");
            assert!(after <= 1.02 * before, "{name} at {read_ns}");
            assert!(moving.miss_ratio() <= fixed.miss_ratio() + 0.001, "{name} at {read_ns}");
        }
    }
}
