//! Sorts instructions by what they mean for a wait.

use pcmap_core::sass::{BarrierMode, Flow, Instruction, Register, Strength};

use crate::report::Wait;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Integer or logic: its result follows from its operands alone.
    Logic,
    /// Floating point, with such a result too.
    Arithmetic,
    /// Branches, fences, sleeps and the like, which write no register.
    Control,
    /// Reads a clock, or the registers of other lanes.
    Sample,
    /// `is_strong` if it is marked as seeing other threads' stores. Shared loads never are.
    Load {
        is_strong: bool,
    },
    Store,
    Atomic(Atomic),
    Call,
    Barrier,
    WarpSync,
    Reconverge,
    ClusterWait,
    DependencyWait,
    MbarrierWait,
    RaiseRegisters(Option<u32>),
    LowerRegisters(Option<u32>),
    AllocateTensorMemory,
    /// Everything else, and what the decoder does not know.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Atomic {
    CompareAndSwap,
    Exchange,
    Or,
    And,
    /// Add or xor.
    Accumulate,
    /// Min or max.
    Bound,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// Generic addresses too, which nearly always lead here when they are polled.
    Global,
    Shared,
    Local,
}

const SPECIAL_REGISTER_CLOCKS: std::ops::RangeInclusive<u64> = 0x50..=0x53;

impl Operation {
    pub fn of(instruction: &Instruction) -> Self {
        let low_opcode = instruction.bits(0, 12);
        match instruction.opcode().unwrap_or_default() {
            "MOV" | "UMOV" | "MOV64IUR" | "IADD" | "IADD3" | "UIADD3" | "VIADD" | "UVIADD"
            | "IMAD" | "UIMAD" | "IMUL" | "LEA" | "ULEA" | "UCLEA" | "LOP3" | "ULOP3" | "PLOP3"
            | "UPLOP3" | "SHF" | "USHF" | "SEL" | "USEL" | "ISETP" | "UISETP" | "PRMT"
            | "UPRMT" | "IABS" | "UIABS" | "IMNMX" | "UIMNMX" | "VIMNMX" | "VIMNMX3"
            | "UVIMNMX" | "VIADDMNMX" | "POPC" | "UPOPC" | "FLO" | "UFLO" | "BREV" | "UBREV"
            | "BMSK" | "UBMSK" | "SGXT" | "USGXT" | "P2R" | "R2P" | "UP2UR" | "UR2UP" | "R2UR"
            | "LDC" | "ULDC" | "LDCU" | "LEPC" | "ULEPC" => Self::Logic,
            // `HFMA2 R0, -RZ, RZ, 0, 1` is how ptxas moves a constant on an idle pipe.
            "HFMA2" if instruction.reads().is_empty() => Self::Logic,
            "S2R" | "S2UR" | "CS2R" | "CS2UR" => {
                let is_clock = SPECIAL_REGISTER_CLOCKS.contains(&instruction.bits(72, 8));
                if is_clock { Self::Sample } else { Self::Logic }
            }
            // Integer division is made of these.
            "I2F" | "MUFU" | "F2I" => Self::Logic,
            "FADD" | "FMUL" | "FFMA" | "FSETP" | "FSET" | "FSEL" | "FMNMX" | "DADD" | "DMUL"
            | "DFMA" | "DSETP" | "HADD2" | "HMUL2" | "HFMA2" | "HSETP2" | "I2FP" | "F2F"
            | "FRND" => Self::Arithmetic,
            "NOP" | "YIELD" | "NANOSLEEP" | "BRA" | "EXIT" | "RET" | "BPT" | "BSSY" | "BREAK"
            | "MEMBAR" | "FENCE" | "ERRBAR" | "CGAERRBAR" | "CCTL" | "DEPBAR" | "ENDCOLLECTIVE" => {
                Self::Control
            }
            "SHFL" | "VOTE" | "VOTEU" | "MATCH" | "REDUX" | "CREDUX" | "ELECT" | "B2R" | "BMOV"
            | "QSPC" => Self::Sample,
            "LD" | "LDG" | "LDS" | "LDL" => {
                Self::Load { is_strong: instruction.strength().is_some_and(Strength::is_strong) }
            }
            // `multimem.ld_reduce`, which reads the same word on several GPUs.
            "LDGMC" => Self::Load { is_strong: true },
            "ST" | "STG" | "STS" | "STL" => Self::Store,
            "ATOM" | "ATOMG" | "ATOMS" => Self::Atomic(Atomic::of(instruction)),
            "BAR" if instruction.barrier().is_some_and(|bar| bar.mode != BarrierMode::Arrive) => {
                Self::Barrier
            }
            "WARPSYNC" => Self::WarpSync,
            "BSYNC" => Self::Reconverge,
            "UCGABAR_WAIT" => Self::ClusterWait,
            "ACQBULK" => Self::DependencyWait,
            "SYNCS" if low_opcode == 0x5a7 => Self::MbarrierWait,
            "USETMAXREG" => {
                let count = (low_opcode == 0x9c8).then(|| instruction.bits(32, 10) as u32);
                match instruction.bits(72, 2) {
                    1 => Self::LowerRegisters(count),
                    _ => Self::RaiseRegisters(count),
                }
            }
            "UTCATOMSWS" if low_opcode == 0x5e3 => Self::AllocateTensorMemory,
            _ if instruction.flow() == Flow::Call => Self::Call,
            _ => Self::Other,
        }
    }

