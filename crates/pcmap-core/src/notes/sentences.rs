//! The kind and the sentence of each remark. Advice that depends on the front end is its `Wording`'s.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::path::Path;

use super::advice::{Remedy, Setting, Wording};
use super::kind::{Note, NoteCode, NoteKind as Kind};
use super::remark::{Extent, FileLine, RebuildFailure, Refusal, Remark, SourceChange};
use crate::names::{demangle, plain_name, unit_of};
use crate::{Arch, ErrorKind, Offset};

/// Files or call sites that one note names.
const MOST_NAMED: usize = 8;
const JIT: &str =
    "The driver compiles PTX at load time, so only a core dump or cuda-gdb has that SASS";

impl Remark {
    pub fn worded(&self, Wording { name: setting, advice }: Wording) -> Note {
        match self {
            Self::NoKernels(path) => Kind::NoCudaCode.note(format_args!(
                "{0} has no CUDA kernels. They may be in a library that it loads: `ldd {0}` lists \
                 those.",
                path.display()
            )),
            Self::NoCodeSurvives(path) => Kind::NoCudaCode.note(format_args!(
                "No CUDA code survives in {}. Copy or build it again.",
                path.display()
            )),
            Self::DumpWithoutCode(path) => Kind::NoCudaCode.note(format_args!(
                "The dump {} holds no code images. Give pcmap the program that ran, with \
                 `kernel+offset`.",
                path.display()
            )),
            Self::OnlyLtoIr(path) => Kind::LtoOnly.note(format_args!(
                "{} has only LTO IR, and no SASS exists until it is linked. Give pcmap the linked \
                 program or library.",
                path.display()
            )),
            Self::OnlyPtx { path, archs } => Kind::PtxOnly.note(format_args!(
                "{} has only PTX ({}), which the driver compiles at load time, so its PCs are not \
                 in this file. Give pcmap a GPU core dump, ask from cuda-gdb, or build SASS with \
                 `nvcc -arch={}`.",
                path.display(),
                joined(archs),
                joined(archs.last())
            )),
            Self::FunctionOnlyInPtx { path, name, image } => Kind::PtxOnly.note(format_args!(
                "{} has `{name}` only as PTX, in {image}. {JIT}.",
                path.display()
            )),
            Self::NoSuchName { path, name, nearest } => Kind::NoSuchKernel.note(format_args!(
                "No function in {} is named `{name}`. Nearest: {}. {}.",
                path.display(),
                joined(nearest),
                advice(Remedy::ListNames(path))
            )),
            Self::NoReadableFunction(path) => Kind::NoSuchKernel.note(format_args!(
                "No function that can be read matches. {}.",
                advice(Remedy::ListContents(path))
            )),
            Self::NoSuchArch { path, name, arch, has, jit } => {
                let function = name.as_ref().map(|name| format!("`{name}` in "));
                let next = match has.iter().rfind(|older| older.runs_on(*arch)) {
                    Some(&older) => {
                        let advice = advice(Remedy::TryArch(older));
                        format!("A GPU of {arch} can run the {older} code: {advice}")
                    }
                    None if *jit => JIT.to_owned(),
                    None => advice(Remedy::ChooseArch),
                };
                Kind::NoSuchArch.note(format_args!(
                    "{}{} has no SASS for {arch}, only for {}. {next}.",
                    function.unwrap_or_default(),
                    path.display(),
                    joined(has)
                ))
            }
            Self::NoSuchImage { path, id } => Kind::NoSuchImage.note(format_args!(
                "No cubin with the id {id} has a matching function. {}.",
                advice(Remedy::ListImages(path))
            )),

            Self::KernelContradictsPc(kernel) => Kind::NoSuchKernel.note(format_args!(
                "The name in the PC and `{} {kernel}` mean different functions; leave one out.",
                setting(Setting::Kernel)
            )),
            Self::PastTheEnd { offset, longest, is_one_of_several } => {
                let all = is_one_of_several.then_some("every matching function. The longest is ");
                let all = all.unwrap_or_default();
                Kind::PastTheEnd.note(format_args!("{offset} is past the end of {all}{longest}."))
            }
            Self::PastTheSymbol { offset, longest } => Kind::PastTheEnd
                .note(format_args!("{offset} ({}) is past the end of {longest}.", offset.0)),
            Self::OutsideCallee { offset, callee, kernel, start, end } => {
                let (callee, kernel) = (plain_name(callee), plain_name(kernel));
                Kind::PastTheEnd.note(format_args!(
                    "{callee} lies at {start} to {end} of {kernel}. To count from {callee} \
                     itself, write `{callee}+{offset}`."
                ))
            }
            Self::NotListed(offset) => Kind::NotListed.note(format_args!(
                "No whole instruction is at {offset}: the listing is an excerpt, or the code is \
                 cut short."
            )),
            Self::UnanchoredAddress(address) => Kind::UnanchoredAddress.note(format_args!(
                "{address} is a virtual PC, and this file does not say where its code was loaded. \
                 In cuda-gdb, `info symbol $pc` prints `kernel + N`: give that as `kernel+N`. {}.",
                advice(Remedy::GiveBase)
            )),
            Self::AddressNotLoaded { address, start, end } => {
                Kind::AddressNotLoaded.note(format_args!(
                    "{address} is in no matching function; those lie between {start} and {end}. \
                     It may be a host or data address, or come from another run."
                ))
            }
            Self::BelowBase { address, base } => Kind::BelowBase.note(format_args!(
                "{address} is below `{} {base}`, so it is not in that kernel.",
                setting(Setting::Base)
            )),
            Self::NoFunctionHasLines => Kind::NoLineTable.note(format_args!(
                "No matching function has source lines. {}.",
                advice(Remedy::AddLineinfoBuild)
            )),
            Self::NoSuchFile { file, line, known } => no_such_file(file, *line, known),
            Self::NoCodeForLine { file, line, nearest } => Kind::NoCodeForLine.note(format_args!(
                "No instruction comes from {}:{line}; the optimizer may have merged or removed \
                 it. Nearest lines with code: {}.",
                file.display(),
                joined(nearest)
            )),

            Self::ReadAsHex(digits) => Kind::ReadAsHex.note(format_args!(
                "{digits} was read as hex, as cuobjdump prints it. For gdb's decimal offset, \
                 write `kernel+{digits}`."
            )),
            Self::ReadAsDecimal(digits) => Kind::ReadAsDecimal.note(format_args!(
                "{digits} was read as decimal, as gdb prints it after a name. For cuobjdump's \
                 offset, write `+0x{digits}`."
            )),
            Self::InsideInstruction { offset, start } => Kind::InsideInstruction
                .note(format_args!("{offset} is inside the instruction at {start}.")),
            Self::ControlWord { offset, next } => Kind::ControlWord.note(format_args!(
                "{offset} is a scheduling word; this is the instruction after it, at {next}."
            )),

            Self::NoLineTable(provenance) => Kind::NoLineTable.note(format_args!(
                "This code has no line table. {}.",
                advice(Remedy::BuildTwin(provenance))
            )),
            Self::NoLineRecorded => Kind::NoLine.note(
                "No source line is recorded for this instruction: it is padding, or the \
                 compiler's own.",
            ),
            Self::NoLineListed => Kind::NoLine.note(
                "The listing gives no line for this instruction: its `//## File` comment is \
                 missing or broken, or it has none.",
            ),
            Self::NoLineAligned => Kind::NoLine.note(
                "Alignment gives this instruction no line: it is padding, or in a routine that \
                 differs too much.",
            ),
            Self::CompilerRoutine { name, calls, is_exact } => {
                Kind::CompilerRoutine.note(format_args!(
                    "This is in {name}, which the compiler made up, so it has no source line. {}.",
                    called_from(calls, *is_exact)
                ))
            }
            Self::NoPtx => Kind::NoPtx.note(format_args!(
                "The binary holds no PTX for this code, so there is no PTX line; {}.",
                advice(Remedy::AddPtx)
            )),
            Self::NoTwin { symbol, was_rebuilt } => {
                let unit = unit_of(symbol).map(|it| format!(" of {}", it.replace("_cu", ".cu")));
                let place = match was_rebuilt {
                    true => format!("what `{}` built", setting(Setting::Rebuild)),
                    false => format!("`{}` or PCMAP_PATH", setting(Setting::With)),
                };
                Kind::NoTwin.note(format_args!(
                    "No function `{}`{} is in {place}. Lines are never taken from a kernel of \
                     another name.",
                    demangle(symbol),
                    unit.unwrap_or_default()
                ))
            }
            Self::TwinRefused { origin, why } => {
                Kind::TwinRefused.note(format_args!("{origin} gives no lines: {why}."))
            }
            Self::TwinUnreadable(error) => {
                Kind::TwinUnreadable.note(format_args!("Not searched for lines: {error}"))
            }
            Self::ConflictingTwins(chains) => Kind::ConflictingTwins.note(format_args!(
                "Twins that fit this code equally well give different lines, so none is picked. \
                 {}.{}",
                advice(Remedy::KeepOneTwin),
                chains.iter().map(|(origin, chain)| chain_in(origin, chain)).collect::<String>()
            )),
            Self::NoMatchingPtxas { release, no_tools } => Kind::NoMatchingPtxas.note(format_args!(
                "Its PTX is at hand, so the ptxas of {release} would give the exact PTX line{}.",
                match no_tools {
                    true => format!(", but for `{}`", setting(Setting::NoTools)),
                    false => format!("; {}", advice(Remedy::NameToolkit)),
                }
            )),
            Self::ReassemblyFailed { origin, error } => Kind::ReassemblyFailed.note(format_args!(
                "Assembling {origin} gave no exact lines: {}",
                match error {
                    Some(error) if error.kind() == ErrorKind::Timeout => {
                        format!("{error}; {}", advice(Remedy::AllowMoreTime))
                    }
                    Some(error) => error.to_string(),
                    None => "the code differs.".to_owned(),
                }
            )),
            Self::RebuildFailed(failure) => {
                let cause = match failure {
                    RebuildFailure::ToolsForbidden => {
                        format!("`{}` forbids running a compiler or a build tool", setting(Setting::NoTools))
                    }
                    RebuildFailure::NoNvcc => {
                        format!("no nvcc was found; {}", advice(Remedy::NameToolkit))
                    }
                    RebuildFailure::Other(error) => error.to_string(),
                };
                Kind::RebuildFailed.note(format_args!("{}: {cause}", setting(Setting::Rebuild)))
            }
            Self::UnsupportedLineTable => Kind::UnsupportedLineTable.note(
                "pcmap does not read the line table of a 32-bit cubin; the `nvdisasm -g` of its \
                 toolkit does.",
            ),

            Self::Approximate(provenance) => {
                Kind::Approximate.note(advice(Remedy::AddIdenticalTwin(provenance)) + ".")
            }
            Self::Inferred { has_loc_callers: true } => Kind::Inferred.note(
                "The compiler left this open, in the PTX too. It is worked out from the code \
                 around it.",
            ),
            Self::Inferred { has_loc_callers: false } => Kind::Inferred.note(format_args!(
                "The table may be wrong here, so this is worked out from the code around it. {}.",
                advice(Remedy::AddPtxOrRebuild)
            )),
            Self::CallersUnknown => Kind::CallersUnknown.note(format_args!(
                "The table does not say which call of this function this is. {}.",
                advice(Remedy::AddPtxOrRebuild)
            )),
            Self::OverruledTwin { loser, winner } => Kind::OverruledTwin.note(format_args!(
                "{loser} has the same code at other lines. These are from {winner}, which fits \
                 today's sources better."
            )),
            Self::PtxOfOtherSources(origin) => Kind::OverruledTwin.note(format_args!(
                "{origin} has this code at other lines, so it is of other sources, and its \
                 callers are not used."
            )),
            Self::TwinOfOtherPath(origin) => Kind::TwinOfOtherPath.note(format_args!(
                "{origin} was built from a file of the same name in another folder. The lines \
                 hold if that is a copy of the same source."
            )),
            Self::TwinOfUnknownFile(origin) => Kind::TwinOfUnknownFile.note(format_args!(
                "This kernel is static, and nothing shows that it is from the same file as the \
                 one in {origin}. {}.",
                advice(Remedy::GiveHostFile)
            )),
            Self::TwinOfUnknownRelease(origin) => Kind::TwinOfUnknownRelease.note(format_args!(
                "The code equals that of {origin}, but one of them does not record its CUDA \
                 release. Another release can give the same bytes other lines."
            )),
            Self::TwinsLeftUntried { tried, next } => Kind::TwinsLeftUntried.note(format_args!(
                "Only {tried} PTX files were tried, not {next} and those after it, which may give \
                 other lines."
            )),
            Self::SourceChanged { file, change } => {
                Kind::SourceChanged.note(format_args!("{file} {change}."))
            }
            Self::SourceMissing(file) => Kind::SourceMissing
                .note(format_args!("{file} is not here to read; {}.", advice(Remedy::MapSources))),
            Self::RepairedLineTable => Kind::RepairedLineTable.note(
                "The line table's folder names were rewritten, as conda does on install. The \
                 lines are intact, but the folders may not be where the sources are.",
            ),
            Self::MiscountedLineTable => Kind::MiscountedLineTable.note(
                "ptxas miscounted this line table's rows. The callers are repaired, but a \
                 function inlined on a line with its own line number may be missing.",
            ),
            Self::DamagedLineTable { image, error } => Kind::DamagedLineTable
                .note(format_args!("Some line information of {image} is lost: {error}.")),

            Self::ArchUnknown(arch) => Kind::ArchUnknown.note(format_args!(
                "The listing does not name its architecture. Its layout is that of {arch} and its \
                 successors."
            )),
            Self::BaseUnknown => Kind::BaseUnknown.note(
                "The listing has addresses and no heading, so offsets count from its first row.",
            ),
            Self::CallersFromListing => Kind::CallersFromListing.note(
                "nvdisasm repeats an inline chain only when its innermost line changes, so the \
                 callers may be an earlier instruction's. The cubin itself has them all.",
            ),

            Self::NoOperandText { arch, complaints } => Kind::NoOperandText.note(format_args!(
                "No operand text: {}. {} that knows {arch}.",
                match complaints.is_empty() {
                    true => "no nvdisasm was found".to_owned(),
                    false => complaints.join("; "),
                },
                advice(Remedy::NameToolkit)
            )),
            Self::UnknownOpcode(arch) => Kind::UnknownOpcode.note(unknown_opcode(*arch)),
            Self::UnknownInstructions(function) => Kind::UnknownOpcode.note(format_args!(
                "pcmap cannot tell the instructions of {function}. Save a listing with that \
                 toolkit's `cuobjdump -sass`, and give pcmap that."
            )),
            Self::TooManyFunctions => Kind::TooManyFunctions.note(format_args!(
                "No tool was run for this many functions, so reassembled lines are missing, and \
                 the text of any instruction that pcmap does not know. {}.",
                advice(Remedy::NameKernel)
            )),

            Self::Repeated { first, others } => {
                let mut note = first.worded(Wording { name: setting, advice });
                let files = if others.len() == 1 { "file" } else { "files" };
                note.text += &format!("\nThe same goes for {} more {files}.", others.len());
                note
            }
        }
    }
}

