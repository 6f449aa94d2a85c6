//! Loads, stores, atomics and copies: where they go, how large they are and who may see them.

use smallvec::{SmallVec, smallvec};

use super::space::{Space, access_size, is_global, space};
use super::{Roles, Scalar, widths};
use crate::{Operand, OperandKind, Register};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub kind: AccessKind,
    pub space: Space,
    /// In bytes, for each thread. `None` if an operand or a descriptor gives it.
    pub size: Option<u32>,
    /// Only global and generic loads, stores and atomics have one.
    pub strength: Option<Strength>,
    /// `None` if a descriptor gives it.
    pub address: Option<Memory>,
    /// The first word of what is stored or applied. A compare-and-swap has what it expects, and
    /// then what it stores.
    pub data: [Option<Scalar>; 2],
    /// It may happen after the thread has gone on.
    pub is_asynchronous: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AccessKind {
    Load,
    Store,
    /// A reduction is one that writes no register.
    Atomic(Atomic),
    /// A prefetch or an invalidation.
    CacheControl,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Atomic {
    Add,
    Min,
    Max,
    /// These two wrap at their operand.
    Increment,
    Decrement,
    And,
    Or,
    Xor,
    Exchange,
    CompareAndSwap,
    /// `ATOMS.POPC.INC`, which adds 1 for each lane.
    Count,
    /// An update of an mbarrier, or one that is not understood.
    Other,
}

/// How far away another thread's store may be and still be seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Strength {
    /// Through the read-only cache.
    Constant,
    Plain,
    /// `STRONG.SM` or `STRONG.CTA`.
    Sm,
    Gpu,
    /// `STRONG.SYS`, as for `volatile`, and `MMIO`.
    System,
}

impl Strength {
    pub fn is_strong(self) -> bool {
        self > Self::Plain
    }
}

/// `[base + uniform + offset]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Memory {
    pub base: Option<Register>,
    /// `base` holds the low half of 64 bits, and the next register the high half.
    pub base_is_wide: bool,
    /// What `base` is multiplied by: the 4 of `[R2.X4]`, else 1.
    pub scale: u8,
    /// Never the descriptor of `desc[UR4][R2.64]`, which is no part of the address.
    pub uniform: Option<Register>,
    pub uniform_is_wide: bool,
    pub offset: i32,
}

impl Memory {
    /// The address in the input at `index`.
    pub(super) fn of(roles: &Roles<'_>, index: usize) -> Option<Self> {
        let (OperandKind::Memory { address, .. }
        | OperandKind::Constant { address, .. }
        | OperandKind::Indexed { address, .. }) = &roles.inputs.get(index)?.kind
        else {
            return None;
        };
        let [base, uniform] = [address.base, address.uniform].map(|part| {
            let is_wide = widths::of_address(roles, index, &part?) == Some(2);
            Some((part?.name.register()?, is_wide))
        });
        Some(Self {
            base: base.map(|(register, _)| register),
            base_is_wide: base.is_some_and(|(_, is_wide)| is_wide),
            scale: address.base.map_or(1, |base| base.scale),
            uniform: uniform.map(|(register, _)| register),
            uniform_is_wide: uniform.is_some_and(|(_, is_wide)| is_wide),
            offset: address.offset as i32,
        })
    }

    /// Where an operand's first register is a shared address, and others follow it.
    fn narrow(self) -> Self {
        Self { base_is_wide: false, uniform_is_wide: false, ..self }
    }

    /// The mbarrier of an asynchronous store, whose address is in the register after this one's.
    pub(super) fn mbarrier(self) -> Option<Self> {
        match (self.base, self.uniform, self.offset) {
            (Some(base), None, 0) => Some(Self { base: Some(base.plus(1)?), ..self.narrow() }),
            (None, Some(first), 0) => Some(Self { uniform: Some(first.plus(1)?), ..self.narrow() }),
            _ => None,
        }
    }

    /// The registers that make it up, upper halves included.
    pub fn registers(self) -> impl Iterator<Item = Register> {
        let parts = [(self.base, self.base_is_wide), (self.uniform, self.uniform_is_wide)];
        let halves = |(low, is_wide): (Option<Register>, bool)| {
            [low, low.filter(|_| is_wide).and_then(|low| low.plus(1))]
        };
        parts.into_iter().flat_map(halves).flatten()
    }
}

/// `c[bank][index + offset]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Constant {
    pub bank: u8,
    /// In bytes.
    pub offset: i32,
    pub index: Option<Register>,
}

impl Constant {
    pub(crate) fn of(operand: &Operand) -> Option<Self> {
        let OperandKind::Constant { bank, address } = operand.kind else { return None };
        let mut parts = address.base.iter().chain(&address.uniform);
        let index = parts.find_map(|part| part.name.register());
        Some(Self { bank, offset: address.offset as i32, index })
    }
}

fn strength(roles: &Roles<'_>) -> Strength {
    match () {
        () if roles.has("CONSTANT") || roles.opcode == "LDC" => Strength::Constant,
        () if roles.has("MMIO") => Strength::System,
        () if !roles.has("STRONG") => Strength::Plain,
        () if roles.has("SYS") => Strength::System,
        () if roles.has("GPU") => Strength::Gpu,
        () => Strength::Sm,
    }
}

