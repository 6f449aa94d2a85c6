//! The registers that an instruction reads and writes.

use super::opcodes::{Category, Results};
use super::{Roles, widths};
use crate::{File, Instruction, Operand, OperandKind, Register};

const MOST_OPERANDS: usize = 12;

/// The register operands of one instruction, in the order of its text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Registers {
    operands: [Option<(Register, u8)>; MOST_OPERANDS],
    is_partial: bool,
}

impl Registers {
    pub(super) fn any() -> Self {
        Self { is_partial: true, ..Self::default() }
    }

    pub(crate) fn push(&mut self, first: Register, width: u8) {
        match self.operands.iter_mut().find(|slot| slot.is_none()) {
            Some(slot) => *slot = Some((first, width)),
            None => self.is_partial = true,
        }
    }

    /// Whether there may be others, which can't be told.
    pub fn is_partial(self) -> bool {
        self.is_partial
    }

    /// Each operand's first register, and how many it spans: 2 for 64 bits.
    pub fn operands(self) -> impl Iterator<Item = (Register, u8)> + Clone {
        self.operands.into_iter().map_while(|slot| slot)
    }

    /// Every register, the upper parts of wide operands included. One may come twice.
    pub fn iter(self) -> impl Iterator<Item = Register> + Clone {
        self.operands().flat_map(|(first, width)| (0..width).filter_map(move |n| first.plus(n)))
    }

    /// Whether it is surely among them.
    pub fn contains(self, register: Register) -> bool {
        self.iter().any(|other| other == register)
    }

    pub fn is_empty(self) -> bool {
        self.operands[0].is_none()
    }

    /// `None` for a width that can't be told.
    fn add(&mut self, first: Option<Register>, width: Option<u8>) {
        if let Some(first) = first.filter(|_| width != Some(0)) {
            self.is_partial |= width.is_none();
            self.push(first, width.unwrap_or(1));
        }
    }
}

pub(super) fn result_count(instruction: &Instruction, results: Results) -> usize {
    let operands = &instruction.operands[..];
    let registers = match results {
        Results::None => return 0,
        Results::First(count) => return count.min(operands.len()),
        Results::AllButLast => return operands.len().saturating_sub(1),
        // 256 bits are loaded into two runs of registers.
        Results::One => 1 + usize::from(instruction.has("256")),
        Results::Two => 2,
        Results::Predicates => 0,
    };
    let run = |from: usize, is_wanted: fn(&Operand) -> bool| {
        operands[from..].iter().take_while(|operand| is_wanted(operand)).count()
    };
    let before = run(0, Operand::is_predicate);
    let end = before + run(before, |it| it.register_name().is_some()).min(registers);
    if before > 0 { end } else { end + run(end, Operand::is_predicate) }
}

pub(super) fn writes(roles: &Roles<'_>) -> Registers {
    let mut registers = Registers::default();
    for (index, result) in roles.results.iter().enumerate() {
        let width = if result.is_predicate() { Some(1) } else { widths::of_result(roles, index) };
        registers.add(result.register(), width);
        add_predicate_file(roles, result, &mut registers);
    }
    registers
}

pub(super) fn reads(roles: &Roles<'_>) -> Registers {
    let mut registers = Registers::default();
    for (index, input) in roles.inputs.iter().enumerate() {
        match &input.kind {
            OperandKind::Register(name) if input.is_predicate() => {
                registers.add(name.register(), Some(1));
            }
            OperandKind::Register(name) => {
                registers.add(name.register(), widths::of_input(roles, index));
            }
            OperandKind::BoundConstant { bank, .. } => registers.add(bank.register(), Some(2)),
            _ => add_predicate_file(roles, input, &mut registers),
        }
        let Some(address) = input.address() else { continue };
        for part in address.base.iter().chain(&address.uniform) {
            registers.add(part.name.register(), widths::of_address(roles, index, part));
        }
        if let OperandKind::Memory { descriptor: Some(descriptor), .. } = input.kind {
            registers.add(descriptor.register(), Some(widths::DESCRIPTOR));
        }
    }
    registers.is_partial |= roles.category == Category::Texture;
    registers
}

/// `PR` and `UPR` stand for the predicates that the last operand selects.
fn add_predicate_file(roles: &Roles<'_>, operand: &Operand, registers: &mut Registers) {
    let file = match () {
        () if operand.is_named("PR") => File::Predicate,
        () if operand.is_named("UPR") => File::UniformPredicate,
        () => return,
    };
    let mask = roles.inputs.last().and_then(Operand::integer).unwrap_or(u64::MAX);
    for number in (0..7).filter(|number| mask >> number & 1 == 1) {
        registers.add(file.register(number), Some(1));
    }
}
