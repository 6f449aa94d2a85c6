//! What a snapshot's findings can say, as data.

use std::collections::BTreeMap;

use crate::faults::Assertion;
use crate::graph::Absent;
use crate::program::LoadedPc;
use crate::report::Kind;
use crate::scene::SiteId;
use crate::snapshot::BundleId;

/// What stopped the GPU.
#[derive(Clone, Debug)]
pub enum Stop {
    Exception,
    Assertion(Assertion),
    Trap,
    TrapOrBreakpoint,
    /// A wait gave up, by a trap or an `assert`.
    Timeout,
}

#[derive(Clone, Debug)]
pub enum Cause {
    /// `unlisted` counts the further faults that get no finding.
    Fault {
        site: SiteId,
        fault: usize,
        stop: Stop,
        unlisted: usize,
    },
    /// A loop has no exit, or nothing in it changes its exit's test.
    SelfLoop {
        has_exit: bool,
    },
    /// A few lanes go round a loop, and the rest of their grid waits or has ended.
    StuckLanes {
        readings: Vec<Reading>,
        test: Option<LoadedPc>,
    },
    /// A block's threads, by their registers, need a `total` above the launch's `pool`.
    RegisterBudget {
        terms: RegisterTerms,
        total: u64,
        threads: u64,
        at_launch: u32,
        pool: u64,
    },
    /// No warp is left to give registers back, and the sum fits or is not known.
    RegisterWait,
    /// A barrier expects more threads than can come.
    BarrierCount {
        id: u32,
        count: u64,
        shortage: Shortage,
    },

    /// Each wait can be ended only by threads that another holds.
    WaitCycle {
        waits: usize,
    },
    /// Such a cycle of waits on one counter.
    DifferentCalls,
    /// The only write that is still to come lies behind the wait itself.
    BehindItself {
        write: LoadedPc,
    },
    /// Such a cycle of barriers and warp syncs.
    DivergentBarrier,
    /// Such a cycle of a lock and the warp sync that its holder is at.
    LockInWarp,

    /// Threads that could have ended the wait are gone. `exits` skip the releasers, if any do.
    Exited {
        absent: Vec<Absent>,
        exits: Vec<LoadedPc>,
        skips: bool,
    },
    /// No thread holds a lock, and these exits leave without unlocking it.
    LeftWithLock {
        exits: Vec<LoadedPc>,
    },
    /// Blocks of `launch` that could end the wait have no room to start.
    GridNotResident {
        launch: usize,
    },
    /// The same blocks have ended or not started, and nothing tells which.
    BlocksAbsent {
        launch: usize,
    },

    /// An mbarrier has all its arrivals, and not all its bytes.
    BytesPending,
    /// Every thread that arrives on an mbarrier has done so, which makes only this many.
    ShortRound {
        brings: u32,
    },
    /// No thread can still arrive on an mbarrier.
    NoArrival,
    /// Nothing on the GPU can write a polled word.
    WaitingOnPeer,
    /// No thread can still write a polled word, though the code has its writers.
    NoWriterLeft,
    /// A plain load polls a word that memory already has.
    CachedLoad,
    LockWithoutHolder,
    /// Nothing on the GPU runs that could free any.
    TensorMemory,
    /// A dependent launch waits for a grid that is not there.
    NoEarlierGrid,

    // These name no cause.
    /// The snapshot is not complete, or the code of these threads is not understood.
    NoVerdict {
        unknown: Vec<BundleId>,
    },
    /// No kernel runs.
    Idle,
    /// No thread works, and no wait is to blame.
    PassingWaits {
        spinning: Vec<BundleId>,
    },
    /// All the working threads are in one loop.
    OneLoop {
        working: Vec<BundleId>,
        spinning: Vec<BundleId>,
    },
    /// Threads work at this many sites.
    Running {
        sites: usize,
        working: Vec<BundleId>,
        spinning: Vec<BundleId>,
    },
}

/// Why a healthy job could look the same. A finding with one is only possible.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    /// Threads may be missing, or their code is not at hand.
    Incomplete,
    OthersWork,
    InFlight,
    PhaseIsOver,
    /// The word's present value is not known.
    Unconfirmed,
    /// Another instruction may write the word.
    Unresolved,
    /// The writer's index into the awaited array is not known.
    SameArray,
    UnseenArrivals,
    MayHavePassed,
    /// The hardware can let lanes out of a wait to reconverge.
    Reconvergence,
    /// Blocks of the grid have ended, so it is hardly a barrier for all of it.
    SomeEnded,
    /// The code shows no way for the absent threads to have ended without their part.
    NoWayOut,
    /// Other GPUs and the host may add to the counter too.
    SystemWide,
    /// The idle SMs may not be the process's to use.
    FewerSms,
    /// Nothing more than that one snapshot can't tell slow from stuck.
    OneSnapshot,
}

/// A number that a loop's exit test depends on.
#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    pub operand: Operand,
    pub number: Number,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operand {
    Register(pcmap_sass::Register),
    Constant(pcmap_sass::Constant),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i64),
    Single(f32),
    Double(f64),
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
    Reach(u64),
}

impl Cause {
    pub fn kind(&self) -> Kind {
        use Cause::*;
        match self {
            Fault { .. } => Kind::Fault,
            SelfLoop { .. } => Kind::SelfLoop,
            StuckLanes { .. } => Kind::StuckLanes,
            RegisterBudget { .. } | RegisterWait => Kind::RegisterBudget,
            LockInWarp => Kind::LockInWarp,
            BarrierCount { .. } => Kind::BarrierCount,
            DivergentBarrier => Kind::DivergentBarrier,
            WaitCycle { .. } | DifferentCalls | BehindItself { .. } => Kind::WaitCycle,
            Exited { .. } | LeftWithLock { .. } => Kind::ExitedWithoutArriving,
            BytesPending | ShortRound { .. } | NoArrival => Kind::MbarrierWait,
            BlocksAbsent { .. }
            | NoWriterLeft
            | CachedLoad
            | LockWithoutHolder
            | TensorMemory
            | NoEarlierGrid => Kind::UnansweredWait,
            GridNotResident { .. } => Kind::GridNotResident,
            WaitingOnPeer => Kind::WaitingOnPeer,
            NoVerdict { .. } => Kind::NoVerdict,
            Idle | PassingWaits { .. } | OneLoop { .. } | Running { .. } => Kind::NoHangEvident,
        }
    }
}
