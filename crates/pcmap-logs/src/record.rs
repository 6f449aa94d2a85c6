//! What one line of a log says, before any binary is consulted.

use pcmap_core::VirtualPc;
use pcmap_core::internal::{InfoSymbol, SymbolicAddress};
use pcmap_sass::{Action, Exception, Instruction, Space, bare_instruction};

#[derive(Clone, Debug, PartialEq)]
pub enum Record {
    Row(Row),
    Address(Address),
    Pair(Pair),
    InfoSymbol(InfoSymbol),
    /// An offset whose base is certain: the symbol, or with none, the start of some section.
    Offset {
        symbol: Option<String>,
        offset: u64,
    },
    Report(Report),
    Heading(Heading),
    Event(Event),
    /// It looks like a PC, in no form that is known.
    UnknownForm,
}

/// A line of a debugging session that has no PC, and says what another line's is.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// Comes before its error PC. `None` if any instruction may raise it.
    Exception(Option<Exception>),
    /// Comes after its error PC.
    Signal(Exception),
    Focus,
    /// An outer frame with no address: the frames above it were inlined into this kernel.
    KernelFrame(String),
    /// `info symbol 0x…`.
    SymbolAt(u64),
    SymbolOf(Register),
    /// `up`, `down` or `frame`.
    SelectFrame,
    /// Another command that leaves the threads and the focus as they are.
    Look,
    /// A command that may not.
    Move,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Register {
    Pc,
    ErrorPc,
}

impl Register {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "pc" => Some(Self::Pc),
            "errorpc" => Some(Self::ErrorPc),
            _ => None,
        }
    }
}

/// One instruction of a disassembly or trace.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// An address, or else an offset in the section.
    pub position: u64,
    pub is_address: bool,
    /// gdb's `<symbol+N>`. Under a heading the name is empty.
    pub symbol: Option<SymbolicAddress>,
    pub instruction: Instruction,
    /// The instruction as the line spells it.
    pub text: String,
}

impl Row {
    /// A row with no symbol. `None` unless `text` starts with an instruction.
    pub fn parse(position: u64, is_address: bool, text: &str) -> Option<Self> {
        let text = bare_instruction(text);
        let instruction = Instruction::from_listing(&text)?;
        Some(Self { position, is_address, symbol: None, instruction, text })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    pub pc: u64,
    pub function: Option<String>,
    pub line: Option<FileLine>,
    pub role: Role,
    /// If false, it may be a host address, and counts only if it turns out to lie in GPU code.
    pub is_surely_gpu: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Where an exception was raised. Often only the next frame names its function.
    ErrorPc,
    /// From 0. An outer frame holds a return address.
    Frame(u32),
    /// A row of `info cuda threads`. `None` if the rest of it is missing or absurd.
    Threads(Option<ThreadRow>),
    /// The same for `info cuda warps`.
    Warp(Option<WarpRow>),
    /// A row of `info registers`.
    Register(Register),
    Other,
}

/// A block's or thread's index, or a launch's size.
pub type Triple = [u32; 3];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Thread {
    /// cuda-gdb's number for the launch.
    pub kernel: u32,
    pub block: Triple,
    pub thread: Triple,
}

/// A run of threads at one PC, from one block and thread to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadRow {
    pub first: (Triple, Triple),
    pub last: (Triple, Triple),
    pub count: u64,
    pub pc: VirtualPc,
    pub is_focus: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WarpRow {
    pub slot: u32,
    pub active: u32,
    pub diverged: u32,
    pub pc: VirtualPc,
    pub first_active: Thread,
    pub is_focus: bool,
}

/// `0x7f10a0001260 <blur+608>` with no GPU instruction after it. Host symbols look the same.
#[derive(Clone, Debug, PartialEq)]
pub struct Pair {
    pub address: u64,
    pub symbol: SymbolicAddress,
    pub shown: Shown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shown {
    /// By `print`.
    AsValue,
    /// By `info registers`, or by `print` with the type of `$pc`.
    AsRegister,
    /// In a row that has a message or an ellipsis in place of its instruction.
    InRow,
    /// In a row of data or host code, or an empty one: a control word's, or one that was wrapped.
    InOtherRow,
    InText,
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

impl FileLine {
    pub fn file_name(&self) -> &str {
        self.file.rsplit(['/', '\\']).next().unwrap_or_default()
    }
}

/// `spin.cu:12`.
impl std::fmt::Display for FileLine {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}:{}", self.file_name(), self.line)
    }
}

/// The kind of instruction that a report blames.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Access {
    pub action: Action,
    pub space: Option<Space>,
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
    /// Starts the table of warps. Only an old cuda-gdb prints physical PCs.
    WarpTable {
        has_physical_pcs: bool,
    },
    /// Addresses seen so far no longer hold.
    NewRun,
}

impl Record {
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Row(row) => row.symbol.as_ref().map(|symbol| symbol.name.as_str()),
            Self::Address(address) => address.function.as_deref(),
            Self::Offset { symbol, .. } => symbol.as_deref(),
            Self::Pair(Pair { symbol: SymbolicAddress { name, .. }, .. })
            | Self::InfoSymbol(InfoSymbol { name, .. })
            | Self::Report(Report { function: name, .. })
            | Self::Heading(Heading::Function(name) | Heading::ProfiledKernel(name)) => Some(name),
            Self::Heading(_) | Self::Event(_) | Self::UnknownForm => None,
        }
    }
}
