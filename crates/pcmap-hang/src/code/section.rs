//! One section's code, with what its calls do and where its registers' values come from.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use pcmap_core::Offset;
use pcmap_core::internal::{CodeRelocation, Function};
use pcmap_sass::flow::{BlockId, Step};
use pcmap_sass::values::Source;
use pcmap_sass::values::graph::{Node, NodeId, ValueGraph, Variation};
use pcmap_sass::{Atomic, Decoded, Guard, Register, Scalar, Space};

use super::operations::{Operation, access_size, conditions, is_strong, likely_space, space};
use super::probes::{Operand, Probe, ReadKind};
use crate::report::Wait;

/// After a 64-bit pointer, this is where `atomicAdd` and its kin get their operand.
const SECOND_ARGUMENT: Register = Register::General(6);

#[derive(Debug)]
pub struct Section {
    code: pcmap_sass::Code,
    pub(super) patches: HashMap<Offset, CodeRelocation>,
    /// By call, for those that are understood.
    callees: HashMap<Offset, Arc<Callee>>,
    values: OnceLock<ValueGraph>,
}

/// What a call does, as far as a loop around it cares.
#[derive(Clone, Debug, Default)]
pub struct Callee {
    /// Its read of memory that is the most likely to be awaited.
    pub probe: Option<Probe>,
    /// It changes something, or is not understood.
    pub does_work: bool,
    /// It has [`Operation::Math`], which is work unless the loop's test needs it.
    pub computes: bool,
    pub has_barrier: bool,
    pub reads: Vec<Register>,
    pub writes: Vec<Register>,
}

impl Deref for Section {
    type Target = pcmap_sass::Code;

    fn deref(&self) -> &Self::Target {
        &self.code
    }
}

impl Section {
    pub(super) fn of(function: &Function) -> Self {
        let patches = function.relocations.iter().map(|patch| (patch.offset, patch.clone()));
        Self {
            code: function.analyze(),
            patches: patches.collect(),
            callees: HashMap::new(),
            values: OnceLock::new(),
        }
    }

    pub(super) fn with_callees(mut self, callees: HashMap<Offset, Arc<Callee>>) -> Self {
        let step = |(&at, callee): (&Offset, &Arc<Callee>)| {
            let tests = conditions(self.at(at)?);
            let step = Step {
                is_conditional: !tests.is_empty(),
                is_opaque: false,
                reads: [&callee.reads[..], &tests].concat(),
                writes: callee.writes.clone(),
            };
            Some((at, step))
        };
        let steps = Vec::from_iter(callees.iter().filter_map(step));
        self.code.describe_calls(steps);
        Self { callees, ..self }
    }

    pub(super) fn callee(&self, call: &Decoded) -> Option<&Callee> {
        self.callees.get(&call.offset).map(Arc::as_ref)
    }

    /// The registers that its result comes from, without its guard.
    pub(super) fn operands(&self, instruction: &Decoded) -> Vec<Register> {
        let callee = self.callee(instruction);
        callee.map_or_else(|| instruction.operands().collect(), |callee| callee.reads.clone())
    }

    /// Whether an instruction is known to write a register. A call of the driver's `printf` may
    /// write any, as far as its code shows, yet it keeps those that a loop around it lives on.
    fn writes(&self, at: Offset, register: Register) -> bool {
        self.at(at).is_some_and(|writer| self.step(writer).writes.contains(&register))
    }

    /// Under the reader's own guard, a writer runs whenever the reader does.
    fn overwrites(&self, at: Offset, register: Register, own_guard: Option<Guard>) -> bool {
        let guard = self.at(at).and_then(Decoded::guard);
        self.writes(at, register) && (guard.is_none() || guard == own_guard)
    }

    fn writers(&self, at: Offset, register: Register, guard: Option<Guard>) -> Vec<Offset> {
        let overwrites = |writer| self.overwrites(writer, register, guard);
        let mut writers = self.definitions().search(&self.flow, at, register, overwrites).writers;
        writers.retain(|&writer| self.writes(writer, register));
        writers
    }

    /// The writers within a loop, each with whether it ran in an earlier round than `user`.
    pub(super) fn writers_in_loop(
        &self,
        body: (BlockId, &[BlockId]),
        user: &Decoded,
        register: Register,
    ) -> impl Iterator<Item = (&Decoded, bool)> {
        let overwrites = |writer| self.overwrites(writer, register, user.guard());
        let found =
            self.definitions().search_loop(&self.flow, body, user.offset, register, overwrites);
        let current = found.from_this_round.into_iter().map(|at| (at, false));
        current
            .chain(found.from_earlier_rounds.into_iter().map(|at| (at, true)))
            .filter(move |&(at, _)| self.writes(at, register))
            .filter_map(|(at, is_earlier)| Some((self.at(at)?, is_earlier)))
    }

