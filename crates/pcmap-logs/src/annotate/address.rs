//! Places absolute addresses, and offsets whose base is certain.

use std::collections::HashMap;

use super::finding::{Finding, MOST_MATCHES, has_line, no_instruction_at};
use super::origin::Origin;
use super::process::{Process, is_one_kernel};
use crate::place::{Clue, Depth, Failure, Load, Places, Problem, Symbols, may_be_in, preferring};
use crate::record::{FileLine, Pair, Role, Shown};
use crate::remark::Remark;
use pcmap_core::internal::{CodeRef, NoteCode, NoteKind};
use pcmap_core::{Location, VirtualPc};
use pcmap_sass::INSTRUCTION_SIZE;

/// An address that waits for an anchor, with what later lines have said of it.
#[derive(Debug)]
pub struct PendingAddress {
    pub clue: Clue,
    pub role: Role,
    /// If false, it may be a host address, and counts only if it turns out to lie in GPU code.
    pub is_surely_gpu: bool,
}

impl PendingAddress {
    /// `None` while it can wait, and for what turns out to be no GPU PC.
    pub fn answer(
        &self,
        symbols: &Symbols<'_>,
        process: &mut Process,
        origin: &Origin,
        can_wait: bool,
    ) -> Option<Finding> {
        let (mut places, is_certain) = self.by_anchor(symbols, process);
        let mut remarks = Vec::new();
        if places.is_empty() && can_wait {
            if self.is_surely_gpu {
                process.add_clue(&self.clue);
            }
            return None;
        } else if places.is_empty() {
            remarks.push(Remark::BaseUnknown);
            match self.by_clues(symbols, process, &mut remarks) {
                Ok(found) => places = found,
                Err(reason) => {
                    return self.is_surely_gpu.then(|| Finding::unresolved(origin, reason));
                }
            }
        } else if !is_certain {
            if can_wait || !self.is_surely_gpu {
                return None;
            }
            remarks.push(Remark::ArchUnknown);
        }
        Some(match process.narrowed(places) {
            Ok(places) => self.finding(symbols, origin, places, remarks),
            Err(reason) => Finding::unresolved(origin, reason),
        })
    }

    /// Where it is, and whether that holds whichever image ran.
    fn by_anchor(&self, symbols: &Symbols<'_>, process: &Process) -> (Vec<CodeRef>, bool) {
        let (mut places, mut is_certain) = (symbols.loaded_at(self.clue.pc), true);
        if places.is_empty() {
            (places, is_certain) = process.anchored(self.clue.pc);
        }
        // If the frame names another function, the anchor is from another run, unless that
        // function may have been inlined here.
        if let Some(name) = &self.clue.function
            && !places.is_empty()
            && let Ok(named) = symbols.named(name)
        {
            let is_named =
                |place: &CodeRef| named.iter().any(|it| it.section().1 == place.section().1);
            let is_inlined = || {
                is_one_kernel(&places) && places.iter().any(|place| may_be_in(symbols, place, name))
            };
            if places.iter().any(is_named) || !is_inlined() {
                places.retain(is_named);
                is_certain = true;
            }
        }
        (places, is_certain)
    }

