//! Places absolute addresses, and offsets whose base is certain.

use super::finding::{Finding, MOST_MATCHES, has_line, no_instruction_at};
use super::origin::Origin;
use super::process::{Process, is_one_kernel};
use super::remark::Remark;
use super::symbols::{Symbols, preferring};
use crate::record::{Address, FileLine, Pair, Role};
use pcmap_core::internal::{ArchExt, CodeRef, NoteCode, NoteKind, names};
use pcmap_core::{Arch, Frame, Location, Offset};

/// An address that waits for an anchor, with what later frames have said of it.
#[derive(Debug)]
pub struct PendingAddress {
    pub address: Address,
    /// For an error PC, the innermost frame's PC, which is taken to be in the same function.
    pub frame_pc: Option<u64>,
}

impl PendingAddress {
    /// `None` while it can wait, and for what turns out to be no GPU PC.
    pub fn answer(
        &self,
        symbols: &Symbols<'_>,
        process: &Process,
        origin: &Origin,
        can_wait: bool,
    ) -> Option<Finding> {
        let Address { pc, function, role, is_surely_gpu, .. } = &self.address;
        let (mut places, mut is_certain) = (symbols.loaded_at(*pc), true);
        if places.is_empty() {
            (places, is_certain) = process.anchored(*pc);
        }
        // If the frame names another function, the anchor is from another run, unless that
        // function may have been inlined here.
        if let Some(name) = function.as_deref().filter(|_| self.frame_pc.is_none())
            && !places.is_empty()
            && let Ok(named) = symbols.named(name)
        {
            let is_named =
                |place: &CodeRef| named.iter().any(|it| it.section().1 == place.section().1);
            if places.iter().any(is_named) || !may_be_inlined(name, &places, symbols) {
                places.retain(is_named);
                is_certain = true;
            }
        }
        if (places.is_empty() || !is_certain) && (can_wait || !is_surely_gpu) {
            return None;
        }
        let mut remarks = Vec::new();
        if places.is_empty() {
            match self.by_alignment(symbols, process) {
                Ok(found) => places = found,
                Err(reason) => return Some(Finding::unresolved(origin, reason)),
            }
            remarks.push(Remark::BaseUnknown);
        } else if !is_certain {
            remarks.push(Remark::ArchUnknown);
        }
        let mut places = match process.narrowed(places) {
            Ok(places) => places,
            Err(reason) => return Some(Finding::unresolved(origin, reason)),
        };
        let mut address = *pc;
        // An outer frame's line may be that of the call, or of its return address.
        let mut neighbours = Vec::new();
        if matches!(role, Role::Frame(1..)) {
            let call = |place: &CodeRef| Some((symbols.call_before(place)?, place.offset));
            // With too many places to check them all, the calls found would look like the only ones.
            let checked = if places.len() <= MOST_MATCHES { &places[..] } else { &[] };
            let calls: Vec<(CodeRef, Offset)> = checked.iter().filter_map(call).collect();
            if let Some((call, returns_to)) = calls.first() {
                address = address.wrapping_sub(returns_to.0 - call.offset.0);
                remarks.push(Remark::ReturnAddress);
                let calls = calls.into_iter().map(|(call, _)| call).collect();
                neighbours = std::mem::replace(&mut places, calls);
            } else {
                neighbours.extend(checked.iter().filter_map(CodeRef::previous));
            }
        }
        let mut finding = Finding::at(symbols, origin, &places, remarks).with_address(address);
        let count = finding.matches.len();
        if let Some(line) =
            self.address.line.as_ref().filter(|_| count > 0 && count == finding.total)
            && finding.matches.iter().all(|location| rules_out(location, line))
            && symbols.locate(&neighbours).iter().flatten().all(|it| rules_out(it, line))
        {
            finding.remarks.push(Remark::LineDisagrees { pc: *pc, line: line.clone() });
        }
        finding.matches = preferring(finding.matches, |location| {
            has_line(location, self.address.line.as_ref()) != Some(false)
        });
        finding.total -= count - finding.matches.len();
        Some(finding)
    }

    /// The instructions of the named function that an aligned section can put at this address.
    fn by_alignment(
        &self,
        symbols: &Symbols<'_>,
        process: &Process,
    ) -> Result<Vec<CodeRef>, Remark> {
        let Address { pc, function, role, .. } = &self.address;
        if matches!(role, Role::Warp(_)) && process.has_physical_pcs {
            return Err(Remark::PhysicalPc);
        }
        let name = function.as_ref().ok_or(Remark::Unanchored)?;
        let mut places = Vec::new();
        for start in symbols.named(name)? {
            let function = start.function();
            let (arch, summary) = (function.image.arch, &function.summary);
            let alignment = section_alignment(arch);
            let padding = summary.padding.unwrap_or(0) * arch.instruction_size().unwrap_or(0);
            let code = 0..summary.size.saturating_sub(padding);
            let own =
                function.routine().map_or(code.clone(), |it| it.range.start.0..it.range.end.0);
            let holds_frame_pc = |offset: &u64| {
                self.frame_pc.is_none_or(|other| {
                    own.contains(&other.wrapping_sub(*pc).wrapping_add(*offset))
                })
            };
            let offsets = (pc % alignment..code.end).step_by(alignment as usize);
            let offsets = offsets.filter(|offset| self.frame_pc.is_some() || own.contains(offset));
            places.extend(offsets.filter(holds_frame_pc).filter_map(|offset| start.at(offset)));
        }
        if places.is_empty() {
            return Err(Remark::NotLoadable { function: name.clone(), pc: *pc });
        }
        Ok(CodeRef::distinct(places))
    }
}

fn section_alignment(arch: Arch) -> u64 {
    if arch.number() >= 70 { pcmap_sass::SECTION_ALIGNMENT } else { 32 }
}

/// Whether `places` are one instruction, whose inline chain has or may have this function.
fn may_be_inlined(name: &str, places: &[CodeRef], symbols: &Symbols<'_>) -> bool {
    let name = names::plain_name(name);
    let fits =
        |frame: &Frame| frame.function.as_deref().is_none_or(|it| names::short_name(it) == name);
    is_one_kernel(places) && {
        let mut sources = symbols.locate(places).into_iter().filter_map(|it| it?.source);
        sources.any(|source| source.frames.iter().any(fits))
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
    // A kernel's host stub has its name, but is seldom aligned as GPU code is.
    let is_aligned = |place: &CodeRef| {
        address
            .wrapping_sub(place.offset.0)
            .is_multiple_of(section_alignment(place.function().image.arch))
    };
    if symbol.is_empty() || !address.is_multiple_of(8) || !offset.is_multiple_of(8) {
        return None;
    }
    let starts = symbols.named(symbol).ok()?;
    let places = starts.iter().filter_map(|start| start.plus(offset)).filter(is_aligned);
    Some(match process.narrowed(places.collect()) {
        Ok(places) if places.is_empty() => return None,
        Ok(places) => {
            process.anchor(address, &places);
            Finding::at(symbols, origin, &places, Vec::new()).with_address(address)
        }
        Err(reason) => Finding::unresolved(origin, reason),
    })
}

/// `offset` from `symbol`, or with none, in every function.
pub fn offset(
    symbols: &Symbols<'_>,
    process: &Process,
    origin: &Origin,
    (symbol, offset, section): (Option<&str>, u64, Option<&str>),
) -> Finding {
    let find = || {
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
    };
    match find() {
        Ok(places) => Finding::at(symbols, origin, &places, Vec::new()),
        Err(reason) => Finding::unresolved(origin, reason),
    }
}
