//! What an instruction waits for or signals. Atomics are among its accesses.

use super::{Category, Memory, Roles, Scalar};
use crate::{OperandKind, Register};

const ZERO: Scalar = Scalar::Immediate(0);
const ONE: Scalar = Scalar::Immediate(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Synchronization {
    Barrier(Barrier),
    /// `address` is `None` where the operands don't show it plainly.
    Mbarrier {
        address: Option<Memory>,
        action: Mbarrier,
    },
    /// Waits for the lanes in a mask. `None` if the mask is inverted or in a constant bank.
    WarpSync {
        lanes: Option<Scalar>,
    },
    /// `BSSY`: the active lanes join a convergence barrier.
    Diverge(u8),
    /// `BSYNC`: waits for the lanes that joined it.
    Reconverge(u8),
    /// `BREAK`: leaves it.
    Leave(u8),
    ClusterArrive,
    ClusterWait,
    /// `griddepcontrol.wait`.
    DependencyWait,
    /// `griddepcontrol.launch_dependents`.
    DependencyRelease,
    /// One try of `setmaxnreg.inc`, for this many registers.
    RaiseRegisters(Option<Scalar>),
    /// `setmaxnreg.dec`.
    LowerRegisters(Option<Scalar>),
    /// One try of `tcgen05.alloc`.
    AllocateTensorMemory,
    FreeTensorMemory,
    /// Closes a group of this thread's asynchronous copies.
    CommitGroup,
    /// Waits for this thread's own earlier copies or multiplies.
    WaitGroup,
    Sleep {
        nanoseconds: Option<Scalar>,
    },
    Yield,
    Fence,
    /// It orders or counts something in a way that is not described here.
    Other,
}

/// The operands of `BAR`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Barrier {
    pub mode: BarrierMode,
    pub id: Scalar,
    /// `None` for the whole block. If it is the register of `id`, the count is in its upper half.
    pub threads: Option<Scalar>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BarrierMode {
    Sync,
    /// Counts the thread, and does not wait.
    Arrive,
    Reduce,
    Scan,
}

/// What is done to an mbarrier. Before sm_90 only an arrival has an instruction of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mbarrier {
    /// Stores the whole word, from this register and the next.
    Init {
        word: Option<Register>,
    },
    Invalidate,
    /// `arrive`, `expect_tx` and `complete_tx`, alone or together.
    Update {
        arrivals: Scalar,
        expected_bytes: Scalar,
        completed_bytes: Scalar,
        /// `arrive_drop`: later phases expect that many fewer arrivals.
        drops: bool,
    },
    /// Whether the phase with the parity in bit 31 is over. A try may block for a while.
    Wait {
        parity: Scalar,
        is_try: bool,
    },
    /// Arrives once the thread's earlier asynchronous work is done.
    ArriveLater,
    /// Completes its bytes once they are written: TMA, bulk copies and asynchronous stores.
    CompleteLater,
}

