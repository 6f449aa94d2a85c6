//! Holds a load against the clues whose addresses fall in it.

use pcmap_core::Offset;
use pcmap_core::internal::{CodeRef, Comparison, Function, TableFrame, instruction_at};
use pcmap_sass::{Flow, Instruction};

use super::clue::{Clue, Depth};
use super::load::Load;
use super::symbols::Symbols;
use crate::record::FileLine;

/// Why a function can't be where a load has it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Conflict {
    MisalignedBase(u64),
    EndsBefore(Offset),
    /// An excerpt of a listing has no row there.
    NotListed(Offset),
    Instruction {
        at: Offset,
        held: Box<Instruction>,
        shown: Box<Instruction>,
    },
    Line {
        at: Offset,
        held: FileLine,
        shown: FileLine,
    },
    /// The instruction is in another function, can't raise the exception, or follows no call.
    Role,
}

/// `clues` are sorted by address. An anchor is surer than a frame's name or an exception's kind, so
/// only the signs of another build count against a load that `is_anchored`.
pub fn conflict(
    symbols: &Symbols<'_>,
    load: &Load,
    clues: &[Clue],
    is_anchored: bool,
) -> Option<Conflict> {
    if !load.is_aligned() && load.start.function().image.arch.number() >= 70 {
        return Some(Conflict::MisalignedBase(load.base));
    }
    let from = &clues[clues.partition_point(|clue| clue.pc < load.base)..];
    let (inside, after) = from.split_at(from.partition_point(|clue| clue.pc < load.end()));
    let is_lost = |clue: &&Clue| load.at(clue.pc).is_none() && clue.start() == Some(load.base);
    if let Some(lost) = after.iter().find(is_lost) {
        let offset = Offset(lost.pc - load.base);
        let is_excerpt = load.start.is_in_excerpt();
        return Some(if is_excerpt {
            Conflict::NotListed(offset)
        } else {
            Conflict::EndsBefore(offset)
        });
    }
    if !is_anchored && !inside.iter().all(|clue| has_role(symbols, load, clue)) {
        return Some(Conflict::Role);
    }
    // Instructions first: lines may have to be recovered, and a JIT cache has many kernels of one name.
    other_instructions(symbols, load, inside)
        .or_else(|| inside.iter().find_map(|clue| other_line(symbols, load, clue)))
}

fn has_role(symbols: &Symbols<'_>, load: &Load, clue: &Clue) -> bool {
    let Some(place) = load.at(clue.pc) else { return load.start.is_in_excerpt() };
    if let Some(start) = clue.start() {
        let is_start = |symbol: &CodeRef| load.base.wrapping_add(symbol.offset.0) == start;
        return match &clue.function {
            Some(name) => symbols.named(name).is_ok_and(|named| {
                named.iter().any(|it| it.section().1 == load.name() && is_start(it))
            }),
            None => place.symbol_starts().any(|it| is_start(&it)),
        };
    }
    // No thread runs the padding, but a call that never returns may stand just before it.
    let is_run = clue.pc < load.end_of_code() + u64::from(clue.depth != Depth::Innermost);
    let decoded = |place: &CodeRef| symbols.code(place)?.decode(place.offset);
    let can_raise = clue.exception.is_none_or(|exception| {
        decoded(&place).is_none_or(|it| exception.can_be_raised_by(it.effects()))
    });
    let is_call =
        |it: CodeRef| decoded(&it).is_none_or(|it| matches!(it.flow(), Flow::Call | Flow::Unknown));
    (is_run || clue.instruction.is_some())
        && can_raise
        && (clue.depth != Depth::Return || place.previous().is_some_and(is_call))
        && clue.function.as_deref().is_none_or(|name| {
            described_at(&place, clue).any(|place| may_be_in(symbols, &place, name))
        })
}

/// The instructions that a clue's name and line may be those of: an outer frame's are the call's.
fn described_at(place: &CodeRef, clue: &Clue) -> impl Iterator<Item = CodeRef> + use<> {
    let call = place.previous().filter(|_| clue.depth != Depth::Innermost);
    std::iter::once(place.clone()).chain(call)
}

/// Whether the function that a tool calls `name` is at `place`, or may have been inlined there.
pub fn may_be_in(symbols: &Symbols<'_>, place: &CodeRef, name: &str) -> bool {
    let named = symbols.named(name).unwrap_or_default();
    let holds = |start: &CodeRef| {
        start.section().1 == place.section().1
            && (start.section() != place.section()
                || start.function().routine().is_none_or(|it| it.range.contains(&place.offset)))
    };
    if named.iter().any(holds) {
        return true;
    }
    if named.iter().any(CodeRef::is_kernel) {
        return false;
    }
    let may_be =
        |it: &TableFrame| it.function.as_ref().is_none_or(|it| symbols.is_name_of(name, it));
    symbols.with_lines(place).is_none_or(|function| {
        known_frames(&function, place.offset).is_none_or(|mut frames| frames.any(may_be))
    })
}

/// Every frame that a tool may print for an instruction, or `None` if some are not known. Tools
/// print the table as the compiler wrote it, and a listing may lack the callers.
fn known_frames(function: &Function, at: Offset) -> Option<impl Iterator<Item = &TableFrame>> {
    let table = function.source.as_ref().filter(|table| table.basis.is_exact())?;
    let row = table.row_at(at)?;
    let is_whole = function.listed.is_none() && (row.doubt.is_none() || row.recorded.is_some());
    let frames = table.recorded_at(at)?.iter().chain(table.chain_at(at).unwrap_or_default());
    is_whole.then_some(frames)
}

fn other_line(symbols: &Symbols<'_>, load: &Load, clue: &Clue) -> Option<Conflict> {
    let (shown, place) = (clue.line.as_ref()?, load.at(clue.pc)?);
    let function = symbols.with_lines(&place)?;
    let files = &function.source.as_ref()?.files;
    let position = |frame: &TableFrame| (files[frame.file as usize].name(), frame.line);
    for place in described_at(&place, clue) {
        let mut frames = known_frames(&function, place.offset)?;
        if frames.any(|frame| position(frame) == (shown.file_name(), shown.line)) {
            return None;
        }
    }
    let (file, line) = position(known_frames(&function, place.offset)?.next()?);
    let held = FileLine { file: file.to_owned(), line };
    Some(Conflict::Line { at: place.offset, held, shown: shown.clone() })
}

fn other_instructions(symbols: &Symbols<'_>, load: &Load, clues: &[Clue]) -> Option<Conflict> {
    let shown =
        clues.iter().filter_map(|it| Some((load.at(it.pc)?.offset, it.instruction.as_ref()?)));
    let shown: Vec<_> = shown.collect();
    let function = shown.first().and_then(|_| symbols.code(&load.start))?;
    let comparison = Comparison::of(&function, Some(load.base), shown.iter().copied(), |_| None);
    let (at, shown) = shown[comparison.worst().filter(|_| comparison.is_other_build())?];
    let held = instruction_at(&function, at)?.into();
    Some(Conflict::Instruction { at, held, shown: shown.clone().into() })
}
