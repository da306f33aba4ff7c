//! What a column can mean, and the user's word on which column means what.

use std::str::FromStr;

use crate::error::{Error, Result};
use crate::text::shown;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    File,
    Page,
    Key,
    Sector,
    Offset,
    Pages,
    Sectors,
    Bytes,
    Kib,
    Repeat,
    Ignore,
}

pub(super) const POSITIONS: &[Role] = &[Role::Page, Role::Key, Role::Sector, Role::Offset];
pub(super) const LENGTHS: &[Role] = &[Role::Pages, Role::Sectors, Role::Bytes, Role::Kib];
const OTHERS: &[Role] = &[Role::File, Role::Repeat, Role::Ignore];

impl Role {
    pub(super) fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// The bytes in one of what it counts.
    pub(super) fn unit(self, page_size: u64) -> u128 {
        match self {
            Self::Offset | Self::Bytes => 1,
            Self::Sector | Self::Sectors => 512,
            Self::Kib => 1024,
            _ => page_size.into(),
        }
    }
}

/// The roles of a CSV trace's columns, where their names do not tell or there is no header.
///
/// It is written as `file=tenant,offset=3`: each role with a column's name, or its number from 1.
/// Columns that are left out keep the role that their name gives them.
///
/// | Role | The column holds |
/// |---|---|
/// | `file` | part of what names a file; there may be several |
/// | `page`, `sector`, `offset` | where a request starts, in pages, sectors of 512 bytes or bytes |
/// | `key` | any text that names one page |
/// | `pages`, `sectors`, `bytes`, `kib` | the request's length |
/// | `repeat` | how often the request was made |
/// | `ignore` | nothing that matters; there may be several |
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Columns(pub(super) Vec<(Role, String)>);

impl FromStr for Columns {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let roles = [POSITIONS, LENGTHS, OTHERS].concat();
        let pair = |item: &str| {
            let (name, column) = item.split_once('=').unwrap_or_default();
            let role = roles.iter().find(|role| role.name().eq_ignore_ascii_case(name.trim()));
            match (role, column.trim()) {
                (None, _) | (_, "" | "0") => Err(Error::config(format!(
                    "{} is not ROLE=COLUMN: a role is one of {}, and a column is a name or a number from 1",
                    shown(item),
                    Vec::from_iter(roles.iter().map(|role| role.name())).join(", ")
                ))),
                (Some(&role), column) => Ok((role, column.to_owned())),
            }
        };
        let pairs = text.split(',').map(pair).collect::<Result<Vec<_>>>()?;
        for (what, roles) in
            [("start", POSITIONS), ("length", LENGTHS), ("repeat", &[Role::Repeat])]
        {
            if pairs.iter().filter(|(role, _)| roles.contains(role)).count() > 1 {
                return Err(Error::config(format!("only one column can be a request's {what}")));
            }
        }
        Ok(Self(pairs))
    }
}
