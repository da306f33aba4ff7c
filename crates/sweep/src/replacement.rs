//! The choice of replacement rule.

use std::fmt;
use std::str::FromStr;

/// The rule by which pages are evicted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "lowercase", try_from = "String"))]
#[non_exhaustive]
pub enum Replacement {
    /// A new page waits in a queue and stays only if it is used again, so a scan flushes nothing.
    #[default]
    Probation,
    /// PostgreSQL's clock sweep.
    Clock,
}

impl Replacement {
    /// Every rule, the default first.
    pub const ALL: &[Self] = &[Self::Probation, Self::Clock];

    /// Its name in settings and reports.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Probation => "probation",
            Self::Clock => "clock",
        }
    }

    /// The usage past which hits are not counted.
    pub const fn usage_cap(self) -> u8 {
        match self {
            Self::Probation => 2,
            Self::Clock => 5,
        }
    }

    /// The usage of a page that was just loaded.
    #[inline]
    pub const fn first_usage(self) -> u8 {
        match self {
            Self::Probation => 0,
            Self::Clock => 1,
        }
    }
}

impl fmt::Display for Replacement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A name that no [`Replacement`] has.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown replacement {0:?}: use probation or clock")]
pub struct UnknownReplacement(String);

impl FromStr for Replacement {
    type Err = UnknownReplacement;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let known = Self::ALL.iter().find(|rule| rule.name().eq_ignore_ascii_case(name.trim()));
        known.copied().ok_or_else(|| UnknownReplacement(name.to_owned()))
    }
}

impl TryFrom<String> for Replacement {
    type Error = UnknownReplacement;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        name.parse()
    }
}
