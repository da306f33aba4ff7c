//! The scenarios that need no file.

use numapool_ids::NodeRank;

use super::Pattern::{self, Loop, Uniform, Zipf};
use super::{Client, Scenario};
use crate::machine::Machine;

impl Scenario {
    /// Everyday loads, sized to `machine`.
    pub fn everyday(machine: &Machine) -> Vec<Self> {
        let nodes = machine.nodes();
        let one_node = 1.0 / nodes as f64;
        let others =
            |share, pattern, size| (1..nodes).map(move |node| client(node, share, pattern, size));
        let beside = |first: Client, others: &mut dyn Iterator<Item = Client>| {
            [first].into_iter().chain(others).collect::<Vec<_>>()
        };
        let busy = nodes as f64;
        let set = [
            ("lone-stream", vec![client(0, 1.0, Loop, 12.0)]),
            ("lone-small-set", vec![client(0, 1.0, Uniform, 0.7 * one_node)]),
            ("lone-large-set", vec![client(0, 1.0, Uniform, 0.85)]),
            ("lone-zipf", vec![client(0, 1.0, Zipf, 3.0)]),
            ("all-zipf", (0..nodes).map(|node| client(node, 1.0, Zipf, 3.0 * one_node)).collect()),
            (
                "stream-beside-hot-sets",
                beside(client(0, busy, Loop, 10.0), &mut others(1.0, Uniform, 0.8 * one_node)),
            ),
            (
                "large-set-beside-streams",
                beside(client(0, 2.0 * busy, Uniform, 0.6), &mut others(1.0, Loop, 5.0)),
            ),
        ];
        set.into_iter().map(|(name, clients)| scenario(name, machine, clients)).collect()
    }

    /// Loads that try to break `adaptive`, each on its own machine of 2, 3 or 8 nodes.
    pub fn awkward() -> Vec<Self> {
        let two = Machine::by(2, |from, to| [10, 21][from.abs_diff(to)]);
        let line = Machine::by(3, |from, to| [10, 16, 31][from.abs_diff(to)]);
        // Two boards of two sockets of two dies.
        let eight = Machine::by(8, |from, to| [10, 12, 21, 21, 32, 32, 32, 32][from ^ to]);
        let sized_to_node = |node, size: f64| client(node, 1.0, Uniform, size);
        vec![
            // The lender looks idle beside the borrower's rate, and needs its memory.
            scenario(
                "2-slow-lender",
                &two,
                vec![client(0, 20.0, Uniform, 2.0), sized_to_node(1, 0.4)],
            ),
            // Borrower and lender change places.
            scenario(
                "2-swap",
                &two,
                vec![
                    client(0, 4.0, Uniform, 0.7).during(0.0, 0.5),
                    sized_to_node(1, 0.2).during(0.0, 0.5),
                    sized_to_node(0, 0.2).during(0.5, 1.0),
                    client(1, 4.0, Uniform, 0.7).during(0.5, 1.0),
                ],
            ),
            // A burst borrows, and its pages are then shared with the node that holds them.
            scenario(
                "2-takeover",
                &two,
                vec![
                    sized_to_node(0, 0.7).reading("table").during(0.0, 0.4),
                    sized_to_node(1, 0.7).reading("table").during(0.4, 1.0),
                ],
            ),
            // Two borrowers, near and far, want one lender.
            scenario("3-rivals", &line, vec![sized_to_node(0, 0.45), sized_to_node(1, 0.45)]),
            // Every node is short of memory, by different amounts.
            scenario(
                "3-ladder",
                &line,
                vec![
                    client(0, 9.0, Zipf, 3.0),
                    client(1, 3.0, Zipf, 1.0),
                    client(2, 1.0, Zipf, 0.3),
                ],
            ),
            // A set shrinks until it would fit at home, but its pages are elsewhere by then.
            scenario(
                "3-shrinking",
                &line,
                vec![
                    sized_to_node(0, 0.9).reading("table").during(0.0, 0.3),
                    sized_to_node(0, 0.25).reading("table").during(0.3, 1.0),
                ],
            ),
            // A loop shows no early returns.
            scenario(
                "3-long-loop",
                &line,
                vec![client(0, 1.0, Loop, 0.6), client(2, 1.0, Zipf, 0.1)],
            ),
            // Each busy die has an idle twin that is just large enough.
            scenario("8-twins", &eight, [0, 2, 4, 6].map(|node| sized_to_node(node, 0.22)).into()),
            // The nearest lender scans, the next is hot, and the idle ones are far away.
            scenario(
                "8-mixed",
                &eight,
                vec![
                    client(0, 8.0, Uniform, 0.4),
                    client(1, 1.0, Loop, 2.0),
                    client(2, 2.0, Uniform, 0.1),
                    client(5, 2.0, Zipf, 1.0),
                ],
            ),
            // The working set changes before borrowing has paid off.
            scenario(
                "8-restless",
                &eight,
                (0..8)
                    .map(|turn| {
                        let from = turn as f64 / 8.0;
                        sized_to_node(turn * 3 % 8, 0.5).during(from, from + 0.125)
                    })
                    .collect(),
            ),
        ]
    }
}

fn scenario(name: &str, machine: &Machine, clients: Vec<Client>) -> Scenario {
    let frames = (machine.nodes() as u64 * 128).max(8192);
    let (name, machine) = (name.to_owned(), machine.clone());
    let (accesses, warmup) = (frames * 100, frames * 25);
    Scenario { name, machine, partitions: None, frames, accesses, warmup, clients }
}

fn client(node: usize, share: f64, pattern: Pattern, size: f64) -> Client {
    Client { node: NodeRank::from_index(node), share, pattern, size, data: None, active: 0.0..1.0 }
}

impl Client {
    fn during(self, from: f64, until: f64) -> Self {
        Self { active: from..until, ..self }
    }

    fn reading(self, data: &str) -> Self {
        Self { data: Some(data.to_owned()), ..self }
    }
}
