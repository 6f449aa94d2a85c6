//! What an instruction does, read from its opcode, modifiers and operands and never from its bits.

mod class;
mod control;
mod memory;
mod opcodes;
mod registers;
mod signature;
mod space;
mod synchronization;
#[cfg(test)]
mod tests;
mod widths;

use smallvec::SmallVec;

pub use self::class::Class;
pub use self::control::Flow;
pub use self::memory::{Access, AccessKind, Atomic, Constant, Memory, Strength};
pub use self::opcodes::Category;
pub use self::registers::Registers;
pub use self::signature::Signature;
pub use self::space::Space;
pub use self::synchronization::{Barrier, BarrierMode, Mbarrier, Synchronization};
pub(crate) use self::{
    control::may_end_block,
    opcodes::{category_of, without_datapath},
};
use crate::{Guard, Instruction, Offset, Operand, Register};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Effects {
    pub category: Category,
    /// Its operands, addresses included. The guard is not among them.
    pub reads: Registers,
    pub writes: Registers,
    /// A copy has two: its load and then its store.
    pub accesses: SmallVec<[Access; 1]>,
    /// Its operand in a constant bank.
    pub constant: Option<Constant>,
    pub flow: Flow,
    /// Where a relative branch, call or `BSSY` points. It may lie outside the function.
    pub target: Option<Offset>,
    /// The predicates that must all hold for it to take effect: the guard and, on a branch or a
    /// wait for lanes, the operands, as in `@P0 BRA !P1, 0x90` and `BREAK P1, B0`.
    pub conditions: SmallVec<[Guard; 2]>,
    /// Whether it is taken also depends on other lanes, as for `BRA.DIV`.
    pub depends_on_warp: bool,
    pub synchronization: Option<Synchronization>,
}

/// A number that an instruction either holds or reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scalar {
    Immediate(u32),
    Register(Register),
}

impl Scalar {
    /// `RZ` is 0. `None` for any other kind of operand, and for a negated register.
    pub(crate) fn of(operand: &Operand) -> Option<Self> {
        if let Some(integer) = operand.integer() {
            return Some(Self::Immediate(integer as u32));
        }
        let name = operand.register_name().filter(|_| operand.sign == crate::Sign::Plain)?;
        Some(name.register().map_or(Self::Immediate(0), Self::Register))
    }
}

/// An instruction whose opcode is known, with its operands sorted into results and inputs.
#[derive(Clone, Copy)]
pub(crate) struct Roles<'a> {
    pub instruction: &'a Instruction,
    /// Without the `U` of the uniform datapath.
    pub opcode: &'a str,
    pub category: Category,
    /// That of its opcode, whatever its operands.
    pub class: Class,
    pub results: &'a [Operand],
    pub inputs: &'a [Operand],
}

impl<'a> Roles<'a> {
    pub fn of(instruction: &'a Instruction) -> Option<Self> {
        let opcode = without_datapath(instruction.opcode());
        let (category, class, results) = opcodes::look_up(opcode)?;
        let (results, inputs) =
            instruction.operands.split_at(registers::result_count(instruction, results));
        Some(Self { instruction, opcode, category, class, results, inputs })
    }

    pub fn has(&self, modifier: &str) -> bool {
        self.instruction.has(modifier)
    }

    pub fn has_any(&self, modifiers: &[&str]) -> bool {
        self.instruction.modifiers().any(|modifier| modifiers.contains(&modifier))
    }
}

impl Effects {
    /// Those of a word that is not known, which may do anything.
    pub fn unknown() -> Self {
        Self {
            category: Category::Unknown,
            reads: Registers::any(),
            writes: Registers::any(),
            accesses: SmallVec::new(),
            constant: None,
            flow: Flow::Unknown,
            target: None,
            conditions: SmallVec::new(),
            depends_on_warp: false,
            synchronization: None,
        }
    }

    pub fn of(instruction: &Instruction) -> Self {
        let Some(roles) = Roles::of(instruction) else {
            return Self { conditions: instruction.guard.into_iter().collect(), ..Self::unknown() };
        };
        let flow = control::flow(&roles);
        Self {
            category: roles.category,
            reads: registers::reads(&roles),
            writes: registers::writes(&roles),
            accesses: memory::accesses(&roles),
            constant: instruction.operands.iter().find_map(Constant::of),
            flow,
            target: control::target(&roles),
            conditions: control::conditions(&roles, flow),
            depends_on_warp: flow != Flow::Next
                && roles.has_any(&["DIV", "CONV", "ANY", "NOT_TID0"]),
            synchronization: synchronization::of(&roles),
        }
    }

    /// Whether it may do nothing.
    pub fn is_conditional(&self) -> bool {
        !self.conditions.is_empty() || self.depends_on_warp
    }

    /// Whether a condition is `!PT`.
    pub fn never_runs(&self) -> bool {
        self.conditions.iter().any(|condition| condition.is_never())
    }

    /// The predicate registers of its conditions.
    pub fn tested(&self) -> impl Iterator<Item = Register> {
        self.conditions.iter().filter_map(|condition| condition.register())
    }

    /// Its first access, unless a descriptor or an operand gives the size, as for a bulk copy.
    pub fn plain_access(&self) -> Option<&Access> {
        self.accesses.first().filter(|it| it.size.is_some() || it.kind == AccessKind::CacheControl)
    }

    /// The address of its first access, unless that is to a constant bank.
    pub fn memory(&self) -> Option<Memory> {
        self.accesses.first().filter(|access| access.space != Space::Constant)?.address
    }

    /// Of a global or generic load, store or atomic.
    pub fn strength(&self) -> Option<Strength> {
        self.accesses.first()?.strength
    }

    pub fn barrier(&self) -> Option<Barrier> {
        match self.synchronization? {
            Synchronization::Barrier(barrier) => Some(barrier),
            _ => None,
        }
    }
}
