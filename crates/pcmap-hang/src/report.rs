//! What `pcmap hang --json` prints. It needs neither dump nor binary to be read again, and users
//! keep it, so a field may be added with a default but never changed. `docs/summaries.md` lists them.

use pcmap_core::{Location, Note, Offset, VirtualPc};
use serde::{Deserialize, Serialize};

pub use crate::arguments::{Argument, Scalar};
use crate::ranges::Ranges;

/// A file that should have been a snapshot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unreadable {
    pub label: String,
    pub error: String,
}

/// One snapshot, analysed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub label: String,
    /// A hash of the kernels and of the suspects' kinds of wait.
    pub signature: String,
    pub grids: Vec<Grid>,
    /// Suspects, then victims, then the rest.
    pub sites: Vec<Site>,
    /// Most likely first.
    pub findings: Vec<Finding>,
    #[serde(default)]
    pub devices: Vec<Device>,
    /// What is missing or in doubt.
    #[serde(default)]
    pub notes: Vec<Note>,
    /// False if the snapshot may hide threads, as a truncated dump does.
    pub is_complete: bool,
    /// What changed since an earlier snapshot, if one was given.
    #[serde(default)]
    pub since: Option<Since>,
}

/// The difference between two snapshots of one process. Each count is a lower bound.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Since {
    /// The earlier snapshot's.
    pub label: String,
    /// `None` where the snapshots show too little to tell.
    pub has_moved: Option<bool>,
    pub grids_finished: u64,
    pub grids_started: u64,
    pub blocks_finished: u64,
    pub blocks_started: u64,
    /// Warps that have left the wait or loop that they were in.
    pub warps_left: u64,
    /// Waits whose address, value or phase is another.
    pub values_changed: u64,
    /// Loops that hold the same warps, with other values in their registers. That is no proof of
    /// movement: an endless loop may count too.
    pub loops_computing: u64,
    /// The same in sentences, with which blocks, warps and values.
    pub changes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Device {
    pub id: u32,
    pub name: Option<String>,
    pub sms: Vec<SmPattern>,
}

/// SMs whose warps are at the same sites.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SmPattern {
    pub ids: Ranges,
    /// For each warp slot, its first site as a base-36 digit; `+` for a later site, `.` if idle.
    pub warps: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grid {
    pub device: u32,
    /// The driver's number for this launch.
    pub id: Option<u64>,
    /// Mangled.
    pub kernel: Option<String>,
    pub grid_dim: Option<[u32; 3]>,
    pub block_dim: Option<[u32; 3]>,
    /// `None` outside a cluster launch, and in a transcript.
    pub cluster_dim: Option<[u32; 3]>,
    pub resident_blocks: u64,
    /// The resident blocks' linear numbers.
    pub blocks: Ranges,
    /// In order. `None` if the snapshot does not hold them.
    #[serde(default)]
    pub arguments: Option<Vec<Argument>>,
}

/// Threads that do the same thing at the same place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Site {
    pub wait: Wait,
    pub role: Role,
    /// An index into the snapshot's grids. `None` for a fault whose warp has exited.
    pub grid: Option<usize>,
    pub threads: u64,
    pub warps: u64,
    pub blocks: u64,
    /// The threads' own PCs, ascending.
    pub pcs: Vec<VirtualPc>,
    /// How many threads are at each of `pcs`.
    pub threads_by_pc: Vec<u64>,
    /// The instruction that waits. `None` where the code is not at hand, and for the one site that
    /// takes a busy grid's smaller ones together.
    pub location: Option<Location>,
    /// Without a `location`, the `file:line` that a transcript's table has for its PC.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub listed_line: Option<String>,
    /// The calls that lead to it, innermost first.
    pub callers: Vec<Location>,
    pub awaits: Option<Awaits>,
    /// Empty unless its blocks wait on different things, or for different values.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub awaits_by_block: Vec<BlockAwaits>,
    /// Each instruction that could end this wait. Empty if no code in the snapshot can, and `None`
    /// if that can't be told.
    #[serde(default)]
    pub released_by: Option<Vec<Releaser>>,
    /// Where an mbarrier was given its count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub initialized_at: Option<Box<Location>>,
    /// For a fault at an instruction that accesses memory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub access: Option<Box<Access>>,
    /// Which warps are here. Empty for straight-line code, or if they follow no short pattern.
    pub members: Vec<Members>,
    /// For a plain loop in a dump, a hash of some of its threads' registers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub register_hash: Option<Hex>,
}

/// The access that faulted. Each part is `None` unless the snapshot shows it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    pub kind: AccessKind,
    /// In bytes, for each thread.
    pub size: Option<u32>,
    /// `Generic` only if it is not known where the address leads.
    pub space: MemorySpace,
    /// These three are of a lane at fault.
    pub address: Option<Hex>,
    pub thread: Option<[u32; 3]>,
    pub block: Option<[u32; 3]>,
    pub argument: Option<ArgumentOffset>,
    /// Those of one warp that are known to have run it.
    #[serde(default)]
    pub lanes: Vec<LaneAddress>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AccessKind {
    Load,
    Store,
    Atomic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaneAddress {
    pub thread: [u32; 3],
    pub address: Hex,
}

/// An instruction that could end a wait, and who can still reach it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Releaser {
    pub location: Location,
    pub threads: ReleaserThreads,
    /// The index of the site where those threads wait.
    pub site: Option<usize>,
}