fn joined(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

fn no_such_file(file: &Path, line: u32, known: &BTreeSet<String>) -> Note {
    let name = file.file_name().filter(|name| known.iter().any(|it| Path::new(it).ends_with(name)));
    let hint = name.map(|name| format!(" If it has moved, ask for `{}:{line}`.", name.display()));
    Kind::NoSuchFile.note(format_args!(
        "No code comes from {}. The line tables name {}.{}",
        file.display(),
        joined(known.iter().take(MOST_NAMED)),
        hint.unwrap_or_default()
    ))
}

fn called_from(calls: &[(Offset, Option<FileLine>)], is_exact: bool) -> String {
    let about = if is_exact { "" } else { "about " };
    let sites = joined(calls.iter().take(MOST_NAMED).map(|(offset, line)| match line {
        Some((file, line)) => format!("+{offset} ({about}{file}:{line})"),
        None => format!("+{offset}"),
    }));
    match calls.len() {
        0 => "The next frame of a backtrace is its call site".to_owned(),
        1..=MOST_NAMED => format!("It is called from {sites}"),
        count => format!("It is called from {sites}, and {} more", count - MOST_NAMED),
    }
}

fn chain_in(origin: &str, chain: &[FileLine]) -> String {
    let frames: Vec<_> = chain.iter().map(|(file, line)| format!("{file}:{line}")).collect();
    let says = if frames.is_empty() { "no line".to_owned() } else { frames.join(" < ") };
    format!("\n{says} in {origin}")
}

fn unknown_opcode(arch: Arch) -> String {
    match arch.number() {
        ..50 => format!(
            "pcmap cannot tell what {arch} instructions are; save a listing with that toolkit's \
             `cuobjdump -sass` and give pcmap that."
        ),
        50..70 => format!(
            "pcmap's own decoder starts at sm_70; for {arch} the instruction needs an nvdisasm of \
             CUDA 12 or older."
        ),
        70.. => format!(
            "pcmap's decoder does not know this {arch} instruction; an nvdisasm that knows {arch} \
             names it."
        ),
    }
}

/// "blur on sm_90, which is 0x200 bytes long (32 instructions)".
impl Display for Extent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { symbol, arch, size } = self;
        write!(f, "{} on {arch}, which is {size:#x} bytes long", plain_name(symbol))?;
        arch.instruction_count(*size).map_or(Ok(()), |count| write!(f, " ({count} instructions)"))
    }
}

