//! What the samples of one page say about who uses it.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use numapool_ids::NodeRank;

/// So many votes in a row call a page to a node.
const QUORUM: u8 = 3;
/// A change of user adds so much doubt, and any other vote takes 1 away. So doubt lasts unless one
/// node has about four in five of the votes.
const DOUBT_PER_CHANGE: u8 = 2;
/// Chance clears this much doubt about an evenly shared page once in millions of votes.
const MAX_DOUBT: u8 = 31;

/// One page's record of samples. It takes four bytes, and goes with the page when that moves.
#[derive(Debug, Default)]
pub struct Votes(AtomicU32);

/// What is special about a page, until its next vote or for as long as it is loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mark {
    None,
    /// It was placed on request, and stays.
    Anchored,
    /// It was brought to its user, who should be the next to vote.
    Fetched,
    /// It gave way on its user's node, and should not be missed there.
    Displaced,
}

/// The fields of [`Votes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Count {
    /// The node that voted last.
    pub(crate) user: Option<NodeRank>,
    /// Its votes in a row, up to the quorum. The search for a cold page wears them down.
    pub(crate) run: u8,
    doubt: u8,
    /// The low bits of the lap that the user's clock was in.
    lap: u8,
    pub(crate) mark: Mark,
}

impl Votes {
    /// Starts afresh for a page that is being loaded. One that is `anchored` never moves.
    #[inline]
    pub fn reset(&self, anchored: bool) {
        self.0.store(if anchored { Mark::Anchored as u32 } else { 0 }, Relaxed);
    }

    /// Whether the page must stay where it is.
    pub fn is_anchored(&self) -> bool {
        self.get().mark == Mark::Anchored
    }

    /// For two frames whose pages change places.
    pub fn exchange(&self, other: &Self) {
        self.0.store(other.0.swap(self.0.load(Relaxed), Relaxed), Relaxed);
    }

    pub(crate) fn get(&self) -> Count {
        Count::unpack(self.0.load(Relaxed))
    }

    /// It writes nothing if nothing has changed, or if the record has meanwhile.
    pub(crate) fn replace(&self, old: Count, new: Count) {
        if new != old {
            let _ = self.0.compare_exchange(old.pack(), new.pack(), Relaxed, Relaxed);
        }
    }
}

impl Count {
    /// Adds a vote of `user`, whose clock is in `lap`. A run ends with the lap, so a page that
    /// completes one is used often enough to outlast that clock.
    pub(crate) fn with_vote(self, user: NodeRank, agrees: bool, lap: u8) -> Self {
        let run = if agrees && lap == self.lap { (self.run + 1).min(QUORUM) } else { 1 };
        let doubt = match agrees {
            true => self.doubt.saturating_sub(1),
            false => (self.doubt + DOUBT_PER_CHANGE).min(MAX_DOUBT),
        };
        Self { user: Some(user), run, doubt, lap, mark: Mark::None }
    }

    /// Whether the page belongs with its user.
    pub(crate) fn is_decided(self) -> bool {
        self.run == QUORUM && self.doubt == 0
    }

    /// Whether its user has changed more than once lately.
    pub(crate) fn is_shared(self) -> bool {
        self.doubt > DOUBT_PER_CHANGE
    }

    fn pack(self) -> u32 {
        let user = self.user.map_or(0, |user| user.get() + 1);
        let [run, doubt, lap] = [self.run, self.doubt, self.lap].map(u32::from);
        self.mark as u32 | run << 2 | doubt << 4 | lap << 9 | user << 17
    }

    fn unpack(bits: u32) -> Self {
        Self {
            mark: [Mark::None, Mark::Anchored, Mark::Fetched, Mark::Displaced][bits as usize & 3],
            run: (bits >> 2) as u8 & 3,
            doubt: (bits >> 4) as u8 & MAX_DOUBT,
            lap: (bits >> 9) as u8,
            user: (bits >> 17).checked_sub(1).map(NodeRank::new),
        }
    }
}
