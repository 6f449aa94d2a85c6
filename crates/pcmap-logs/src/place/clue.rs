//! What a text says of one address.

use pcmap_core::internal::SymbolicAddress;
use pcmap_sass::{Exception, Instruction};

use crate::record::{Address, FileLine, Role, Row};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Clue {
    pub pc: u64,
    /// The function that it is in, which may have been inlined unless there is an `offset`.
    pub function: Option<String>,
    /// From the start of `function`, or with none, of some symbol.
    pub offset: Option<u64>,
    pub launch: Option<Launch>,
    pub line: Option<FileLine>,
    pub instruction: Option<Instruction>,
    /// What the instruction raised.
    pub exception: Option<Exception>,
    pub depth: Depth,
}

/// A function that the same launch runs, such as its kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launch {
    pub function: String,
    /// An address in it.
    pub pc: Option<u64>,
}

/// Where on a stack an address is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    /// A thread's own PC.
    #[default]
    Innermost,
    /// A return address, unless the frames inside it were all inlined.
    Outer,
    Return,
}

impl Clue {
    /// `address <name+offset>`.
    pub fn symbolic(pc: u64, SymbolicAddress { name, offset }: SymbolicAddress) -> Self {
        let function = Some(name).filter(|name| !name.is_empty());
        Self { pc, function, offset: Some(offset.0), ..Self::default() }
    }

    /// Where its symbol starts.
    pub fn start(&self) -> Option<u64> {
        Some(self.pc.wrapping_sub(self.offset?))
    }

    /// Whether it says by itself where a function was loaded.
    pub fn is_anchor(&self) -> bool {
        self.function.is_some() && self.offset.is_some()
    }
}

impl From<&Address> for Clue {
    fn from(Address { pc, function, line, role, .. }: &Address) -> Self {
        let depth = if matches!(role, Role::Frame(1..)) { Depth::Outer } else { Depth::Innermost };
        Self { pc: *pc, function: function.clone(), line: line.clone(), depth, ..Self::default() }
    }
}

impl From<&Row> for Clue {
    fn from(Row { position: pc, symbol, instruction, .. }: &Row) -> Self {
        let named = symbol.clone().map(|symbol| Self::symbolic(*pc, symbol)).unwrap_or_default();
        Self { pc: *pc, instruction: Some(instruction.clone()), ..named }
    }
}
