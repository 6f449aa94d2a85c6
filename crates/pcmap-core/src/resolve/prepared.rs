//! A function with the best lines that could be had for it. A PC is a look-up in this.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};

use super::operands::{Fetched, OperandText};
use crate::function::{Doubt, Function, TableFrame, is_compiler_made};
use crate::memo::locked;
use crate::recover::Conflict;
use crate::sources::SourceText;
use crate::{
    Alternative, ContextRow, Frame, Location, Note, Offset, PtxLine, Sass, Source, VirtualPc, names,
};

#[derive(Debug)]
pub struct Prepared {
    pub function: Function,
    /// One for each file of the source table.
    pub(super) sources: Vec<SourceText>,
    pub(super) conflict: Conflict,
    /// The names of the frames that have been asked for.
    demangled: Mutex<HashMap<Arc<str>, String>>,
    pub(super) whole_text: OnceLock<Fetched>,
    pub(super) had_a_window: AtomicBool,
    /// Made when context is first asked for.
    offsets: OnceLock<Vec<Offset>>,
    /// Each call's target and offset, by target.
    calls: OnceLock<Vec<(Offset, Offset)>>,
}

impl Prepared {
    pub(super) fn new(function: Function, sources: Vec<SourceText>, conflict: Conflict) -> Self {
        Self {
            function,
            sources,
            conflict,
            demangled: Mutex::default(),
            whole_text: OnceLock::new(),
            had_a_window: false.into(),
            offsets: OnceLock::new(),
            calls: OnceLock::new(),
        }
    }

    /// Roughly, with room for a disassembler's text.
    pub(super) fn memory(&self) -> u64 {
        let chains = self.function.source.iter().flat_map(|table| &table.chains);
        let frames: usize = chains.map(|chain| size_of_val(&chain[..])).sum();
        let names: usize = self.function.relocations.iter().map(|patch| patch.symbol.len()).sum();
        1024 + 16 * self.function.size() + (frames + names) as u64
    }

    fn frame(&self, frame: &TableFrame) -> Frame {
        let source = &self.sources[frame.file as usize];
        let function = frame.function.clone().map(|name| {
            locked(&self.demangled).entry(name).or_insert_with_key(|it| names::demangle(it)).clone()
        });
        let (text, unverified_text) = source.line(frame.line);
        Frame { file: source.path().to_owned(), line: frame.line, function, text, unverified_text }
    }

    fn main_frame(&self, offset: Offset) -> Option<Frame> {
        let table = self.function.source.as_ref()?;
        let chain = table.chain_at(offset)?;
        Some(self.frame(chain.get(table.user_frame(chain).unwrap_or(0))?))
    }

    fn source(&self, offset: Offset, notes: &mut Vec<Note>) -> Option<Source> {
        let table = self.function.source.as_ref()?;
        let row = table.row_at(offset)?;
        let (best, others) = row.candidates.split_first()?;
        notes.extend(row.doubt.map(|doubt| doubt_note(doubt, table.has_loc_callers)));
        // Rounded down, so that nothing approximate reads as 1.
        let rounded = |confidence: f32| (f64::from(confidence) * 1000.0 + 1e-3).floor() / 1000.0;
        let frames = |chain: &[TableFrame]| chain.iter().map(|frame| self.frame(frame)).collect();
        let chain = &table.chains[best.chain as usize];
        for frame in chain {
            let note = self.sources[frame.file as usize].note.as_ref();
            notes.extend(note.filter(|note| !notes.contains(note)).cloned());
        }
        let alternatives = others.iter().map(|other| {
            let chain = &table.chains[other.chain as usize];
            let (confidence, user_frame) = (rounded(other.confidence), table.user_frame(chain));
            Alternative { confidence, frames: frames(chain), user_frame }
        });
        Some(Source {
            basis: table.basis_at(offset),
            confidence: rounded(best.confidence),
            user_frame: table.user_frame(chain),
            frames: frames(chain),
            recorded: row.recorded.map(|chain| frames(&table.chains[chain as usize])),
            alternatives: alternatives.collect(),
            origin: table.origin.clone(),
        })
    }