/// From the most hopeful to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReleaserThreads {
    Running,
    Waiting,
    NotStarted,
    /// No live thread can reach it.
    Exited,
}

/// What some of a site's blocks wait for. The fields are those of [`Awaits`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct BlockAwaits {
    pub blocks: Ranges,
    pub address: Option<Hex>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Hex>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_read: Option<Hex>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needs: Option<Needs>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parity: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<Stage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mbarrier: Option<MbarrierState>,
}

/// The same warps of each of some blocks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Members {
    pub blocks: Ranges,
    pub warps: Ranges,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wait {
    Fault,
    Lock,
    Poll,
    Mbarrier,
    RegisterPool,
    TensorMemory,
    DependentLaunch,
    Loop,
    WarpSync,
    Barrier,
    ClusterBarrier,
    None,
    /// The instructions are not understood.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// A fault, or a wait that no live thread is seen working to end.
    Suspect,
    /// Held behind a suspect.
    Victim,
    Running,
}

/// What is known of the thing waited for, as the site's first threads see it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Awaits {
    pub barrier: Option<u32>,
    /// The threads that a barrier expects, unless it is the whole block. For an mbarrier, the count
    /// that the code gives it.
    pub count: Option<u32>,
    pub space: Option<MemorySpace>,
    pub address: Option<Hex>,
    /// Whether other threads of the site read other addresses.
    pub address_varies: bool,
    /// The variable at `address`, demangled, with an offset if it is not its start.
    pub symbol: Option<String>,
    /// What the dump's memory holds there.
    pub value: Option<Hex>,
    /// What a thread last read there, from its register.
    pub last_read: Option<Hex>,
    /// The phase that an mbarrier wait is for.
    pub parity: Option<u32>,
    /// What `setmaxnreg` asks for.
    pub registers: Option<u32>,
    pub exception: Option<String>,
    /// What would end a poll.
    pub needs: Option<Needs>,
    pub argument: Option<ArgumentOffset>,
    pub stage: Option<Stage>,
    /// An mbarrier's word, where it can be believed.
    pub mbarrier: Option<MbarrierState>,
}

/// The polled word must pass `test` against `value`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Needs {
    pub test: Comparison,
    pub value: Hex,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Comparison {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

/// The kernel argument that an address came from, and the distance from that pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ArgumentOffset {
    /// From 0.
    pub index: usize,
    pub offset: Option<Hex>,
    /// Where the pointer is in an argument that is a structure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub member: Option<Hex>,
}

/// Which one of an array of mbarriers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Stage {
    /// From 0.
    pub index: u32,
    pub of: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct MbarrierState {
    /// The parity of the current phase.
    pub phase: u32,
    pub expected: u32,
    /// The arrivals that this phase still lacks.
    pub pending: u32,
    /// Negative if more bytes have come than were expected so far.
    pub pending_bytes: i32,
}

/// A number that JSON holds as a hex string.
pub type Hex = Offset;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MemorySpace {
    Global,
    Shared,
    /// This and the rest are only of an [`Access`].
    Local,
    Generic,
    Constant,
    Tensor,
    Texture,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: Kind,
    pub certainty: Certainty,
    pub text: String,
    pub evidence: Vec<String>,
    /// What usually cures it, or where to look next.
    pub fix: Option<String>,
    /// The snapshots that it is about.
    pub labels: Vec<String>,
    /// The sites that it blames, as indexes into those of the first snapshot in `labels`.
    pub sites: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Fault,
    SelfLoop,
    RegisterBudget,
    LockInWarp,
    BarrierCount,
    DivergentBarrier,
    WaitCycle,
    ExitedWithoutArriving,
    StuckLanes,
    MbarrierWait,
    GridNotResident,
    WaitingOnPeer,
    UnansweredWait,
    NoProgress,
    OddRank,
    MissingRank,
    NoVerdict,
    NoHangEvident,
    NoOutlier,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Certainty {
    Proved,
    Likely,
    Possible,
}

impl Kind {
    /// Whether it names something that may be wrong.
    pub fn is_cause(self) -> bool {
        !matches!(self, Self::NoVerdict | Self::NoHangEvident | Self::NoOutlier)
    }

    /// For a stable sort that puts the most likely finding first. A fault always leads.
    pub fn order(self, certainty: Certainty) -> impl Ord + use<> {
        (self != Self::Fault, !self.is_cause(), certainty)
    }

    /// Whether it comes from comparing ranks, and not from one snapshot.
    pub fn is_across_ranks(self) -> bool {
        matches!(self, Self::OddRank | Self::MissingRank | Self::NoOutlier)
    }
}

impl Finding {
    pub fn order(&self) -> impl Ord + use<> {
        self.kind.order(self.certainty)
    }
}

impl Grid {
    pub fn total_blocks(&self) -> Option<u64> {
        self.grid_dim.map(volume)
    }
}

pub fn volume(size: [u32; 3]) -> u64 {
    size.iter().fold(1, |product: u64, &side| product.saturating_mul(side.into()))
}

impl Summary {
    /// False if it has threads, and the code of none of them was at hand.
    pub fn is_answer(&self) -> bool {
        let is_known = |site: &Site| site.location.is_some() || site.wait == Wait::Fault;
        self.sites.is_empty() || self.sites.iter().any(is_known)
    }
}
