//! An instruction as its text shows it: a guard, an opcode, modifiers and operands.

use compact_str::CompactString;

use crate::register::{Guard, Register, RegisterName};

/// It is printed by `Display`, as cuobjdump does, and read by `FromStr`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Instruction {
    /// `None` if it always runs.
    pub guard: Option<Guard>,
    /// The opcode with its modifiers, as in `LDG.E.64`.
    pub mnemonic: CompactString,
    pub operands: Vec<Operand>,
}

impl Instruction {
    pub fn opcode(&self) -> &str {
        let end = self.mnemonic.bytes().position(|byte| byte == b'.');
        &self.mnemonic[..end.unwrap_or(self.mnemonic.len())]
    }

    /// In order, without their dots.
    pub fn modifiers(&self) -> impl Iterator<Item = &str> {
        self.mnemonic.split('.').skip(1)
    }

    pub fn has(&self, modifier: &str) -> bool {
        self.modifiers().any(|other| other == modifier)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    pub kind: OperandKind,
    pub sign: Sign,
    /// It stands between bars.
    pub is_absolute: bool,
    /// `.reuse`, a hint that has no bearing on the result.
    pub is_reused: bool,
    /// What selects a part of it or gives its layout, as in `.H0_H0` or `.ROW`.
    pub suffix: CompactString,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sign {
    Plain,
    /// `-`.
    Negated,
    /// `~`, or `!` before a predicate.
    Inverted,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum OperandKind {
    Register(RegisterName),
    /// Its magnitude; see [`Operand::integer`]. A branch's target is one too.
    Integer(u64),
    Float(Float),
    /// `c[0x0][R2+0x10]`.
    Constant {
        bank: u8,
        address: Address,
    },
    /// `cx[UR4][0x10]`: a constant bank that a pair of registers names.
    BoundConstant {
        bank: RegisterName,
        address: Address,
    },
    /// `[R2.64+0x10]`, perhaps after `desc[UR4]`, which sets how it is cached.
    Memory {
        descriptor: Option<RegisterName>,
        address: Address,
    },
    /// `gdesc[UR4]`, `tmem[UR5+0x20]` and the like.
    Indexed {
        name: CompactString,
        address: Address,
    },
    /// `B3`.
    ConvergenceBarrier(u8),
    /// `SR_TID.X`, or `SRZ`.
    SpecialRegister(CompactString),
    /// A label or a relocation, where nvdisasm prints one for a number.
    Symbol(CompactString),
    /// Any other word, such as `PR`, `SB0` or `2D`.
    Name(CompactString),
}

impl From<OperandKind> for Operand {
    fn from(kind: OperandKind) -> Self {
        let suffix = CompactString::default();
        Self { kind, sign: Sign::Plain, is_absolute: false, is_reused: false, suffix }
    }
}

impl Operand {
    pub fn register_name(&self) -> Option<RegisterName> {
        match self.kind {
            OperandKind::Register(name) => Some(name),
            _ => None,
        }
    }

    /// `None` for `RZ` and its kin too.
    pub fn register(&self) -> Option<Register> {
        self.register_name()?.register()
    }

    /// What stands between its last brackets.
    pub fn address(&self) -> Option<&Address> {
        match &self.kind {
            OperandKind::Constant { address, .. }
            | OperandKind::BoundConstant { address, .. }
            | OperandKind::Memory { address, .. }
            | OperandKind::Indexed { address, .. } => Some(address),
            _ => None,
        }
    }

    pub fn is_predicate(&self) -> bool {
        self.register_name().is_some_and(|name| name.file().is_predicate())
    }

    /// In two's complement.
    pub fn integer(&self) -> Option<u64> {
        match (&self.kind, self.sign) {
            (OperandKind::Integer(magnitude), Sign::Negated) => Some(magnitude.wrapping_neg()),
            (OperandKind::Integer(magnitude), _) => Some(*magnitude),
            _ => None,
        }
    }

    /// Whether it is this [`OperandKind::Name`] or [`OperandKind::SpecialRegister`].
    pub fn is_named(&self, wanted: &str) -> bool {
        matches!(&self.kind, OperandKind::Name(name) | OperandKind::SpecialRegister(name) if name == wanted)
    }
}

/// What stands between brackets: the sum of its parts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Address {
    pub base: Option<AddressRegister>,
    pub uniform: Option<AddressRegister>,
    pub offset: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AddressRegister {
    pub name: RegisterName,
    /// `None` where the text leaves it to the opcode.
    pub width: Option<AddressWidth>,
    /// The 4 of `R2.X4`, else 1.
    pub scale: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AddressWidth {
    /// `.U32`.
    Unsigned32,
    /// `.64`: a pair of registers.
    Pair,
}

/// A floating-point immediate of any width, as the double of the same value.
///
/// The text does not show a NaN's payload, so only its sign and whether it is quiet are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Float(pub(crate) u64);
