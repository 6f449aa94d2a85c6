//! Places the offsets of a sanitizer's report.
//!
//! Only a kernel's own offset has a documented base. An inlined function's seems to count from the
//! function around it, a callee's may count from itself or from its section, and a `Device Frame`'s
//! may be no PC at all. So each reading is checked against the line and the access that are named.

use super::finding::{Finding, has_line, no_instruction_at};
use super::origin::Origin;
use super::process::Process;
use crate::place::{Places, Symbols, may_be_in, preferring};
use crate::record::{Access, Report};
use crate::remark::{Disagreement, Remark};
use pcmap_core::Location;
use pcmap_core::internal::CodeRef;

/// A report's line, with the `Device Frame`s that have followed it.
#[derive(Debug)]
pub struct PendingReport {
    pub report: Report,
    pub callers: Vec<String>,
}

type Checked = Result<(Vec<Location>, Vec<Remark>), Remark>;

/// The instructions that `offset` can mean: counted from each symbol, or from its section.
fn readings(starts: &[CodeRef], offset: u64) -> Places {
    let both = |start: &CodeRef| {
        let is_inside = |place: &CodeRef| {
            start.function().routine().is_none_or(|it| it.range.contains(&place.offset))
        };
        [start.plus(offset), start.at(offset)].map(|place| place.filter(is_inside))
    };
    let places = CodeRef::distinct(starts.iter().flat_map(both).flatten().collect());
    if places.is_empty() { Err(no_instruction_at(starts, offset)) } else { Ok(places) }
}

impl PendingReport {
    /// Of a deep stack it keeps the nearest callers and the last, which is the kernel.
    pub fn add_caller(&mut self, name: &str) {
        const MOST_KEPT: usize = 8;
        if !self.callers.iter().any(|caller| caller == name) {
            self.callers.truncate(MOST_KEPT - 1);
            self.callers.push(name.to_owned());
        }
    }

    /// `None` while it can wait, and for what turns out to be no GPU PC.
    pub fn answer(
        &self,
        symbols: &Symbols<'_>,
        process: &Process,
        origin: &Origin,
        can_wait: bool,
    ) -> Option<Finding> {
        let Report { function, offset, line, is_caller, is_surely_gpu, .. } = &self.report;
        let own = symbols.named(function);
        let is_own_kernel = own.as_ref().is_ok_and(|starts| starts.iter().all(CodeRef::is_kernel));
        let callers = self.callers.iter().filter_map(|name| symbols.named(name).ok());
        let callers: Vec<Vec<CodeRef>> = callers.collect();
        if can_wait && !is_own_kernel && !callers.iter().flatten().any(CodeRef::is_kernel) {
            return None;
        }
        let mut starts = own.clone().unwrap_or_default();
        // Without line information, no inlined function is named.
        if !is_own_kernel && (line.is_some() || starts.is_empty()) {
            let given = || symbols.query.kernel.as_ref().and_then(|_| symbols.all().ok());
            starts.extend_from_slice(
                callers.first().map(Vec::as_slice).or_else(given).unwrap_or_default(),
            );
        }
        // A callee has a copy in each kernel that calls it.
        let starts = preferring(starts, |start| {
            start.offset.0 == 0
                || callers.iter().flatten().any(|it| it.section() == start.section())
        });
        if starts.is_empty() && *is_surely_gpu {
            return Some(match self.in_any_kernel(symbols, process, (*offset)?) {
                Ok((matches, remarks)) => Finding::new(origin, matches, remarks),
                Err(reason) => Finding::unresolved(origin, reason),
            });
        }
        if let (true, Err(reason)) = (starts.is_empty(), &own) {
            return is_surely_gpu.then(|| Finding::unresolved(origin, reason.clone()));
        }
        let is_base_known = !is_caller
            && (is_own_kernel
                || own.is_ok() && line.is_none() && starts.iter().all(|it| it.offset.0 == 0));
        let checked = readings(&starts, (*offset)?)
            .and_then(|places| self.check(symbols, process, places, is_base_known));
        Some(match checked {
            Ok((matches, remarks)) => Finding::new(origin, matches, remarks),
            Err(reason) => Finding::unresolved(origin, reason),
        })
    }

    /// For an inlined function, when no frame names the one around it.
    fn in_any_kernel(&self, symbols: &Symbols<'_>, process: &Process, offset: u64) -> Checked {
        let Report { function: name, line, .. } = &self.report;
        let sections = symbols.inlining(name, line.as_ref())?;
        let starts: Vec<_> = sections.iter().flat_map(CodeRef::symbol_starts).collect();
        let mut places = readings(&starts, offset).unwrap_or_default();
        places.retain(|place| may_be_in(symbols, place, name));
        if places.is_empty() {
            return Err(Remark::InlinedElsewhere(name.clone()));
        }
        let (matches, mut remarks) = self.check(symbols, process, places, false)?;
        let are_several = matches.iter().any(|it| it.kernel != matches[0].kernel);
        remarks.extend(are_several.then_some(Remark::SeveralKernels));
        Ok((matches, remarks))
    }

    fn check(
        &self,
        symbols: &Symbols<'_>,
        process: &Process,
        places: Vec<CodeRef>,
        is_base_known: bool,
    ) -> Checked {
        let mut places = process.narrowed(places)?;
        let mut remarks = Vec::new();
        if self.report.is_caller {
            let calls: Vec<_> = places.iter().filter_map(|at| symbols.call_before(at)).collect();
            if !calls.is_empty() {
                places = calls;
                remarks.push(Remark::ReturnAddress);
            }
        }
        let Report { line, access, .. } = &self.report;
        let line_fits = |location: &Location| has_line(location, line.as_ref());
        let access_fits = |location: &Location| {
            let Access { action, space } = access.as_ref()?;
            Some(action.can_be_done_by(location.sass.opcode.as_deref()?, *space))
        };
        let matches: Vec<_> = symbols.locate(&places).into_iter().flatten().collect();
        let matches = preferring(matches, |location| line_fits(location) != Some(false));
        let matches = preferring(matches, |location| access_fits(location) != Some(false));
        // If none is in the space that the report names, its kind of access still counts.
        let matches = preferring(matches, |location| {
            let known = access.as_ref().zip(location.sass.opcode.as_deref());
            known.is_none_or(|(access, opcode)| access.action.can_be_done_by(opcode, None))
        });
        let first = matches.first().ok_or(Remark::Unreadable)?;

        let disagreement = match (line_fits(first), access_fits(first)) {
            (Some(false), _) => line.clone().map(Disagreement::Line),
            (_, Some(false)) => (first.sass.opcode.clone().zip(access.clone()))
                .map(|(opcode, access)| Disagreement::Access { opcode, access }),
            _ => None,
        };
        let is_confirmed = line_fits(first) == Some(true) || access_fits(first) == Some(true);
        match disagreement {
            Some(what) if is_base_known || line_fits(first) == Some(true) => {
                remarks.push(Remark::ReportDisagrees(first.offset, what));
            }
            Some(what) => return Err(Remark::UnconfirmedOffset(what)),
            None if is_base_known || is_confirmed || !remarks.is_empty() => {}
            None => remarks.push(Remark::UncheckedOffset),
        }
        Ok((matches, remarks))
    }
}