    /// Clues that contradict each other are given up, the least sure first: those of other lines,
    /// which may be from another run, then the exception's kind, then the line.
    fn by_clues(
        &self,
        symbols: &Symbols<'_>,
        process: &mut Process,
        remarks: &mut Vec<Remark>,
    ) -> Places {
        let clue = &self.clue;
        let places = |loads: Vec<Load>| loads.iter().filter_map(|it| it.at(clue.pc)).collect();
        if matches!(self.role, Role::Warp(_)) && process.has_physical_pcs {
            return Err(Remark::PhysicalPc);
        }
        if !self.is_surely_gpu {
            let bare = Clue { pc: clue.pc, ..Clue::default() };
            let wanted = if self.may_be_device_frame(symbols) { clue } else { &bare };
            // `--kernel` would suggest a place for any number.
            let is_placed = wanted.function.is_some() || symbols.query.kernel.is_none();
            let loads = is_placed.then(|| process.place(symbols, wanted).ok()).flatten();
            return loads.map(places).ok_or(Remark::Unanchored);
        }
        let alone = |clue: &Clue| Problem::new(symbols, vec![clue.clone()], None).place(clue);
        match process.place(symbols, clue) {
            Ok(loads) => return Ok(places(loads)),
            // An image such as NCCL's has thousands of callees. The frame's own function is the likeliest.
            Err(Failure::NoCandidate(reason @ Remark::TooManyFunctions(_))) => {
                let function = clue.launch.as_ref().map(|launch| launch.function.clone());
                let inside = function.is_some().then(|| Clue { function, ..clue.clone() });
                let loads = inside.and_then(|it| alone(&it).ok()).ok_or(reason)?;
                remarks.push(Remark::CalleesNotSearched);
                return Ok(places(loads));
            }
            Err(Failure::NoCandidate(reason)) => return Err(reason),
            Err(_) => {}
        }
        let mut weaker = Clue { depth: clue.depth.min(Depth::Outer), ..clue.clone() };
        if let Ok(loads) = alone(&weaker) {
            return Ok(places(loads));
        }
        if weaker.exception.take().is_some()
            && let Ok(loads) = alone(&weaker)
        {
            remarks.push(Remark::ExceptionDisagrees);
            return Ok(places(loads));
        }
        let name = clue.function.as_ref().or(clue.launch.as_ref().map(|it| &it.function));
        match (name, weaker.line.take()) {
            (Some(name), _) if symbols.named(name).is_err() => {
                Err(Remark::InlinedElsewhere(name.clone()))
            }
            (Some(name), _) => alone(&weaker).map(places).map_err(|_| {
                match symbols.named(name).is_ok_and(|it| it.iter().any(CodeRef::is_in_excerpt)) {
                    true => Remark::NotInExcerpt,
                    false => Remark::NotLoadable { function: name.clone(), pc: clue.pc },
                }
            }),
            (None, line) => Err(line.map_or(Remark::Unanchored, Remark::LineNotLoadable)),
        }
    }

    /// Whether it is a frame in CUDA source or in a device function, and no kernel's host stub.
    fn may_be_device_frame(&self, symbols: &Symbols<'_>) -> bool {
        let Clue { pc, function, line, .. } = &self.clue;
        let is_cuda = |line: &FileLine| line.file.ends_with(".cu") || line.file.ends_with(".cuh");
        let is_device_function = |name| match symbols.named(name) {
            Ok(starts) => !starts.iter().any(CodeRef::is_kernel),
            Err(_) => line.as_ref().is_some_and(is_cuda),
        };
        pc.is_multiple_of(INSTRUCTION_SIZE) && function.as_deref().is_some_and(is_device_function)
    }

    fn finding(
        &self,
        symbols: &Symbols<'_>,
        origin: &Origin,
        mut places: Vec<CodeRef>,
        mut remarks: Vec<Remark>,
    ) -> Finding {
        let Clue { pc, line, depth, .. } = &self.clue;
        let is_anchored = !matches!(remarks.first(), Some(Remark::BaseUnknown));
        // An outer frame's line may be that of the call, or of its return address.
        let (mut neighbours, mut calls) = (Vec::new(), HashMap::new());
        for place in places.iter_mut().take(MOST_MATCHES).filter(|_| *depth != Depth::Innermost) {
            match symbols.call_before(place) {
                Some(call) => {
                    let address = pc.wrapping_sub(place.offset.0 - call.offset.0);
                    calls.insert((call.section().1.to_owned(), call.offset), address);
                    neighbours.push(std::mem::replace(place, call));
                }
                None => neighbours.extend(place.previous()),
            }
        }
        // An anchored address is one instruction, so an image with no call before it did not run.
        if is_anchored && !calls.is_empty() {
            places.retain(|at| calls.contains_key(&(at.section().1.to_owned(), at.offset)));
        }
        remarks.extend((!calls.is_empty()).then_some(Remark::ReturnAddress));
        let mut finding = Finding::at(symbols, origin, &places, remarks);
        for location in &mut finding.matches {
            let call = calls.get(&(location.kernel.clone(), location.offset));
            location.address = Some(VirtualPc(*call.unwrap_or(pc)));
        }
        let count = finding.matches.len();
        if let Some(line) = line.as_ref().filter(|_| count > 0 && count == finding.total)
            && finding.matches.iter().all(|location| rules_out(location, line))
            && symbols.locate(&neighbours).iter().flatten().all(|it| rules_out(it, line))
        {
            finding.remarks.push(Remark::LineDisagrees { pc: *pc, line: line.clone() });
        }
        if is_anchored {
            finding.matches =
                preferring(finding.matches, |it| has_line(it, line.as_ref()) != Some(false));
            finding.total -= count - finding.matches.len();
        }
        finding
    }
}

