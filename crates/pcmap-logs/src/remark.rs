//! Why a PC has no location, or how far to trust the one that it has. The program words these.

use pcmap_core::internal::CodeRef;
use pcmap_core::{Arch, Note, Offset};

use crate::record::{Access, FileLine};

#[derive(Clone, Debug)]
pub enum Remark {
    /// The resolver's reason that no function was selected.
    Resolver(Note),
    /// The name is only a part of other names.
    PartialName(String),
    Unreadable,
    /// It is no symbol, and some functions have no lines that would show where it was inlined.
    MaybeInlined(String),
    /// It is inlined, but at no instruction that fits the rest.
    InlinedElsewhere(String),
    /// Only the name of an inlined function says which kernel it is.
    SeveralKernels,
    /// So many would have to be read.
    TooManyFunctions(usize),
    /// It was looked for only in the function of the frame below it.
    CalleesNotSearched,
    /// The binary is an excerpt of a listing, and lacks these instructions.
    NotInExcerpt,
    /// It looks like a PC, in no form that is known.
    UnknownForm,

    // Addresses.
    Unanchored,
    /// No aligned section of this function puts an instruction at `pc`.
    NotLoadable {
        function: String,
        pc: u64,
    },
    /// No function has this line at an instruction that can be at the address.
    LineNotLoadable(FileLine),
    /// No instruction that fits the rest can raise the exception.
    ExceptionDisagrees,
    PhysicalPc,
    /// No anchor places it: only the section's alignment and the other clues do.
    BaseUnknown,
    /// It is past the kernel's end in some images.
    ArchUnknown,
    /// The location is the call before the frame's return address.
    ReturnAddress,
    LineDisagrees {
        pc: u64,
        line: FileLine,
    },

    // Offsets.
    PastTheEnd {
        offset: u64,
        size: u64,
    },
    InsideInstruction(u64),
    /// The offset's base is certain, and its instruction is not what a sanitizer reported.
    ReportDisagrees(Offset, Disagreement),
    /// No possible base gives the instruction that was reported.
    UnconfirmedOffset(Disagreement),
    UncheckedOffset,

    // Windows of instructions.
    ShortWindow {
        needed: usize,
    },
    AmbiguousWindow {
        places: usize,
    },
    /// With a place whose opcodes agree and whose operands do not.
    WindowNotFound(Option<CodeRef>),
    RowsNotCompared,
    Padding,
    DifferentCode {
        function: String,
        difference: Difference,
    },
}

/// What a report says that an instruction contradicts.
#[derive(Clone, Debug)]
pub enum Disagreement {
    Line(FileLine),
    Access { opcode: String, access: Access },
}

/// How a function differs from the rows that a log shows of it.
#[derive(Clone, Debug)]
pub enum Difference {
    NoInstructions { from: u64, to: u64 },
    Instruction { offset: Offset, arch: Arch, shown: String, actual: String },
}
