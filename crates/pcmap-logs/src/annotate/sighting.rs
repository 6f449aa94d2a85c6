//! What one line of a log says, before any binary is consulted.

use pcmap_sass::Instruction;

#[derive(Clone, Debug, PartialEq)]
pub enum Sighting {
    Row(Row),
    Address(Address),
    /// `0x7f10a0001260 <blur+608>` with no instruction. Host symbols look the same.
    Pair {
        address: u64,
        symbol: String,
        offset: u64,
    },
    /// An offset whose base is certain: the symbol, or with none, the start of some section.
    Offset {
        symbol: Option<String>,
        offset: u64,
        section: Option<String>,
    },
    Report(Report),
    Heading(Heading),
}

/// One instruction of a disassembly or trace.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// An address, or else an offset in the section.
    pub position: u64,
    pub is_address: bool,
    /// gdb's `<symbol+N>`. Under a heading the name is empty.
    pub symbol: Option<(String, u64)>,
    pub instruction: Instruction,
    /// The instruction as the line spells it.
    pub text: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    pub pc: u64,
    pub function: Option<String>,
    pub line: Option<FileLine>,
    pub role: Role,
    /// If not, host code prints the same form, and it counts only once it is placed.
    pub is_surely_gpu: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Its function is named by the innermost frame, a few lines later.
    ErrorPc,
    /// From 0. An outer frame holds a return address.
    Frame(u32),
    WarpRow,
    Other,
}

/// A line of compute-sanitizer or cuda-memcheck.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    /// It may have been inlined, and so have no symbol.
    pub function: String,
    pub offset: Option<u64>,
    pub line: Option<FileLine>,
    /// A `Device Frame`, and not the `at` line.
    pub is_caller: bool,
    pub access: Option<Access>,
    pub is_surely_gpu: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileLine {
    pub file: String,
    pub line: u32,
}

/// The kind of instruction that a report blames.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Access {
    /// `read`, `write`, `atomic` or `barrier`.
    pub action: String,
    /// `global`, `shared`, `local`, or empty.
    pub space: String,
}

/// A line with no PC that bears on those after it.
#[derive(Clone, Debug, PartialEq)]
pub enum Heading {
    /// The rows below are in this function.
    Function(String),
    /// The same, and the first row is its entry.
    ProfiledKernel(String),
    EndOfFunction,
    Access(Access),
    /// Only an old cuda-gdb has physical PCs.
    WarpTable {
        has_physical_pcs: bool,
    },
    /// Addresses seen so far no longer hold.
    NewRun,
}

impl Sighting {
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Row(row) => row.symbol.as_ref().map(|(name, _)| name.as_str()),
            Self::Address(address) => address.function.as_deref(),
            Self::Offset { symbol, .. } => symbol.as_deref(),
            Self::Pair { symbol: name, .. }
            | Self::Report(Report { function: name, .. })
            | Self::Heading(Heading::Function(name) | Heading::ProfiledKernel(name)) => Some(name),
            Self::Heading(_) => None,
        }
    }
}

/// A sighting and its place in the input.
#[derive(Clone, Debug)]
pub struct Seen<T> {
    pub what: T,
    pub origin: Origin,
}

#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// The line that holds the PC, from 1.
    pub line: u64,
    /// The byte of the input after that line, or after the last piece of a wrapped one.
    pub end: u64,
    /// The PC as the line has it.
    pub query: String,
}
