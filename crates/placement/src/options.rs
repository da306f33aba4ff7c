//! The choices that users make by name.

use std::fmt;
use std::str::FromStr;

use crate::{ParseError, Size};

/// Which operating-system pages hold the frames: `auto`, `off`, `transparent`, or a size as `2MiB`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum HugePages {
    /// The best that each node has: explicit, then transparent, then ordinary pages.
    /// A share well under one huge page gets none.
    #[default]
    Auto,
    /// Ordinary pages.
    Off,
    /// Transparent huge pages, as far as the kernel grants them.
    Transparent,
    /// Reserved huge pages of this many bytes.
    Explicit(u64),
}

impl FromStr for HugePages {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match (text.trim().to_ascii_lowercase().as_str(), text.parse()) {
            ("auto", _) => Ok(Self::Auto),
            ("off" | "false", _) => Ok(Self::Off),
            ("transparent", _) => Ok(Self::Transparent),
            (_, Ok(Size(bytes))) if is_huge_page_size(bytes) => Ok(Self::Explicit(bytes)),
            _ => Err(ParseError::new(
                text,
                "auto, off, transparent, or a huge page size such as 2MiB or 1GiB",
            )),
        }
    }
}

/// Whether any machine could have such huge pages.
pub(crate) fn is_huge_page_size(bytes: u64) -> bool {
    bytes.is_power_of_two() && (8 << 10..=1 << 40).contains(&bytes)
}

impl fmt::Display for HugePages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Auto => f.pad("auto"),
            Self::Off => f.pad("off"),
            Self::Transparent => f.pad("transparent"),
            Self::Explicit(bytes) => f.pad(&format!("{:#}", Size(bytes))),
        }
    }
}

/// How memory is put on nodes: `auto`, `strict`, `interleave` or `first-touch`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Placement {
    /// Each node's share is bound to it. If that is impossible, the pool falls back with a notice.
    #[default]
    Auto,
    /// Each node's share is bound to it. Anything that would need a fallback is an error.
    Strict,
    /// For comparisons: every share is interleaved over all of the pool's nodes.
    Interleave,
    /// For comparisons: frames are neither bound nor populated, so each lands on the node that
    /// first uses it. The pool checks at the start that they fit, but reserves nothing.
    FirstTouch,
}

impl Placement {
    const NAMES: [(Self, &str); 4] = [
        (Self::Auto, "auto"),
        (Self::Strict, "strict"),
        (Self::Interleave, "interleave"),
        (Self::FirstTouch, "first-touch"),
    ];

    /// Whether each share lies on its own node.
    pub(crate) fn binds(self) -> bool {
        matches!(self, Self::Auto | Self::Strict)
    }
}

impl FromStr for Placement {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let name = text.trim().to_ascii_lowercase().replace('_', "-");
        let found = Self::NAMES.iter().find(|(_, known)| *known == name);
        let unknown = || ParseError::new(text, "auto, strict, interleave or first-touch");
        found.map(|&(placement, _)| placement).ok_or_else(unknown)
    }
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Self::NAMES[*self as usize].1)
    }
}
