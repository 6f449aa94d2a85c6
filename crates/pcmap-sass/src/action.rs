//! Which opcodes a sanitizer's report can be about. It goes by name, so it holds before sm_70 too.

use crate::effects::Space;

/// What an instruction is reported to have done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Read,
    Write,
    Atomic,
    Barrier,
}

impl Action {
    /// False only if no form of `opcode` does this in that space.
    pub fn can_be_done_by(self, opcode: &str, space: Option<Space>) -> bool {
        let is_one_of = |starts: &[&str]| starts.iter().any(|start| opcode.starts_with(start));
        let does_both =
            is_one_of(&["ATOM", "LDGSTS", "UBLK", "UTMA", "UTC", "SYNCS", "ARRIVES", "SU"])
                || matches!(opcode, "RED" | "REDG" | "REDAS");
        let does_it = match self {
            Self::Read => {
                does_both
                    || is_one_of(&["LD", "ULD", "GLD", "TEX", "TLD"])
                    || opcode.ends_with("GMMA")
            }
            Self::Write => does_both || is_one_of(&["ST", "GST"]),
            Self::Atomic => does_both,
            Self::Barrier => is_one_of(&[
                "BAR", "WARPSYNC", "SYNCS", "UCGABAR", "ARRIVES", "SHFL", "VOTE", "MATCH", "REDUX",
            ]),
        };
        let own_space = match opcode {
            "LDG" | "STG" | "ATOMG" | "REDG" => Space::Global,
            "LDS" | "STS" | "ATOMS" | "LDSM" | "STSM" => Space::Shared,
            "LDL" | "STL" => Space::Local,
            "LDC" | "ULDC" | "LDCU" => Space::Constant,
            _ => return does_it,
        };
        does_it && space.is_none_or(|space| space == own_space)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_opcode_must_fit_the_action_and_the_space() {
        for (action, opcode, space, expected) in [
            (Action::Read, "LDG", Some(Space::Global), true),
            (Action::Read, "LDG", Some(Space::Shared), false),
            (Action::Read, "LD", Some(Space::Shared), true),
            (Action::Write, "LDG", None, false),
            (Action::Write, "ATOMS", None, true),
            (Action::Atomic, "REDUX", None, false),
            (Action::Barrier, "BAR", None, true),
        ] {
            assert_eq!(action.can_be_done_by(opcode, space), expected, "{action:?} {opcode}");
        }
    }
}
