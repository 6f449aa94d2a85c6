//! A function with the best lines that could be had for it. A PC is a look-up in this.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};

use pcmap_sass::{Effects, Flow, guard_and_opcode};

use super::operands::{Fetched, OperandText};
use crate::function::{Doubt, Function, TableFrame, is_compiler_made};
use crate::memo::locked;
use crate::notes::{Remark, Wording};
use crate::recover::Conflict;
use crate::sources::SourceText;
use crate::{
    Alternative, ContextRow, Frame, Location, Note, Offset, PtxLine, Sass, Source, TritonVariant,
    VirtualPc, names,
};

#[derive(Debug)]
pub struct Prepared {
    pub function: Function,
    /// One for each file of the source table.
    pub(super) sources: Vec<SourceText>,
    pub(super) conflict: Conflict,
    variants: Vec<TritonVariant>,
    wording: Wording,
    /// The function's remarks, worded once for all its instructions.
    pub(super) notes: Vec<Note>,
    /// The names of the frames that have been asked for.
    demangled: Mutex<HashMap<Arc<str>, String>>,
    pub(super) whole_text: OnceLock<Fetched>,
    pub(super) had_a_window: AtomicBool,
    /// Made when context is first asked for.
    offsets: OnceLock<Vec<Offset>>,
    /// Each call's target and offset.
    calls: OnceLock<Vec<(Offset, Offset)>>,
}

/// Which frames a location gets.
#[derive(Clone, Copy, Debug)]
pub(super) enum Frames {
    All,
    /// For a listing, which shows only this one, and no function's name. It holds its depth.
    Main(usize),
}

