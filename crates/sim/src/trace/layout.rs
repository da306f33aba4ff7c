//! Which column has which role.

use numapool_ids::counted;

use super::columns::{Columns, LENGTHS, POSITIONS, Role};
use super::fields::Fields;
use super::names::{self, Names, simplified};
use super::number::{number, parse};
use crate::error::Fault;
use crate::text::shown;

pub(super) const NO_HEADER: &str = "is not one page number, the four numbers of a .lis trace, or a \
    CSV header with a column named page, block, key, lba or offset: start a remark with #, or say \
    which column is which, by name or by number, as in --columns file=1,offset=3,bytes=4";

type Column = (usize, Role);

pub(super) struct Layout {
    /// As the header has them, and empty without one.
    names: Vec<String>,
    pub(super) roles: Vec<Option<Role>>,
    pub(super) position: Column,
    pub(super) length: Option<Column>,
    pub(super) repeat: Option<usize>,
    pub(super) files: Vec<usize>,
    /// The length is of a device's requests, and was taken for bytes on its name alone.
    pub(super) may_be_sectors: bool,
    /// A column that may hold blktrace's stages.
    pub(super) stage: Option<usize>,
    /// Columns without a role that are not known to be harmless.
    pub(super) strangers: Vec<usize>,
}

/// Columns as they are given their roles.
struct Draft {
    names: Vec<String>,
    roles: Vec<Option<Role>>,
}

impl Draft {
    fn having(&self, roles: &[Role]) -> Option<Column> {
        let columns = self.roles.iter().zip(0..).filter_map(|(role, at)| Some((at, (*role)?)));
        columns.into_iter().find(|(_, role)| roles.contains(role))
    }

    /// The column without a role that has the shortest of these names.
    fn free(&self, names: &Names) -> Option<usize> {
        self.all_free(names).into_iter().min_by_key(|&at| self.names[at].len())
    }

    fn all_free(&self, names: &Names) -> Vec<usize> {
        let is_free = |&at: &usize| self.roles[at].is_none() && !self.names[at].is_empty();
        (0..self.names.len())
            .filter(is_free)
            .filter(|&at| names.is_match(&self.names[at]))
            .collect()
    }

    /// The column that the user gave one of `roles`, or else the first of `usual` that is there.
    fn one(&mut self, roles: &[Role], usual: &[(&Names, Role)]) -> Option<Column> {
        let by_name = || usual.iter().find_map(|&(names, role)| Some((self.free(names)?, role)));
        let (at, role) = self.having(roles).or_else(by_name)?;
        self.roles[at] = Some(role);
        Some((at, role))
    }

    fn files(&mut self, names: &Names) {
        self.all_free(names).into_iter().for_each(|at| self.roles[at] = Some(Role::File));
    }

    fn choose(&mut self, role: Role, column: &str) -> Result<(), Fault> {
        let name = simplified(column);
        let at = match column.parse::<usize>() {
            Ok(number) => number.checked_sub(1).filter(|&at| at < self.names.len()),
            Err(_) => self.names.iter().position(|other| *other == name && !name.is_empty()),
        };
        let (column, count) = (shown(column), counted(self.names.len(), "column"));
        let at =
            at.ok_or_else(|| format!("has {count}, and not {column}, which --columns names"))?;
        match self.roles[at].replace(role) {
            Some(_) => Err(format!("has {column} once, and --columns gives it two roles")),
            None => Ok(()),
        }
    }
}

