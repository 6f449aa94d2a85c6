//! Columns that line up, each as wide as its widest cell. A row ends at the screen's edge.

use std::ops::Range;

use anstyle::Style;
use pcmap_core::internal::columns::{columns, head};

use super::{Screen, is_printable_ascii, printable};

/// One very long cell should not push the other rows off the screen.
const WIDEST_PADDING: usize = 120;

pub fn widest(cells: impl IntoIterator<Item = impl AsRef<str>>) -> usize {
    cells.into_iter().map(|cell| columns(cell.as_ref())).max().unwrap_or(0)
}

/// What a column of these takes, with the gap after it.
pub fn span(cells: impl IntoIterator<Item = impl AsRef<str>>) -> usize {
    Some(widest(cells)).filter(|&width| width > 0).map_or(0, |width| width + 2)
}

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
            // Half of a listing's are empty, and a copy of nothing still costs a call.
            if !cell.as_ref().is_empty() {
                self.text += cell.as_ref();
            }
            self.cells.push(Cell { bytes: start..self.text.len(), width: self.text.len() - start });
        }
        // One look at the whole row clears nearly all of them.
        if !is_printable_ascii(&self.text[start..]) {
            let raw = self.text.split_off(start);
            for cell in &mut self.cells[first..] {
                let text = printable(&raw[cell.bytes.start - start..cell.bytes.end - start]);
                let bytes = self.text.len()..self.text.len() + text.len();
                *cell = Cell { bytes, width: columns(&text) };
                self.text += &text;
            }
        }
        self.widths.resize(self.widths.len().max(self.cells.len() - first), 0);
        for (width, cell) in self.widths.iter_mut().zip(&self.cells[first..]) {
            *width = cell.width.min(WIDEST_PADDING).max(*width);
        }
        self.rows.push(Row::Cells(style, first..self.cells.len()));
    }

    /// A wider cell in this column pushes the rest of its own row to the right.
    pub fn pad_at_most(&mut self, column: usize, most: usize) {
        self.widths.iter_mut().skip(column).take(1).for_each(|width| *width = most.min(*width));
    }

    pub fn aside(&mut self, rendered: String) {
        self.rows.push(Row::Aside(rendered));
    }

    /// Columns that are empty throughout take no room.
    pub fn render(&self, indent: &str, screen: Screen) -> String {
        let mut out = String::new();
        self.render_into(&mut out, indent, screen);
        out
    }

    pub fn render_into(&self, out: &mut String, indent: &str, screen: Screen) {
        let room = screen.after(indent.len()).room();
        let line = self.widths.iter().map(|width| width + 2).sum::<usize>();
        let spaces = " ".repeat(line);
        out.reserve(self.rows.len() * line.min(room));
        for row in &self.rows {
            match row {
                Row::Aside(text) => *out += text,
                Row::Cells(style, cells) if style.is_plain() => {
                    *out += indent;
                    self.write_cells(out, &self.cells[cells.clone()], &spaces, room);
                }
                Row::Cells(style, cells) => {
                    *out += &format!("{indent}{style}");
                    self.write_cells(out, &self.cells[cells.clone()], &spaces, room);
                    *out += &format!("{style:#}");
                }
            }
            out.push('\n');
        }
    }

    fn write_cells(&self, out: &mut String, cells: &[Cell], spaces: &str, room: usize) {
        // The spaces between two texts are written at once, and only if the second comes.
        let (start, mut gap) = (out.len(), 0);
        for (column, (cell, &width)) in cells.iter().zip(&self.widths).enumerate() {
            let padding = width.saturating_sub(cell.width);
            if cell.width > 0 {
                let before = if self.right_aligned.contains(&column) { padding } else { 0 };
                *out += &spaces[..gap + before];
                *out += &self.text[cell.bytes.clone()];
                gap = padding - before + 2;
            } else if width > 0 {
                gap += width + 2;
            }
        }
        if out.ends_with(char::is_whitespace) {
            out.truncate(start + out[start..].trim_end().len());
        }
        if out.len() - start > room && columns(&out[start..]) > room {
            out.truncate(start + head(&out[start..], room.saturating_sub(1)).trim_end().len());
            out.push('…');
        }
    }
}
