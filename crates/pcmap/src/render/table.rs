//! Columns that line up, each as wide as its widest cell.

use std::ops::Range;

use anstyle::Style;

use super::{is_printable_ascii, printable};

/// One very long cell should not push the other rows off the screen.
const WIDEST_PADDING: usize = 72;

#[derive(Debug, Default)]
pub struct Table {
    right_aligned: &'static [usize],
    rows: Vec<Row>,
    /// All the cells, end to end: a listing has millions.
    text: String,
    cells: Vec<Cell>,
    widths: Vec<usize>,
}

#[derive(Debug)]
enum Row {
    Cells(Style, Range<usize>),
    /// Already rendered, and no part of the columns.
    Aside(String),
}

#[derive(Debug)]
struct Cell {
    bytes: Range<usize>,
    width: usize,
}

impl Table {
    pub fn with_right_aligned(columns: &'static [usize]) -> Self {
        Self { right_aligned: columns, ..Self::default() }
    }

    /// Makes room for this many rows, of so many cells and bytes each.
    pub fn reserve(&mut self, rows: usize, cells: usize, bytes: usize) {
        self.rows.reserve(rows);
        self.cells.reserve(rows * cells);
        self.text.reserve(rows * bytes);
    }

    pub fn row(&mut self, style: Style, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        let (first, start) = (self.cells.len(), self.text.len());
        for cell in cells {
            let start = self.text.len();
            self.text += cell.as_ref();
            self.cells.push(Cell { bytes: start..self.text.len(), width: self.text.len() - start });
        }
        // One look at the whole row clears nearly all of them.
        if !is_printable_ascii(&self.text[start..]) {
            let raw = self.text.split_off(start);
            for cell in &mut self.cells[first..] {
                let text = printable(&raw[cell.bytes.start - start..cell.bytes.end - start]);
                let bytes = self.text.len()..self.text.len() + text.len();
                *cell = Cell { bytes, width: text.chars().count() };
                self.text += &text;
            }
        }
        self.widths.resize(self.widths.len().max(self.cells.len() - first), 0);
        for (width, cell) in self.widths.iter_mut().zip(&self.cells[first..]) {
            *width = cell.width.min(WIDEST_PADDING).max(*width);
        }
        self.rows.push(Row::Cells(style, first..self.cells.len()));
    }

    pub fn aside(&mut self, rendered: String) {
        self.rows.push(Row::Aside(rendered));
    }

    /// Columns that are empty throughout take no room.
    pub fn render(&self, indent: &str) -> String {
        let mut out = String::new();
        self.render_into(&mut out, indent);
        out
    }

    pub fn render_into(&self, out: &mut String, indent: &str) {
        let spaces = " ".repeat(WIDEST_PADDING + 2);
        out.reserve(self.rows.len() * self.widths.iter().map(|width| width + 2).sum::<usize>());
        for row in &self.rows {
            match row {
                Row::Aside(text) => *out += text,
                Row::Cells(style, cells) if style.is_plain() => {
                    *out += indent;
                    self.write_cells(out, &self.cells[cells.clone()], &spaces);
                }
                Row::Cells(style, cells) => {
                    *out += &format!("{indent}{style}");
                    self.write_cells(out, &self.cells[cells.clone()], &spaces);
                    *out += &format!("{style:#}");
                }
            }
            out.push('\n');
        }
    }

    fn write_cells(&self, out: &mut String, cells: &[Cell], spaces: &str) {
        let start = out.len();
        let shown = cells.iter().rposition(|cell| cell.width > 0).map_or(0, |last| last + 1);
        for (column, (cell, &width)) in cells[..shown].iter().zip(&self.widths).enumerate() {
            let text = &self.text[cell.bytes.clone()];
            let padding = width.saturating_sub(cell.width);
            match width {
                0 => {}
                _ if self.right_aligned.contains(&column) => {
                    out.extend([&spaces[..padding], text, "  "])
                }
                _ => out.extend([text, &spaces[..padding + 2]]),
            }
        }
        out.truncate(start + out[start..].trim_end().len());
    }
}
