//! Corrects the compiler's line table. `docs/corrections.md` says where it is wrong, and why.
//!
//! [`alone`] runs on every function that is read, and [`with_ptx`] once its PTX has been found.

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

use self::draft::Draft;
use crate::function::Function;
use crate::sass::Waits;

/// The PTX that a cubin holds beside its tables. Comments and `.loc` lines are empty in it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BlankedPtx<'a> {
    pub text: &'a [u8],
    /// Where each line ends.
    pub ends: &'a [usize],
}

impl<'a> BlankedPtx<'a> {
    /// From 1.
    pub fn line(&self, number: u32) -> Option<&'a [u8]> {
        let index = (number as usize).checked_sub(1)?;
        let end = *self.ends.get(index)?;
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before] + 1);
        Some(&self.text[start..end])
    }
}

/// What a cubin holds of one function, beside its tables.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Evidence<'a> {
    pub ptx: Option<BlankedPtx<'a>>,
    /// Whether the callers are from `.debug_info`, as with `-G`, which has them right.
    pub has_true_callers: bool,
}

/// Corrects what can be told with no `.loc` lines, and finds the function's loops.
pub(crate) fn alone(function: &mut Function, evidence: Evidence<'_>) {
    let waits = Waits::of(function);
    if let Some(mut draft) = Draft::of(function) {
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