    /// The wait of a thread that this instruction holds up without any loop.
    pub fn blocks_on(self) -> Option<Wait> {
        match self {
            Self::Barrier => Some(Wait::Barrier),
            Self::WarpSync | Self::Reconverge => Some(Wait::WarpSync),
            Self::ClusterWait => Some(Wait::ClusterBarrier),
            Self::DependencyWait => Some(Wait::DependentLaunch),
            // ptxas often puts the first try before the loop, and a try can sleep.
            Self::MbarrierWait => Some(Wait::Mbarrier),
            _ => None,
        }
    }

    pub fn reads_memory(self) -> bool {
        matches!(self, Self::Load { .. } | Self::Atomic(_) | Self::MbarrierWait)
    }
}

impl Atomic {
    fn of(instruction: &Instruction) -> Self {
        match (instruction.bits(0, 9), instruction.bits(87, 4)) {
            (0x18b | 0x18d | 0x1a9, _) => Self::CompareAndSwap,
            (0x18a | 0x18c | 0x1a8, 0 | 7) => Self::Accumulate,
            (0x18a | 0x18c | 0x1a8, 1 | 2) => Self::Bound,
            (0x18a | 0x18c | 0x1a8, 5) => Self::And,
            (0x18a | 0x18c | 0x1a8, 6) => Self::Or,
            (0x18a | 0x18c | 0x1a8, 8) => Self::Exchange,
            _ => Self::Other,
        }
    }

    /// Whether a lock can be taken or released with it.
    pub fn suits_a_lock(self) -> bool {
        matches!(self, Self::CompareAndSwap | Self::Exchange | Self::Or | Self::And)
    }
}

impl Space {
    pub fn of(instruction: &Instruction) -> Self {
        match instruction.opcode() {
            Some("LDS" | "STS" | "ATOMS" | "SYNCS") => Self::Shared,
            Some("LDL" | "STL") => Self::Local,
            _ => Self::Global,
        }
    }
}

/// The bytes that a load, a store or an atomic touches.
pub fn access_size(instruction: &Instruction) -> u64 {
    let is_general = |register: &Register| matches!(register, Register::General(_));
    match (Operation::of(instruction), instruction.opcode()) {
        (Operation::Atomic(_), _) | (_, Some("LDGMC")) => {
            4 * instruction.writes().iter().filter(is_general).count().max(1) as u64
        }
        _ => [1, 1, 2, 2, 4, 8, 16, 16][instruction.bits(73, 3) as usize],
    }
}
