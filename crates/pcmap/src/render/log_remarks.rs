//! `pcmap annotate`'s remarks in words: a note, and a few words to put beside the line.

use pcmap_core::Note;
use pcmap_core::internal::names::plain_name;
use pcmap_core::internal::{CodeRef, NoteCode, NoteKind};
use pcmap_logs::record::{Access, FileLine};
use pcmap_logs::remark::{Difference, Disagreement, Remark};

use super::Kind;

const OTHER_BINARY: &str = "This may not be the binary that ran.";
const UNKNOWN_BASE: &str = "What this offset counts from is not documented";

pub fn phrase(remark: &Remark) -> &str {
    use Remark::*;
    match remark {
        Resolver(note) => match NoteKind::of(note) {
            NoteKind::Damaged => phrase(&Unreadable),
            NoteKind::LtoOnly | NoteKind::NoCudaCode | NoteKind::PtxOnly => {
                "the binary has no SASS for it"
            }
            NoteKind::NoSuchArch | NoteKind::NoSuchImage => {
                "`--arch` or `--image` leaves no code for it"
            }
            NoteKind::NoSuchKernel => "no such function in the binary",
            _ => &note.kind,
        },
        PartialName(_) => "no such function in the binary",
        Unreadable => "the binary is damaged",
        MaybeInlined(_) => "it may be inlined, and the binary lacks the lines to tell",
        InlinedElsewhere(_) => "it is inlined, but not at this PC",
        SeveralKernels => "`--kernel` settles it",
        TooManyFunctions(_) => "too many functions to search",
        CalleesNotSearched => "or in a callee",
        NotInExcerpt => "the listing is an excerpt, and lacks it",
        UnknownForm => "a PC in a form that is not known",
        ExceptionDisagrees => "none can raise this exception",
        Unanchored | NotLoadable { .. } | LineNotLoadable(_) => "the load address is unknown",
        PhysicalPc => "a physical PC, whose base is unknown",
        BaseUnknown => "from the address modulo 128",
        ArchUnknown => "only if it ran on this architecture",
        ReturnAddress => "the call",
        LineDisagrees { .. } | ReportDisagrees(..) => "this disagrees with the report",
        PastTheEnd { .. } => "past the function's end",
        InsideInstruction(_) => "no instruction starts there",
        UnconfirmedOffset(_) => "the offset does not fit the report",
        UncheckedOffset => "the offset's base is unconfirmed",
        ShortWindow { .. } => "too few instructions to search for",
        AmbiguousWindow { .. } => "paste a longer window",
        WindowNotFound(_) => "these instructions are not in the binary",
        RowsNotCompared => "some rows not compared",
        Padding => "padding between functions",
        DifferentCode { .. } => "the binary is not the one that ran",
    }
}