    pub fn values(&self) -> &ValueGraph {
        self.values.get_or_init(|| ValueGraph::new(self))
    }

    pub fn patch_at(&self, at: Offset) -> Option<&CodeRelocation> {
        self.patches.get(&at)
    }

    pub fn symbol_patched_at(&self, at: Offset) -> Option<&str> {
        Some(&self.patch_at(at)?.symbol)
    }

    /// Whether a call goes to another section.
    pub fn leaves(&self, call: &Decoded) -> bool {
        self.is_relocated(call.offset) || call.target().is_none()
    }

    /// For a call through constant bank 4, as of the driver's `printf`: the offset there.
    pub fn slot_of_callee(&self, call: Offset) -> Option<u64> {
        let graph = self.values();
        match *graph.node(graph.operand(call, self.at(call)?.reads().iter().next()?)) {
            Node::Source(Source::Constant { bank: 4, offset }) => Some(offset.into()),
            _ => None,
        }
    }

    /// Whether two accesses have the same address.
    pub(super) fn share_address(&self, a: &Decoded, b: &Decoded) -> bool {
        let address = |it: &Decoded| Some(self.values().address(it.offset, it.effects().memory()?));
        address(a).is_some_and(|it| it.low != NodeId::UNKNOWN && address(b) == Some(it))
    }

    /// Whether the atomic at `at` leaves its word as it was.
    pub fn only_reads(&self, at: Offset) -> bool {
        let keeps = |it: &&Decoded| matches!(Operation::of(it), Operation::Atomic(kind) if !matches!(kind, Atomic::Min | Atomic::Max));
        let probe = self.at(at).filter(keeps).and_then(|atomic| self.probe(atomic, None));
        probe.is_some_and(|probe| probe.wait == Wait::Poll)
    }

    /// Where an access leads. Unoptimized code reaches its stack through generic addresses.
    pub(super) fn space_of(&self, access: &Decoded) -> Space {
        const MOST_STEPS: usize = 24;
        let may_be_local = space(access) == Space::Generic
            && !is_strong(access)
            && matches!(Operation::of(access), Operation::Load { .. } | Operation::Store);
        let base = access.effects().memory().and_then(|memory| memory.base);
        let mut pending = Vec::from_iter(base.filter(|_| may_be_local).map(|base| (access, base)));
        for _ in 0..MOST_STEPS {
            let Some((user, register)) = pending.pop() else { break };
            if register == Register::STACK_POINTER {
                return Space::Local;
            }
            let writers = self.writers(user.offset, register, user.guard());
            let writers = writers.into_iter().filter_map(|at| self.at(at));
            for writer in writers.filter(|writer| Operation::of(writer) == Operation::Integer) {
                let sources = writer.reads().iter().filter(|source| !source.is_predicate());
                pending.splice(..0, sources.map(|source| (writer, source)));
            }
        }
        likely_space(access)
    }

    /// What an instruction reads, if other threads may write it.
    pub(super) fn probe(&self, instruction: &Decoded, callee: Option<&Callee>) -> Option<Probe> {
        let space = likely_space(instruction);
        let read = |kind, wait| Some(Probe::new(kind, wait, space));
        let of_atomic = |atomic, space, operands: [Option<Scalar>; 2]| {
            let word = |operand: usize, word| match operands[operand]? {
                // Only `RZ` gives one, and it stands for every word.
                Scalar::Immediate(number) => Some(Operand::Known(number)),
                Scalar::Register(first) => {
                    let graph = self.values();
                    let node = graph.operand(instruction.offset, first.plus(word)?);
                    Some(match graph.known(node) {
                        _ if node == NodeId::UNKNOWN => return None,
                        Some(number) => Operand::Known(number),
                        None if graph.variation(node) == Variation::default() => {
                            Operand::Fixed(node)
                        }
                        None => Operand::Varying(node),
                    })
                }
            };
            Probe::of_atomic(atomic, space, word)
        };
        match Operation::of(instruction) {
            Operation::Wait(Wait::Mbarrier) => read(ReadKind::Dedicated, Wait::Mbarrier),
            Operation::Load { is_strong: true } => read(ReadKind::Strong, Wait::Poll),
            Operation::Load { .. } if space == Space::Shared => read(ReadKind::Plain, Wait::Poll),
            Operation::Atomic(atomic) => {
                let words = access_size(instruction).div_ceil(4) as u8;
                of_atomic((atomic, words), space, instruction.scalar_access()?.data)
            }
            Operation::Call => {
                let probe = callee?.probe?;
                let Some((atomic, words)) = probe.open_atomic else { return Some(probe) };
                let operands = [0, words].map(|at| SECOND_ARGUMENT.plus(at).map(Scalar::Register));
                of_atomic((atomic, words), probe.space, operands)
            }
            _ => None,
        }
    }
}
