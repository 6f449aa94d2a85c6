//! Corrects the compiler's line table. `docs/corrections.md` says where it is wrong, and why.
//!
//! [`read`] corrects every function from its cubin alone, and [`with_ptx`] once its PTX has been found.

mod asm_blocks;
mod callers;
mod draft;
mod drift;
mod from_ptx;
mod loc_writer;
mod strays;
mod stretches;

pub(crate) use from_ptx::{Verdict, with_ptx};
pub(crate) use strays::follow as follow_strays;

use pcmap_sass::waits::Waits;

use self::draft::Draft;
use crate::formats::cubin::{FunctionSummary, LoadedCubin};
use crate::function::{Evidence, Function};

/// A function with its tables corrected. `None` if its code was not kept.
pub(crate) fn read(cubin: &LoadedCubin, summary: &FunctionSummary) -> Option<Function> {
    let (mut function, evidence) = cubin.as_recorded(summary)?;
    alone(&mut function, evidence);
    Some(function)
}

/// Corrects what can be told with no `.loc` lines, and finds the function's loops.
fn alone(function: &mut Function, evidence: Evidence<'_>) {
    let code = function.analyze();
    let waits = Waits::of(&code);
    function.is_all_known = code.instructions.iter().all(|it| it.is_known());
    if let Some(table) = function.source.take() {
        let mut draft = Draft::new(table, function);
        match evidence.ptx.filter(|_| function.ptx.is_some()) {
            Some(ptx) => {
                let stretches = stretches::split(ptx, &draft);
                drift::undo(&mut draft, &stretches);
                if !evidence.has_true_callers {
                    callers::from_stretches(&mut draft, &stretches);
                }
            }
            None if evidence.has_true_callers => {}
            None => callers::from_control_flow(&mut draft, &waits),
        }
        function.source = Some(draft.finish());
    }
    strays::follow_in(function, &waits);
    function.loops = waits.loops;
}