pub fn note(remark: &Remark) -> Note {
    use Remark::*;
    match remark {
        Resolver(note) => note.clone(),
        PartialName(name) => NoteKind::NoSuchKernel.note(
            format!("No function is named `{name}`; it is only a part of other names."),
        ),
        Unreadable => NoteKind::Damaged.note("The function that holds it cannot be read."),
        MaybeInlined(name) => Kind::InlinedFunction.note(
            format!("`{name}` is no symbol, so it may have been inlined, and some of the binary has no lines that would show where. Name its kernel with `--kernel`, or add `--with` or `--rebuild`."),
        ),
        InlinedElsewhere(name) => Kind::InlinedFunction.note(
            format!("`{name}` is inlined in the binary, but at no instruction that fits this PC. {OTHER_BINARY}"),
        ),
        SeveralKernels => Kind::AmbiguousKernel.note(
            "Only an inlined function is named, and several kernels have it there. The report's `Device Frame` lines or `--kernel` settle it.",
        ),
        TooManyFunctions(count) => NoteKind::TooManyFunctions.note(
            format!("It may be in any of {count} functions, which are too many to search. Narrow them with `--kernel` or `--arch`."),
        ),
        CalleesNotSearched => NoteKind::TooManyFunctions.note(
            "Only the frame's own function was searched. It may also be in one of the image's other functions, which are too many.",
        ),
        NotInExcerpt => NoteKind::NotListed.note(
            "The listing is an excerpt, and has no row for this PC. Give the whole listing, or the binary.",
        ),
        UnknownForm => Kind::UnknownForm.note(
            "This looks like a PC, but its function can't be read from the line. Ask for it with `pcmap map BINARY NAME+OFFSET`.",
        ),
        ExceptionDisagrees => Kind::ReportDisagrees.note(
            format!("No instruction that can be at this address can raise the exception. {OTHER_BINARY}"),
        ),
        LineNotLoadable(FileLine { file, line }) => NoteKind::UnanchoredAddress.note(
            format!("No instruction from {file}:{line} can have been loaded at this address. {OTHER_BINARY}"),
        ),
        Unanchored => NoteKind::UnanchoredAddress.note(
            "Nothing says where the code at this address was loaded. Add the output of `x/i $pc` to the log, give the core dump as the BINARY, or give `--kernel` and `--base`.",
        ),
        NotLoadable { function, pc } => NoteKind::UnanchoredAddress.note(
            format!("No instruction of `{function}` can have been loaded at {pc:#x}. {OTHER_BINARY}"),
        ),
        PhysicalPc => Kind::PhysicalPc.note(
            "An old cuda-gdb's physical PC has no known base. `info cuda threads` gives the virtual PC.",
        ),
        BaseUnknown => NoteKind::BaseUnknown.note(
            "The log does not say where this kernel was loaded, so these are the places that fit the address modulo 128 and all else that it says. A line of `x/i $pc` in it, or the core dump as the BINARY, settles it.",
        ),
        ArchUnknown => NoteKind::ArchUnknown.note(
            "For some architectures this address is past the kernel's end, and so in other code. `--arch` settles it.",
        ),
        ReturnAddress => Kind::ReturnAddress.note(
            "The frame holds a return address; this is the call before it.",
        ),
        LineDisagrees { pc, line: FileLine { file, line } } => Kind::ReportDisagrees.note(
            format!("The instruction at {pc:#x} is not from {file}:{line}, as the log says. {OTHER_BINARY}"),
        ),
        PastTheEnd { offset, size } => NoteKind::PastTheEnd.note(
            format!("Offset {offset:#x} is past the end of its function, which has {size:#x} bytes. {OTHER_BINARY}"),
        ),
        InsideInstruction(offset) => NoteKind::InsideInstruction.note(
            format!("Offset {offset:#x} is not the start of an instruction. {OTHER_BINARY}"),
        ),
        ReportDisagrees(offset, what) => Kind::ReportDisagrees.note(
            format!("The instruction at +{offset} {}, as the report says. {OTHER_BINARY}", disagreement(what)),
        ),
        UnconfirmedOffset(what) => Kind::UnconfirmedOffset.note(
            format!("{UNKNOWN_BASE}, and the instruction that it would give {}.", disagreement(what)),
        ),
        UncheckedOffset => Kind::UncheckedOffset.note(
            format!("{UNKNOWN_BASE}, and there is no line or access to check it against."),
        ),
        ShortWindow { needed } => Kind::ShortWindow.note(
            format!("An instruction with no symbol cannot be found by itself. Paste at least {needed}, as from `x/20i $pc-80`."),
        ),
        AmbiguousWindow { places } => Kind::AmbiguousWindow.note(
            format!("These instructions fit {places} places. Paste a longer window, as from `x/60i $pc-480`, or name the kernel with `--kernel`."),
        ),
        WindowNotFound(near) => Kind::WindowNotFound.note(not_found(near.as_ref())),
        RowsNotCompared => Kind::OpcodesOnly.note(
            "Some of these instructions are not known to pcmap, and were not compared. `--cuda DIR` names a toolkit that knows them.",
        ),
        Padding => Kind::Padding.note("This is the padding between two functions."),
        DifferentCode { function, difference } => Kind::DifferentCode.note(different_code(function, difference)),
    }
}

fn disagreement(what: &Disagreement) -> String {
    match what {
        Disagreement::Line(FileLine { file, line }) => format!("is not from {file}:{line}"),
        Disagreement::Access { opcode, access: Access { action, space } } => {
            let space = space.map(|space| format!("{space:?} ")).unwrap_or_default();
            format!("is {opcode}, which is no {}", format!("{space}{action:?}").to_lowercase())
        }
    }
}

fn not_found(near: Option<&CodeRef>) -> String {
    let near = near.map(|place| {
        let (name, arch) = (plain_name(place.section().1), place.function().image.arch);
        format!(" {name}+{} on {arch} has the same opcodes with other operands.", place.offset)
    });
    format!(
        "These instructions are in no function that was searched, so this may not be the binary that ran.{}",
        near.unwrap_or_default()
    )
}

fn different_code(function: &str, difference: &Difference) -> String {
    let how = match difference {
        Difference::NoInstructions { from, to } => {
            format!("it has no instructions from +{from:#x} to +{to:#x}")
        }
        Difference::Instruction { offset, arch, shown, actual } => {
            format!("at +{offset} the text has `{shown}`, and its {arch} code has `{actual}`")
        }
    };
    format!("The binary's {} is not the one that ran: {how}.", plain_name(function))
}
