//! A function's instructions, with its control flow and what each instruction reads and writes.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use pcmap_core::Offset;
use pcmap_core::internal::{CodeRelocation, Function};
use pcmap_sass::flow::{BlockId, ControlFlow};
use pcmap_sass::{BarrierMode, Code, Decoded, Register};

use super::callees::Callee;
use super::{Operation, STEP};

/// `BAR.RED` leaves its result for `B2R` in a place that has no name. No real register has this one.
const BARRIER_RESULT: Register = Register::UniformPredicate(7);

#[derive(Debug)]
pub struct Listing {
    pub arch: u32,
    pub(super) instructions: Vec<Decoded>,
    pub(super) flow: ControlFlow,
    pub(super) patches: HashMap<Offset, CodeRelocation>,
    /// By call, for those that are understood.
    pub(super) callees: HashMap<Offset, Arc<Callee>>,
    /// For each block, made on first use: whether it may write a register, by that register's index.
    writes: Vec<OnceLock<[bool; Register::COUNT]>>,
}

impl Listing {
    pub(super) fn of(function: &Function) -> Self {
        let Code { instructions, flow, .. } = function.analyze();
        Self {
            writes: flow.blocks.iter().map(|_| OnceLock::new()).collect(),
            arch: function.arch().number(),
            instructions,
            flow,
            patches: function
                .relocations
                .iter()
                .map(|patch| (patch.offset, patch.clone()))
                .collect(),
            callees: HashMap::new(),
        }
    }

    /// `None` past the end, and before sm_70.
    pub fn at(&self, offset: Offset) -> Option<&Decoded> {
        self.instructions.get(usize::try_from(offset.0 / STEP).ok()?)
    }

    pub fn instructions(&self) -> &[Decoded] {
        &self.instructions
    }

    pub(super) fn instructions_of(&self, block: BlockId) -> &[Decoded] {
        let range = &self.flow.blocks[block].range;
        &self.instructions[(range.start.0 / STEP) as usize..(range.end.0 / STEP) as usize]
    }

    pub(super) fn callee(&self, call: &Decoded) -> Option<&Callee> {
        self.callees.get(&call.offset).map(Arc::as_ref)
    }

    /// False if a search for writers can skip the block, which in a large function is most of them.
    pub(super) fn may_set(&self, block: BlockId, register: Register) -> bool {
        let writes = self.writes[block.index()].get_or_init(|| {
            let mut writes = [false; Register::COUNT];
            for instruction in self.instructions_of(block) {
                match Operation::of(instruction) {
                    Operation::Call => writes.fill(true),
                    Operation::Barrier => writes[BARRIER_RESULT.index()] = true,
                    _ => {}
                }
                instruction.writes().iter().for_each(|written| writes[written.index()] = true);
            }
            writes
        });
        writes[register.index()]
    }

    /// Whether it gives `register` a new value.
    pub(super) fn sets(&self, instruction: &Decoded, register: Register) -> bool {
        if register == BARRIER_RESULT {
            return instruction
                .effects()
                .barrier()
                .is_some_and(|barrier| barrier.mode == BarrierMode::Reduce);
        }
        if instruction.writes().contains(register) {
            // `-G` is full of `MOV R4, R4`.
            return !(instruction.opcode() == Some("MOV")
                && instruction.reads().contains(register));
        }
        Operation::of(instruction) == Operation::Call
            && self.callee(instruction).is_some_and(|callee| callee.writes.contains(&register))
    }

    /// The registers that its result comes from, without its guard.
    pub(super) fn operands(&self, instruction: &Decoded) -> Vec<Register> {
        match self.callee(instruction) {
            Some(callee) => callee.reads.clone(),
            None if instruction.opcode() == Some("B2R") => vec![BARRIER_RESULT],
            None => instruction.reads().iter().collect(),
        }
    }
}
