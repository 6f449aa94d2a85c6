//! Reads the functions that a section calls.
//!
//! A wait's test or its sleep may be a function of its own. Under `-G` even `atomicCAS` is one.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

use pcmap_core::Offset;
use pcmap_core::internal::Function;
use pcmap_sass::{Decoded, Flow, INSTRUCTION_SIZE, Register, Space};

use super::operations::{Operation, is_strong, space};
use super::section::{Callee, Section};
use crate::report::Wait;

/// libcu++ reaches an atomic through about a dozen calls under `-G`.
const DEEPEST_CALL: usize = 32;
/// A larger function computes something.
const LARGEST_CALLEE: u64 = 4096 * INSTRUCTION_SIZE;

/// Follows calls, into other sections of the image too.
pub struct CallReader<'a> {
    function_named: &'a dyn Fn(&str) -> Option<Function>,
    /// By section and start. `None` while it is being read, or if it can't be.
    known: HashMap<(String, Offset), Option<Arc<Callee>>>,
    depth: usize,
}

impl<'a> CallReader<'a> {
    pub fn new(function_named: &'a dyn Fn(&str) -> Option<Function>) -> Self {
        Self { function_named, known: HashMap::new(), depth: 0 }
    }

    /// `None` for an indirect or recursive call, and for one of the driver's, such as `printf`.
    pub fn callee(
        &mut self,
        function: &Function,
        section: &Section,
        call: &Decoded,
    ) -> Option<Arc<Callee>> {
        let patched = section.patches.get(&call.offset).map(|patch| patch.symbol.clone());
        // It never returns, so no round of a loop goes through it.
        if patched.as_deref() == Some("__assertfail") {
            return Some(Arc::default());
        }
        let key = match patched {
            Some(name) => (name, Offset(0)),
            None => (function.name.clone(), function.routine_at(call.target()?)?.range.start),
        };
        if let Some(known) = self.known.get(&key) {
            return known.clone();
        }
        if self.depth >= DEEPEST_CALL {
            return None;
        }
        self.known.insert(key.clone(), None);
        self.depth += 1;
        let callee = match key.1 {
            Offset(0) => self.read_section(&key.0),
            start => function
                .routine_at(start)
                .and_then(|routine| self.read(function, section, routine.range.clone())),
        };
        self.depth -= 1;
        let callee = callee.map(Arc::new);
        self.known.insert(key, callee.clone());
        callee
    }

    fn read_section(&mut self, name: &str) -> Option<Callee> {
        let function =
            (self.function_named)(name).filter(|function| function.size() <= LARGEST_CALLEE)?;
        let mut callee =
            self.read(&function, &Section::of(&function), Offset(0)..Offset(function.size()))?;
        // It saves and restores the other registers that it uses.
        callee.reads.retain(
            |register| matches!(register, Register::General(number) if Register::ARGUMENTS.contains(number)),
        );
        callee.writes = Register::RESULTS.map(Register::General).collect();
        Some(callee)
    }

    fn read(
        &mut self,
        function: &Function,
        section: &Section,
        range: Range<Offset>,
    ) -> Option<Callee> {
        (range.end.0 - range.start.0 <= LARGEST_CALLEE).then_some(())?;
        // Unoptimized, the toolkit's functions pass results through pointers to the stack.
        let name = function.symbol_at(range.start);
        let is_toolkits = name.starts_with("__")
            || ["4cuda", "18cooperative_groups"].iter().any(|space| name.contains(space));
        let mut callee = Callee::default();
        let (mut reads, mut writes, mut set) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        let body = (range.start.0 / INSTRUCTION_SIZE..range.end.0 / INSTRUCTION_SIZE)
            .filter_map(|index| section.at(Offset(index * INSTRUCTION_SIZE)));
        for instruction in body.filter(|instruction| section.flow.is_reachable(instruction.offset))
        {
            let operation = Operation::of(instruction);
            let inner = (operation == Operation::Call)
                .then(|| self.callee(function, section, instruction))
                .flatten();
            let probe = section.probe(instruction, inner.as_deref());
            callee.does_work |= match operation {
                Operation::Call => inner.as_ref().is_none_or(|inner| {
                    inner.does_work || inner.probe.is_some() && probe.is_none()
                }),
                Operation::Store => {
                    let may_be_result =
                        space(instruction) == Space::Generic && !is_strong(instruction);
                    section.space_of(instruction) != Space::Local && !(is_toolkits && may_be_result)
                }
                Operation::Atomic(_) => probe.is_none(),
                Operation::Other => true,
                _ => false,
            };
            callee.probe = callee.probe.into_iter().chain(probe).min_by_key(|probe| probe.kind);

            let inner = inner.unwrap_or_default();
            callee.computes |= inner.computes || operation == Operation::Math;
            callee.has_barrier |= inner.has_barrier || operation == Operation::Wait(Wait::Barrier);
            // A return reads only where to go back to.
            let operands =
                instruction.reads().iter().filter(|_| instruction.flow() != Flow::Return);
            reads.extend(
                operands
                    .chain(inner.reads.iter().copied())
                    .filter(|register| !set.contains(register)),
            );
            writes.extend(instruction.writes().iter().chain(inner.writes.iter().copied()));
            set.extend(
                instruction
                    .writes()
                    .iter()
                    .filter(|&register| !instruction.reads().contains(register)),
            );
        }
        Some(Callee {
            reads: reads.into_iter().collect(),
            writes: writes.into_iter().collect(),
            ..callee
        })
    }
}
