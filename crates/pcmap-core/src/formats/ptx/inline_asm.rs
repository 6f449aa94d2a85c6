//! Tells the `.loc` lines that LLVM makes up inside inline assembly.
//!
//! From LLVM 23 on, each line of an `asm` gets a `.loc` of its own, counting up from the statement's
//! line as if the string were spread over the source. It seldom is, and never in Python.

use super::inlined_at::Loc;

/// Follows one function's `.loc` lines.
#[derive(Debug, Default)]
pub(super) struct AsmLines {
    /// The last one that is true.
    statement: Option<Loc>,
    /// The PTX line and source line of the last one, if that may be in an `asm`.
    counted: Option<(u32, u32)>,
}

/// Where a `.loc` stands.
#[derive(Clone, Copy, Debug)]
pub(super) struct Surroundings {
    pub ptx_line: u32,
    /// Between the comments around an `asm`, or in braces.
    pub is_enclosed: bool,
    /// The latest line before it that is empty or only a comment.
    pub last_blank: u32,
}

impl AsmLines {
    /// How many lines `loc` is past the statement, if it is one of those made up.
    pub fn drift(&mut self, loc: Loc, at: Surroundings) -> Option<u32> {
        let [file, line, column] = loc.place;
        let drift = self.statement.and_then(|statement| {
            let is_alike =
                statement.call == loc.call && statement.place == [file, statement.place[1], column];
            line.checked_sub(statement.place[1]).filter(|_| is_alike)
        });
        // A fatbin's PTX has empty lines for the comments. There an `asm` starts by repeating the
        // statement's `.loc`, and goes on in step with its own lines.
        let is_in_step = self.counted.is_some_and(|(ptx_line, counted)| {
            at.last_blank < ptx_line
                && line.checked_sub(counted) == (at.ptx_line - ptx_line).checked_sub(1)
        });
        let starts = drift == Some(0) && at.last_blank == at.ptx_line - 1;
        let drift = drift.filter(|_| at.is_enclosed || starts || is_in_step);
        self.counted = drift.map(|_| (at.ptx_line, line));
        self.statement = if drift.is_some() { self.statement } else { Some(loc) };
        drift
    }
}