    pub(super) fn ptx(&self, offset: Offset) -> Option<PtxLine> {
        let table = self.function.ptx.as_ref()?;
        let row = table.row_at(offset)?;
        Some(PtxLine {
            basis: table.basis,
            file: table.file.clone(),
            line: row.line,
            text: row.text.clone(),
        })
    }

    /// The instruction's text, if it takes no tool.
    pub fn own_text(&self, offset: Offset) -> Option<String> {
        let listed = self.function.listed_at(offset).map(str::to_owned);
        listed.or_else(|| self.function.decode(offset)?.text())
    }

    /// Whether some instruction in these bytes has no text of our own.
    pub(super) fn needs_a_disassembler(&self, range: Range<u64>) -> bool {
        let function = &self.function;
        let is_unknown = |at| function.decode(Offset(at)).is_some_and(|it| !it.is_known());
        match function.arch().number() {
            _ if function.listed.is_some() => false,
            ..50 => false,
            50..70 => true,
            70.. => (range.start..range.end.min(function.size())).step_by(16).any(is_unknown),
        }
    }

    fn sass(&self, offset: Offset, operands: Option<&OperandText>) -> Sass {
        let text = self.own_text(offset).or_else(|| Some(operands?.at(offset)?.to_owned()));
        let mut words = text.as_deref().unwrap_or_default().split([' ', '.']).peekable();
        let guard = words.next_if(|word| word.starts_with('@')).map(str::to_owned);
        let opcode = words.next().filter(|word| !word.is_empty()).map(str::to_owned);
        let target = match self.function.decode(offset) {
            Some(decoded) if decoded.is_known() => decoded.target(),
            Some(_) => {
                text.as_ref().and_then(|text| pcmap_sass::Effects::of(&text.parse().ok()?).target)
            }
            None => None,
        };
        Sass { opcode, text, guard, target }
    }

    /// The bytes that hold `count` instructions on each side of `offset`.
    pub(super) fn around(&self, offset: Offset, count: usize) -> Range<u64> {
        let reach = (count as u64).saturating_mul(16);
        offset.0.saturating_sub(reach)..offset.0.saturating_add(reach).saturating_add(16)
    }

    /// `offset` must be that of an instruction.
    pub fn location(&self, offset: Offset, context: usize, operands: Option<&Fetched>) -> Location {
        let function = &self.function;
        let text = operands.and_then(|fetched| fetched.as_deref().ok());
        let mut notes = function.notes.clone();
        let (source, sass) = (self.source(offset, &mut notes), self.sass(offset, text));
        let symbol = function.symbol_at(offset);
        // libdevice's slow paths have PTX lines, unlike those that ptxas makes up, but no source.
        let is_libdevice = names::callee_of(symbol).starts_with("__internal_");
        if source.is_none() && (is_compiler_made(symbol) || is_libdevice) {
            notes.insert(0, self.compiler_routine_note(offset));
        } else if let Some(note) = self.conflict.note_at(offset) {
            notes.insert(0, note);
        } else if source.is_none()
            && function.source.as_ref().is_some_and(|it| !it.basis.is_exact())
        {
            notes.insert(0, Note::new("no_line", "Alignment gives this instruction no line: it is padding, or in a routine that differs too much."));
        } else if source.is_none() && function.source.is_some() && function.listed.is_some() {
            notes.insert(0, Note::new("no_line", "The listing gives no line for this instruction: its `//## File` comment is missing or broken, or it has none."));
        } else if source.is_none() && function.source.is_some() {
            notes.insert(0, Note::new("no_line", "No source line is recorded for this instruction: it is padding, or the compiler's own."));
        }
        if sass.opcode.is_none() {
            notes.push(unknown_opcode_note(function));
        }
        let failure = operands.and_then(|fetched| fetched.as_ref().err());
        notes.extend(
            failure.filter(|_| self.needs_a_disassembler(self.around(offset, context))).cloned(),
        );
        Location {
            image: function.image.clone(),
            kernel: function.name.clone(),
            function: symbol.to_owned(),
            offset,
            address: function.load_address.map(|start| VirtualPc(start.0.wrapping_add(offset.0))),
            sass,
            ptx: self.ptx(offset),
            source,
            in_loop: function.loop_at(offset),
            notes,
            context: self.context(offset, context, text),
        }
    }

