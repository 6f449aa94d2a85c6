//! Sorts instructions by what they mean for a wait.

use pcmap_sass as sass;
use pcmap_sass::{
    AccessKind, BarrierMode, Decoded, Flow, Mbarrier, Scalar, Strength, Synchronization,
};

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

impl Operation {
    pub fn of(instruction: &Decoded) -> Self {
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
                let clocks = ["SR_CLOCKLO", "SR_CLOCKHI", "SR_GLOBALTIMERLO", "SR_GLOBALTIMERHI"];
                let source = instruction.instruction().and_then(|it| it.operands.last());
                let is_clock = source.is_some_and(|it| clocks.iter().any(|name| it.is_named(name)));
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
            "LD" | "LDG" | "LDS" | "LDL" => Self::Load {
                is_strong: instruction.effects().strength().is_some_and(Strength::is_strong),
            },
            // `multimem.ld_reduce`, which reads the same word on several GPUs.
            "LDGMC" => Self::Load { is_strong: true },
            "ST" | "STG" | "STS" | "STL" => Self::Store,
            "ATOM" | "ATOMG" | "ATOMS" => Self::Atomic(Atomic::of(instruction)),
            _ if instruction.flow() == Flow::Call => Self::Call,
            _ => {
                instruction.effects().synchronization.map_or(Self::Other, Self::of_synchronization)
            }
        }
    }

    fn of_synchronization(synchronization: Synchronization) -> Self {
        let fixed = |count| match count {
            Some(Scalar::Immediate(count)) => Some(count),
            _ => None,
        };
        match synchronization {
            Synchronization::Barrier(barrier) if barrier.mode != BarrierMode::Arrive => {
                Self::Barrier
            }
            Synchronization::WarpSync { .. } => Self::WarpSync,
            Synchronization::Reconverge(_) => Self::Reconverge,
            Synchronization::ClusterWait => Self::ClusterWait,
            Synchronization::DependencyWait => Self::DependencyWait,
            Synchronization::Mbarrier { action: Mbarrier::Wait { .. }, .. } => Self::MbarrierWait,
            Synchronization::RaiseRegisters(count) => Self::RaiseRegisters(fixed(count)),
            Synchronization::LowerRegisters(count) => Self::LowerRegisters(fixed(count)),
            Synchronization::AllocateTensorMemory => Self::AllocateTensorMemory,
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
    fn of(instruction: &Decoded) -> Self {
        let access = instruction.effects().accesses.first();
        let Some(AccessKind::Atomic(atomic)) = access.map(|access| access.kind) else {
            return Self::Other;
        };
        match atomic {
            sass::Atomic::CompareAndSwap => Self::CompareAndSwap,
            sass::Atomic::Add | sass::Atomic::Xor => Self::Accumulate,
            sass::Atomic::Min | sass::Atomic::Max => Self::Bound,
            sass::Atomic::And => Self::And,
            sass::Atomic::Or => Self::Or,
            sass::Atomic::Exchange => Self::Exchange,
            _ => Self::Other,
        }
    }

    /// Whether a lock can be taken or released with it.
    pub fn suits_a_lock(self) -> bool {
        matches!(self, Self::CompareAndSwap | Self::Exchange | Self::Or | Self::And)
    }
}

impl Space {
    pub fn of(instruction: &Decoded) -> Self {
        match instruction.opcode() {
            Some("LDS" | "STS" | "ATOMS" | "SYNCS") => Self::Shared,
            Some("LDL" | "STL") => Self::Local,
            _ => Self::Global,
        }
    }
}

/// The bytes that a load, a store or an atomic touches.
pub fn access_size(instruction: &Decoded) -> u64 {
    instruction.effects().accesses.first().and_then(|access| access.size).unwrap_or(4).into()
}