/// A clause about the twin.
impl Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BuiltWithoutLineinfo => f.write_str("it was built without -lineinfo"),
            Self::OtherUnit { file, own } => {
                write!(f, "its static kernel is that of {file}, not of {own}")
            }
            Self::OtherNeighbours { file } => write!(
                f,
                "its static kernel is that of {file}, which has other kernels than this one's file"
            ),
            Self::OldArchitecture(arch) => {
                write!(f, "{arch} code aligns only from a saved `cuobjdump -sass` listing of it")
            }
            Self::NoLines => f.write_str("it has no line table"),
            Self::NotInPtx(name) => write!(f, "it does not define {name}"),
            Self::NothingToAlign => f.write_str("the function has no code that came from a source"),
            Self::TooDifferent { similarity, needed } => write!(
                f,
                "its code is only {:.0}% alike, and alignment needs {:.0}%: it is another kernel, \
                 a much-changed source or a -G build",
                (100.0 * similarity).floor(),
                100.0 * needed
            ),
        }
    }
}

/// What follows the file's name.
impl Display for SourceChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const OTHER: &str = "is not the file that was built";
        const MOVED: &str = "so its lines may have moved";
        match self {
            Self::Resized { then, now } => {
                write!(f, "has changed since the build ({then} bytes then, {now} now), {MOVED}")
            }
            Self::NoCodeAt(line) => write!(f, "{OTHER}: line {line} has no code"),
            Self::LacksName(name) => write!(f, "{OTHER}: it has no {name}"),
            Self::OtherTime => f.write_str(
                "has the same size as at the build but another time: it was copied, or edited",
            ),
            Self::Newer(origin) => {
                write!(f, "is newer than {}, {MOVED}", origin.as_deref().unwrap_or("the binary"))
            }
            Self::MovedFunction { name, line } => {
                write!(f, "does not define {name} at line {line}, {MOVED}")
            }
        }
    }
}