/// cuda-gdb may print any frame of the inline chain, so only a whole chain rules a line out. In a
/// listing the callers may be missing, in which case no function is named, or out of date.
fn rules_out(location: &Location, line: &FileLine) -> bool {
    let outermost = location.source.as_ref().and_then(|source| source.frames.last());
    outermost.is_some_and(|frame| frame.function.is_some())
        && !NoteKind::CallersFromListing.is_among(&location.notes)
        && has_line(location, Some(line)) == Some(false)
}

/// `address <symbol+offset>`, which anchors the kernel. `None` unless it is in a GPU function.
pub fn pair(
    symbols: &Symbols<'_>,
    process: &mut Process,
    origin: &Origin,
    pair: &Pair,
) -> Option<Finding> {
    let (address, symbol, offset) = (pair.address, &pair.symbol.name, pair.symbol.offset.0);
    if symbol.is_empty() || !address.is_multiple_of(8) || !offset.is_multiple_of(8) {
        return None;
    }
    // Host symbols look the same, but for a PC that is aligned as a GPU's is.
    let is_gpus = pair.shown == Shown::AsRegister && (address | offset) % INSTRUCTION_SIZE == 0;
    let unresolved = |reason| is_gpus.then(|| Finding::unresolved(origin, reason));
    let starts = match symbols.named(symbol) {
        Ok(starts) => starts,
        Err(reason) => return unresolved(reason),
    };
    let places: Vec<_> = starts.iter().filter_map(|start| start.plus(offset)).collect();
    if places.is_empty() {
        return unresolved(no_instruction_at(&starts, offset));
    }
    Some(match process.narrowed(loadable_at(address, places)) {
        Ok(places) if places.is_empty() => {
            return unresolved(Remark::NotLoadable { function: symbol.clone(), pc: address });
        }
        Ok(places) => {
            process.anchor(address, &places);
            Finding::at(symbols, origin, &places, Vec::new()).with_address(address)
        }
        Err(reason) => Finding::unresolved(origin, reason),
    })
}

/// Those of `places` that an aligned section can put at `address`. A kernel's host stub has its
/// name, but is seldom aligned as GPU code is.
pub fn loadable_at(address: u64, mut places: Vec<CodeRef>) -> Vec<CodeRef> {
    places.retain(|place| Load::with(place, address).is_some_and(|load| load.is_aligned()));
    places
}

/// `offset` from `symbol`, or with none, in every function.
pub fn offset(
    symbols: &Symbols<'_>,
    process: &Process,
    (symbol, offset, section): (Option<&str>, u64, Option<&str>),
) -> Places {
    let starts = match symbol {
        Some(symbol) => symbols.named(symbol)?,
        None => symbols.all()?.to_vec(),
    };
    let starts = preferring(starts, |start| Some(start.section().1) == section);
    let places: Vec<_> = starts.iter().filter_map(|start| start.plus(offset)).collect();
    if places.is_empty() {
        Err(no_instruction_at(&starts, offset))
    } else {
        process.narrowed(places)
    }
}
