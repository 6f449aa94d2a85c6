//! Which instructions can raise an exception.

use crate::effects::{Access, Effects, Flow, Space};

/// The exceptions that only some instructions can raise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exception {
    /// An illegal address, or one in a space that the instruction can't use.
    IllegalAddress,
    MisalignedAddress,
    /// Past the end of shared, local or constant memory.
    OutOfRangeAddress,
}

impl Exception {
    /// By cuda-gdb's name or the driver's, as in `Warp Illegal Address` and `WARP_ILLEGAL_ADDRESS`.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase().replace(['_', '-'], " ");
        let names = [
            ("illegal address", Self::IllegalAddress),
            ("invalid address space", Self::IllegalAddress),
            ("misaligned address", Self::MisalignedAddress),
            ("out of range address", Self::OutOfRangeAddress),
        ];
        names.into_iter().find(|(words, _)| name.contains(words)).map(|(_, exception)| exception)
    }

    /// False only if no run of an instruction with these effects raises it.
    pub fn can_be_raised_by(self, effects: &Effects) -> bool {
        let can_raise = |access: &Access| match self {
            // A constant's fixed address was checked when it was compiled.
            _ if access.space == Space::Constant => false,
            Self::IllegalAddress => true,
            Self::MisalignedAddress => access.size != Some(1),
            Self::OutOfRangeAddress => access.space != Space::Global,
        };
        effects.flow == Flow::Unknown
            || effects.constant.is_some_and(|constant| constant.index.is_some())
            || effects.accesses.iter().any(can_raise)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_access_can_have_a_bad_address() {
        let names = ["Warp Illegal Address", "WARP_MISALIGNED_ADDRESS", "Out-of-range Address"];
        for (text, expected) in [
            ("LDG.E R0, desc[UR4][R4.64]", [true, true, false]),
            ("STG.E.U8 desc[UR4][R4.64], R0", [true, false, false]),
            ("LDS.64 R4, [R0]", [true, true, true]),
            ("LD.E R3, [R10.64]", [true, true, true]),
            ("LDC R1, c[0x3][R2]", [true, true, true]),
            ("LDC R1, c[0x0][0x28]", [false; 3]),
            ("FADD R3, R3, R0", [false; 3]),
        ] {
            let effects = Effects::of(&text.parse().unwrap());
            let found = names.map(|it| Exception::named(it).unwrap().can_be_raised_by(&effects));
            assert_eq!(found, expected, "{text}");
        }
        assert!(Exception::IllegalAddress.can_be_raised_by(&Effects::unknown()));
        assert_eq!(Exception::named("Warp Illegal Instruction"), None);
    }
}
