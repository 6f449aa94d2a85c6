//! The register spans of matrix instructions, which follow from their shapes and types.

use super::instruction::Instruction;
use super::table::Field;

impl Instruction {
    /// Whether a matrix multiply has a metadata operand.
    pub(super) fn is_sparse(&self) -> bool {
        match self.name() {
            "IMMA" => self.bit(72),
            "QMMA" | "OMMA" => self.bit(80),
            name if name.starts_with("UTC") => true,
            _ => self.bit(73),
        }
    }

    /// The registers of a, b and the accumulator.
    fn fragments(&self) -> Option<[u8; 3]> {
        let accumulator = |is_single: bool| if is_single { 4 } else { 2 };
        Some(match self.name() {
            // Volta's 8x8x4 works in steps of two registers.
            "HMMA" if self.bits(0, 9) == 0x36 => [2, 2, 2],
            "HMMA" if self.is_sparse() => return None,
            "HMMA" => {
                let is_tf32 = self.bit(83);
                let is_deep = if is_tf32 { !self.bit(78) } else { self.bit(75) };
                let [a, b] = if is_deep { [4, 2] } else { [2, 1] };
                [a, b, accumulator(self.bit(76))]
            }
            "IMMA" if !self.is_sparse() && !self.bit(83) => match (self.bit(86), self.bit(75)) {
                (false, false) => [1, 1, 2],
                (true, false) => [2, 1, 4],
                (true, true) => [4, 2, 4],
                (false, true) => return None,
            },
            "QMMA" if !self.is_sparse() && self.bit(75) => [4, 2, accumulator(self.bit(77))],
            "DMMA" => [[2, 2, 4], [4, 2, 8], [8, 4, 8], [16, 8, 8]][self.bits(76, 2) as usize],
            _ => return None,
        })
    }

    /// Of a warpgroup's 64 x N tile, each thread holds N / 2 values.
    fn warpgroup_accumulator(&self) -> Option<u8> {
        let eighths = self.bits(53, 5) as u8 + 1;
        (self.name() != "IGMMA").then(|| eighths * if self.bit(75) { 4 } else { 2 })
    }

    pub(super) fn tensor_width(&self, field: Field) -> Option<u8> {
        match (self.name(), field.bit) {
            ("LDSM", 16) | ("STSM", 32) => Some(1 << self.bits(72, 2)),
            ("LDTM", 16) if self.bits(81, 2) == 2 => Some(1 << self.bits(83, 3)),
            ("HGMMA" | "QGMMA" | "IGMMA", 16 | 64) => self.warpgroup_accumulator(),
            ("HGMMA" | "QGMMA" | "IGMMA", 24) => Some(4),
            (_, 24) => Some(self.fragments()?[0]),
            (_, 32) => Some(self.fragments()?[1]),
            (_, 16 | 64) => Some(self.fragments()?[2]),
            _ => None,
        }
    }
}