fn atomic(roles: &Roles<'_>) -> AccessKind {
    let named = |modifier| {
        Some(match modifier {
            "ADD" => Atomic::Add,
            "MIN" => Atomic::Min,
            "MAX" => Atomic::Max,
            "INC" => Atomic::Increment,
            "DEC" => Atomic::Decrement,
            "AND" => Atomic::And,
            "OR" => Atomic::Or,
            "XOR" => Atomic::Xor,
            "EXCH" => Atomic::Exchange,
            "CAS" | "CAST" => Atomic::CompareAndSwap,
            "POPC" => Atomic::Count,
            _ => return None,
        })
    };
    AccessKind::Atomic(roles.instruction.modifiers().find_map(named).unwrap_or(Atomic::Other))
}

impl Access {
    fn asynchronous(kind: AccessKind, space: Space, address: Option<Memory>) -> Self {
        let address = if space == Space::Shared { address.map(Memory::narrow) } else { address };
        let data = [None; 2];
        Self { kind, space, size: None, strength: None, address, data, is_asynchronous: true }
    }
}

pub(super) fn accesses(roles: &Roles<'_>) -> SmallVec<[Access; 1]> {
    use AccessKind::{CacheControl, Load, Store};
    let at = |kind, space, index| Access::asynchronous(kind, space, Memory::of(roles, index));
    let described = |kind, space| Access::asynchronous(kind, space, None);
    let at_once = |access| Access { is_asynchronous: false, ..access };
    let update = || if roles.opcode.contains("RED") { atomic(roles) } else { Store };
    match roles.opcode {
        "LDGSTS" => {
            let size = Some(access_size(roles));
            let copy = [at(Load, Space::Global, 1), at(Store, Space::Shared, 0)];
            copy.into_iter().map(|access| Access { size, ..access }).collect()
        }
        "UBLKCP" | "UBLKRED" => {
            // The modifiers start with the destination's space, and then the source's.
            let [to, from] = [0, 1].map(|index| match roles.instruction.modifiers().nth(index) {
                Some("S") => Space::Shared,
                _ => Space::Global,
            });
            smallvec![at(Load, from, 1), at(update(), to, 0)]
        }
        "UTMALDG" => smallvec![described(Load, Space::Global), at(Store, Space::Shared, 0)],
        "UTMASTG" | "UTMAREDG" => {
            smallvec![at(Load, Space::Shared, 0), described(update(), Space::Global)]
        }
        "UGETNEXTWORKID" => smallvec![Access { size: Some(16), ..at(Store, Space::Shared, 0) }],
        "UMEMSETS" => smallvec![at_once(at(Store, Space::Shared, 0))],
        "UTMAPF" | "UBLKPF" | "UTMACCTL" | "UTMAL2CCTL" | "UBLKL2CCTL" => {
            smallvec![described(CacheControl, Space::Global)]
        }
        "HGMMA" | "IGMMA" | "BGMMA" | "QGMMA" => smallvec![described(Load, Space::Shared)],
        "UTCHMMA" | "UTCIMMA" | "UTCQMMA" | "UTCOMMA" | "UTCCP" => {
            smallvec![described(Load, Space::Shared), described(Store, Space::Tensor)]
        }
        "UTCSHIFT" => smallvec![at(Store, Space::Tensor, 0)],
        "TEX" | "TLD" | "TLD4" | "TXD" | "SULD" => {
            smallvec![at_once(described(Load, Space::Texture))]
        }
        "SUST" => smallvec![at_once(described(Store, Space::Texture))],
        "SUATOM" | "SURED" => smallvec![at_once(described(atomic(roles), Space::Texture))],
        _ => single(roles).into_iter().collect(),
    }
}

/// The access of an instruction with one address.
fn single(roles: &Roles<'_>) -> Option<Access> {
    let space = space(roles)?;
    let kind = match roles.opcode {
        "CCTL" | "CCTLL" => AccessKind::CacheControl,
        "SYNCS" if roles.has("CCTL") => AccessKind::CacheControl,
        "SYNCS" if roles.has_any(&["PHASECHK", "LD"]) => AccessKind::Load,
        name if name.starts_with("LD") => AccessKind::Load,
        name if name.starts_with("ST") => AccessKind::Store,
        _ => atomic(roles),
    };
    let index = roles.inputs.iter().position(|input| input.register_name().is_none())?;
    let address = Memory::of(roles, index);
    let mut data = roles.inputs[index + 1..].iter().filter(|input| !input.is_predicate());
    let is_ordered = is_global(roles) && kind != AccessKind::CacheControl;
    Some(Access {
        kind,
        space,
        size: match roles.opcode {
            // Each lane names a row of a matrix.
            "LDSM" | "STSM" => Some(16),
            "LDTM" | "STTM" => None,
            _ => (kind != AccessKind::CacheControl).then(|| access_size(roles)),
        },
        strength: is_ordered.then(|| strength(roles)),
        address: if space == Space::Shared { address.map(Memory::narrow) } else { address },
        data: std::array::from_fn(|_| {
            Scalar::of(data.next().filter(|_| kind != AccessKind::Load)?)
        }),
        is_asynchronous: matches!(
            roles.instruction.opcode(),
            "STAS" | "REDAS" | "USTGR" | "UREDGR" | "ARRIVES" | "LDTM" | "STTM"
        ),
    })
}
