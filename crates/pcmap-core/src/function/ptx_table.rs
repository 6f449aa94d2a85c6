//! A function's PTX lines.

use serde::{Deserialize, Serialize};

use crate::io::text;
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
    let line = text::lossy(line[..line.len().min(LONGEST_SHOWN)].trim_ascii());
    let (mut tidy, mut copied_to) = (String::with_capacity(line.len()), 0);
    for (at, pair) in line.as_bytes().windows(2).enumerate() {
        // Most lines have one such gap, after the opcode.
        if pair[0].is_ascii_whitespace() && (pair[0] != b' ' || pair[1].is_ascii_whitespace()) {
            tidy.push_str(&line[copied_to..at]);
            tidy.extend((!pair[1].is_ascii_whitespace()).then_some(' '));
            copied_to = at + 1;
        }
    }
    tidy + &line[copied_to..]
}

#[cfg(test)]
mod tests {
    proptest::proptest! {
        #[test]
        fn tidying_keeps_the_words_with_one_space_between(line in "[ \t\rab%é]{0,12}") {
            let words: Vec<_> = line.split_whitespace().collect();
            assert_eq!(super::tidy_ptx(line.as_bytes()), words.join(" "));
        }
    }
}