    fn context(&self, offset: Offset, count: usize, text: Option<&OperandText>) -> Vec<ContextRow> {
        if count == 0 {
            return Vec::new();
        }
        let all = self.offsets.get_or_init(|| self.function.offsets().collect());
        let index = all.partition_point(|other| *other < offset);
        let offsets = all[index.saturating_sub(count)..].iter().copied();
        let offsets = offsets.take(count.min(index).saturating_add(count).saturating_add(1));
        let row = |offset| {
            let frame = self.main_frame(offset);
            let basis =
                frame.as_ref().and(self.function.source.as_ref()).map(|it| it.basis_at(offset));
            ContextRow {
                offset,
                sass: self.sass(offset, text),
                ptx: self.ptx(offset),
                frame,
                basis,
            }
        };
        offsets.map(row).collect()
    }

    fn compiler_routine_note(&self, offset: Offset) -> Note {
        const MOST_NAMED: usize = 8;
        let function = &self.function;
        let calls = self.calls.get_or_init(|| {
            let calls = function.decode_all().filter(|it| it.flow() == pcmap_sass::Flow::Call);
            calls.filter_map(|call| Some((call.target()?, call.offset))).collect()
        });
        let routine = function.routine_at(offset).map(|routine| &routine.range);
        let callers = calls.iter().filter(|(target, from)| {
            routine.is_some_and(|range| range.contains(target) && !range.contains(from))
        });
        let approximately = if function.source.as_ref().is_some_and(|table| !table.basis.is_exact())
        {
            "about "
        } else {
            ""
        };
        let describe = |&(_, from): &(Offset, Offset)| match self.main_frame(from) {
            Some(frame) => format!("+{from} ({approximately}{}:{})", frame.file_name(), frame.line),
            None => format!("+{from}"),
        };
        let mut sites: Vec<String> = callers.map(describe).collect();
        if sites.len() > MOST_NAMED {
            let more = sites.split_off(MOST_NAMED).len();
            sites.push(format!("and {more} more"));
        }
        let called_from = if sites.is_empty() {
            "The next frame of a backtrace is its call site.".to_owned()
        } else {
            format!("It is called from {}.", sites.join(", "))
        };
        let name = names::callee_of(function.symbol_at(offset));
        Note::new(
            "compiler_routine",
            format!(
                "This is in {name}, which the compiler made up, so it has no source line. {called_from}"
            ),
        )
    }
}

fn doubt_note(doubt: Doubt, has_loc_callers: bool) -> Note {
    let remedy = "`--with` the PTX of this build, or `--rebuild`, says more.";
    match doubt {
        Doubt::Callers => Note::new(
            "callers_unknown",
            format!("The table does not say which call of this function this is. {remedy}"),
        ),
        Doubt::Inferred if has_loc_callers => Note::new(
            "inferred",
            "The compiler left this open, in the PTX too. It is worked out from the code around it.",
        ),
        Doubt::Inferred => Note::new(
            "inferred",
            format!(
                "The table may be wrong here, so this is worked out from the code around it. {remedy}"
            ),
        ),
    }
}

fn unknown_opcode_note(function: &Function) -> Note {
    let arch = function.arch();
    let text = match arch.number() {
        ..50 => format!(
            "pcmap cannot tell what {arch} instructions are; save a listing with that toolkit's `cuobjdump -sass` and give pcmap that."
        ),
        50..70 => format!(
            "pcmap's own decoder starts at sm_70; for {arch} the instruction needs an nvdisasm of CUDA 12 or older."
        ),
        _ => format!(
            "pcmap's decoder does not know this {arch} instruction; an nvdisasm that knows {arch} names it."
        ),
    };
    Note::new("unknown_opcode", text)
}
