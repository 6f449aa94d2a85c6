//! A summary's notes: what a snapshot lacks, or leaves in doubt.

use std::collections::BTreeSet;

use pcmap_core::internal::names::{demangle, plain_name};
use pcmap_core::internal::{NoteCode, NoteKind};
use pcmap_core::{Error, Note, Offset, VirtualPc};
use pcmap_logs::place::Conflict;
use serde::{Deserialize, Serialize};

use crate::phrases::{FlagNames, capitalized};

/// A note before it is worded. Functions' names are mangled.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remark {
    /// As the dump's reader describes it.
    DamagedDump(String),
    DamagedCode(Error),

    // What a transcript lacks.
    UnlistedKernel(u32),
    PartialTranscript(Gap),
    RepeatedListing,
    NoLaunch,
    HiddenLanes,

    // Why the code of some PC is not at hand.
    UnplacedPc {
        pc: VirtualPc,
        is_dump: bool,
    },
    BaseWithoutKernel,
    NoBinary,
    UnreadableBinary(Error),
    NoSuchKernel(String),
    OtherBuild {
        file: String,
        name: String,
        conflict: Conflict,
    },
    AmbiguousKernel {
        file: String,
        name: String,
        count: usize,
        differ_in: Ambiguity,
    },
    SeveralPlaces {
        pc: VirtualPc,
        count: usize,
        listed: Vec<Candidate>,
    },
    NoPlaceFits(VirtualPc),

    // How far to trust the code that was found.
    /// No line gives the function's address. The PCs, their lines and its alignment do.
    BaseInferred {
        name: String,
        base: VirtualPc,
    },
    /// The name fits several functions, which agree at every PC.
    AlikeKernels {
        name: String,
        count: usize,
        taken: String,
    },

    NotCompared {
        earlier: String,
        obstacle: Obstacle,
    },
}

/// Why a transcript may hide threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gap {
    InconsistentRows,
    PartialThreads,
    PartialWarps,
}

/// An instruction that a PC may be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Candidate {
    pub name: String,
    pub offset: Offset,
    pub instruction: Option<String>,
}

/// What would tell some functions apart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ambiguity {
    Name,
    Arch(BTreeSet<String>),
    Image,
}

/// Why two snapshots can't be compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    AlreadyCompared,
    OtherAddress,
    OtherKernel,
    Swapped,
}

impl Remark {
    /// Whether it is why a search for a function by its name failed.
    pub fn explains_missing_code(&self) -> bool {
        use Remark::*;
        matches!(self, NoBinary | NoSuchKernel(_) | OtherBuild { .. } | AmbiguousKernel { .. })
    }