impl Prepared {
    pub(super) fn new(
        function: Function,
        sources: Vec<SourceText>,
        conflict: Conflict,
        variants: Vec<TritonVariant>,
        wording: Wording,
    ) -> Self {
        Self {
            notes: function.notes.iter().map(|remark| remark.worded(wording)).collect(),
            wording,
            function,
            sources,
            conflict,
            variants,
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
        let function = frame.function.clone().map(|name| {
            locked(&self.demangled).entry(name).or_insert_with_key(|it| names::demangle(it)).clone()
        });
        let function = self.sources[frame.file as usize].function_at(frame.line, function);
        Frame { function, ..self.unnamed_frame(frame) }
    }

    fn unnamed_frame(&self, frame: &TableFrame) -> Frame {
        let source = &self.sources[frame.file as usize];
        let (text, unverified_text) = source.line(frame.line);
        Frame {
            file: source.path().to_owned(),
            line: frame.line,
            function: None,
            text,
            unverified_text,
        }
    }

    fn lead_frame(&self, offset: Offset) -> Option<Frame> {
        let table = self.function.source.as_ref()?;
        let chain = table.chain_at(offset)?;
        Some(self.frame(chain.get(table.lead(chain))?))
    }

    fn source(&self, offset: Offset, detail: Frames, remarks: &mut Vec<Remark>) -> Option<Source> {
        let table = self.function.source.as_ref()?;
        let row = table.row_at(offset)?;
        let (best, others) = row.candidates.split_first()?;
        remarks.extend(row.doubt.map(|doubt| match doubt {
            Doubt::Callers => Remark::CallersUnknown,
            Doubt::Inferred => Remark::Inferred { has_loc_callers: table.has_loc_callers },
        }));
        // Rounded down, so that nothing approximate reads as 1.
        let rounded = |confidence: f32| (f64::from(confidence) * 1000.0 + 1e-3).floor() / 1000.0;
        let frames = |chain: &[TableFrame]| chain.iter().map(|frame| self.frame(frame)).collect();
        let chain = &table.chains[best.chain as usize];
        for frame in chain {
            let note = self.sources[frame.file as usize].note.as_ref();
            remarks.extend(note.filter(|note| !remarks.contains(note)).cloned());
        }
        let alternatives = others.iter().map(|other| {
            let chain = &table.chains[other.chain as usize];
            let (confidence, user_frame) = (rounded(other.confidence), table.user_frame(chain));
            Alternative { confidence, frames: frames(chain), user_frame }
        });
        let (frames, user_frame, recorded, alternatives) = match detail {
            Frames::All => {
                let recorded = row.recorded.map(|chain| frames(&table.chains[chain as usize]));
                (frames(chain), table.user_frame(chain), recorded, alternatives.collect())
            }
            Frames::Main(depth) => {
                let main = chain.get(depth).map(|it| self.unnamed_frame(it));
                (Vec::from_iter(main), None, None, Vec::new())
            }
        };
        Some(Source {
            basis: table.basis_at(offset),
            confidence: rounded(best.confidence),
            user_frame,
            frames,
            recorded,
            alternatives,
            origin: table.origin.clone(),
        })
    }

    fn ptx(&self, offset: Offset) -> Option<PtxLine> {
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
    fn own_text(&self, offset: Offset) -> Option<String> {
        let mut text = String::new();
        self.write_own_text(offset, &mut text).then_some(text)
    }

    pub(super) fn write_own_text(&self, offset: Offset, out: &mut String) -> bool {
        let listed = self.function.listed_at(offset).inspect(|text| out.push_str(text));
        listed.is_some() || self.function.decode(offset).is_some_and(|it| it.write_text(out))
    }

    /// Whether some instruction in these bytes has no text of our own.
    pub(super) fn needs_a_disassembler(&self, range: Range<u64>) -> bool {
        let function = &self.function;
        let is_unknown = |at| function.decode(Offset(at)).is_some_and(|it| !it.is_known());
        match function.arch().number() {
            _ if function.listed.is_some() => false,
            ..50 => false,
            50..70 => true,
            70.. if function.is_all_known => false,
            70.. => (range.start..range.end.min(function.size())).step_by(16).any(is_unknown),
        }
    }

    fn sass(&self, offset: Offset, operands: Option<&OperandText>) -> Sass {
        let text = self.own_text(offset).or_else(|| Some(operands?.at(offset)?.to_owned()));
        let (guard, opcode) = guard_and_opcode(text.as_deref().unwrap_or_default());
        let (guard, opcode) = (guard.map(str::to_owned), opcode.map(str::to_owned));
        let target = match self.function.decode(offset) {
            Some(decoded) if decoded.is_known() => decoded.target(),
            Some(_) => text.as_ref().and_then(|text| Effects::of(&text.parse().ok()?).target),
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
        self.location_with(Frames::All, offset, context, operands)
    }

    pub(super) fn location_with(
        &self,
        frames: Frames,
        offset: Offset,
        context: usize,
        operands: Option<&Fetched>,
    ) -> Location {
        let function = &self.function;
        let text = operands.and_then(|fetched| fetched.as_deref().ok());
        let mut remarks = Vec::new();
        let (source, sass) = (self.source(offset, frames, &mut remarks), self.sass(offset, text));
        let symbol = function.symbol_at(offset);
        // libdevice's slow paths have PTX lines, unlike those that ptxas makes up, but no source.
        let is_libdevice = names::callee_of(symbol).starts_with("__internal_");
        let why_no_line = if source.is_none() && (is_compiler_made(symbol) || is_libdevice) {
            Some(self.compiler_routine(offset))
        } else {
            self.conflict.note_at(offset).or(match &function.source {
                _ if source.is_some() => None,
                Some(table) if !table.basis.is_exact() => Some(Remark::NoLineAligned),
                Some(_) if function.listed.is_some() => Some(Remark::NoLineListed),
                Some(_) => Some(Remark::NoLineRecorded),
                None => None,
            })
        };
        if sass.opcode.is_none() {
            remarks.push(Remark::UnknownOpcode(function.arch()));
        }
        let failure = operands.and_then(|fetched| fetched.as_ref().err());
        let failure = failure.filter(|_| self.needs_a_disassembler(self.around(offset, context)));
        let worded = |remark: &Remark| remark.worded(self.wording);
        let mut notes: Vec<_> = why_no_line.iter().map(worded).collect();
        notes.extend_from_slice(&self.notes);
        notes.extend(remarks.iter().chain(failure).map(worded));
        Location {
            image: function.image.clone(),
            kernel: function.name.clone(),
            function: symbol.to_owned(),
            offset,
            address: function.load_address.map(|start| VirtualPc(start.0.wrapping_add(offset.0))),
            sass,
            ptx: matches!(frames, Frames::All).then(|| self.ptx(offset)).flatten(),
            source,
            in_loop: function.loop_at(offset),
            triton_variants: self.variants.clone(),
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
            let frame = self.lead_frame(offset);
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

    fn compiler_routine(&self, offset: Offset) -> Remark {
        let function = &self.function;
        let calls = self.calls.get_or_init(|| {
            let calls = function.decode_all().filter(|it| it.flow() == Flow::Call);
            calls.filter_map(|call| Some((call.target()?, call.offset))).collect()
        });
        let routine = function.routine_at(offset).map(|routine| &routine.range);
        let callers = calls.iter().filter(|(target, from)| {
            routine.is_some_and(|range| range.contains(target) && !range.contains(from))
        });
        let line = |from| self.lead_frame(from).map(|it| (it.file_name().to_owned(), it.line));
        Remark::CompilerRoutine {
            name: names::callee_of(function.symbol_at(offset)).to_owned(),
            calls: callers.map(|&(_, from)| (from, line(from))).collect(),
            is_exact: function.source.as_ref().is_none_or(|table| table.basis.is_exact()),
        }
    }
}