pub(super) fn of(roles: &Roles<'_>) -> Option<Synchronization> {
    use Synchronization::*;
    let first = || roles.inputs.iter().find(|input| !input.is_predicate());
    let scalar = || Scalar::of(first()?);
    let convergence = |make: fn(u8) -> Synchronization| match first()?.kind {
        OperandKind::ConvergenceBarrier(number) => Some(make(number)),
        _ => None,
    };
    let on = |address, action| Some(Mbarrier { address, action });
    let address = |index| Memory::of(roles, index);
    let found = match roles.opcode {
        "BAR" => barrier(roles).map(Barrier),
        "SYNCS" => mbarrier(roles).and_then(|action| on(address(0), action)),
        "ATOMS" | "ATOM" if roles.has("ARRIVE") => on(address(0), update([ONE, ZERO, ZERO], false)),
        "UTCBAR" | "NANOSLEEP" if roles.has_any(&["FLUSH", "A0TX", "CLEAR"]) => None,
        "UBLKCP" | "UBLKRED" if roles.has("COUNTED") => Some(Other),
        "ARRIVES" if roles.has("TRANSCNT") => on(address(0), self::Mbarrier::CompleteLater),
        "ARRIVES" | "UTCBAR" => on(address(0), self::Mbarrier::ArriveLater),
        "UGETNEXTWORKID" => on(address(1), self::Mbarrier::CompleteLater),
        "UBLKCP" | "UBLKRED" if roles.instruction.modifiers().next() != Some("S") => None,
        "UBLKCP" | "UBLKRED" | "UTMALDG" | "STAS" | "REDAS" => {
            on(address(0).and_then(Memory::mbarrier), self::Mbarrier::CompleteLater)
        }
        "WARPSYNC" if roles.has("ALL") => Some(WarpSync { lanes: Some(Scalar::Immediate(!0)) }),
        "WARPSYNC" => Some(WarpSync { lanes: scalar() }),
        "BSSY" => convergence(Diverge),
        "BSYNC" => convergence(Reconverge),
        "BREAK" => convergence(Leave),
        "UCGABAR_ARV" => Some(ClusterArrive),
        "UCGABAR_WAIT" => Some(ClusterWait),
        "ACQBULK" => Some(DependencyWait),
        "PREEXIT" => Some(DependencyRelease),
        "USETMAXREG" if roles.has("DEALLOC") => Some(LowerRegisters(scalar())),
        "USETMAXREG" => Some(RaiseRegisters(scalar())),
        "UTCATOMSWS" if roles.has("FIND_AND_SET") => Some(AllocateTensorMemory),
        "UTCATOMSWS" if roles.has("AND") => Some(FreeTensorMemory),
        "LDGDEPBAR" | "UTMACMDFLUSH" => Some(CommitGroup),
        "DEPBAR" => Some(WaitGroup),
        "WARPGROUP" if roles.has("DEPBAR") => Some(WaitGroup),
        "NANOSLEEP" => Some(Sleep { nanoseconds: scalar() }),
        "YIELD" => Some(Yield),
        "MEMBAR" | "FENCE" | "ERRBAR" | "CGAERRBAR" => Some(Fence),
        _ => None,
    };
    found.or((roles.category == Category::Synchronization).then_some(Other))
}

fn barrier(roles: &Roles<'_>) -> Option<Barrier> {
    let mode = match roles.instruction.modifiers().next()? {
        "SYNC" => BarrierMode::Sync,
        "ARV" => BarrierMode::Arrive,
        "RED" => BarrierMode::Reduce,
        "SCAN" => BarrierMode::Scan,
        _ => return None,
    };
    let mut numbers = roles.inputs.iter().filter(|input| !input.is_predicate()).map(Scalar::of);
    let id = numbers.next()??;
    let threads = numbers.next().unwrap_or(Some(ZERO))?;
    Some(Barrier { mode, id, threads: (threads != ZERO).then_some(threads) })
}

fn update([arrivals, expected_bytes, completed_bytes]: [Scalar; 3], drops: bool) -> Mbarrier {
    Mbarrier::Update { arrivals, expected_bytes, completed_bytes, drops }
}

fn mbarrier(roles: &Roles<'_>) -> Option<Mbarrier> {
    let operand = || Scalar::of(roles.inputs.get(1)?);
    Some(match roles.instruction.modifiers().next()? {
        "EXCH" => Mbarrier::Init { word: roles.inputs.get(1)?.register() },
        "CCTL" if roles.has("IV") => Mbarrier::Invalidate,
        "PHASECHK" => Mbarrier::Wait { parity: operand()?, is_try: roles.has("TRYWAIT") },
        "ARRIVE" => {
            // `A` gives the arrivals and `T` the bytes: 0, 1, or `R` for the operand.
            let is_counts = |name: &&str| name.len() == 4 && name.starts_with('A');
            let counts = match roles.instruction.modifiers().find(is_counts) {
                None => [ONE, operand()?, ZERO],
                Some("A1T0") => [ONE, ZERO, ZERO],
                Some("ART0") => [operand()?, ZERO, ZERO],
                Some("A0T1") => [ZERO, ONE, ZERO],
                Some("A0TR") => [ZERO, operand()?, ZERO],
                Some("A0TX") => [ZERO, ZERO, operand()?],
                Some(_) => return None,
            };
            update(counts, roles.has("OPTOUT"))
        }
        _ => return None,
    })
}
