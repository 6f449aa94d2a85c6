//! The functions that each launch can run, and the calls between them.

use std::collections::BTreeMap;

use foldhash::HashMap;
use pcmap_core::{Offset, VirtualPc};

use super::{LoadedPc, Program};
use crate::code::SignalKind;

/// Functions that are read for one launch only because its code calls them.
const MOST_CALLEES: usize = 64;

/// A function is known by the address of its section.
#[derive(Debug, Default)]
pub struct CallGraph {
    /// Each at its start.
    functions: HashMap<VirtualPc, LoadedPc>,
    by_launch: BTreeMap<usize, Vec<VirtualPc>>,
    /// By the address of a call that leaves its section. Empty for a function of the driver's.
    callees: HashMap<VirtualPc, Vec<VirtualPc>>,
    callers: HashMap<VirtualPc, Vec<LoadedPc>>,
}

impl CallGraph {
    /// `stack` has the innermost frame first. It shows where a call through a pointer went.
    pub fn add_stack<'a>(&mut self, launch: usize, stack: impl Iterator<Item = &'a LoadedPc>) {
        let mut inner: Option<&LoadedPc> = None;
        for place in stack {
            self.add_function(launch, place);
            if let Some(inner) = inner.replace(place).filter(|inner| inner.base != place.base) {
                self.add_call(place, inner.base);
            }
        }
    }

    fn add_function(&mut self, launch: usize, place: &LoadedPc) {
        self.functions.entry(place.base).or_insert_with(|| place.at(Offset(0)));
        let own = self.by_launch.entry(launch).or_default();
        if !own.contains(&place.base) {
            own.push(place.base);
        }
    }

    fn add_call(&mut self, call: &LoadedPc, callee: VirtualPc) {
        let callees = self.callees.entry(call.address()).or_default();
        if !callees.contains(&callee) {
            callees.push(callee);
            self.callers.entry(callee).or_default().push(call.clone());
        }
    }

    /// Adds the functions that a launch's code calls by name.
    pub fn follow_calls(&mut self, launch: usize, program: &mut Program<'_>) {
        let most = self.functions_of(launch).count() + MOST_CALLEES;
        for index in 0..most {
            let Some(caller) = self.functions_of(launch).nth(index).cloned() else { break };
            let section = &caller.code.section;
            for call in caller.code.signals().all.iter().filter(|it| it.kind == SignalKind::Call) {
                let Some(name) = section.symbol_patched_at(call.at) else { continue };
                if is_drivers(name) {
                    self.callees.entry(caller.at(call.at).address()).or_default();
                } else if self.by_launch[&launch].len() < most
                    && let Some(callee) = program.function_beside(&caller, name)
                {
                    self.add_function(launch, &callee);
                    self.add_call(&caller.at(call.at), callee.base);
                }
            }
        }
    }

    pub fn function(&self, base: VirtualPc) -> &LoadedPc {
        &self.functions[&base]
    }

    pub fn functions_of(&self, launch: usize) -> impl Iterator<Item = &LoadedPc> {
        self.by_launch.get(&launch).into_iter().flatten().map(|&base| self.function(base))
    }

    /// The functions in other sections that a call is known to lead to.
    pub fn callees(&self, call: &LoadedPc) -> impl Iterator<Item = &LoadedPc> {
        self.callees.get(&call.address()).into_iter().flatten().map(|&base| self.function(base))
    }

    /// Whether a call that leaves its section can lead only to code that is at hand.
    pub fn is_followed(&self, call: &LoadedPc) -> bool {
        let (section, slots) = (&call.code.section, &call.image.variables);
        let in_slot = || section.slot_of_callee(call.offset).and_then(|slot| slots.in_slot(slot));
        match section.symbol_patched_at(call.offset) {
            Some(_) => self.callees.contains_key(&call.address()),
            None => in_slot().is_some_and(|(name, _)| is_drivers(name)),
        }
    }

    /// The calls of the function or the routine that holds `place`.
    pub fn callers(&self, place: &LoadedPc) -> Vec<LoadedPc> {
        match place.code.function().routine_at(place.offset) {
            Some(_) => {
                let calls = place.code.calls_of_routine_at(place.offset);
                calls.into_iter().map(|call| place.at(call)).collect()
            }
            None => self.callers.get(&place.base).cloned().unwrap_or_default(),
        }
    }
}

/// These write nothing that a kernel waits on.
fn is_drivers(name: &str) -> bool {
    matches!(name, "vprintf" | "__assertfail" | "malloc" | "free")
}
