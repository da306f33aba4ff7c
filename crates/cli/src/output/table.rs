//! Tables in the program's one style.

use std::fmt::{self, Display};

use comfy_table::{CellAlignment, presets};

use super::plain;

/// Columns are aligned right unless [`left`](Self::left) says otherwise. Cells are made [`plain`].
#[derive(Debug)]
pub(crate) struct Table(comfy_table::Table);

impl Table {
    pub(crate) fn new(heads: impl IntoIterator<Item = impl Display>) -> Self {
        let mut table = comfy_table::Table::new();
        table.load_preset(presets::NOTHING).set_header(cells(heads));
        for column in table.column_iter_mut() {
            column.set_padding((0, 2)).set_cell_alignment(CellAlignment::Right);
        }
        Self(table)
    }

    /// Aligns these columns, counted from 0, to the left.
    pub(crate) fn left(mut self, columns: impl IntoIterator<Item = usize>) -> Self {
        for index in columns {
            if let Some(column) = self.0.column_mut(index) {
                column.set_cell_alignment(CellAlignment::Left);
            }
        }
        self
    }

    pub(crate) fn row(&mut self, row: impl IntoIterator<Item = impl Display>) {
        self.0.add_row(cells(row));
    }
}

fn cells(values: impl IntoIterator<Item = impl Display>) -> Vec<String> {
    values.into_iter().map(|value| plain(value.to_string())).collect()
}

/// No newline follows the last row.
impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.trim_fmt())
    }
}
