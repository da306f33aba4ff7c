//! The rule, on streams of samples.

use numapool_mover::{Activity, FrameId, Hit, Mover, NodeRank, Sampler, Votes};

const PAGES: usize = 64;

/// Nodes 0 and 1 are sockets, and node 2 is far from both.
struct Rig {
    mover: Mover,
    samplers: [Sampler; 2],
    votes: Vec<Votes>,
    laps: u64,
}

fn node(rank: usize) -> NodeRank {
    NodeRank::from_index(rank)
}

impl Rig {
    fn new() -> Self {
        let mover = Mover::new(&[vec![10, 21, 30], vec![21, 10, 30], vec![30, 30, 10]]);
        let votes = (0..PAGES).map(|_| Votes::default()).collect();
        Self { mover, samplers: [1, 2].map(Sampler::new), votes, laps: 0 }
    }

    fn sample(&mut self, user: usize, page: usize, lies_on: usize) -> bool {
        let (frame, users_laps) = (FrameId::from_index(page), self.laps);
        let hit =
            Hit { user: node(user), users_frames: 64, users_laps, frame, node: node(lies_on) };
        self.mover.sample(&mut self.samplers[user], hit, &self.votes[page])
    }

    /// Samples every page once, and counts those that are called.
    fn pass(&mut self, user: usize, lies_on: usize) -> usize {
        (0..PAGES).filter(|&page| self.sample(user, page, lies_on)).count()
    }

    fn mean_gap(&mut self, mut between: impl FnMut(&Self, usize)) -> usize {
        let mut sum = 0;
        for (nth, page) in (0..PAGES).cycle().take(20_000).enumerate() {
            between(self, page);
            self.sample(0, page, 0);
            sum += if nth >= 10_000 { self.samplers[0].gap() as usize } else { 0 };
        }
        sum / 10_000
    }

    fn round(&self, hits: [u64; 3], steps: [u64; 3]) {
        let activity = |rank: usize| Activity { frames: 64, hits: hits[rank], steps: steps[rank] };
        self.mover.round(&[0, 1, 2].map(activity));
    }
}

#[test]
fn a_new_user_takes_a_page_over_with_three_votes() {
    let mut rig = Rig::new();
    assert_eq!([(); 9].map(|()| rig.pass(0, 0)), [0; 9], "a local page is never called");
    assert_eq!([(); 3].map(|()| rig.pass(1, 0)), [0, 0, PAGES]);
}

#[test]
fn a_burst_of_hits_is_one_vote() {
    let mut rig = Rig::new();
    assert!((0..32).all(|_| !rig.sample(1, 0, 0)));
}

#[test]
fn an_evenly_shared_page_is_soon_left_alone() {
    let (mut rig, mut random) = (Rig::new(), fastrand::Rng::with_seed(1));
    let mut called = |samples| {
        (0..samples).filter(|_| rig.sample(random.usize(..2), random.usize(..PAGES), 0)).count()
    };
    called(200 * PAGES);
    assert_eq!(called(200_000), 0);
}

#[test]
fn a_shared_page_leaves_memory_where_nobody_runs() {
    for (hits_there, called) in [(0, PAGES), (1000, 0)] {
        let mut rig = Rig::new();
        rig.round([1000, 1000, hits_there], [0; 3]);
        assert_eq!([0, 1, 0].map(|user| rig.pass(user, 2)), [0, 0, called]);
    }
}

#[test]
fn a_page_is_not_called_to_a_clock_that_laps_between_its_votes() {
    let mut rig = Rig::new();
    for lap in 0..20 {
        rig.laps = lap;
        assert_eq!(rig.pass(1, 0) + rig.pass(1, 0), 0);
    }
    assert_eq!(rig.pass(1, 0), PAGES);
}

#[test]
fn no_page_is_displaced_to_a_node_that_evicts_faster() {
    let rig = Rig::new();
    rig.round([1000, 1000, 0], [0, 200, 200]);
    let may = |here, there| rig.mover.may_displace(node(here), node(there));
    assert_eq!([may(0, 1), may(1, 0), may(1, 2)], [false, true, true]);
    (0..10).for_each(|_| rig.round([1000, 1000, 0], [0; 3]));
    assert!(may(0, 1));
}

#[test]
fn a_page_gives_way_once_its_votes_are_worn_down_or_if_it_gains() {
    let mut rig = Rig::new();
    assert_eq!([(); 3].map(|()| rig.pass(0, 0)), [0; 3]);
    let gives_way =
        |page: usize, here| rig.mover.gives_way(&rig.votes[page], node(here), node(1 - here));
    assert_eq!([(); 4].map(|()| gives_way(0, 0)), [false, false, false, true]);
    assert!(gives_way(1, 1), "it would go to its user");
}

#[test]
fn an_anchored_page_is_neither_called_nor_displaced() {
    let mut rig = Rig::new();
    rig.votes.iter().for_each(|votes| votes.reset(true));
    assert_eq!([(); 9].map(|()| rig.pass(1, 0)), [0; 9]);
    assert!(!rig.mover.gives_way(&rig.votes[0], node(0), node(1)));
}

#[test]
fn a_node_samples_often_only_while_its_moves_pay() {
    let fetched = |rig: &Rig, page: usize| rig.mover.fetched(&rig.votes[page], node(0));
    assert!(Rig::new().mean_gap(|_, _| ()) > 200);
    assert!(Rig::new().mean_gap(fetched) <= 2);
    let missed_as_often = |rig: &Rig, page: usize| match page % 2 {
        0 => fetched(rig, page),
        _ => rig.mover.displaced(&rig.votes[page], node(0)),
    };
    assert!(Rig::new().mean_gap(missed_as_often) > 200);
}

#[test]
fn a_node_samples_often_as_soon_as_its_hits_turn_remote() {
    let mut rig = Rig::new();
    rig.mean_gap(|_, _| ());
    rig.pass(0, 1);
    assert!(rig.samplers[0].gap() <= 3);
}
