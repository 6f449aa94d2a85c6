//! PTX text: its functions, their statements, and the source position of each.
//!
//! It checks structure only. Whether an instruction is valid is for ptxas to say.

mod inline_asm;
pub(crate) mod inlined_at;
mod parser;
mod scanner;
mod statement;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

pub use statement::{Statement, integer};

use crate::Result;
use crate::function::{SourceFile, TableFrame};

#[derive(Clone, Debug, Default)]
pub struct Module {
    /// The `.file` table, by the number that `.loc` uses.
    pub files: BTreeMap<u32, SourceFile>,
    /// Those with a body, in the order of the text.
    pub functions: Vec<Function>,
    /// Those of all functions, in the order of the text.
    pub shared_variables: Vec<SharedVariable>,
    positions: Vec<Position>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SharedVariable {
    pub name: String,
    pub alignment: u32,
    /// 0 for the memory that a launch gives.
    pub size: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Function {
    /// Mangled.
    pub name: String,
    pub is_kernel: bool,
    /// The line of the opening brace, which ptxas gives to the prologue.
    pub line: u32,
    pub parameters: Vec<Parameter>,
    /// In bytes.
    pub result_size: u32,
    /// Instructions only: no declarations, labels or directives.
    pub statements: Vec<Statement>,
    pub labels: Vec<Label>,
    /// The function's first `.loc`, which names its signature.
    pub position: Option<PositionId>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    pub name: String,
    /// Bytes from the first parameter.
    pub offset: u32,
    pub size: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Label {
    pub name: String,
    /// The index of the statement after it.
    pub statement: usize,
    /// The statements that can see it. Inline assembly repeats a name in scopes of its own.
    pub scope: Range<usize>,
    /// The labels that it lists, if it names a `.branchtargets` table.
    pub targets: Vec<String>,
}

/// Stands for an inline chain: see [`Module::chain`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PositionId(u32);

#[derive(Clone, Debug)]
struct Position {
    file: u32,
    line: u32,
    function: Option<Arc<str>>,
    caller: Option<PositionId>,
}

impl Module {
    pub fn parse(text: &str) -> Result<Self> {
        parser::parse(text)
    }

    pub fn function(&self, name: &str) -> Option<&Function> {
        self.functions.iter().find(|function| function.name == name)
    }

    /// Innermost first. A frame's `file` is a key of [`Module::files`], not an index, and the
    /// outermost frame has no name: it is the function that holds the statement.
    pub fn chain(&self, position: PositionId) -> impl Iterator<Item = TableFrame> {
        let at = |id: PositionId| self.positions.get(id.0 as usize);
        std::iter::successors(at(position), move |position| at(position.caller?)).map(|position| {
            let function = position.function.clone();
            TableFrame { file: position.file, line: position.line, function }
        })
    }
}
