//! Columns that line up, each as wide as its widest cell.

use anstyle::Style;

use super::printable;

/// One very long cell should not push the other rows off the screen.
const WIDEST_PADDING: usize = 72;

#[derive(Debug, Default)]
pub struct Table {
    right_aligned: &'static [usize],
    rows: Vec<Row>,
}

#[derive(Debug)]
enum Row {
    Cells(Style, Vec<String>),
    /// Already rendered, and no part of the columns.
    Aside(String),
}

impl Table {
    pub fn with_right_aligned(columns: &'static [usize]) -> Self {
        Self { right_aligned: columns, rows: Vec::new() }
    }

    pub fn row(&mut self, style: Style, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        let cells = cells.into_iter().map(|cell| printable(cell.as_ref()).into_owned());
        self.rows.push(Row::Cells(style, cells.collect()));
    }

    pub fn aside(&mut self, rendered: String) {
        self.rows.push(Row::Aside(rendered));
    }

    /// Columns that are empty throughout take no room.
    pub fn render(&self, indent: &str) -> String {
        let mut widths: Vec<usize> = Vec::new();
        for row in &self.rows {
            let Row::Cells(_, cells) = row else { continue };
            widths.resize(widths.len().max(cells.len()), 0);
            for (width, cell) in widths.iter_mut().zip(cells) {
                *width = cell.chars().count().min(WIDEST_PADDING).max(*width);
            }
        }
        let padded = |(column, (cell, &width)): (usize, (&String, &usize))| match width {
            0 => String::new(),
            _ if self.right_aligned.contains(&column) => format!("{cell:>width$}  "),
            _ => format!("{cell:width$}  "),
        };
        let line = |row: &Row| match row {
            Row::Aside(text) => format!("{text}\n"),
            Row::Cells(style, cells) => {
                let text: String = cells.iter().zip(&widths).enumerate().map(padded).collect();
                format!("{indent}{style}{}{style:#}\n", text.trim_end())
            }
        };
        self.rows.iter().map(line).collect()
    }
}
