//! What the core has to say, as data. It is cached in this form, and worded only for an answer.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::provenance::{Provenance, Release};
use crate::{Arch, Error, Offset, SymbolOffset, VirtualPc};

/// A note before it is worded. `path` is the binary's, and `origin` names a twin or a PTX text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Remark {
    // Why no function was selected.
    NoKernels(PathBuf),
    NoCodeSurvives(PathBuf),
    DumpWithoutCode(PathBuf),
    OnlyLtoIr(PathBuf),
    OnlyPtx { path: PathBuf, archs: BTreeSet<Arch> },
    FunctionOnlyInPtx { path: PathBuf, name: String, image: String },
    NoSuchName { path: PathBuf, name: String, nearest: Vec<String> },
    NoReadableFunction(PathBuf),
    NoSuchArch { path: PathBuf, name: Option<String>, arch: Arch, has: BTreeSet<Arch>, jit: bool },
    NoSuchImage { path: PathBuf, id: String },

    // Why a PC is at none of their instructions.
    KernelContradictsPc(String),
    PastTheEnd { offset: Offset, longest: Extent, is_one_of_several: bool },
    PastTheSymbol { offset: SymbolOffset, longest: Extent },
    OutsideCallee { offset: Offset, callee: String, kernel: String, start: Offset, end: Offset },
    NotListed(Offset),
    UnanchoredAddress(VirtualPc),
    AddressNotLoaded { address: VirtualPc, start: VirtualPc, end: VirtualPc },
    BelowBase { address: VirtualPc, base: VirtualPc },
    NoFunctionHasLines,
    NoSuchFile { file: PathBuf, line: u32, known: BTreeSet<String> },
    NoCodeForLine { file: PathBuf, line: u32, nearest: Vec<u32> },

    // How a PC was read.
    ReadAsHex(String),
    ReadAsDecimal(String),
    InsideInstruction { offset: Offset, start: Offset },
    ControlWord { offset: Offset, next: Offset },

    // Why there is no line.
    NoLineTable(Provenance),
    NoLineRecorded,
    NoLineListed,
    NoLineAligned,
    CompilerRoutine { name: String, calls: Vec<(Offset, Option<FileLine>)>, is_exact: bool },
    NoPtx,
    NoTwin { symbol: String, was_rebuilt: bool },
    TwinRefused { origin: String, why: Refusal },
    TwinUnreadable(Error),
    ConflictingTwins(Vec<(String, Vec<FileLine>)>),
    NoMatchingPtxas { release: Release, no_tools: bool },
    // With no error, the code differs.
    ReassemblyFailed { origin: String, error: Option<Error> },
    RebuildFailed(RebuildFailure),
    UnsupportedLineTable,

    // How far to trust a line.
    Approximate(Provenance),
    Inferred { has_loc_callers: bool },
    CallersUnknown,
    OverruledTwin { loser: String, winner: String },
    PtxOfOtherSources(String),
    TwinOfOtherPath(String),
    TwinOfUnknownFile(String),
    TwinOfUnknownRelease(String),
    TwinsLeftUntried { tried: usize, next: String },
    SourceChanged { file: String, change: SourceChange },
    SourceMissing(String),
    RepairedLineTable,
    MiscountedLineTable,
    DamagedLineTable { image: String, error: Error },

    // What a saved listing leaves open.
    ArchUnknown(Arch),
    BaseUnknown,
    CallersFromListing,

    // What else is missing.
    NoOperandText { arch: Arch, complaints: Vec<String> },
    UnknownOpcode(Arch),
    UnknownInstructions(Extent),
    TooManyFunctions,

    // The same could be said of these other files.
    Repeated { first: Box<Remark>, others: BTreeSet<String> },
}

/// A file's name, and a line of it.
pub type FileLine = (String, u32);

/// How long a function is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Extent {
    pub symbol: String,
    pub arch: Arch,
    pub size: u64,
}

/// Why a twin or a PTX text gives no lines.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Refusal {
    BuiltWithoutLineinfo,
    // The kernel is static, and the twin's is defined in another file.
    OtherUnit { file: String, own: String },
    OtherNeighbours { file: String },
    // It does not align.
    OldArchitecture(Arch),
    NoLines,
    NotInPtx(String),
    NothingToAlign,
    TooDifferent { similarity: f32, needed: f32 },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum RebuildFailure {
    ToolsForbidden,
    NoNvcc,
    Other(Error),
}

impl From<Error> for RebuildFailure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

/// What shows that a source file is not, or may not be, the one that was built.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum SourceChange {
    Resized { then: u64, now: u64 },
    NoCodeAt(u32),
    LacksName(String),
    OtherTime,
    // Than this twin, or else than the binary.
    Newer(Option<String>),
    MovedFunction { name: String, line: u32 },
}
