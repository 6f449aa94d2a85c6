//! Sorts instructions by what they mean for a wait.

use pcmap_sass::{
    AccessKind, Atomic, BarrierMode, Category, Decoded, Flow, Mbarrier, Register, Space, Strength,
    Synchronization,
};

use crate::report::Wait;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Its result follows from its operands alone.
    Integer,
    /// Floating point, dot products and the like, with such a result too.
    Math,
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
    /// An instruction that exists for waiting. It blocks, or is one try of a loop.
    Wait(Wait),
    /// Everything else, and what the decoder does not know.
    Other,
}

impl Operation {
    pub fn of(instruction: &Decoded) -> Self {
        let effects = instruction.effects();
        match effects.category {
            Category::Integer | Category::Float if instruction.is_math() => Self::Math,
            Category::Integer | Category::Float => Self::Integer,
            Category::SpecialRegister if !instruction.reads_changing_state() => Self::Integer,
            Category::SpecialRegister | Category::Lanes => Self::Sample,
            Category::Control if effects.flow == Flow::Call => Self::Call,
            Category::Control if effects.flow != Flow::IndirectBranch => Self::Control,
            Category::Memory => Self::of_access(instruction),
            _ if instruction.ends_collective() => Self::Control,
            _ => effects.synchronization.map_or(Self::Other, Self::of_synchronization),
        }
    }

    fn of_access(instruction: &Decoded) -> Self {
        let scalar = instruction.scalar_access().map(|access| (access.kind, access.space));
        let only_caches = || {
            let mut accesses = instruction.effects().accesses.iter();
            accesses.all(|it| it.kind == AccessKind::CacheControl && !it.is_asynchronous)
        };
        match scalar {
            Some((_, Space::Constant)) => Self::Integer,
            Some((AccessKind::Load, _)) => {
                Self::Load { is_strong: is_strong(instruction) || instruction.is_multicast_load() }
            }
            Some((AccessKind::Store, _)) => Self::Store,
            Some((AccessKind::Atomic(atomic), _)) => Self::Atomic(atomic),
            _ if !only_caches() => Self::Other,
            _ if instruction.writes().is_empty() => Self::Control,
            _ => Self::Sample,
        }
    }

    fn of_synchronization(synchronization: Synchronization) -> Self {
        use Synchronization as S;
        Self::Wait(match synchronization {
            S::Barrier(barrier) if barrier.mode != BarrierMode::Arrive => Wait::Barrier,
            S::WarpSync { .. } | S::Reconverge(_) => Wait::WarpSync,
            S::ClusterWait => Wait::ClusterBarrier,
            S::DependencyWait => Wait::DependentLaunch,
            S::Mbarrier { action: Mbarrier::Wait { .. }, .. } => Wait::Mbarrier,
            S::RaiseRegisters(_) => Wait::RegisterPool,
            S::AllocateTensorMemory => Wait::TensorMemory,
            S::Diverge(_) | S::Leave(_) | S::WaitGroup | S::Sleep { .. } | S::Yield | S::Fence => {
                return Self::Control;
            }
            _ => return Self::Other,
        })
    }

    /// The wait of a thread that this instruction holds up without any loop. That includes a try
    /// of an mbarrier, which can sleep, and which ptxas often copies in front of its loop.
    pub fn blocks_on(self) -> Option<Wait> {
        match self {
            Self::Wait(Wait::RegisterPool | Wait::TensorMemory) => None,
            Self::Wait(wait) => Some(wait),
            _ => None,
        }
    }

    pub fn reads_memory(self) -> bool {
        matches!(self, Self::Load { .. } | Self::Atomic(_) | Self::Wait(Wait::Mbarrier))
    }

    pub fn is_pure(self) -> bool {
        matches!(self, Self::Integer | Self::Math)
    }
}

/// Whether a lock can be taken or released with it.
pub fn suits_a_lock(atomic: Atomic) -> bool {
    matches!(atomic, Atomic::CompareAndSwap | Atomic::Exchange | Atomic::Or | Atomic::And)
}

pub fn is_strong(instruction: &Decoded) -> bool {
    instruction.effects().strength().is_some_and(Strength::is_strong)
}

/// As the instruction names it. One with no access counts as generic.
pub fn space(instruction: &Decoded) -> Space {
    instruction.effects().accesses.first().map_or(Space::Generic, |access| access.space)
}

/// The same, with a generic address taken for a global one, as a polled one nearly always is.
pub fn likely_space(instruction: &Decoded) -> Space {
    match space(instruction) {
        Space::Generic => Space::Global,
        named => named,
    }
}

/// The bytes that a load, a store or an atomic touches.
pub fn access_size(instruction: &Decoded) -> u64 {
    instruction.effects().accesses.first().and_then(|access| access.size).unwrap_or(4).into()
}

pub fn address_registers(instruction: &Decoded) -> Vec<Register> {
    instruction.effects().memory().into_iter().flat_map(|memory| memory.registers()).collect()
}

pub fn conditions(instruction: &Decoded) -> Vec<Register> {
    instruction.effects().conditions.iter().filter_map(|guard| guard.register()).collect()
}
