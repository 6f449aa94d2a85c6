//! The loads that one clue suggests, before any is checked.

use std::collections::HashSet;

use pcmap_core::internal::CodeRef;

use super::clue::{Clue, Launch};
use super::load::Load;
use super::symbols::{Places, Symbols};
use crate::remark::Remark;

const MOST_LOADS: usize = 1 << 18;

pub fn of(symbols: &Symbols<'_>, clue: &Clue) -> Result<Vec<Load>, Remark> {
    let starts = functions(symbols, clue)?;
    let mut loads = Vec::new();
    for start in &starts {
        match clue.start() {
            Some(address) if clue.is_anchor() => loads.extend(Load::with(start, address)),
            Some(address) => {
                loads.extend(start.symbol_starts().filter_map(|it| Load::with(&it, address)));
            }
            None => {
                let (step, size) = (Load::alignment(start), start.function().summary.size);
                let offsets = (clue.pc % step..size).step_by(step as usize);
                loads.extend(offsets.filter_map(|at| Load::with(&start.at(at)?, clue.pc)));
            }
        }
        if loads.len() > MOST_LOADS {
            return Err(Remark::TooManyFunctions(starts.len()));
        }
    }
    if let Some(Launch { function, pc: Some(pc) }) = &clue.launch {
        let named = symbols.named(function).unwrap_or_default();
        let is_named = |load: &Load| named.iter().any(|it| it.section() == load.start.section());
        loads.retain(|load| load.holds(*pc) || !is_named(load));
    }
    let mut seen = HashSet::new();
    loads.retain(|load| seen.insert((load.start.function().identity(), load.base)));
    Ok(loads)
}

/// The symbols that the address may be in.
fn functions(symbols: &Symbols<'_>, clue: &Clue) -> Places {
    let launched = || clue.launch.as_ref().map(|it| symbols.launched_with(&it.function));
    let Some(name) = &clue.function else {
        return match (launched(), &clue.line) {
            (Some(launched), _) => launched,
            (None, Some(line)) => symbols.with_lines_of(line),
            (None, None) if clue.offset.is_some() || symbols.query.kernel.is_some() => {
                symbols.few_enough(symbols.all()?.to_vec())
            }
            (None, None) => Err(Remark::Unanchored),
        };
    };
    let named = symbols.named(name);
    // A kernel is never inlined, and a tool that knows no lines names no inlined function.
    if clue.is_anchor()
        || named.as_ref().is_ok_and(|it| clue.line.is_none() || it.iter().all(CodeRef::is_kernel))
    {
        return named;
    }
    let launched = launched().and_then(Result::ok);
    let inlining = launched.map_or_else(|| symbols.inlining(name, clue.line.as_ref()), Ok);
    match (named, inlining) {
        (Ok(named), Ok(inlining)) => Ok([named, inlining].concat()),
        (_, Err(reason @ Remark::TooManyFunctions(_))) => Err(reason),
        (Ok(named), Err(_)) => Ok(named),
        (Err(_), inlining) => inlining,
    }
}
