//! A function's PTX lines.

use serde::{Deserialize, Serialize};

use crate::{Basis, Offset};

/// PTX lines for a function. A row holds until the next one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PtxTable {
    pub basis: Basis,
    /// Names the text that the lines count in.
    pub file: String,
    /// By start, with no two alike.
    pub rows: Vec<PtxRow>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PtxRow {
    pub start: Offset,
    /// From 1; 0 where there is no line.
    pub line: u32,
    pub text: Option<String>,
}

impl PtxTable {
    pub fn row_at(&self, offset: Offset) -> Option<&PtxRow> {
        let after = self.rows.partition_point(|row| row.start <= offset);
        self.rows[..after].last().filter(|row| row.line != 0)
    }
}

/// A line of PTX with its tabs and runs of spaces closed up.
pub fn tidy_ptx(line: &[u8]) -> String {
    const LONGEST_SHOWN: usize = 1024;
    let line = String::from_utf8_lossy(&line[..line.len().min(LONGEST_SHOWN)]);
    let mut tidy = String::with_capacity(line.len() + 1);
    line.split_ascii_whitespace().for_each(|word| tidy.extend([word, " "]));
    tidy.pop();
    tidy
}
