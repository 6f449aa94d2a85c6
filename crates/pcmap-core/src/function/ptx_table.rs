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
    let line = line[..line.len().min(LONGEST_SHOWN)].trim_ascii();
    let (mut tidy, mut len, mut follows_space) = (line.to_vec(), 0, false);
    // With no branch to mispredict, since a listing has a million lines.
    for byte in line {
        let is_space = byte.is_ascii_whitespace();
        tidy[len] = if is_space { b' ' } else { *byte };
        len += usize::from(!(is_space & follows_space));
        follows_space = is_space;
    }
    tidy.truncate(len);
    text::into_lossy(tidy)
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