    pub fn word(&self, flags: &FlagNames) -> Note {
        let FlagNames { since, with, kernel, base, arch, image, .. } = flags;
        let (kind, text) = match self {
            Self::DamagedDump(problem) => {
                return NoteKind::Damaged.note(capitalized(format!("{problem}.")));
            }
            Self::DamagedCode(error) => return NoteKind::Damaged.note(error),
            Self::UnreadableBinary(error) => {
                return NoteKind::TwinUnreadable.note(format!("Not searched for code: {error}"));
            }
            Self::UnlistedKernel(number) => (Kind::UnlistedKernel, format!("The transcript lists no thread of kernel {number}. `info cuda threads kernel any` lists every kernel's.")),
            Self::PartialTranscript(gap) => {
                let gap = match gap {
                    Gap::InconsistentRows => "Its rows don't fit the launch's sizes. Add `info cuda kernels`, and save the whole table.",
                    Gap::PartialThreads => "Its table of threads is filtered or cut short. Use `set pagination off` and `info cuda threads kernel any`.",
                    Gap::PartialWarps => "Its table of warps may lack some SMs. Use `info cuda threads kernel any`.",
                };
                (Kind::PartialTranscript, format!("The transcript may hide threads. {gap}"))
            }
            Self::RepeatedListing => (Kind::RepeatedListing, format!("The transcript lists a kernel's threads more than once, and only the last listing is used. To compare two, save each in a file of its own and use `{since}`.")),
            Self::NoLaunch => (Kind::NoLaunch, "The transcript doesn't give the launch's sizes. Add `info cuda kernels`.".into()),
            Self::HiddenLanes => (Kind::HiddenLanes, "`info cuda warps` gives no PC for diverged lanes. Add `info cuda threads kernel any`.".into()),
            Self::UnplacedPc { pc, is_dump: true } => (Kind::UnplacedPc, format!("The dump has no loaded image for {pc}. Name the kernel with `{kernel} NAME`, and the binary that ran with `{with} PATH`.")),
            Self::UnplacedPc { pc, is_dump: false } => (Kind::UnplacedPc, format!("Nothing in the transcript says what function {pc} is in. Add `x/i {pc}` to the cuda-gdb session (`x/i $pc` does for the kernel in focus), or pass `{kernel} NAME {base} ADDR`.")),
            Self::BaseWithoutKernel => (Kind::NoKernel, format!("`{base}` needs `{kernel} NAME` too.")),
            Self::NoBinary => (Kind::NoBinary, format!("The snapshot holds no code. Name the binary that ran, with `{with} PATH`.")),
            Self::NoSuchKernel(name) => (Kind::NoSuchKernel, format!("Nothing under `{with}` has machine code for `{}` on this GPU.", demangle(name))),
            Self::SeveralPlaces { pc, count, listed } => {
                let place = |Candidate { name, offset, instruction }: &Candidate| {
                    let instruction = instruction.iter().map(|it| format!(" `{it}`")).collect::<String>();
                    format!("{}+{offset}{instruction}", plain_name(name))
                };
                let more = (*count > listed.len()).then(|| "...".to_owned());
                let places = Vec::from_iter(listed.iter().map(place).chain(more)).join(", ");
                (Kind::SeveralPlaces, format!("{pc} may be any of {count} places: {places}."))
            }
            Self::NoPlaceFits(pc) => (Kind::OtherBuild, format!("No function under `{with}` fits {pc}, its line and the PCs around it, so the build that ran may be missing.")),
            Self::BaseInferred { name, base } => (Kind::BaseInferred, format!("`{}` is taken to start at {base}: only there does it fit the PCs and their lines. `x/i $pc` would confirm it.", plain_name(name))),
            Self::AlikeKernels { name, count, taken } => (Kind::AlikeKernels, format!("{count} functions may be `{name}`, and they agree at every thread's PC. This is `{}`; choose another with `{kernel}`.", demangle(taken))),
            Self::OtherBuild { file, name, conflict } => {
                let reason = match conflict {
                    Conflict::NotListed(offset) => {
                        return NoteKind::NotListed.note(format!("{file} is an excerpt of a listing, and has no row for +{offset} of `{}`.", demangle(name)));
                    }
                    Conflict::MisalignedBase(start) => format!("it would start at {start:#x}, where no function can"),
                    Conflict::EndsBefore(offset) => format!("it ends before +{offset}"),
                    Conflict::Instruction { at, held, shown } if held.opcode() == shown.opcode() => format!("it has `{held}` at +{at}, and cuda-gdb shows `{shown}`"),
                    Conflict::Instruction { at, held, shown } => format!("it has {} at +{at}, and cuda-gdb shows {}", held.opcode(), shown.opcode()),
                    Conflict::Line { at, held, shown } => format!("it has {held} at +{at}, and cuda-gdb shows {shown}"),
                    Conflict::Role => "its instructions do not fit the frames".into(),
                };
                (Kind::OtherBuild, format!("{file} is not the build that ran `{}`: {reason}.", demangle(name)))
            }
            Self::AmbiguousKernel { file, name, count, differ_in } => {
                let remedy = match differ_in {
                    Ambiguity::Name => format!("Add `x/i $pc` to the cuda-gdb session, or give its full name to `{kernel}`."),
                    Ambiguity::Arch(all) => format!("Add `info cuda devices` to the cuda-gdb session, or choose with `{arch}`: {}.", Vec::from_iter(all.iter().cloned()).join(", ")),
                    Ambiguity::Image => format!("Choose with `{image} ID`, as `pcmap list` shows it."),
                };
                (Kind::AmbiguousKernel, format!("{file} has {count} functions that may be `{}`. {remedy}", demangle(name)))
            }
            Self::NotCompared { earlier, obstacle } => {
                let reason = match obstacle {
                    Obstacle::AlreadyCompared => "it already holds a comparison",
                    Obstacle::OtherAddress => "its code is loaded at another address, so it is of another process",
                    Obstacle::OtherKernel => "its launch of the same number runs another kernel, so it is of another process",
                    Obstacle::Swapped => "that one's launches are the newer, so the two seem to be swapped",
                };
                (Kind::NotCompared, format!("It was not compared with {earlier}: {reason}."))
            }
        };
        kind.note(text)
    }
}

/// The words in [`Note::kind`].
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    UnlistedKernel,
    PartialTranscript,
    RepeatedListing,
    NoLaunch,
    HiddenLanes,
    UnplacedPc,
    NoKernel,
    NoBinary,
    NoSuchKernel,
    OtherBuild,
    AmbiguousKernel,
    SeveralPlaces,
    BaseInferred,
    AlikeKernels,
    NotCompared,
    #[default]
    Other,
}

impl NoteCode for Kind {}
