//! What a snapshot's findings can say, as data.

use std::collections::BTreeMap;

use crate::report::Kind;
use crate::scene::SiteId;
use crate::snapshot::BundleId;

#[derive(Clone, Debug)]
pub enum Cause {
    /// `unlisted` counts the further faults that get no finding.
    Fault { site: SiteId, fault: usize, is_at_trap: bool, unlisted: usize },
    /// A loop has no exit, or nothing in it changes its exit's test.
    SelfLoop { has_exit: bool },
    /// A block's threads, by their registers, need a `total` above the launch's `pool`.
    RegisterBudget { terms: RegisterTerms, total: u64, threads: u64, at_launch: u32, pool: u64 },
    /// Warps wait for registers in a block of unknown size.
    RegisterWait,
    /// A lock's holders are in the warps that spin on it.
    LockInWarp { holders: Vec<BundleId>, is_holder_held: bool },
    /// A lock's holders are in another wait.
    LockHolderWaits { holders: Vec<BundleId> },
    /// No thread is seen past a lock.
    LockWithoutHolder,
    /// A barrier expects more threads than can come.
    BarrierCount { id: u32, count: u64, shortage: Shortage, doubts: Vec<BarrierDoubt> },
    /// A block's threads are all at barriers that don't release each other.
    DivergentBarrier { block: [u32; 3], doubts: Vec<BarrierDoubt> },
    /// No warp of the cluster runs that could arrive.
    MbarrierWait,
    /// No warp of the cluster runs that could write the word.
    SharedPoll,
    /// Nothing on the GPU runs that could free any.
    TensorMemory,
    /// A dependent launch waits for a grid that is not there.
    NoEarlierGrid,
    /// Blocks may wait for others that can't start. `finished` counts those before the first.
    GridNotResident { absent: AbsentBlocks, finished: u64, past_the_poll: Vec<BundleId> },
    /// The blocks that are absent have ended, and may have been the ones awaited.
    BlocksFinished(AbsentBlocks),
    /// A grid polls what others must write. `others` are the GPU's other launches.
    WaitingOnPeer { residency: Residency, others: Vec<(usize, OtherLaunch)> },

    // These name no cause.
    /// The snapshot is not complete, or the code of these threads is not at hand.
    NoVerdict { unknown: Vec<BundleId> },
    /// No kernel runs.
    Idle,
    /// No thread works, and no wait is to blame.
    PassingWaits { spinning: Vec<BundleId> },
    /// All the working threads are in one loop.
    OneLoop { working: Vec<BundleId>, spinning: Vec<BundleId> },
    /// Threads work at this many sites.
    Running { sites: usize, working: Vec<BundleId>, spinning: Vec<BundleId> },
}

/// Threads, by how they come to count and by the registers of each.
pub type RegisterTerms = BTreeMap<(Allotment, u32), u64>;

/// How warps come to count with a number of registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Allotment {
    Asked,
    Inferred,
    Held,
    HeldAtExit,
}

/// Why a barrier's count can't be met. Both count threads.
#[derive(Clone, Copy, Debug)]
pub enum Shortage {
    BlockSize(u64),
    Exits { block: [u32; 3], live: u64 },
}

#[derive(Clone, Copy, Debug)]
pub enum BarrierDoubt {
    UnseenArrivals,
    ExitedWarps,
    MayHavePassed,
}

/// The blocks of a grid that are not resident.
#[derive(Clone, Copy, Debug)]
pub struct AbsentBlocks {
    pub count: u64,
    pub total: u64,
    pub has_last_started: bool,
    pub idle_sms: u64,
}

/// How much of a grid is resident.
#[derive(Clone, Copy, Debug)]
pub enum Residency {
    Whole,
    /// All but those that have finished.
    Remainder(AbsentBlocks),
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub enum OtherLaunch {
    NotStarted,
    Running,
    Waiting,
}

impl Cause {
    pub fn kind(&self) -> Kind {
        use Cause::*;
        match self {
            Fault { .. } => Kind::Fault,
            SelfLoop { .. } => Kind::SelfLoop,
            RegisterBudget { .. } | RegisterWait => Kind::RegisterBudget,
            LockInWarp { .. } => Kind::LockInWarp,
            BarrierCount { .. } => Kind::BarrierCount,
            DivergentBarrier { .. } => Kind::DivergentBarrier,
            MbarrierWait => Kind::MbarrierWait,
            LockHolderWaits { .. }
            | LockWithoutHolder
            | SharedPoll
            | TensorMemory
            | NoEarlierGrid => Kind::UnansweredWait,
            GridNotResident { .. } | BlocksFinished(_) => Kind::GridNotResident,
            WaitingOnPeer { .. } => Kind::WaitingOnPeer,
            NoVerdict { .. } => Kind::NoVerdict,
            Idle | PassingWaits { .. } | OneLoop { .. } | Running { .. } => Kind::NoHangEvident,
        }
    }
}
