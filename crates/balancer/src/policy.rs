//! The choice of balancing policy.

use std::fmt;
use std::str::FromStr;

/// The rule by which a node's misses are given other nodes' memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, bytemuck::NoUninit)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "lowercase", try_from = "String"))]
#[non_exhaustive]
#[repr(u8)]
pub enum Policy {
    /// A page loads on the requesting thread's node. If it was evicted recently, it may go to a
    /// near node that needs its memory less. It is the only policy under which pages move.
    #[default]
    Adaptive,
    /// Misses are spread so that each node serves a share that matches its share of the memory.
    Proportional,
    /// As `Proportional`, but a node sends misses away only if it has a quarter more than its
    /// share, and only to nodes that use at least half of theirs.
    Threshold,
    /// A page always loads on the requesting thread's node, even if others have empty frames.
    Local,
}

impl Policy {
    /// Every policy, the default first.
    pub const ALL: &[Self] = &[Self::Adaptive, Self::Proportional, Self::Threshold, Self::Local];

    /// Its name in settings and reports.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Adaptive => "adaptive",
            Self::Proportional => "proportional",
            Self::Threshold => "threshold",
            Self::Local => "local",
        }
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A name that no [`Policy`] has.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown balancing policy {0:?}: use adaptive, proportional, threshold or local")]
pub struct UnknownPolicy(String);

impl FromStr for Policy {
    type Err = UnknownPolicy;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let known = Self::ALL.iter().find(|rule| rule.name().eq_ignore_ascii_case(name.trim()));
        known.copied().ok_or_else(|| UnknownPolicy(name.to_owned()))
    }
}

impl TryFrom<String> for Policy {
    type Error = UnknownPolicy;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        name.parse()
    }
}
