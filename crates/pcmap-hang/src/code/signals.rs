//! The instructions of a section that can end some other thread's wait.

use pcmap_core::Offset;
use pcmap_sass::{
    Access, AccessKind, Atomic, BarrierMode, Decoded, Flow, Mbarrier, Memory, Scalar, Space,
    Strength, Synchronization,
};

use super::section::Section;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Signal {
    pub at: Offset,
    pub kind: SignalKind,
    /// `None` if the operands don't show it.
    pub address: Option<Memory>,
    pub space: Space,
    pub size: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SignalKind {
    /// Most are of data. A store to shared memory is never marked otherwise.
    Store,
    /// One that is marked for other threads to see.
    StrongStore,
    Atomic {
        is_system_wide: bool,
    },
    InitMbarrier,
    Arrive,
    /// An arrival that comes when the thread's copies or multiplies are done.
    ArriveLater,
    /// A copy that counts its bytes on an mbarrier.
    CompleteBytes,
    Barrier,
    ClusterArrive,
    LowerRegisters,
    FreeTensorMemory,
    /// A call of a function in another section.
    Call,
    /// It may do anything.
    Unknown,
}

impl SignalKind {
    pub fn is_write(self) -> bool {
        matches!(self, Self::Store | Self::StrongStore | Self::Atomic { .. })
    }

    pub fn advances_mbarrier(self) -> bool {
        matches!(self, Self::Arrive | Self::ArriveLater | Self::CompleteBytes)
    }
}

#[derive(Debug, Default)]
pub struct Signals {
    /// By offset.
    pub all: Vec<Signal>,
    /// The barriers that hold a thread until its whole block has come, in order.
    pub block_barriers: Vec<Offset>,
}

impl Signals {
    pub(super) fn of(section: &Section) -> Self {
        let mut signals = Self::default();
        for instruction in &section.instructions {
            let matters = instruction.may_signal() || instruction.flow() != Flow::Next;
            if matters && section.flow.is_reachable(instruction.offset) {
                signals.add(section, instruction);
            }
        }
        signals
    }

    fn add(&mut self, section: &Section, instruction: &Decoded) {
        let (at, effects) = (instruction.offset, instruction.effects());
        let signal = |kind, address| Signal { at, kind, address, space: Space::Shared, size: 8 };
        let kind = match (effects.flow, effects.synchronization) {
            _ if effects.never_runs() => return,
            (Flow::Unknown, _) => Some(SignalKind::Unknown),
            (Flow::IndirectBranch, _) if section.has_hidden_edges() => Some(SignalKind::Unknown),
            (Flow::Call, _) if section.leaves(instruction) => Some(SignalKind::Call),
            (_, Some(Synchronization::Mbarrier { address, action })) => {
                self.all.extend(mbarrier_kind(action).map(|kind| signal(kind, address)));
                // Only an asynchronous store also writes a word that could be polled.
                if action != Mbarrier::CompleteLater {
                    return;
                }
                None
            }
            (_, Some(Synchronization::Barrier(barrier))) => {
                let holds = barrier.mode != BarrierMode::Arrive && instruction.guard().is_none();
                self.block_barriers.extend((holds && barrier.threads.is_none()).then_some(at));
                Some(SignalKind::Barrier)
            }
            (_, Some(Synchronization::ClusterArrive)) => Some(SignalKind::ClusterArrive),
            (_, Some(Synchronization::LowerRegisters(_))) => Some(SignalKind::LowerRegisters),
            (_, Some(Synchronization::FreeTensorMemory)) => Some(SignalKind::FreeTensorMemory),
            _ => None,
        };
        self.all.extend(kind.map(|kind| signal(kind, None)));
        if let [Access { kind, space, size: Some(size), strength, address, .. }] =
            effects.accesses[..]
            && matches!(space, Space::Global | Space::Shared | Space::Generic)
        {
            let kind = match kind {
                AccessKind::Atomic(_) => {
                    SignalKind::Atomic { is_system_wide: strength == Some(Strength::System) }
                }
                AccessKind::Store if strength.is_some_and(Strength::is_strong) => {
                    SignalKind::StrongStore
                }
                AccessKind::Store => SignalKind::Store,
                _ => return,
            };
            self.all.push(Signal { at, kind, address, space, size });
        }
    }
}

fn mbarrier_kind(action: Mbarrier) -> Option<SignalKind> {
    const NONE: Scalar = Scalar::Immediate(0);
    match action {
        Mbarrier::Init { .. } => Some(SignalKind::InitMbarrier),
        Mbarrier::Update { arrivals: NONE, completed_bytes: NONE, .. } => None,
        Mbarrier::Update { arrivals: NONE, .. } | Mbarrier::CompleteLater => {
            Some(SignalKind::CompleteBytes)
        }
        Mbarrier::Update { .. } => Some(SignalKind::Arrive),
        Mbarrier::ArriveLater => Some(SignalKind::ArriveLater),
        Mbarrier::Invalidate | Mbarrier::Wait { .. } => None,
    }
}

/// The first word of what a store, an exchange or a compare-and-swap puts in memory.
pub fn stored_operand(write: &Decoded) -> Option<Scalar> {
    let access = write.effects().accesses.first()?;
    match access.kind {
        AccessKind::Store | AccessKind::Atomic(Atomic::Exchange) => access.data[0],
        AccessKind::Atomic(Atomic::CompareAndSwap) => access.data[1],
        _ => None,
    }
}