impl Layout {
    /// A fault reads on from the line that it is about.
    pub(super) fn new(header: Vec<String>, chosen: &Columns) -> Result<Self, Fault> {
        use Role::*;
        use names::*;
        let names = header.iter().map(|name| simplified(name)).collect();
        let mut draft = Draft { names, roles: vec![None; header.len()] };
        chosen.0.iter().try_for_each(|(role, column)| draft.choose(*role, column))?;

        let positions = [
            (&PAGE, Page),
            (&BLOCK, Page),
            (&SECTOR, Sector),
            (&OFFSET, Offset),
            (&OBJECT, Key),
            (&KEY, Key),
        ];
        let position = draft.one(POSITIONS, &positions).ok_or(NO_HEADER)?;
        let is_length_chosen = draft.having(LENGTHS).is_some();
        let sized =
            [(&BYTES, Bytes), (&KIB, Kib), (&SIZE, Bytes), (&SECTORS, Sectors), (&PAGES, Pages)];
        let lengths = match position.1 {
            Sector => [&sized[..], &[(&COUNT, Sectors)]].concat(),
            Offset => sized.into(),
            _ => vec![(&PAGES, Pages), (&COUNT, Pages)],
        };
        let length = draft.one(LENGTHS, &lengths);
        let repeat = draft.one(&[Repeat], &[(&REPEAT, Repeat)]).map(|(at, _)| at);

        let has_device = draft.free(&DEVICE).is_some();
        let is_in_bytes = matches!(position.1, Sector | Offset);
        for (names, applies) in [
            (&DEVICE, true),
            (&FILE, true),
            (&HOST, has_device),
            (&OBJECT, position.1 != Key),
            (&KEY, is_in_bytes),
        ] {
            if applies {
                draft.files(names);
            }
        }
        draft.one(&[File], &[(&HANDLE, File)]);

        let may_be_sectors = (has_device || position.1 == Sector)
            && !is_length_chosen
            && length.is_some_and(|(at, _)| SIZE.is_match(&draft.names[at]));
        let stage = draft.free(&STAGE).filter(|_| is_in_bytes);
        let harmless = draft.all_free(&HARMLESS);
        let (roles, all) = (draft.roles, 0..header.len());
        let files = all.clone().filter(|&at| roles[at] == Some(File)).collect();
        let is_stranger = |&at: &usize| roles[at].is_none() && harmless.binary_search(&at).is_err();
        let strangers = all.filter(is_stranger).collect();
        let names = header;
        Ok(Self { names, roles, position, length, repeat, files, may_be_sectors, stage, strangers })
    }

    pub(super) fn width(&self) -> usize {
        self.names.len()
    }

    /// A column's name, or its number if it has none.
    pub(super) fn name(&self, at: usize) -> String {
        if self.names[at].is_empty() { (at + 1).to_string() } else { self.names[at].clone() }
    }

    /// Whether `row` has as many fields as the header, and numbers where they belong.
    pub(super) fn fits(&self, row: &[impl AsRef<[u8]>]) -> bool {
        let number = |at: usize| parse(row[at].as_ref()).is_some();
        row.get(self.width()..).is_some_and(|rest| rest.iter().all(|f| f.as_ref().is_empty()))
            && (self.position.1 == Role::Key || number(self.position.0))
            && self.length.is_none_or(|(at, _)| number(at))
    }

    /// Whether `row` repeats the header, as where files were joined. A lone key may have any name.
    pub(super) fn is_header(&self, row: &Fields) -> bool {
        let is_same =
            |(at, name): (usize, &String)| row.get(at).eq_ignore_ascii_case(name.as_bytes());
        (self.width() > 1 || self.position.1 != Role::Key)
            && self.names.iter().enumerate().all(is_same)
    }

    /// How many of the header's names `row` has, in any order, if the position's is among them.
    pub(super) fn names_in(&self, row: &Fields) -> usize {
        let has = |name: &String| {
            !name.is_empty() && row.iter().any(|field| field.eq_ignore_ascii_case(name.as_bytes()))
        };
        if has(&self.names[self.position.0]) {
            self.names.iter().filter(|name| has(name)).count()
        } else {
            0
        }
    }

    /// The columns that are read as bytes, although their names end in a larger unit.
    pub(super) fn in_other_units(&self) -> impl Iterator<Item = usize> {
        let in_bytes = |&at: &usize| matches!(self.roles[at], Some(Role::Offset | Role::Bytes));
        (0..self.width())
            .filter(in_bytes)
            .filter(|&at| names::UNIT.is_match(&simplified(&self.names[at])))
    }

    /// Why `row`, which is as wide as the header, does not fit.
    pub(super) fn misfit(&self, row: &[String]) -> Option<Fault> {
        let mut numeric =
            [self.position].into_iter().chain(self.length).filter(|it| it.1 != Role::Key);
        numeric.find_map(|(at, _)| {
            let fault = number(row[at].as_bytes()).err()?;
            Some(format!("does not fit --columns: in column {}, {fault}", at + 1))
        })
    }
}
