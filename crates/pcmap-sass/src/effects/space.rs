//! Which memory an instruction touches, and how much of it.

use super::Roles;
use crate::{Operand, OperandKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    Global,
    /// Of this block, or of another in its cluster.
    Shared,
    Local,
    /// Any of those three, as the address tells.
    Generic,
    /// The bank is in [`super::Effects::constant`].
    Constant,
    Tensor,
    /// A texture or a surface.
    Texture,
}

/// Whether its address, or for `LDGSTS` its source, is global or generic.
pub(super) fn is_global(roles: &Roles<'_>) -> bool {
    matches!(space(roles), Some(Space::Global | Space::Generic)) || roles.opcode == "QSPC"
}

pub(super) fn space(roles: &Roles<'_>) -> Option<Space> {
    let is_address = |input: &Operand| matches!(input.kind, OperandKind::Memory { .. });
    Some(match roles.opcode {
        "LDG" | "STG" | "ATOMG" | "REDG" | "LDGMC" | "LDGSTS" => Space::Global,
        "LD" | "ST" | "ATOM" | "RED" | "CCTL" => Space::Generic,
        "LDS" | "STS" | "ATOMS" | "LDSM" | "STSM" | "STAS" | "REDAS" | "SYNCS" | "ARRIVES" => {
            Space::Shared
        }
        "LDL" | "STL" | "CCTLL" => Space::Local,
        // `LDCU UR4, [UR6], UP0` reads global memory through the constant cache.
        "LDC" if roles.inputs.iter().any(is_address) => Space::Global,
        "LDC" => Space::Constant,
        "LDTM" | "STTM" => Space::Tensor,
        _ => return None,
    })
}

/// The bytes that each thread loads, stores or updates.
pub(super) fn access_size(roles: &Roles<'_>) -> u32 {
    let size = |modifier: &str| {
        let (element, count) = modifier.split_once('x').unwrap_or((modifier, "1"));
        let bytes = match element {
            "U8" | "S8" | "E5M2" | "E4M3" => 1,
            "U16" | "S16" | "F16" | "BF16" => 2,
            "F32" => 4,
            "64" | "U64" | "S64" | "SD64" | "F64" | "TRANS64" => 8,
            "128" => 16,
            "256" => 32,
            _ => return None,
        };
        Some(bytes * u32::from(count.parse::<u8>().ok()?))
    };
    roles.instruction.modifiers().find_map(size).unwrap_or(4)
}
